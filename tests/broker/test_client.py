"""Real code, through the client, in real sandboxes."""

import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from kovan.client import AsyncClient, Client
from kovan_common.tasks import errors

ROWS = [{"n": 1}, {"n": 2}]


@pytest.fixture(scope="module")
def client():
    with Client(environment={"KOVAN_MEMORY_MIB": "128"}) as client:
        yield client


@pytest.mark.parametrize(
    ("language", "per_item", "code"),
    [
        ("javascript", False, "console.log('rows', 2); return items.map(({ json }) => ({ m: json.n * $vars.by }))"),
        (
            "javascript",
            True,
            "if (!$itemIndex) console.log('rows', 2); return { m: $('Source').item.json.n * $vars.by }",
        ),
        ("python", False, "print('rows', 2)\nreturn [{'m': item['json']['n'] * _vars['by']} for item in _items]"),
        (
            "python",
            True,
            "if _item['json']['n'] == 1: print('rows', 2)\nreturn {'m': _item['json']['n'] * _vars['by']}",
        ),
    ],
)
def test_code_gives_items_logs_and_usage(client, language, per_item, code):
    result = client.run(code, ROWS, language=language, per_item=per_item, variables={"by": 10})
    assert (result.rows, result.logs) == ([{"m": 10}, {"m": 20}], ["rows 2"])
    assert result.usage.duration_s > 0


def test_per_item_work_keeps_its_order_and_pairing_across_chunks(client):
    result = client.run("return $json", ({"n": n} for n in range(2100)), per_item=True)
    assert result.items == [{"json": {"n": n}, "pairedItem": {"item": n}} for n in range(2100)]


@pytest.mark.parametrize("language", ["javascript", "python"])
def test_half_an_emoji_survives(client, language):
    code = "return items" if language == "javascript" else "return _items"
    assert client.run(code, [{"text": "cut \ud83d"}], language=language).rows == [{"text": "cut \ud83d"}]


def test_a_failure_keeps_its_line_and_the_log_before_it(client):
    with pytest.raises(errors.CodeFailed, match="no stock") as failure:
        client.run("console.log('before');\nthrow new Error('no stock');")
    assert (failure.value.line, failure.value.logs) == (2, ["before"])


def test_continue_on_fail_gives_the_failure_as_an_item(client):
    assert "no stock" in client.run("throw new Error('no stock')", continue_on_fail=True).rows[0]["error"]


def test_a_limit_is_a_typed_error(client):
    with pytest.raises(errors.LimitExceeded) as failure:
        client.run("return [{'n': len(bytearray(500_000_000))}]", language="python")
    assert failure.value.limit == "memory"


def test_results_are_validated_as_a_code_nodes_are(client):
    with pytest.raises(errors.InvalidResult, match="Invalid output format"):
        client.run("return [{ id: 1, index: 2 }]")


def test_helpers_fail_by_name(client):
    with pytest.raises(errors.CodeFailed, match=r"helpers\.assertBinaryData works only inside a workflow"):
        client.run("await helpers.assertBinaryData(0, 'data')")


def test_the_time_zone_can_be_chosen(client):
    assert client.run("return { zone: $now.zoneName }", timezone="Asia/Tokyo").rows == [{"zone": "Asia/Tokyo"}]


def test_items_that_are_not_json_are_refused(client):
    with pytest.raises(errors.InvalidTask, match="object"):
        client.run("return items", [{"value": object()}])


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as threads:
        rows = list(threads.map(lambda n: client.run("return items", [{"n": n}]).rows, range(40)))
    assert rows == [[{"n": n}] for n in range(40)]


async def test_closing_the_client_ends_its_running_tasks_and_leaves_no_process():
    before = set(psutil.Process().children(recursive=True))
    async with AsyncClient() as client:
        endless = asyncio.create_task(client.run("while (true);"))
        await client.run("return []")
        started = set(psutil.Process().children(recursive=True)) - before
    with pytest.raises(errors.BrokerUnavailable):
        await endless
    assert started
    _, alive = psutil.wait_procs(started, timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


async def test_a_runner_that_dies_is_replaced():
    before = set(psutil.Process().children())
    async with AsyncClient() as client:
        await client.run("return []")
        (runner,) = set(psutil.Process().children()) - before
        os.kill(runner.pid, signal.SIGKILL)
        assert (await client.run("return items", ROWS)).rows == ROWS


async def test_a_runner_that_cannot_start_fails_tasks_without_the_long_wait(capfd):
    async with AsyncClient(environment={"KOVAN_MEMORY_MIB": "plenty"}) as client:
        with pytest.raises(errors.NoRunner, match="ended with status 2"):
            await client.run("return []")
    assert "KOVAN_MEMORY_MIB" in capfd.readouterr().err


def test_the_example_runs():
    example = Path(__file__).parents[2] / "examples" / "client.py"
    lines = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[1:] == ["[{'total': 420}] ['adding 2']", "stopped at the time limit"]
