"""Executions take turns at their workflow's static data."""

import asyncio

from tests.support.served_workflows import chain, node, webhook
from tests.support.serving import eventually, output_of, serving

GET = "const s = $getWorkflowStaticData('global');"
COUNT = node("code", "count", jsCode=f"{GET} s.n = (s.n ?? 0) + 1; return {{ n: s.n }};")
READ = node("code", "read", jsCode=f"{GET} return {{ n: s.n ?? 0 }};")
WRITE = node("code", "write", jsCode=f"{GET} s.n = $('read').first().json.n + 1; return {{ n: s.n }};")


async def counts(served, path, calls):
    at_once = asyncio.Semaphore(40)

    async def call():
        async with at_once:
            return (await served.hook(path))[1]["n"]

    return sorted(await asyncio.gather(*(call() for _ in range(calls))))


async def test_no_update_is_lost(tmp_path, backend, outside):
    pause = "const n = s.n ?? 0; await new Promise((done) => setTimeout(done, 5));"
    workflows = [
        chain("count", webhook("count"), COUNT),
        chain("awaits", webhook("awaits"), node("code", jsCode=f"{GET} {pause} s.n = n + 1; return {{ n: s.n }};")),
        chain("apart", webhook("apart"), READ, outside.request("between", "between"), WRITE),
    ]
    async with serving(tmp_path, workflows, worker_count=2, **backend) as served:
        assert await counts(served, "count", 200) == list(range(1, 201))
        assert await counts(served, "awaits", 20) == await counts(served, "apart", 20) == list(range(1, 21))


async def test_a_turn_ends_when_the_execution_is_done_with_the_data_or_cannot_use_it(tmp_path, backend, outside):
    def calling(name, other):
        """Two such workflows take each other's locks in opposite order."""
        stop = node("code", "stop", jsCode="return $('start').first().json.n ? [] : items;")
        call = node("executeWorkflow", workflowId={"value": other}, extra={"alwaysOutputData": True})
        start = node("executeWorkflowTrigger", "start", 1.1, inputSource="passthrough")
        return chain(name, start, COUNT, stop, call, READ)

    async def all_have(workflow_id, count, **wanted):
        async def check():
            return (
                sum(wanted.items() <= each.items() for each in await served.executions(workflowId=workflow_id)) == count
            )

        await eventually(check)

    workflows = [
        chain("done", webhook("done", "onReceived"), COUNT, outside.request("slow", "held")),
        chain("sleeps", webhook("sleeps", "onReceived"), COUNT, node("wait", amount=60), READ),
        chain("fails", webhook("fails"), COUNT, node("stopAndError", errorMessage="no"), READ),
        chain("holds", webhook("holds", "onReceived"), COUNT, outside.request("slow", "held-too"), READ),
        chain(
            "hides",
            webhook("hides"),
            node("code", jsCode="eval('$getWorkflow' + 'StaticData')('global').n = 1; return [];"),
        ),
        calling("a", "b"),
        calling("b", "a"),
        calling("self", "self"),
    ]
    async with serving(tmp_path, workflows, **backend) as served:
        for path in ("done", "sleeps", "fails") * 3:
            await served.hook(path)
        await all_have("done", 3, lastNode="slow")
        await all_have("sleeps", 3, lastNode="wait")
        assert output_of(await served.reaches("fails", "error"), "count") == [{"n": 3}]

        await served.hook("holds")
        await outside.has("held-too")
        holder = await served.reaches("holds", "running")
        await served.hook("holds")
        await served.api("POST", f"executions/{holder['id']}/cancel")
        await all_have("holds", 1, lastNode="slow", status="running")

        await asyncio.gather(
            *(served.api("POST", "executions", json={"workflowId": each}) for each in ("a", "b", "self") * 3)
        )
        for name in ("a", "b", "self"):
            await all_have(name, 6, status="success")

        await served.hook("hides")
        assert "was not stored" in (await served.reaches("hides", "error"))["error"]


async def test_a_turn_lasts_through_a_kill_though_waiters_fill_the_slots(tmp_path, backend):
    busy = node(
        "code",
        "busy",
        jsCode="await new Promise((done) => setTimeout(done, $('webhook').first().json.body.ms)); return items;",
    )
    workflow = chain("apart", webhook("apart", "onReceived"), READ, busy, WRITE)
    async with serving(tmp_path, [workflow], N8N_CONCURRENCY_PRODUCTION_LIMIT="1", **backend) as served:

        async def is_busy():
            return (await served.executions())[0]["lastNode"] == "busy"

        await served.hook("apart", {"ms": 3000})
        await eventually(is_busy)
        for _ in range(3):
            await served.hook("apart", {"ms": 0})
        await served.restart()

        async def ended():
            return len(await served.executions(status="success")) == 4

        await eventually(ended, 60)
        assert sorted([output_of(each, "write")[0]["n"] async for each in served.all_records()]) == [1, 2, 3, 4]
