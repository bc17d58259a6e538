"""`kovan broker` and `kovan runner` as processes, and the embedded broker with external runners."""

import asyncio
import json
import os
import signal
import socket
import ssl
import subprocess
import sys

import psutil
import pytest

from kovan.client import AsyncClient, Client
from kovan.embedded import Embedded
from kovan.errors import UsageError
from kovan.settings.broker import standalone_config
from kovan.settings.variables import Variables
from kovan_broker.jobs import run_job
from kovan_common.tasks import errors
from tests.support.scripts import wait_for_runner
from tests.support.servers import free_port

TENANTS = """
[broker]
url = "https://127.0.0.1:{port}"
token = "runners-0123456789"

[tenants.acme]
token = "{acme}"
timezone = "Asia/Tokyo"

[tenants.globex]
token = "globex-app-0123456789"
runner_token = "globex-runners-0123456789"
timezone = "Europe/Paris"
"""
ZONE = "return { zone: $now.zoneName }"


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def start():
    processes = []

    def start(*arguments, **variables):
        environment = os.environ | {"N8N_RUNNERS_LAUNCHER_HEALTH_CHECK_PORT": "0"} | variables
        command = [sys.executable, "-m", "kovan", *map(str, arguments)]
        processes.append(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield start
    for process in reversed(processes):
        process.kill()
        process.wait()
        process.stderr.close()


def logged(process, event):
    return next(entry for line in process.stderr if (entry := json.loads(line))["event"] == event)


def test_tenants_over_tls_with_a_reload(tmp_path, port, start):
    certificate, key, config = tmp_path / "certificate.pem", tmp_path / "key.pem", tmp_path / "kovan.toml"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    config.write_text(TENANTS.format(port=port, acme="acme-app-0123456789"))
    broker = start("broker", "--config", config, "--port", port, KOVAN_TLS_CERTIFICATE=certificate, KOVAN_TLS_KEY=key)
    url = logged(broker, "listening")["url"]
    start("runner", "javascript", "--config", config, SSL_CERT_FILE=certificate)
    wait_for_runner(url, ssl.create_default_context(cafile=certificate))

    def zone(token):
        with Client(url, token, tls=ssl.create_default_context(cafile=certificate)) as client:
            return client.run(ZONE).rows[0]["zone"]

    assert (zone("acme-app-0123456789"), zone("globex-app-0123456789")) == ("Asia/Tokyo", "Europe/Paris")
    with Client(url, "acme-app-0123456789") as wary, pytest.raises(errors.BrokerUnavailable, match="certificate"):
        wary.run(ZONE)

    config.write_text("[tenants.acme]\nwieght = 2")
    broker.send_signal(signal.SIGHUP)
    assert "tenants.acme.wieght" in logged(broker, "reload_refused")["reason"]
    assert zone("acme-app-0123456789") == "Asia/Tokyo"

    config.write_text(TENANTS.format(port=port, acme="rotated-0123456789"))
    broker.send_signal(signal.SIGHUP)
    logged(broker, "reloaded")
    assert zone("rotated-0123456789") == "Asia/Tokyo"
    with pytest.raises(errors.Unauthorized):
        zone("acme-app-0123456789")


async def test_sigterm_lets_a_running_task_finish_and_tasks_flow_again_after_a_restart(port, start):
    variables = {
        "N8N_RUNNERS_AUTH_TOKEN": "secret-0123456789",
        "N8N_RUNNERS_TASK_BROKER_URI": f"http://127.0.0.1:{port}",
    }
    broker = start("broker", "--port", port, **variables)
    url = logged(broker, "listening")["url"]
    start("runner", "javascript", **variables)
    await asyncio.to_thread(wait_for_runner, url)
    async with AsyncClient(url, "secret-0123456789") as client:
        await client.run("return []")
        slow = asyncio.create_task(client.run("await new Promise((done) => setTimeout(done, 1500)); return { n: 1 }"))
        await asyncio.sleep(0.05)
        await client.run("return []")
        broker.terminate()
        assert (await slow).rows == [{"n": 1}]
        assert await asyncio.to_thread(broker.wait) == 0
        logged(start("broker", "--port", port, **variables), "listening")
        await asyncio.to_thread(wait_for_runner, url)
        assert (await client.run("return { n: 2 }")).rows == [{"n": 2}]


def own_children():
    return {child.pid for child in psutil.Process().children()}


async def test_in_external_mode_the_embedded_broker_waits_for_a_runner_from_elsewhere(port, start):
    variables = {"N8N_RUNNERS_AUTH_TOKEN": "secret-0123456789", "N8N_RUNNERS_BROKER_PORT": str(port)}
    hosted = Embedded(environment=variables | {"N8N_RUNNERS_MODE": "external"}, tenants=["acme"])
    before = own_children()
    hosted.start_runner()
    async with hosted:
        assert own_children() <= before and not hosted.ready
        start("runner", "python", N8N_RUNNERS_TASK_BROKER_URI=f"http://127.0.0.1:{port}", **variables)
        reply = await run_job(hosted.requester("acme"), b'{"language": "python", "code": "return {\'n\': 1}"}')
        assert json.loads(reply)["items"] == [{"json": {"n": 1}}]
        assert hosted.ready


async def test_an_embedded_broker_starts_no_runner_until_a_task_needs_one():
    before = own_children()
    async with Embedded():
        assert own_children() <= before


async def test_external_mode_needs_a_token():
    with pytest.raises(UsageError, match="N8N_RUNNERS_AUTH_TOKEN"):
        async with Embedded(environment={"N8N_RUNNERS_MODE": "external", "N8N_RUNNERS_AUTH_TOKEN": ""}):
            pass


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("[broker]\ntoken = 'r'\n[tenants.a]", r"tenants\.a\.token_file"),
        ("[tenants.a]\ntoken = 'a'", r"broker\.token_file"),
        ("[tenants.a]\ntoken = 'a'\nbroker = 'http://127.0.0.1:1'", "Leave `broker` out"),
    ],
)
def test_a_file_under_which_no_task_could_run_is_refused(tmp_path, text, field):
    (tmp_path / "kovan.toml").write_text(text)
    with pytest.raises(UsageError, match=field):
        standalone_config(Variables({}), str(tmp_path / "kovan.toml"))


def test_a_weak_token_is_named_and_still_works(tmp_path, caplog):
    (tmp_path / "kovan.toml").write_text("[broker]\ntoken = 'runners-0123456789'\n[tenants.a]\ntoken = 'sesame'")
    assert standalone_config(Variables({}), str(tmp_path / "kovan.toml")).tenants["a"].token == "sesame"
    assert "tenants.a.token is too easy" in caplog.text
    assert "broker.token" not in caplog.text and "sesame" not in caplog.text


def test_a_port_in_use_is_reported_by_its_setting(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        broker = start("broker", "--port", taken.getsockname()[1], N8N_RUNNERS_AUTH_TOKEN="secret-0123456789")
        assert broker.wait() == 2
    assert "N8N_RUNNERS_BROKER_PORT" in broker.stderr.read()
