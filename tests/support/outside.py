import asyncio
from collections import Counter

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.served_workflows import chain, node, webhook
from tests.support.serving import eventually, output_of


class Outside:
    """The world that workflows have effects on. It counts calls by path, and can hold back its answers."""

    def __init__(self):
        self.calls = Counter()
        self.queries = []
        self.gate = asyncio.Event()
        self.server = RawTestServer(self._answer)

    def request(self, name, path):
        """An HTTP Request node. A path that starts with `held` is answered once the gate is set."""
        return node("httpRequest", name, 4.2, url=f"=http://127.0.0.1:{self.server.port}/{path}", options={})

    async def has(self, path):
        async def called():
            return self.calls[path]

        await eventually(called)

    async def _answer(self, request):
        self.calls[request.path[1:]] += 1
        self.queries.append(dict(request.query))
        if request.path.startswith("/held"):
            await self.gate.wait()
        return web.json_response({"path": request.path[1:]})


def parent_and_child(outside, pause_s, *more, **settings):
    """Three effects, with a sleep, a sub-workflow and a stored wait between them, and then `more` nodes."""
    child = chain(
        "child",
        node("executeWorkflowTrigger", "start", 1.1, inputSource="passthrough"),
        outside.request("second", "{{ $json.path }}/second"),
    )
    parent = chain(
        "parent",
        webhook("load", "onReceived"),
        outside.request("first", "{{ $json.body.n }}"),
        node("wait", amount=pause_s),
        node("executeWorkflow", "call", workflowId={"value": "child"}),
        node("wait", "stored", resume="webhook", limitWaitTime=True, resumeAmount=0, resumeUnit="seconds"),
        outside.request("third", "{{ $json.path }}/third"),
        *more,
        **settings,
    )
    return parent, child


async def parents_by_number(served):
    """The records of `parent_and_child`'s parents. No call may have made two."""
    records = {}
    async for record in served.all_records(workflowId="parent"):
        assert records.setdefault(output_of(record, "webhook")[0]["body"]["n"], record) is record
    return records


def assert_each_ran_once(records, acknowledged, parent, outside):
    assert set(acknowledged) <= set(records)
    assert set(outside.calls.values()) == {1}
    for number, record in records.items():
        runs = record["data"]["resultData"]["runData"]
        assert {len(each) for each in runs.values()} == {1}
        if record["status"] == "success":
            assert len(runs) == len(parent["nodes"]) and f"{number}/second/third" in outside.calls
        else:
            assert "may have had an outside effect" in record["error"]


@pytest.fixture
async def outside():
    world = Outside()
    async with world.server:
        yield world
        world.gate.set()
