"""Libraries work unchanged in a sandbox that has a grant. The tasks come from the embedded client."""

import os
import ssl
from contextlib import ExitStack
from types import SimpleNamespace
from unittest import mock

import pytest

import kovan
from tests.support import listeners
from tests.support.backends import shared_postgres, shared_redis
from tests.support.certificates import self_signed
from tests.support.listeners import listening
from tests.support.servers import free_port

PACKAGES = "requests,httpx,aiohttp,pg8000,redis,asyncpg"


@pytest.fixture(scope="module")
def hosts(tls, tmp_path_factory):
    (file := tmp_path_factory.mktemp("tls") / "stranger.pem").write_text("".join(self_signed()))
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    stranger.load_cert_chain(file)
    served = {
        "web": [listeners.web],
        "secure": [listeners.web, tls.context],
        "untrusted": [listeners.web, stranger],
        **{name: [getattr(listeners, name)] for name in ("echo", "mail", "reset")},
        "secure_reset": [listeners.reset, tls.context],
    }
    with ExitStack() as stack:
        yield SimpleNamespace(**{name: stack.enter_context(listening(*how)) for name, how in served.items()})


@pytest.fixture(scope="module")
def run(hosts, tls):
    """Runs code that knows each host's port by its name, and gives the value that it puts in `result`."""
    ports = {name: host.port for name, host in vars(hosts).items()} | {"closed": free_port()}
    names = "".join(f"{name} = {port}\n" for name, port in ports.items())
    settings = {"KOVAN_NETWORK": "127.0.0.1,localhost", "NODE_EXTRA_CA_CERTS": tls.file}
    without_proxy = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with (
        mock.patch.dict(os.environ, without_proxy, clear=True),
        kovan.Client(environment=settings | {"N8N_RUNNERS_EXTERNAL_ALLOW": PACKAGES}) as client,
    ):

        def run(code):
            whole = f"import socket\n{names}{code}\nreturn [{{'json': {{'result': result}}}}]"
            return client.run(whole, [{}], language="python").rows[0]["result"]

        yield run


GETS = {
    "urllib": "from urllib.request import urlopen\nasync def get(url): return urlopen(url, timeout=30).read().decode()",
    "requests": "import requests\nasync def get(url): return requests.get(url).text",
    "httpx": "import httpx\nasync def get(url): return httpx.get(url, timeout=30).text",
    "async httpx": """import httpx
async def get(url):
    async with httpx.AsyncClient(timeout=30) as client:
        return (await client.get(url)).text""",
    "aiohttp": """import aiohttp
async def get(url):
    async with aiohttp.request("GET", url) as response:
        return await response.text()""",
}


@pytest.mark.parametrize("library", GETS)
def test_http_clients_reach_names_and_trust_the_operators_authority_and_no_other(run, library):
    code = """
result = [await get(f"http://localhost:{web}/plain"), await get(f"https://127.0.0.1:{secure}/secure")]
for url in (f"https://127.0.0.1:{untrusted}/", f"https://localhost:{secure}/"):
    try:
        await get(url)
    except Exception as error:
        result.append("CERTIFICATE_VERIFY_FAILED" in str(error))"""
    assert run(GETS[library] + code) == ["plain", "secure", True, True]


@pytest.mark.parametrize("library", GETS)
def test_each_clients_error_names_the_setting(run, library):
    with pytest.raises(kovan.TaskError, match=r"may not connect to 127\.0\.0\.2:81\. .* KOVAN_NETWORK"):
        run(GETS[library] + "\nawait get('http://127.0.0.2:81/')")


def test_the_systems_authorities_are_trusted_and_no_key_comes_with_them(run):
    code = """
import ssl, sys
text = sys.modules["kovan_sandboxes.python.network.calls"].call("network.authorities")
result = [ssl.create_default_context().cert_store_stats()["x509"], "PRIVATE" in text]"""
    count, has_key = run(code)
    assert count > ssl.create_default_context().cert_store_stats()["x509"] > 0 and not has_key


def test_code_that_names_its_own_authority_trusts_no_other(run):
    code = f"""import ssl
context = ssl.create_default_context(cadata={self_signed()[0]!r})
context.wrap_socket(socket.socket(), server_hostname="127.0.0.1").connect(("127.0.0.1", secure))"""
    with pytest.raises(kovan.TaskError, match="CERTIFICATE_VERIFY_FAILED"):
        run(code)


def test_a_hundred_requests_go_out_at_once_from_asyncio_and_many_from_threads(run):
    code = """
import aiohttp, asyncio, requests
from concurrent.futures import ThreadPoolExecutor
async with aiohttp.ClientSession() as session:
    async def get(n):
        return await (await session.get(f"http://127.0.0.1:{web}/{n}")).text()
    result = await asyncio.gather(*map(get, range(150)))
with ThreadPoolExecutor(16) as pool:
    result += pool.map(lambda n: print(n) or requests.get(f"https://127.0.0.1:{secure}/{n}").text, range(150, 166))"""
    assert run(code) == [str(n) for n in range(166)]


def test_asyncio_streams_carry_many_megabytes_each_way_and_a_half_close(run):
    code = """
import asyncio, os
reader, writer = await asyncio.open_connection("localhost", echo)
sent = os.urandom(1 << 24)
writer.writelines([sent[:5], sent[5:]])
writer.write_eof()
result = [await reader.read() == sent, writer.get_extra_info("peername") == ("127.0.0.1", echo)]"""
    assert run(code) == [True, True]


def test_smtplib_sends_a_message(run, hosts):
    code = """import smtplib
with smtplib.SMTP("localhost", mail) as smtp:
    result = smtp.sendmail("a@example.test", "b@example.test", "Subject: Hello")"""
    assert run(code) == {}
    assert hosts.mail.accepted == 1


def test_drivers_reach_a_real_postgresql_and_redis(run):
    postgres, redis = shared_postgres(), shared_redis()
    code = f"""
import asyncpg, pg8000.native, redis, redis.asyncio
login = dict(user="kovan", host="localhost", port={postgres.port}, password={postgres.password!r}, database="postgres")
result = [pg8000.native.Connection(**login).run("SELECT :n::int + 1", n=1)[0][0]]
result.append(await (await asyncpg.connect(**login)).fetchval("SELECT 3"))
login = dict(port={redis.port}, password={redis.password!r}, decode_responses=True, socket_keepalive=True)
result += [redis.Redis(**login).echo("sync"), await redis.asyncio.Redis(**login).echo("async")]"""
    assert run(code) == [2, 3, "sync", "async"]


def test_a_socket_behaves_as_a_tcp_socket(run):
    code = """
import errno, select
def raised(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode.get(error.errno, str(error))
socket.setdefaulttimeout(30)
sock = socket.socket()
sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
result = [raised(sock.getpeername), raised(sock.connect, ("127.0.0.1", closed))]
sock.connect((socket.gethostbyname("localhost"), echo))
result += [raised(sock.connect, ("127.0.0.1", web)), sock.dup().getpeername() == ("127.0.0.1", echo)]
result += [sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY), sock.gettimeout()]
sock.settimeout(0.01)
result.append(raised(sock.recv, 1))
for port in (echo, closed):
    sock = socket.socket()
    sock.setblocking(False)
    result.append(errno.errorcode[sock.connect_ex(("localhost", port))])
    select.select([], [sock], [])
    result.append(errno.errorcode.get(sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)))"""
    assert run(code) == [
        *("ENOTCONN", "ECONNREFUSED", "EISCONN", True, 1, 30, "timed out"),
        *("EINPROGRESS", None, "EINPROGRESS", "ECONNREFUSED"),
    ]


@pytest.mark.parametrize("secure", [False, True])
def test_a_reset_does_not_pass_for_the_end_of_an_answer(run, secure):
    code = f"""import ssl
sock = socket.create_connection(("127.0.0.1", secure_reset if {secure} else reset))
sock = ssl.create_default_context().wrap_socket(sock, server_hostname="127.0.0.1") if {secure} else sock
sock.send(b"?")
assert sock.recv(4) == b"half"
sock.send(b"?")
result = sock.makefile().read()"""
    with pytest.raises(kovan.TaskError, match="Connection reset by peer"):
        run(code)
