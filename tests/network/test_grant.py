"""What the runner promises about connections. Where one guard keeps a promise, it is also seen to break without it."""

import asyncio
import socket
import threading
from base64 import b64encode
from functools import partial

import psutil
import pytest

from kovan_common.network.addresses import AddressPolicy
from kovan_common.network.connections import NetworkRules
from kovan_runner.monitoring.metrics import render
from kovan_runner.network import connections, destinations, relay
from kovan_runner.tasks.calls import Calls
from kovan_sandboxes.protocol.frames import Policy
from tests.support.hosts import NO_LANDLOCK, altered
from tests.support.listeners import echo, listening, read_all, read_head, web
from tests.support.runner_process import until
from tests.support.served_workflows import chain, node, webhook
from tests.support.servers import free_port
from tests.support.serving import serving

guarded = pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "without the guard"])
# As code that has no use for `socket` would ask.
CALL = "import sys\ncall = sys.modules['kovan_sandboxes.python.network.calls'].call\n"


def ping(host, port):
    return f"sock = socket.create_connection(({host!r}, {port}))\nsock.send(b'ping')\nreturn sock.recv(4).decode()"


@guarded
@pytest.mark.parametrize("hosts", [(), ("other.test", "db.test:1")], ids=["by default", "with other hosts"])
async def test_a_host_that_is_not_listed_gets_no_query_and_no_connection(granted, dns, monkeypatch, hosts, guarded):
    dns.answers["db.test"] = [["127.0.0.1"]]
    if not guarded:
        monkeypatch.setattr(destinations, "host_allowed", lambda host, *_: host == "db.test")
    with listening(echo) as host:
        async with granted(*hosts) as tenant:
            outcome = await tenant.run(ping("db.test", host.port))
            assert "limits.network" in (await tenant.run("socket.gethostbyname('secret.test')")).message
    if guarded:
        assert "limits.network" in outcome.message
    assert (dns.queries, host.accepted) == (([], 0) if guarded else (["db.test"], 1))


@guarded
async def test_a_star_never_reaches_loopback(granted, dns, monkeypatch, guarded):
    dns.answers["public.test"] = [["127.0.0.1"]]
    if not guarded:
        monkeypatch.setattr(AddressPolicy, "check", lambda *_: None)
    with listening(echo) as host:
        async with granted("*") as tenant:
            for name in ("127.0.0.1", "public.test"):
                outcome = await tenant.run(ping(name, host.port))
                assert "not at a public address" in outcome.message if guarded else outcome.result == "ping"
    assert host.accepted == (0 if guarded else 2)


async def test_the_addresses_that_were_checked_are_tried_in_turn_and_never_looked_up_again(granted, dns):
    dns.answers["db.test"] = [["127.0.0.2", "127.0.0.1"], ["127.0.0.3"]]
    with listening(echo) as host:
        async with granted("db.test", "missing.test") as tenant:
            assert (await tenant.run(ping("db.test", host.port))).result == "ping"
            assert "gaierror" in (await tenant.run(ping("missing.test", 1))).error["description"]
    assert dns.queries == ["db.test", "missing.test"]


async def test_a_slow_name_times_out_and_holds_up_nothing_else(granted, dns):
    release = threading.Event()

    class Slow(list):
        def pop(self, _):
            release.wait()
            return ["127.0.0.1"]

    dns.answers["slow.test"] = Slow([None])
    with listening(echo) as host:
        code = f"""
try:
    socket.create_connection(("slow.test", {host.port}), timeout=0.05)
except TimeoutError:
    {ping("127.0.0.1", host.port).replace(chr(10), ";")}"""
        async with granted("slow.test", "127.0.0.1") as tenant:
            try:
                assert (await tenant.run(code)).result == "ping"
            finally:
                release.set()
            await until(lambda: not tenant.traffic.open)
    assert host.accepted == 1


@guarded
async def test_a_task_may_have_only_so_many_open(granted, monkeypatch, guarded):
    if not guarded:
        monkeypatch.setattr(connections, "MOST_OPEN", 1000)
    with listening(echo) as host:
        async with granted("127.0.0.1") as tenant:
            connect = f"socket.create_connection(('127.0.0.1', {host.port}))"
            outcome = await tenant.run(f"return len([{connect} for _ in range(140)])")
            assert "may have 128 connections open" in outcome.message if guarded else outcome.result == 140
            assert (await tenant.run(f"return len([{connect}.close() for _ in range(300)])")).result == 300


async def test_a_task_may_make_only_so_many_and_the_metrics_count_them(granted):
    with listening(echo) as host:
        async with granted(f"127.0.0.1:{host.port}", "127.0.0.2", connections=2) as tenant:
            outcome = await tenant.run(f"for _ in range(3): socket.create_connection(('127.0.0.1', {host.port}))")
            assert "limit of 2 connections" in outcome.message and "limits.connections" in outcome.message
            assert (await tenant.run(ping("127.0.0.1", host.port))).result == "ping"
            assert "Connection refused" in (await tenant.run(ping("127.0.0.2", host.port))).message
            await until(lambda: not tenant.traffic.open)
            lines = render(tenant.runner.statistics()).decode().splitlines()
    assert {line.removeprefix("kovan_network_") for line in lines if line.startswith("kovan_network_")} == {
        'connections_total{outcome="made",tenant="acme"} 3.0',
        'connections_total{outcome="refused",tenant="acme"} 1.0',
        'connections_total{outcome="failed",tenant="acme"} 1.0',
        'connections_open{tenant="acme"} 0.0',
        'bytes_total{direction="sent",tenant="acme"} 4.0',
        'bytes_total{direction="received",tenant="acme"} 4.0',
    }


async def test_what_a_task_wrote_last_arrives_and_then_its_connection_ends(granted):
    has_returned = threading.Event()

    def read_late(connection):
        has_returned.wait()
        return len(read_all(connection))

    with listening(read_late) as host:
        async with granted("127.0.0.1") as tenant:
            descriptors = psutil.Process().net_connections
            code = f"socket.kept = socket.create_connection(('127.0.0.1', {host.port}))\n"
            outcome = await tenant.run(code + "socket.kept.sendall(bytes(400_000))\nreturn 1")
            has_returned.set()
            assert outcome.result == 1 and await until(lambda: host.results) == [400_000]
            await until(lambda: not any(each.raddr[1:] == (host.port,) for each in descriptors()))


@pytest.mark.parametrize("ending", ["cancelled", "returns"])
async def test_a_host_that_never_reads_or_stops_costs_bounded_memory_until_the_task_ends(granted, monkeypatch, ending):
    monkeypatch.setattr(connections, "LINGER_S", 0.05)

    def flood(connection):
        for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
            connection.setsockopt(socket.SOL_SOCKET, option, 1 << 16)
        while True:
            connection.sendall(bytes(1 << 16))

    with listening(flood) as host:
        code = f"""import socket, time
sock = socket.create_connection(("127.0.0.1", {host.port}))
sock.settimeout(0.3)
try:
    sock.sendall(bytes(1 << 25))
except TimeoutError:
    print("full")
    time.sleep({ending == "cancelled"} * 60)
return 1"""
        async with granted("127.0.0.1") as tenant:
            task = await tenant.n8n.submit("python", code)
            await until(lambda: task.calls)
            await (tenant.n8n.cancel(task) if ending == "cancelled" else task)
            await until(lambda: host.results and not tenant.traffic.open)
            hosts_own_buffer = 1 << 18
            assert tenant.traffic.sent_bytes + tenant.traffic.received_bytes < relay.MEMORY + hosts_own_buffer


async def test_a_task_that_waits_for_a_host_keeps_no_other_from_running(granted):
    gate = threading.Event()
    with listening(lambda connection: gate.wait() and echo(connection)) as host:
        async with granted("127.0.0.1") as tenant:
            count = tenant.runner.statistics().cores + 2
            waiting = asyncio.gather(*(tenant.run(ping("127.0.0.1", host.port)) for _ in range(min(count, 9))))
            try:
                await until(lambda: host.accepted == min(count, 9))
                assert (await tenant.run("return 1")).result == 1
            finally:
                gate.set()
            assert {outcome.result for outcome in await waiting} == {"ping"}


async def test_forged_calls_are_refused_and_the_task_goes_on(granted):
    code = f"""{CALL}
forged = [("connect",), ("connect", "127.0.0.1", 0), ("connect", "127.0.0.1", 1 << 16), ("connect", ["a"], 1)]
forged += [("connect", "a" * 100_000, 1), ("status", 99), ("status", "1"), ("lookUp", None), ("listen", 80)]
refused = 0
for name, *arguments in forged:
    try:
        call("network." + name, *arguments)
    except OSError as error:
        refused += error.errno == 22
return [refused == len(forged), call("network.authorities")]"""
    async with granted() as tenant:
        assert (await tenant.run(code)).result == [True, ""]


async def test_a_sandbox_that_asks_for_streams_and_takes_none_is_stopped(granted):
    code = f"""import sys, time
from kovan_sandboxes.protocol import frames
requester = sys.modules["kovan_sandboxes.python.network.calls"].requester
for number in range(1, 10_000):
    requester.send(frames.Call(number, "network.connect", b'["127.0.0.1", {free_port()}]'))
    time.sleep(0.001)"""
    async with granted("127.0.0.1", policy=Policy(python_packages=("*",))) as tenant:
        assert "connections that it never took" in (await tenant.run(code)).message
        await until(lambda: not tenant.traffic.open)


async def test_tls_works_on_a_host_without_landlock(granted, tls):
    with altered(NO_LANDLOCK), listening(web, tls.context) as host:
        async with granted("127.0.0.1", network_rules=NetworkRules(extra_ca_file=tls.file)) as tenant:
            url = f"https://127.0.0.1:{host.port}/a"
            code = f"from urllib.request import urlopen\nreturn urlopen({url!r}).read().decode()"
            assert (await tenant.run(code)) == ("a", None)
            assert not tenant.runner.statistics().servers[0].landlock


async def test_a_package_that_uses_tls_as_it_loads_does_not_cost_tasks_the_authorities(
    granted, tls, tmp_path, monkeypatch
):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "early.py").write_text("import ssl\ncontext = ssl.create_default_context()\ncontext.get_ca_certs()")
    monkeypatch.syspath_prepend(folder)
    rules = NetworkRules(extra_ca_file=tls.file)
    with listening(web, tls.context) as host:
        async with granted("127.0.0.1", network_rules=rules, policy=Policy(python_packages=("early",))) as tenant:
            code = f"""import early, urllib.request
url = "https://127.0.0.1:{host.port}/a"
return [urllib.request.urlopen(url, context=each).read().decode() for each in (early.context, None)]"""
            assert (await tenant.run(code)) == (["a", "a"], None)


def proxy(connection, status=200):
    """Plays the host too, which speaks first."""
    head = read_head(connection)
    connection.sendall(f"HTTP/1.1 {status} Done\r\n\r\nhi".encode())
    echo(connection)
    return head


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_connections_go_through_the_operators_proxy_unless_they_are_exempt(granted, tls, scheme):
    with listening(proxy, tls.context if scheme == "https" else None) as gateway, listening(echo) as near:
        variables = {"HTTPS_PROXY": f"{scheme}://ada:p%40ss@127.0.0.1:{gateway.port}", "NO_PROXY": "127.0.0.1"}
        rules = NetworkRules(proxy_variables=variables, extra_ca_file=tls.file)
        async with granted("far.test", "127.0.0.1", network_rules=rules) as tenant:
            code = ping("far.test", 5432).replace("recv(4)", "makefile('rb').read(6)")
            assert (await tenant.run(code)).result == "hiping"
            assert (await tenant.run(ping("127.0.0.1", near.port))).result == "ping"
            [head] = await until(lambda: gateway.results)
    assert head.startswith("CONNECT far.test:5432 HTTP/1.1\r\n") and f"Basic {b64encode(b'ada:p@ss').decode()}" in head


async def test_under_a_star_the_proxy_is_given_the_address_that_was_checked(granted, dns):
    dns.answers |= {"public.test": [["93.184.216.34"]], "private.test": [["10.0.0.1"]]}
    with listening(partial(proxy, status=403)) as gateway:
        rules = NetworkRules(proxy_variables={"ALL_PROXY": f"http://ada:secret@127.0.0.1:{gateway.port}"})
        async with granted("*", network_rules=rules) as tenant:
            assert "not at a public address" in (await tenant.run(ping("private.test", 443))).message
            assert "not known" in (await tenant.run(ping("known-to-the-proxy.test", 443))).message
            message = (await tenant.run(ping("public.test", 443))).message
    assert "to 93.184.216.34:443: it answered with status 403" in message and "secret" not in message
    assert gateway.accepted == 1


@guarded
async def test_no_connection_is_made_unless_the_effect_has_been_stored(granted, monkeypatch, guarded):
    announced = []
    monkeypatch.setattr(Calls, "_announce_effect", lambda _, answered: announced.append(answered(False, b"{}")))
    if not guarded:
        monkeypatch.setattr(connections.Connections, "_record_effect", lambda _: asyncio.sleep(0))
    with listening(echo) as host:
        async with granted("127.0.0.1") as tenant:
            outcome = await tenant.run(ping("127.0.0.1", host.port))
    assert "could not be stored" in outcome.message if guarded else outcome.result == "ping"
    assert (len(announced), host.accepted) == ((1, 0) if guarded else (0, 1))


async def test_an_execution_that_was_killed_after_connecting_is_not_run_again(tmp_path):
    with listening(read_all) as host:
        code = "import socket\n" + ping("127.0.0.1", host.port)
        workflow = chain("cut", webhook("cut", "onReceived"), node("code", language="pythonNative", pythonCode=code))
        async with serving(tmp_path, [workflow], KOVAN_NETWORK="127.0.0.1", NO_PROXY="*") as served:
            await served.hook("cut")
            await until(lambda: host.accepted)
            await served.restart()
            crashed = await served.reaches("cut", "crashed")
    assert "outside effect" in str(crashed) and host.accepted == 1
