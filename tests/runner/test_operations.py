"""Metrics, logs and the health port."""

import asyncio
import json
import logging
import subprocess
import sys
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from kovan_common.log import JsonLines
from tests.support.runner_process import RunnerProcess, write_tenants

SECRET = "a-private-word"


async def test_metrics_count_by_tenant_and_language(n8n):
    async with RunnerProcess(n8n, N8N_RUNNERS_TASK_TIMEOUT=2) as runner:
        await n8n.run("python", "held = b'x' * 50_000_000\nreturn []")
        await n8n.run("python", "raise ValueError")
        await n8n.run("javascript", "while (true);")
        families = text_string_to_metric_families((await runner.get("/metrics"))[1])
    samples = [sample for family in families for sample in family.samples]

    def value(name, **labels):
        (found,) = (each for each in samples if (each.name, each.labels) == (name, {"tenant": "default", **labels}))
        return found.value

    assert value("kovan_tasks_total", language="python", outcome="success") == 1
    assert value("kovan_tasks_total", language="python", outcome="error") == 1
    assert value("kovan_tasks_total", language="javascript", outcome="limit") == 1
    assert value("kovan_limit_hits_total", language="javascript", limit="time") == 1
    assert value("kovan_task_wait_seconds_count", language="python") == 2
    assert (duration_s := value("kovan_task_duration_seconds_sum", language="javascript")) >= 2
    assert 0 < value("kovan_task_cpu_seconds_total", language="javascript") < 2 * duration_s
    assert value("kovan_task_peak_memory_bytes_sum", language="python") > 50_000_000
    assert (value("kovan_connected"), value("kovan_tasks_running")) == (1, 0)


async def test_metrics_name_tenants_only_to_a_caller_with_the_token(n8n, tmp_path):
    config = write_tenants(tmp_path / "kovan.toml", {"acme": n8n})
    async with RunnerProcess(None, "--config", config, "python", KOVAN_PAGE_TOKEN=SECRET) as runner:

        async def scrape(token):
            status, text = await runner.get("/metrics", headers={"Authorization": f"Bearer {token}"})
            return status, "acme" in text

        assert [await scrape(token) for token in ("", "wrong", SECRET)] == [(401, False), (401, False), (200, True)]
        assert (429, False) in await asyncio.gather(*(scrape(f"guess-{number}") for number in range(20)))
        assert await scrape(SECRET) == (200, True)


def test_a_librarys_report_of_an_exception_gives_its_place_and_not_its_text():
    try:
        raise ValueError(SECRET)
    except ValueError:
        told = f"Exception in callback finish({SECRET!r})\nhandle: {SECRET}"
        line = JsonLines().format(logging.LogRecord("asyncio", logging.ERROR, "", 0, told, (), sys.exc_info()))
    entry = json.loads(line)
    assert (entry["event"], entry["kind"]) == ("Exception in callback finish", "ValueError")
    assert __file__ in entry["at"][0]
    assert SECRET not in line


async def test_the_log_is_json_shows_settings_and_holds_no_code_items_or_tokens(n8n):
    items = [{"json": {"word": SECRET}}]
    variables = {"N8N_RUNNERS_LAUNCHER_LOG_LEVEL": "debug", "N8N_RUNNERS_TASK_TIMEOUT": 0.3, "KOVAN_PAGE_TOKEN": SECRET}
    async with RunnerProcess(n8n, **variables, GENERIC_TIMEZONE="Asia/Tokyo", NODE_OPTIONS="--x") as runner:
        await n8n.run("python", f"import sys\nprint('{SECRET}', file=sys.stderr)\nraise ValueError(_items)", items)
        await n8n.run("javascript", f"console.log('{SECRET}', items); while (true);", items)
        await n8n.connections[0].send_str(f'{{"type": "{SECRET}"}}')
        await runner.event("message_ignored")
    assert all(json.loads(line).keys() >= {"time", "level", "event"} for line in runner.lines)
    assert len(runner.events("task_ended")) == 2
    assert SECRET not in "".join(runner.lines)
    assert n8n.token not in "".join(runner.lines)
    assert runner.events("settings")[0]["GENERIC_TIMEZONE"] == {"value": "Asia/Tokyo", "from": "the environment"}
    assert runner.events("setting_without_effect")[0]["setting"] == "NODE_OPTIONS"


async def test_the_health_port_outlasts_nonsense_and_idle_clients(n8n):
    async with RunnerProcess(n8n, "python") as runner:
        port = urlsplit(await runner.url()).port
        clients = [await asyncio.open_connection("127.0.0.1", port) for _ in range(100)]
        for (_, writer), data in zip(reversed(clients), (b"\xff\r\n\r\n", b"GET /" + b"a" * 100_000), strict=False):
            writer.write(data)
        assert (await runner.get("/healthz"))[0] == 200
        assert (await runner.get("/"))[0] == 404  # the page is off without a token
        for _, writer in clients:
            writer.close()


def test_the_sidecar_loads_nothing_heavy():
    script = "import sys, kovan.sidecar, kovan_runner.monitoring.server; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"aiohttp", "jinja2", "prometheus_client", "wasmtime", "kovan_engine"} & set(loaded)
