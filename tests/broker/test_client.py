"""Real code, through the client, in real sandboxes."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from msgspec import Raw

from kovan.client import AsyncClient, Client
from kovan_broker import encoded_items
from kovan_common import json_text
from kovan_common.tasks import errors
from tests.support.runner_process import is_alive, until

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
def test_a_lone_surrogate_survives(client, language):
    code = "return items" if language == "javascript" else "return _items"
    assert client.run(code, [{"text": "cut \ud83d"}], language=language).rows == [{"text": "cut \ud83d"}]


def test_a_failure_keeps_its_line_and_the_log_before_it(client):
    with pytest.raises(errors.CodeFailed, match="no stock") as failure:
        client.run("console.log('before');\nthrow new Error('no stock');")
    assert (failure.value.line, failure.value.logs) == (2, ["before"])


def test_continue_on_fail_gives_the_failure_as_an_item(client):
    assert "no stock" in client.run("throw new Error('no stock')", continue_on_fail=True).rows[0]["error"]


def test_a_memory_limit_is_a_typed_error_that_gives_the_peak(client):
    with pytest.raises(errors.LimitExceeded) as failure:
        client.run("held = b'x' * (80 << 20)\nheld * 2", language="python")
    peak_mib = failure.value.usage.peak_memory_bytes >> 20
    assert failure.value.limit == "memory"
    assert 80 < peak_mib < 160
    assert f"peak was {peak_mib} MiB" in failure.value.description


def test_a_python_failure_has_a_traceback(client):
    with pytest.raises(errors.CodeFailed) as failure:
        client.run("def half(n):\n    return n / 0\nhalf(1)", language="python")
    assert "line 2, in half" in failure.value.traceback


def test_a_long_log_keeps_both_its_ends(client):
    logs = client.run("for (let n = 0; n < 1500; n++) console.log(n, 'x'.repeat(1000)); return []").logs
    assert (logs[0][:2], logs[-1][:5]) == ("0 ", "1499 ")
    assert sum("lines left out" in line for line in logs) == 1
    assert sum(map(len, logs)) <= 1_000_000


def test_python_that_is_stopped_at_its_time_limit_still_gives_its_last_lines():
    with (
        Client(environment={"N8N_RUNNERS_TASK_TIMEOUT": "2"}) as client,
        pytest.raises(errors.LimitExceeded) as failure,
    ):
        client.run("import time\nfor n in range(300): print(n)\ntime.sleep(60)", language="python")
    assert failure.value.logs[100:] == ["[Output truncated - 180 more print statements]", *map(str, range(280, 300))]


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [{"json": {"n": 1}, "pairedItem": 7}, {"json": {}, "binary": {"file": {"data": "aGk="}}}],
        [{"json": {"n": 1}}, {"n": 2}],
        [{"json": {"n": 1}, "other": 2}],
        [{"json": 1}],
        [{"json": {}, "binary": None}],
        [OrderedDict(json=OrderedDict(n=1))],
    ],
)
def test_rows_in_this_process_become_the_same_items_as_over_http(client, rows):
    wanted = json.loads(json_text.encode(encoded_items.of_input(Raw(json.dumps(rows)))))
    wanted = [item | {"pairedItem": {"item": index}} for index, item in enumerate(wanted)]
    assert client.run("return [{'seen': _items}]", rows, language="python").rows == [{"seen": wanted}]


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
    before = set(psutil.Process().children())
    async with AsyncClient() as client:
        endless = asyncio.create_task(client.run("while (true);"))
        await client.run("return []")
        (runner,) = set(psutil.Process().children()) - before
        started = [runner, *runner.children(recursive=True)]
    with pytest.raises(errors.BrokerUnavailable):
        await endless
    await until(lambda: not any(map(is_alive, started)))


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
