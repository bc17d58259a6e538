"""A run can be stored at any point and go on elsewhere."""

import asyncio
import json
import time
from pathlib import Path

import pytest

from kovan_common import json_text
from kovan_engine.errors import UnknownFormat
from kovan_engine.execution import Hooks
from kovan_engine.execution.loop import execute
from kovan_engine.model.run import Run
from kovan_engine.node.services import Services
from kovan_engine.workflow import Workflow
from tests.support.cases import DIFFERENCES, all_cases, difference, summarize
from tests.support.engines import chain, code, engine, export, node, shared_loop  # noqa: F401
from tests.support.runner_process import until

pytestmark = shared_loop

# Retries only sleep, and have no state between nodes.
GRAPHS = [
    case
    for case in all_cases("engine") + all_cases("random-graphs")
    if not case["name"].startswith("retry/") and case["name"] not in DIFFERENCES
]


class Killed(Exception):
    pass


class KillAfterEachNode(Hooks):
    """Stores as a database would: the new node runs are appended, and the state is replaced."""

    def __init__(self):
        self.rows, self.state = [], None

    async def node_after(self, run, node, node_run):
        self.rows += map(json_text.encode, run.node_runs[len(self.rows) :])
        self.state = run.dump_state()
        raise Killed

    def load(self):
        return Run.load(self.state, map(json_text.decode, self.rows))


async def execute_with_kills(exported, services):
    store = KillAfterEachNode()
    workflow = Workflow.parse(exported)
    run = Run.start(workflow)
    while True:
        try:
            return await execute(workflow, run, services, store)
        except Killed:
            run = store.load()


@pytest.mark.parametrize("part", range(4))
async def test_reloading_after_every_node_gives_what_n8n_gave(engine, part):  # noqa: F811
    for case in GRAPHS[part::4]:
        run = await execute_with_kills(case["workflow"], engine.services)
        assert difference(case, summarize(json.loads(json_text.encode(run.record())))) is None, case["name"]


async def test_the_state_of_a_loop_does_not_grow_with_its_items():
    links = [("Start", "Loop"), ("Loop", 1, "Body", 0), ("Body", "Loop")]
    workflow = Workflow.parse(export([node("Loop", "splitInBatches", 3), node("Body", "noOp")], links))
    sizes = []

    class Measure(Hooks):
        async def node_after(self, run, node, node_run):
            sizes.append(len(run.dump_state()))

    items = [{"json": {"n": n}} for n in range(500)]
    run = await execute(workflow, Run.start(workflow, items), Services(), Measure())
    assert [item["json"] for item in run.output] == [item["json"] for item in items]
    assert max(sizes) < 500


async def test_a_long_wait_suspends_and_resumes_from_its_stored_form():
    nodes = [node("Wait", "wait", 1.1, {"amount": 2, "unit": "hours"}), node("After", "noOp")]
    nodes.append(node("Other", "noOp", position=[0, 100]))
    workflow = Workflow.parse(export(nodes, [("Start", "Wait"), ("Wait", "After"), ("Start", "Other")]))
    run = await execute(workflow, Run.start(workflow, [{"json": {"cut": "\ud83d"}}]), Services())
    assert (run.status, run.suspension.until) == ("waiting", pytest.approx(time.time() + 7200, abs=60))
    assert run.record()["data"]["resultData"]["runData"]["Wait"][0]["executionStatus"] == "waiting"

    run = Run.load(run.dump())
    run.resume()
    await execute(workflow, run, Services())
    assert [name for name, _ in run.node_runs] == ["Start", "Wait", "After", "Other"]
    assert (run.status, run.output[0]["json"]) == ("success", {"cut": "\ud83d"})


async def test_a_webhook_call_replaces_the_waiting_nodes_input():
    workflow = Workflow.parse(chain(node("Wait", "wait", 1.1, {"resume": "webhook", "httpMethod": "POST"})))
    run = await execute(workflow, Run.start(workflow), Services())
    assert (run.suspension.until, run.suspension.webhook["httpMethod"]) == (None, "POST")
    run.resume([{"json": {"body": "yes"}}])
    assert (await execute(workflow, run, Services())).output[0]["json"] == {"body": "yes"}


async def test_a_run_abandoned_in_a_short_wait_keeps_its_end_time():
    workflow = Workflow.parse(chain(node("Wait", "wait", 1.1, {"amount": 30})))
    run, ends = Run.start(workflow), []
    for _ in range(2):
        running = asyncio.create_task(execute(workflow, run, Services()))
        await until(lambda run=run: "state:Wait" in run.context)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(running, 0.05)
        run = Run.load(run.dump())
        ends.append(run.context["state:Wait"]["until"])
    assert (run.status, run.running, ends[0]) == ("running", "Wait", ends[1])


async def test_a_retry_goes_on_from_the_failed_node(engine):  # noqa: F811
    fails_once = code("Flaky", "if ($mode != 'retry') throw new Error('no'); return items;")
    workflow = Workflow.parse(chain(code("Roll", "return [{ n: Math.random() }];"), fails_once))
    failed = await engine.run(workflow, check=False)
    retried = await execute(workflow, failed.retry("2"), engine.services)
    assert (failed.status, retried.status, retried.retry_of) == ("error", "success", "1")
    assert [name for name, _ in retried.node_runs] == ["Start", "Roll", "Flaky"]
    assert retried.output[0]["json"] == failed.run_data["Roll"][0]["data"]["main"][0][0]["json"]


async def test_a_run_stored_in_format_1_still_goes_on():
    stored = json.loads((Path(__file__).parent / "run-format-1.json").read_text())
    run = Run.load(json.dumps(stored["run"]).encode())
    run.resume()
    await execute(Workflow.parse(stored["workflow"]), run, Services())
    assert [item["json"]["n"] for item in run.output] == [1, 2, 1, 2]


async def test_a_later_format_is_refused():
    with pytest.raises(UnknownFormat, match="Upgrade kovan"):
        Run.load(b'{"format": 99, "stack": "anything"}')
