import asyncio
import itertools
import random
import resource
import signal
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import aiohttp
import pytest

from kovan.stores import open_store
from tests.support.backends import address_in
from tests.support.outside import assert_each_ran_once, parent_and_child, parents_by_number
from tests.support.runner_process import until
from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import FINAL, eventually, output_of, serving

KILLS = 15


async def settled(served):
    async def nothing_left():
        return not [each for status in ("new", "running", "waiting") for each in await served.executions(status=status)]

    await eventually(nothing_left, 60)


async def test_through_random_kills_each_acknowledged_execution_ends_once_and_no_effect_repeats(tmp_path, outside):
    call = f"await helpers.httpRequest({{ url: `http://127.0.0.1:{outside.server.port}/${{$json.path}}/code` }})"
    in_sandbox = node("code", "pure", jsCode="return items;"), node("code", "acts", jsCode=f"return {call};")
    parent, child = parent_and_child(outside, 0.01, *in_sandbox)
    numbers, acknowledged, chance = itertools.count(), [], random.Random(7)

    async def client():
        with suppress(aiohttp.ClientError):
            for number in numbers:
                assert (await served.hook("load", {"n": number}))[0] == 200
                acknowledged.append(number)
                await asyncio.sleep(0.01)

    async def more_effects(count, ending=""):
        def so_far():
            return sum(path.endswith(ending) for path in outside.calls)

        enough = so_far() + count
        await until(lambda: so_far() >= enough, 60)

    async with serving(tmp_path, [parent, child]) as served:
        for kill in range(KILLS):
            await served.readiness(served, 200)
            clients = asyncio.gather(*(client() for _ in range(3)))
            if kill % 3 == 0:  # the other kills may all come before an execution can end
                await more_effects(8, "/code")
            await more_effects(chance.randint(1, 30))  # so each kill falls amid work, however fast the host is
            await served.kill()
            await clients
            await served.start()
        await settled(served)
        records = await parents_by_number(served)

    assert_each_ran_once(records, acknowledged, parent, outside)
    statuses = Counter(record["status"] for record in records.values())
    assert statuses["success"] > KILLS and statuses["crashed"] > 0
    assert all(f"{n}/second/third/code" in outside.calls for n in records if records[n]["status"] == "success")


async def test_a_node_that_was_cut_off_runs_again_only_by_a_retry(tmp_path, backend, outside):
    steps = [webhook("cut", "onReceived"), outside.request("done", "done"), outside.request("cut", "held")]
    workflows = [chain("cut", *steps, errorWorkflow="alarm"), chain("alarm", node("errorTrigger"))]
    async with serving(tmp_path, workflows, **backend) as served:
        await served.hook("cut")
        await outside.has("held")
        await served.restart()
        crashed = await served.reaches("cut", "crashed")
        [report] = output_of(await served.reaches("alarm", "success"), "errorTrigger")
        assert (report["execution"]["id"], report["execution"]["lastNodeExecuted"]) == (crashed["id"], "cut")
        outside.gate.set()
        assert (await served.command("executions", "retry", crashed["id"]))[0] == 0
        assert (await served.reaches("cut", "success"))["retryOf"] == crashed["id"]
        assert outside.calls == {"done": 1, "held": 2}
        assert 'status="crashed" tenant="default" workflow="cut" node="cut"' in served.log.read_text()


async def test_static_data_and_large_files_outlive_a_kill(tmp_path, backend):
    count = node("code", jsCode="const s = $getWorkflowStaticData('global'); s.n = (s.n ?? 0) + 1; return { n: s.n };")
    workflows = [
        chain("count", webhook("count"), count),
        chain("echo", webhook("echo", responseData="firstEntryBinary")),
    ]
    content = random.Random(1).randbytes(900_000)
    async with serving(tmp_path, workflows, **backend) as served:
        assert await served.hook("count") == (200, {"n": 1})
        assert await served.request("POST", "/webhook/echo", data=content) == (200, content)
        await served.restart()
        assert await served.hook("count") == (200, {"n": 2})
        [item] = (await served.reaches("echo", "success"))["data"]["resultData"]["runData"]["webhook"][0]["data"][
            "main"
        ][0]
        assert len(str(item)) < 1000
        async with open_store(served.home, address_in(backend)) as store:
            assert await store.files.get("default", item["binary"]["data"]["id"]) == content


async def test_sigterm_finishes_running_work_and_keeps_the_rest(tmp_path, outside):
    workflows = [
        chain("slow", webhook("slow"), outside.request("effect", "held")),
        chain("later", webhook("later", "onReceived"), assign(a=1)),
    ]
    async with serving(tmp_path, workflows, N8N_CONCURRENCY_PRODUCTION_LIMIT="1", KOVAN_BACKLOG="1") as served:
        slow = asyncio.create_task(served.hook("slow"))
        await outside.has("held")
        assert (await served.hook("later"))[0] == 200
        status, refusal = await served.hook("later")
        assert status == 503 and "KOVAN_BACKLOG" in refusal["message"]
        served.process.send_signal(signal.SIGTERM)

        async def draining():
            return "shutting down" in (await served.hook("later"))[1]["message"]

        await eventually(draining)
        outside.gate.set()
        assert await slow == (200, {"path": "held"})
        assert await served.process.wait() == 0
        await served.start()
        assert (await served.reaches("later", *FINAL))["status"] == "success"
        assert len(await served.executions()) == 2


async def test_a_full_disk_refuses_new_work_and_loses_none_that_was_acknowledged(tmp_path, outside):
    workflows = [
        chain("slow", webhook("slow", "onReceived"), outside.request("effect", "held"), assign(a=1)),
        chain("quick", webhook("quick"), assign(a=1)),
        chain("acts", webhook("acts"), outside.request("effect", "never")),
    ]
    async with serving(tmp_path, workflows) as served:
        await served.hook("slow")
        await outside.has("held")
        # To SQLite, a file that may not grow is a full disk.
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        outside.gate.set()
        assert [(await served.hook(path))[0] for path in ("slow", "quick", "acts")] == [503] * 3
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert (await served.reaches("slow", *FINAL))["status"] == "success"
        assert (await served.hook("quick"))[0] == 200
        assert outside.calls == {"held": 1} and len(await served.executions()) == 2

        served.environment["KOVAN_DISK_RESERVE_MIB"] = str(2**40)
        await served.restart()
        assert "nearly full" in (await served.hook("quick"))[1]["message"]
    with closing(sqlite3.connect(served.home / "kovan.sqlite")) as database, pytest.raises(sqlite3.IntegrityError):
        database.execute("UPDATE executions SET status = 'error'")


async def test_another_programs_write_lock_holds_up_writes_alone(tmp_path):
    async with serving(tmp_path, [chain("quick", webhook("quick"), assign(a=1))]) as served:
        await served.readiness(served, 200)
        with closing(sqlite3.connect(served.home / "kovan.sqlite", timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            refused, answered = asyncio.create_task(served.hook("quick")), 0
            while not refused.done():
                assert (await served.request("GET", "/healthz"))[0] == 200 and await served.executions() == []
                answered += 1
                await asyncio.sleep(0.01)
            # A loop that SQLite puts to sleep answers once or twice between its tries.
            assert refused.result()[0] == 503 and answered > 10
            await served.readiness(served, 503)
        await served.readiness(served, 200)
        assert await served.hook("quick") == (200, {"a": 1})
