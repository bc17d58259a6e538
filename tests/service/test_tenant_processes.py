"""Executions run in their tenants' processes, and one that runs away ends alone."""

import asyncio
import itertools
import json
import random
import re
from contextlib import closing, suppress
from pathlib import Path

import aiohttp
import psutil
import pytest

from kovan.stores import open_store
from tests.support.backends import BACKENDS, address_in
from tests.support.outside import assert_each_ran_once, parent_and_child, parents_by_number
from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import FINAL, eventually, output_of, serving

PING = chain("ping", webhook("ping"), assign(ok=1))
ALARM = chain("alarm", node("errorTrigger"))
CALLED = node("executeWorkflowTrigger", "start", 1.1, inputSource="passthrough")
COMBINE = node("merge", "join", 3.2, mode="combine", combineBy="combineAll", options={})
_BY_ID = {"values": [{"field1": "id", "field2": "id"}]}
COMPARE = node("compareDatasets", "join", 2.3, mergeByFields=_BY_ID, options={"multipleMatches": "all"})


def joining(name, join, *first, **settings):
    """Its node `join` meets each item of `body.a` with each: the work is the square of the body."""
    first = first or [webhook(name)]
    split = node("splitOut", "split", fieldToSplitOut="body.a", options={})
    workflow = chain(name, *first, split, join, node("limit"), assign(ok=1), **settings)
    workflow["connections"]["split"]["main"][0].append({"node": "join", "type": "main", "index": 1})
    return workflow


def alike(count):
    return {"a": [{"id": 1}] * count}


def is_fork_server(process):
    return "kovan_engine.hosting.processes.forking" in process.cmdline()


def fork_server_of(command):
    [found] = [each for each in psutil.Process(command.process.pid).children() if is_fork_server(each)]
    return found


def tenant_processes(served):
    with suppress(ValueError, psutil.Error):  # the fork server may be starting anew
        return fork_server_of(served.workers[0] if served.queued else served).children()
    return []


def dedicated(served):
    found = []
    for process in tenant_processes(served):
        with suppress(OSError):
            found += [process] if Path(f"/proc/{process.pid}/oom_score_adj").read_text() == "1000\n" else []
    return found


async def until(condition):
    async def check():
        return condition()

    return await eventually(check, 60)


def two_tenants(tmp_path, text=""):
    (config := tmp_path / "kovan.toml").write_text(f"[tenants.a]\n{text}\n[tenants.b]\n")
    return {"KOVAN_CONFIG": str(config), "start": False}


@pytest.mark.parametrize(
    ("join", "count", "setting", "value"),
    [(COMPARE, 20_000, "KOVAN_EXECUTION_CPU_S", "0.5"), (COMBINE, 1400, "KOVAN_ENGINE_MEMORY_MIB", "150")],
    ids=["cpu", "memory"],
)
async def test_a_runaway_ends_alone_and_names_its_limit(tmp_path, backend, outside, join, count, setting, value):
    runaway = joining("runaway", join | {"onError": "continueRegularOutput"}, errorWorkflow="alarm")
    neighbour = chain("neighbour", webhook("neighbour"), outside.request("effect", "held"))
    async with serving(tmp_path, [runaway, neighbour, ALARM], **backend, **{setting: value}) as served:
        waiting = asyncio.create_task(served.hook("neighbour"))
        await outside.has("held")
        assert await served.hook("runaway", alike(count)) == (500, {"message": "Error in workflow"})
        record = await served.reaches("runaway", *FINAL)
        assert (record["status"], record["lastNode"]) == ("error", "join")
        assert setting in record["error"] and value in record["error"]
        assert len(output_of(record, "split")) == count
        [report] = output_of(await served.reaches("alarm", "success"), "errorTrigger")
        assert report["execution"]["lastNodeExecuted"] == "join"
        outside.gate.set()
        assert await waiting == (200, {"path": "held"}) and outside.calls == {"held": 1}


async def test_a_timeout_and_a_cancel_stop_the_work_itself(tmp_path, backend):
    workflows = [joining("timed", COMPARE, executionTimeout=1), joining("endless", COMPARE), PING]
    async with serving(tmp_path, workflows, **backend) as served:
        assert (await served.hook("timed", alike(20_000)))[0] == 500
        assert "executionTimeout is 1 s" in (await served.reaches("timed", "canceled"))["error"]
        await until(lambda: not dedicated(served))

        callers = asyncio.gather(*(served.hook("endless", alike(20_000)) for _ in range(2)))
        await until(lambda: len(dedicated(served)) == 2)  # so each can have a core
        assert await served.hook("ping") == (200, {"ok": 1})

        async def both_stored():
            return len(found := await served.executions(workflowId="endless")) == 2 and found

        for execution in await eventually(both_stored):
            assert (await served.api("POST", f"executions/{execution['id']}/cancel"))[0] == 200
        assert await callers == [(500, {"message": "The execution was cancelled"})] * 2
        await until(lambda: not dedicated(served))


async def test_a_stop_does_not_wait_for_a_node_that_computes(tmp_path):
    async with serving(tmp_path, [joining("endless", COMPARE)], N8N_GRACEFUL_SHUTDOWN_TIMEOUT="0.2") as served:
        caller = asyncio.create_task(served.hook("endless", alike(20_000)))
        [process] = await until(lambda: dedicated(served))
        await eventually(served.executions)
        served.process.terminate()
        status, answer = await caller
        assert status == 503 and "goes on at the next start" in answer["message"]
        assert await served.process.wait() == 0
        await until(lambda: not process.is_running() or process.status() == "zombie")


async def test_a_heavy_sub_workflow_moves_with_its_parent_and_nothing_is_repeated(tmp_path, backend, outside):
    count = node("code", jsCode="const s = $getWorkflowStaticData('global'); s.n = (s.n ?? 0) + 1; return { n: s.n };")
    restore = node("code", "restore", jsCode="return $('webhook').all();")
    call = node("executeWorkflow", workflowId={"value": "child"}, options={})
    parent = chain("parent", webhook("parent"), outside.request("effect", "once"), count, restore, call)
    async with serving(tmp_path, [parent, joining("child", COMBINE, CALLED)], **backend) as served:
        for number in (1, 2):
            assert await served.hook("parent", alike(400)) == (200, {"ok": 1})
            assert dedicated(served) and outside.calls == {"once": number}
            assert output_of(await served.reaches("parent", "success"), "code") == [{"n": number}]
        assert [each["status"] for each in await served.executions()] == ["success"] * 4


async def test_an_execution_outlives_its_dedicated_process_and_its_caller_is_answered(tmp_path, backend):
    workflow = chain("large", webhook("large"), node("wait", amount=2), assign(ok=1))
    async with serving(tmp_path, [workflow], **backend) as served:
        caller = asyncio.create_task(served.hook("large", {"text": "x" * 3_000_000}))

        async def at_the_wait():
            return [each for each in await served.executions() if each["lastNode"] == "wait"]

        await eventually(at_the_wait)
        for process in dedicated(served):
            process.kill()
        assert await caller == (200, {"ok": 1})
        assert "tenant_process_died" in served.log.read_text()
        assert [each["status"] for each in await served.executions()] == ["success"]


async def test_a_large_output_is_stored_in_pieces_and_comes_back_whole(tmp_path, backend):
    make = node("code", "make", jsCode="return [...Array(40_000).keys()].map((n) => ({ n, text: 'é'.repeat(30) }));")
    link = node("respondToWebhook", respondWith="text", responseBody="={{ $execution.resumeUrl }}", options={})
    total = node(
        "code", "total", jsCode="return { total: $('make').all().reduce((sum, { json }) => sum + json.n, 0) };"
    )
    steps = [node("wait", "pause", amount=0.2), make, node("limit"), link]
    resume = node("wait", resume="webhook", responseMode="lastNode", options={})
    async with serving(
        tmp_path, [chain("big", webhook("big", "responseNode"), *steps, resume, total)], **backend
    ) as served:
        _, url = await served.hook("big")
        record = await served.reaches("big", "waiting")
        assert output_of(record, "make") == [{"n": n, "text": "é" * 30} for n in range(40_000)]
        assert await served.request("GET", url.decode()) == (200, {"total": sum(range(40_000))})
        async with open_store(served.home, address_in(backend)) as store:
            [row] = await store.executions.node_run_rows(int(record["id"]), 2, 1)
            assert row.node == "make" and len(row.ports) < 100
            assert len(json.loads((await store.executions.node_runs(int(record["id"])))[2].ports)[0]) == 40_000
            assert await served.api("DELETE", f"executions/{record['id']}") == (200, {"deleted": 1})
            assert await store.executions.node_run_rows(int(record["id"]), -100, 100) == []


async def test_executions_that_fit_alone_are_not_blamed_for_meeting(tmp_path):
    workflow = chain("large", webhook("large"), node("wait", amount=0.3), assign(ok=1))
    async with serving(tmp_path, [workflow], KOVAN_ENGINE_MEMORY_MIB="200") as served:
        body = {"data": b"[" + b"{}," * 900_000 + b"{}]", "headers": {"content-type": "application/json"}}
        answers = await asyncio.gather(*(served.request("POST", "/webhook/large", **body) for _ in range(4)))
        assert answers == [(200, {"ok": 1})] * 4
        body["data"] = b"[" + b"{}," * 5_000_000 + b"{}]"
        status, refusal = await served.request("POST", "/webhook/large", **body)
        assert status == 413 and "KOVAN_ENGINE_MEMORY_MIB" in refusal["message"]


async def test_an_execution_that_only_waits_is_not_stopped_at_the_cpu_limit(tmp_path):
    workflow = chain("slow", webhook("slow"), node("wait", amount=1.5), assign(ok=1))
    async with serving(tmp_path, [workflow], **two_tenants(tmp_path, "execution_cpu_s = 0.5")) as served:
        served.write(workflow, "a")
        served.write(joining("runaway", COMPARE), "a")
        await served.start()
        assert await served.hook("a/slow") == (200, {"ok": 1})
        assert (await served.hook("a/runaway", alike(20_000)))[0] == 500
        assert "0.5 s of CPU time" in (await served.reaches("runaway", "error"))["error"]


def texts_in_memory(process, pattern):
    found = set()
    with open(f"/proc/{process.pid}/maps") as regions, open(f"/proc/{process.pid}/mem", "rb") as memory:
        for start, end in re.findall(r"(?m)^(\w+)-(\w+) rw", regions.read()):
            memory.seek(int(start, 16))
            found |= set(re.findall(pattern, memory.read(int(end, 16) - int(start, 16))))
    return found


async def test_a_process_holds_only_its_own_tenants_secrets_and_goes_with_its_parent(tmp_path):
    secrets = {"KOVAN_API_TOKEN": "secret-of-operator-0123", "DB_POSTGRESDB_PASSWORD": "secret-of-database"}
    for tenant in "ab":
        credential = {"name": "key", "type": "httpHeaderAuth", "data": {"name": "k", "value": f"secret-of-{tenant}"}}
        secrets[f"KOVAN_CREDENTIALS_{tenant.upper()}"] = json.dumps(credential)
        secrets[f"KOVAN_VARS_{tenant.upper()}"] = json.dumps({"key": f"secret-of-vars{tenant}"})
    async with serving(tmp_path, **two_tenants(tmp_path), **secrets) as served:
        for tenant in "ab":
            served.write(PING, tenant)
        await served.start()
        await until(lambda: not tenant_processes(served))  # an idle tenant has none
        assert [(await served.hook(f"{tenant}/ping"))[0] for tenant in "ab"] == [200, 200]
        family = [fork_server_of(served), *sorted(tenant_processes(served), key=psutil.Process.create_time)]
        held = [texts_in_memory(each, rb"secret-of-(operator|database|varsa|varsb|a|b)") for each in family]
        assert held[0] == set() and sorted(map(sorted, held[1:])) == [[b"a", b"varsa"], [b"b", b"varsb"]]

        served.process.kill()  # it alone, and not its group
        await until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))


async def test_stalled_uploads_take_only_their_tenants_room_and_not_for_long(tmp_path):
    async with serving(tmp_path, **two_tenants(tmp_path, "bodies_mib = 6")) as served:
        for tenant in "ab":
            served.write(PING, tenant)
        await served.start()

        async def send(tenant, size):
            return (await served.request("POST", f"/webhook/{tenant}/ping", data=bytes(size)))[0]

        async def answer_to_stalled_upload():
            reader, writer = await asyncio.open_connection("127.0.0.1", served.port)
            with closing(writer):
                writer.write(b"POST /webhook/a/ping HTTP/1.1\r\nHost: x\r\nContent-Length: 5000001\r\n\r\n")
                writer.write(bytes(5_000_000))
                return await reader.readuntil(b"}")

        # There is room for one. Whichever brings the byte that passes the limit is refused, and the other stays.
        answers = asyncio.as_completed([answer_to_stalled_upload(), answer_to_stalled_upload()])
        refusal = await next(answers)
        assert b" 503 " in refusal and b"bodies_mib" in refusal
        assert [await send("a", 1_000_000), await send("b", 5_000_000)] == [200, 200]
        assert b" 408 " in await next(answers)
        assert await send("a", 5_000_000) == 200


@pytest.mark.parametrize("kind", BACKENDS)
async def test_whichever_process_is_killed_each_execution_ends_once_and_no_effect_repeats(tmp_path, kind, outside):
    parent, child = parent_and_child(outside, 0.01, node("code", "pure", jsCode="return items;"))
    numbers, acknowledged, chance = itertools.count(), [], random.Random(3)
    is_over = False

    async def client():
        while not is_over:
            with suppress(aiohttp.ClientError):
                if (await served.hook("load", {"n": (number := next(numbers))}))[0] == 200:
                    acknowledged.append(number)
            await asyncio.sleep(0.02)

    async with serving(tmp_path, [parent, child], **BACKENDS[kind]()) as served:
        clients = asyncio.gather(client(), client())
        for turn in range(16):
            target = len(acknowledged) + chance.randint(1, 6)
            await until(lambda target=target: len(acknowledged) >= target)
            fork_server = fork_server_of(chance.choice([served, *served.workers]))
            for victim in [fork_server] if turn % 8 == 3 else fork_server.children()[:1]:
                with suppress(psutil.NoSuchProcess):
                    victim.kill()
                    await until(lambda victim=victim: not victim.is_running() or victim.status() == "zombie")
            await until(lambda: tenant_processes(served) and all(map(has_fork_server, [served, *served.workers])))
        spared_from = next(numbers)
        await until(lambda: sum(number > spared_from for number in acknowledged) >= 5)
        is_over = True
        await clients

        async def settled():
            return all(each["status"] in FINAL for each in await served.executions())

        await eventually(settled, 90)
        records = await parents_by_number(served)
        assert "internal_error" not in served.log.read_text()

    assert_each_ran_once(records, acknowledged, parent, outside)
    assert {record["status"] for number, record in records.items() if number > spared_from} == {"success"}


def has_fork_server(command):
    with suppress(ValueError, psutil.Error):
        return fork_server_of(command)
    return None
