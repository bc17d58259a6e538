"""Connecting, reconnecting and shutting down, as an operator sees them."""

import asyncio
import datetime
import ipaddress
import json
import signal
import ssl
import subprocess
import sys

import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.runner_broker import N8nBroker
from tests.support.runner_process import RunnerProcess, is_alive, until

ECHO = "return _items"
SLEEP = "import time\ntime.sleep({})\nreturn _items"


async def test_sandboxes_are_warm_before_a_grant_is_fetched(n8n):
    async with RunnerProcess(n8n) as runner:
        await until(lambda: n8n.grant_requests)
        assert {sandbox.ppid() for sandbox in runner.sandboxes()} == {
            server.pid for server in psutil.Process(runner.process.pid).children()
        }
        await runner.event("confined", count=2)


async def test_tasks_flow_again_after_the_broker_restarts(n8n):
    async with RunnerProcess(n8n, "python") as runner:
        running = await n8n.submit("python", SLEEP.format(60))
        await n8n.stop()
        await runner.event("connection_failed")
        assert (await running).error
        assert await runner.get("/healthz") == (200, '{"status":"ok"}')
        assert (await runner.get("/healthz/readiness"))[0] == 503
        await n8n.start()
        assert (await n8n.run("python", ECHO)).json == {"n": 1}
        assert (await runner.get("/healthz/readiness"))[0] == 200
        assert 'kovan_tasks_running{tenant="default"} 0.0' in (await runner.get("/metrics"))[1]


async def test_a_refused_secret_is_logged_with_its_variable_and_tried_again(n8n):
    async with RunnerProcess(n8n, "python", N8N_RUNNERS_AUTH_TOKEN="not-the-token") as runner:
        entry = await runner.event("connection_failed")
        assert entry["level"] == "error"
        assert "N8N_RUNNERS_AUTH_TOKEN" in entry["reason"]
        n8n.token = "not-the-token"
        assert (await n8n.run("python", ECHO)).json == {"n": 1}
    assert "not-the-token" not in "".join(runner.lines)


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"N8N_RUNNERS_AUTH_TOKEN": ""}, "N8N_RUNNERS_AUTH_TOKEN is not set"),
        ({"N8N_RUNNERS_TASK_TIMEOUT": "soon"}, "N8N_RUNNERS_TASK_TIMEOUT"),
    ],
)
async def test_a_bad_setting_is_fatal_by_name(n8n, variables, named):
    async with RunnerProcess(n8n, "python", **variables) as runner:
        assert await runner.exit_status() == 2
    assert named in "".join(runner.lines)


async def test_a_health_port_in_use_is_fatal_by_name(n8n):
    async with RunnerProcess(n8n, "python", N8N_RUNNERS_LAUNCHER_HEALTH_CHECK_PORT=n8n.port) as runner:
        assert await runner.exit_status() == 2
    assert "N8N_RUNNERS_LAUNCHER_HEALTH_CHECK_PORT" in "".join(runner.lines)


@pytest.fixture
def certificate(tmp_path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test broker")])
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    signed = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (path := tmp_path / "broker.pem").write_bytes(signed.public_bytes(pem) + private)
    return path


async def test_tls_works_with_a_trusted_certificate_only(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    large = [{"json": {"text": "x" * 3_000_000}}]
    async with N8nBroker(ssl_context=context) as n8n:
        async with RunnerProcess(n8n, "python") as runner:
            assert "SSL_CERT_FILE" in (await runner.event("connection_failed"))["reason"]
            assert n8n.grant_requests == 0
        wss = n8n.url.replace("https", "wss")
        async with RunnerProcess(n8n, "python", SSL_CERT_FILE=certificate, N8N_RUNNERS_TASK_BROKER_URI=wss):
            assert (await n8n.run("python", ECHO, large)).result == large


async def test_after_sigterm_tasks_are_taken_until_the_broker_drains(n8n):
    async with RunnerProcess(n8n, "python") as runner:
        await runner.event("connected")
        family = runner.family()
        runner.process.terminate()
        await runner.event("stopping")
        assert (await runner.get("/healthz/readiness"))[0] == 503
        assert (await n8n.run("python", ECHO)).json == {"n": 1}
        last = await n8n.submit("python", SLEEP.format(3))
        await n8n.drain()
        assert (await (await n8n.submit("python", ECHO))).error["rejected"]
        assert (await last).json == {"n": 1}
        assert await runner.exit_status() == 0
        await until(lambda: not any(map(is_alive, family)))


async def test_after_sigterm_a_closed_socket_ends_the_runner(n8n):
    async with RunnerProcess(n8n, "python") as runner:
        await runner.event("connected")
        runner.process.terminate()
        await runner.event("stopping")
        await n8n.connections[0].close()
        assert await runner.exit_status() == 0
        assert n8n.grant_requests == 1


async def test_a_task_that_outlasts_the_shutdown_gets_an_error(n8n):
    async with RunnerProcess(n8n, "python", N8N_RUNNERS_GRACEFUL_SHUTDOWN_TIMEOUT=0.2) as runner:
        task = await n8n.submit("python", SLEEP.format(60))
        runner.process.terminate()
        assert "shut down" in (await task).message
        assert await runner.exit_status() == 0


async def test_a_drain_without_a_signal_is_followed_by_a_new_connection(n8n):
    async with RunnerProcess(n8n, "python") as runner:
        await runner.event("connected")
        await n8n.drain()
        assert (await (await n8n.submit("python", ECHO))).error["rejected"]
        await n8n.connections[0].close(code=1001)
        assert (await n8n.run("python", ECHO)).json == {"n": 1}


async def test_a_rolling_restart_under_load_fails_no_task(n8n):
    outcomes, restarted = [], asyncio.Event()

    async def client():
        while not restarted.is_set():
            outcomes.append(await n8n.run("python", SLEEP.format(0.05)))

    async with RunnerProcess(n8n, "python", N8N_RUNNERS_GRACEFUL_SHUTDOWN_TIMEOUT=3) as old:
        clients = asyncio.gather(*(client() for _ in range(4)))
        await until(lambda: outcomes)
        family = old.family()
        old.process.terminate()
        async with RunnerProcess(n8n, "python"):
            assert await old.exit_status() == 0
            restarted.set()
            await clients
    assert [outcome.error for outcome in outcomes if outcome.error] == []
    await until(lambda: not any(map(is_alive, family)))


async def test_an_interrupt_finishes_running_tasks_and_a_second_one_ends_them(n8n):
    async with RunnerProcess(n8n, "python") as runner:
        short, long = [await n8n.submit("python", SLEEP.format(seconds)) for seconds in (0.3, 60)]
        runner.process.send_signal(signal.SIGINT)
        assert (await short).json == {"n": 1}
        await runner.event("stopping")
        runner.process.send_signal(signal.SIGINT)
        assert "shut down" in (await long).message
        assert await runner.exit_status() == 0


async def test_no_sandbox_outlives_a_killed_runner(n8n):
    async with RunnerProcess(n8n) as runner:
        task = await n8n.submit("javascript", "console.log(1); while (true);")
        await until(lambda: task.calls)
        family = runner.family()
        runner.process.kill()
        await until(lambda: not any(map(is_alive, family)))


async def test_a_child_runner_is_quiet_opens_no_port_and_stops_at_once(n8n):
    async with RunnerProcess(n8n, "--child", "python") as runner:
        await n8n.run("python", ECHO)
        await n8n.submit("python", SLEEP.format(60))
        sockets = psutil.Process(runner.process.pid).net_connections()
        assert [each.status for each in sockets] == [psutil.CONN_ESTABLISHED]
        runner.process.terminate()
        assert await runner.exit_status() == 0
    assert runner.lines == []


async def test_a_child_runner_ends_with_its_parent(n8n):
    command = [sys.executable, "-m", "kovan", "runner", "--child", "python"]
    environment = {"N8N_RUNNERS_TASK_BROKER_URI": n8n.url, "N8N_RUNNERS_AUTH_TOKEN": n8n.token}
    script = f"import subprocess; subprocess.run({json.dumps(command)})"
    with subprocess.Popen([sys.executable, "-c", script], env=environment) as parent:
        try:
            await n8n.run("python", ECHO)
            family = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.kill()
    await until(lambda: not any(map(is_alive, family)))
