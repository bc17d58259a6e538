"""Reuse of connections, proxies, trusted authorities and the operator's address lists."""

import asyncio
import json
import socket
import ssl
import threading
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kovan.errors import UsageError
from kovan.settings.network import network_rules
from kovan.settings.variables import Variables
from kovan.workflows import Engine
from kovan_common.network.connections import NetworkRules
from kovan_engine.errors import NodeError
from kovan_engine.http.client import HttpClient
from kovan_engine.http.messages import Request
from tests.http.mock import application, send
from tests.support.engines import chain, node, shared_loop


def rules(**environment):
    return network_rules(Variables(environment))


@shared_loop
@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
@pytest.mark.parametrize("reused", [False, True])
async def test_a_request_that_gets_no_answer_is_sent_once(serve, method, reused):
    seen = []

    async def hang_up(request):
        seen.append(request.method)
        request.transport.close()
        return web.Response()

    client, origin = HttpClient(), await serve(hang_up=hang_up)
    if reused:
        await client.send(Request(url=f"{origin}/echo"))
    with pytest.raises(NodeError, match="socket hang up"):
        await client.send(Request(url=f"{origin}/hang_up", method=method))
    await client.close()
    assert seen == [method]


@shared_loop
async def test_a_connection_that_the_server_has_closed_is_not_reused():
    may_close, closed = threading.Semaphore(0), threading.Semaphore(0)

    def answer_twice(listener):
        for _ in range(2):
            with listener.accept()[0] as connection:
                connection.recv(1 << 16)
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
                may_close.acquire(timeout=30)
            closed.release()

    async def ask_twice(url):
        client = HttpClient()
        for _ in range(2):
            assert (await client.send(Request(url=url, method="PUT"))).content == b"ok"
            may_close.release()
            closed.acquire(timeout=30)  # blocks the event loop, which therefore has not seen the close
        await client.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        await asyncio.gather(asyncio.to_thread(answer_twice, listener), ask_twice(url))


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("*.corp.example", "a.corp.example", True),
        ("*.corp.example", "corp.example", False),
        ("other.example .Corp.example", "a.corp.example", True),
        ("corp.example", "corp.example", True),
        ("corp.example", "a.corp.example", False),
        ("corp.example:80", "corp.example", True),
        ("corp.example:8080", "corp.example", False),
        ("a,[::1]", "::1", True),
        ("*", "corp.example", True),
    ],
)
def test_no_proxy_is_read_as_n8n_reads_it(no_proxy, host, direct):
    given = NetworkRules(proxy_variables={"HTTP_PROXY": "proxy:3128", "NO_PROXY": no_proxy})
    assert given.proxy_for("http", host, 80) == (None if direct else "http://proxy:3128")


def test_the_proxy_of_the_scheme_and_then_lower_case_come_first():
    given = NetworkRules(proxy_variables={"HTTP_PROXY": "a:1", "http_proxy": "b:1", "ALL_PROXY": "http://c:1"})
    assert [given.proxy_for(scheme, "host", 1) for scheme in ("http", "https")] == ["http://b:1", "http://c:1"]


@shared_loop
async def test_a_run_uses_the_operators_proxy_and_address_lists(serve, origin, monkeypatch):
    async def proxied(request):
        return web.json_response({"host": request.headers["host"]})

    async def run():
        async with Engine() as engine:
            return await engine.run(chain(node("Call", "httpRequest", 4.2, {"url": f"{origin}/proxied"})), check=False)

    for name in ("no_proxy", "NO_PROXY", "npm_config_no_proxy", "npm_config_http_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", (await serve(proxied=proxied)).removeprefix("http://"))
    assert (await run()).output[0]["json"] == {"host": origin.removeprefix("http://")}
    monkeypatch.setenv("N8N_SSRF_PROTECTION_ENABLED", "true")
    assert "N8N_SSRF_ALLOWED_IP_RANGES" in json.dumps((await run()).error)


@shared_loop
@pytest.mark.parametrize(
    ("lists", "refusal"),
    [
        ({}, "a blocked address"),
        ({"BLOCKED_IP_RANGES": "Default,100.64.0.0/10"}, "a blocked address"),
        ({"BLOCKED_IP_RANGES": "10.0.0.0/8"}, None),
        ({"ALLOWED_IP_RANGES": "127.0.0.0/8, ::1/128"}, None),
        ({"ALLOWED_HOSTNAMES": "LocalHost", "BLOCKED_HOSTNAMES": "localhost"}, None),
        ({"ALLOWED_HOSTNAMES": "*.localhost"}, "a blocked address"),
        ({"ALLOWED_IP_RANGES": "127.0.0.0/8", "BLOCKED_HOSTNAMES": "localhost"}, "a blocked host"),
    ],
)
async def test_ssrf_protection_follows_n8ns_lists(origin, lists, refusal):
    given = rules(N8N_SSRF_PROTECTION_ENABLED="true", **{f"N8N_SSRF_{name}": text for name, text in lists.items()})
    request = Request(url=f"{origin}/echo".replace("127.0.0.1", "localhost"))
    if refusal:
        with pytest.raises(NodeError, match=refusal):
            await send(request, given)
    else:
        assert (await send(request, given)).succeeded
        with pytest.raises(NodeError, match="a tenant's workflow may not reach"):
            await send(request, given, public_only=True)


def test_a_mistyped_range_stops_the_start():
    with pytest.raises(UsageError, match=r"N8N_SSRF_BLOCKED_IP_RANGES .* address ranges"):
        rules(N8N_SSRF_PROTECTION_ENABLED="true", N8N_SSRF_BLOCKED_IP_RANGES="10.0.0/8")


def certificate(name, key, signer, extension):
    """With no key usage and no key identifiers, as a few lines of `openssl` make one."""
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, "Office"))
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    return (
        builder.add_extension(extension, False).sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    )


@shared_loop
async def test_a_plain_private_authority_is_trusted_once_it_is_named(tmp_path, monkeypatch):
    signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "ca.pem").write_bytes(certificate("Office", signer, signer, x509.BasicConstraints(True, None)))
    (tmp_path / "server.pem").write_bytes(certificate("Shop", key, signer, names) + pem)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(tmp_path / "server.pem")

    def as_in_python_3_13(usual=ssl.create_default_context):
        context = usual()
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    server = TestServer(application())
    await server.start_server(ssl=serving)
    async with server:
        request = Request(url=f"https://127.0.0.1:{server.port}/echo")
        assert (await send(request, rules(NODE_EXTRA_CA_CERTS=str(tmp_path / "ca.pem")))).succeeded
        with pytest.raises(NodeError, match="is not trusted"):
            await send(request, rules(NODE_EXTRA_CA_CERTS=str(tmp_path / "missing.pem")))
