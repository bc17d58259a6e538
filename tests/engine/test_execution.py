"""The loop: hooks, cancellation, limits and reasons."""

import asyncio
import gc
import json
from dataclasses import replace

import pytest

from kovan_engine.execution import Hooks
from kovan_engine.execution.loop import Execution, execute, execute_through_waits
from kovan_engine.model.run import Run
from kovan_engine.node.services import Children, NodeMemory, Services
from kovan_engine.workflow import Workflow
from tests.support.engines import chain, code, engine, export, node, shared_loop  # noqa: F401
from tests.support.runner_process import until

pytestmark = shared_loop

NEVER = {"conditions": {"boolean": [{"value1": True}]}}
SEEN_BEFORE = "removeItemsSeenInPreviousExecutions"
CYCLE = export([node("A", "noOp"), node("B", "noOp")], [("Start", "A"), ("A", "B"), ("B", "A")])


class Heard(Hooks):
    def __init__(self):
        self.events = []

    async def workflow_before(self, run):
        self.events.append("begin")

    async def node_before(self, run, node):
        self.events.append(f"> {node.node.name}")

    async def node_after(self, run, node, node_run):
        self.events.append(f"< {node.node.name}")

    async def workflow_after(self, run):
        self.events.append(run.status)


async def run_alone(exported, items=None, hooks=None, **services):
    workflow = Workflow.parse(exported)
    items = items and [{"json": fields} for fields in items]
    return await execute(workflow, Run.start(workflow, items), Services(**services), hooks)


def reasons(run, kind):
    return {reason.node: reason.message for reason in run.reasons if reason.kind == kind}


async def test_hooks_are_heard_once_around_all_tries():
    stop = node("Stop", "stopAndError", 1, {"errorMessage": "no"}, retryOnFail=True, waitBetweenTries=1)
    heard = Heard()
    await run_alone(chain(stop), hooks=heard)
    assert heard.events == ["begin", "> Start", "< Start", "> Stop", "< Stop", "error"]


async def test_cancelling_reaches_running_code_and_starts_no_other_node(engine):  # noqa: F811
    spin = code("Spin", "while (true);", onError="continueRegularOutput", retryOnFail=True)
    workflow = Workflow.parse(chain(spin, node("After", "noOp")))
    await engine.run(chain(code("Warm", "return items;")))
    for _ in range(12):  # more than the runner has slots, so each must really have ended
        execution = Execution(workflow, Run.start(workflow), engine.services, heard := Heard())
        finishing = asyncio.create_task(execution.finish())
        await until(lambda heard=heard: "> Spin" in heard.events)
        asyncio.get_running_loop().call_later(0.03, execution.cancel)
        await asyncio.wait_for(finishing, 20)
        assert heard.events[-2:] == ["> Spin", "canceled"]
    assert (await asyncio.wait_for(engine.run(chain(code("Next", "return items;"))), 20)).status == "success"


async def test_cancelling_lets_a_running_hook_finish():
    class Slow(Heard):
        async def node_after(self, run, node, node_run):
            execution.cancel()
            await asyncio.sleep(0.01)
            await super().node_after(run, node, node_run)

    workflow, heard = Workflow.parse(chain(node("After", "noOp"))), Slow()
    execution = Execution(workflow, Run.start(workflow), Services(), heard)
    await execution.finish()
    assert heard.events == ["begin", "> Start", "< Start", "canceled"]


@pytest.mark.parametrize("exported", [chain(node("Wait", "wait", 1.1, {"amount": 60})), CYCLE], ids=["wait", "cycle"])
async def test_the_timeout_cancels(exported):
    run = await run_alone(exported | {"settings": {"executionTimeout": 0.05}})
    assert run.status == "canceled"
    assert "executionTimeout" in run.error["message"]


def calling(child, **parameters):
    parameters = {"source": "parameter", "workflowJson": json.dumps(child), **parameters}
    return node("Call", "executeWorkflow", 1.3, parameters)


async def test_an_awaited_child_ends_with_its_callers_timeout():
    before = asyncio.all_tasks()
    run = await run_alone(chain(calling(chain(node("Wait", "wait", 1.1, {"amount": 60}))), executionTimeout=0.05))
    assert (run.status, asyncio.all_tasks()) == ("canceled", before)


async def test_a_child_that_nobody_awaits_ends_before_finish_returns():
    before, memory = asyncio.all_tasks(), []

    class Noted(NodeMemory):
        async def swap(self, run, key, old, new):
            memory.append(run.id)
            return True

    remembers = node("Seen", "removeDuplicates", 2, {"operation": SEEN_BEFORE, "dedupeValue": "a"})
    child = chain(node("Wait", "wait", 1.1, {"amount": 0.05}), remembers)
    run = await run_alone(chain(calling(child, options={"waitForSubWorkflow": False})), memory=Noted())
    assert (run.status, memory, asyncio.all_tasks()) == ("success", ["2"], before)


async def test_a_run_goes_on_from_a_wait_while_a_child_that_nobody_awaits_is_running():
    resumed = asyncio.Event()

    class Held(NodeMemory):
        async def swap(self, run, key, old, new):
            await resumed.wait()
            return True

    class Hurried(Hooks):
        async def workflow_after(self, run):
            if run.suspension:
                run.suspension.until = 0
            else:
                resumed.set()

    child = chain(node("Seen", "removeDuplicates", 2, {"operation": SEEN_BEFORE, "dedupeValue": "a"}))
    pause = node("Wait", "wait", 1.1, {"amount": 1, "unit": "hours"})
    workflow = Workflow.parse(chain(calling(child, options={"waitForSubWorkflow": False}), pause))
    running = execute_through_waits(workflow, Run.start(workflow), Services(memory=Held()), Hurried())
    assert (await asyncio.wait_for(running, 20)).status == "success"


async def test_a_hooks_exception_is_raised_as_it_is_beside_children():
    class Broken(Hooks):
        async def node_after(self, run, node, node_run):
            raise KeyError(node.node.name)

    with pytest.raises(KeyError, match="Start"):
        await run_alone(chain(calling(chain())), hooks=Broken())


@pytest.mark.parametrize("output", [0, 1])
async def test_a_stop_and_error_takes_its_error_output_as_either_is_connected(output):
    stop = node("Stop", "stopAndError", 1, {"errorMessage": "no"}, onError="continueErrorOutput")
    run = await run_alone(export([stop, node("Failed", "noOp")], [("Start", "Stop"), ("Stop", output, "Failed", 0)]))
    assert (run.last_node, run.output[0]["json"]) == ("Failed", {"error": "no"})


async def test_a_waiting_child_suspends_its_caller_which_then_calls_the_rest():
    class Stored(Children):
        runs = {}

        async def start(self, caller, workflow, node, items, *, wait, index=0):
            child = await execute(workflow, Run.start(workflow, items, id=f"child {index}"), services)
            self.runs[child.id] = (workflow, child)
            return child

        async def fetch(self, execution_id):
            return self.runs[execution_id][1]

    services = Services(children=Stored())
    workflow = Workflow.parse(chain(calling(chain(node("Wait", "wait", 1.1, {"resume": "webhook"})), mode="each")))
    run = await execute(workflow, Run.start(workflow, [{"json": {}}, {"json": {}}]), services)
    while run.status == "waiting":
        child_workflow, child = Stored.runs[run.suspension.child]
        child.resume([{"json": {"from": child.id}}])
        await execute(child_workflow, child, services)
        run = Run.load(run.dump())
        run.resume()
        await execute(workflow, run, services)
    assert run.output == [{"json": {"from": f"child {index}"}, "pairedItem": {"item": index}} for index in (0, 1)]


async def test_a_failure_to_store_before_an_effect_is_not_the_codes_to_catch(engine):  # noqa: F811
    class Full(Hooks):
        async def before_effect(self, run, node):
            raise OSError("the disk is full")

    source = "try { await helpers.httpRequest({}); } catch {} return items;"
    with pytest.raises(OSError, match="disk is full"):
        await engine.run(chain(code("Code", source, onError="continueRegularOutput")), hooks=Full())


async def test_a_cycle_with_no_exit_is_stopped():
    assert "after 100 node runs" in (await run_alone(CYCLE, max_node_runs=100)).error["message"]


async def test_a_cycle_that_multiplies_items_is_stopped():
    links = [("Start", "A"), ("A", 0, "Merge", 0), ("A", 0, "Merge", 1), ("Merge", "A")]
    run = await run_alone(export([node("A", "noOp"), node("Merge", "merge", 3)], links), max_input_items=1000)
    assert "more than 1,000 items" in run.error["message"]


WIDE = {str(number): number for number in range(10_000)}
EVERY_PAIR = node("Grow", "merge", 3, {"mode": "combine", "combineBy": "combineAll"})
SPLIT = node("Grow", "splitOut", 1, {"fieldToSplitOut": "list", "include": "allOtherFields"})


@pytest.mark.parametrize(
    ("workflow", "items"),
    [
        (export([EVERY_PAIR], [("Start", "Grow"), ("Start", 0, "Grow", 1)]), [WIDE] * 100),
        (chain(SPLIT), [WIDE | {"list": [0] * 10_000}]),
        (chain(node("Grow", "set", 1, {"values": {"number": [{"name": name} for name in WIDE]}})), [{}] * 10_000),
    ],
    ids=["merge", "split out", "set"],
)
async def test_a_node_that_would_multiply_fields_past_the_limit_fails_before_it_makes_them(workflow, items):
    assert "fields, and the limit is 50,000,000" in (await run_alone(workflow, items)).error["message"]


def wrapping_itself(*names):
    fields = {"keepOnlySet": True, "values": {"string": [{"name": name, "value": "={{ $json }}"} for name in names]}}
    return export([node("Wrap", "set", 1, fields)], [("Start", "Wrap"), ("Wrap", "Wrap")])


async def test_a_cycle_that_doubles_an_item_is_stopped():
    run = await run_alone(wrapping_itself("left", "right"), max_node_output_mib=1)
    assert "more than 1 MiB" in run.error["message"]


async def test_a_cycle_that_nests_an_item_ever_deeper_is_stopped_while_its_run_can_be_stored():
    run = await run_alone(wrapping_itself("inner"))
    assert "nested too deeply" in Run.load(run.dump()).error["message"]


@pytest.mark.parametrize(
    ("modes", "words"),
    [(["simple", "random"], "same value for every item"), (["zip"], "not supported"), (["={{ 1 }}"], "none of its")],
)
async def test_a_mode_from_an_expression_must_be_one_of_its_choices(modes, words):
    sort = node("Sort", "sort", 1, {"type": "={{ $json.mode }}"})
    assert words in (await run_alone(chain(sort), [{"mode": mode} for mode in modes])).error["message"]


async def test_a_merge_names_an_item_that_is_a_bare_value():
    merge = node("Merge", "merge", 3, {"mode": "combine", "combineBy": "combineAll"})
    run = await run_alone(export([merge], [("Start", "Merge"), ("Start", 0, "Merge", 1)]), [5])
    assert "bare value '5'" in run.error["message"]


async def test_an_error_that_says_canceled_is_an_error():
    assert (await run_alone(chain(node("Stop", "stopAndError", 1, {"errorMessage": "canceled"})))).status == "error"


async def test_a_new_row_of_a_join_never_replaces_one_that_waits():
    # Input 1 gets three batches and input 2 one item, between the second and the third.
    second = {"conditions": {"number": [{"value1": "={{ $json.n }}", "operation": "equal", "value2": 2}]}}
    nodes = [
        node("Loop", "splitInBatches", 3, position=[0, 9]),
        node("Merge", "merge", 3),
        node("Second", "if", 1, second, position=[0, 1]),
        node("Back", "noOp", position=[0, 2]),
    ]
    links = [("Start", "Loop"), ("Loop", 1, "Merge", 0), ("Loop", 1, "Second", 0), ("Loop", 1, "Back", 0)]
    run = await run_alone(
        export(nodes, [*links, ("Second", 0, "Merge", 1), ("Back", "Loop")]), [{"n": n} for n in (1, 2, 3)]
    )
    assert [[item["json"]["n"] for item in each["data"]["main"][0]] for each in run.run_data["Merge"]] == [
        [1, 2],
        [2],
        [3],
    ]


def dead_branch(mode, **settings):
    nodes = [node("If", "if", 1, NEVER), node("Dead", "noOp"), node("Merge", "merge", 3, {"mode": mode})]
    links = [("Start", "If"), ("If", "Dead"), ("If", 1, "Merge", 0), ("Dead", 0, "Merge", 1)]
    return export(nodes, links, **settings)


async def test_the_record_says_why_a_merge_ran_with_an_empty_input():
    assert reasons(await run_alone(dead_branch("append")), "empty-input") == {
        "Merge": "It ran with input 2 empty: nothing came from 'Dead', and no other node was left to run."
    }


async def test_the_record_says_why_a_dead_branch_ran_under_v0():
    assert list(reasons(await run_alone(dead_branch("append", executionOrder="v0")), "pulled")) == ["Dead"]


async def test_the_record_names_the_nodes_left_waiting():
    assert reasons(await run_alone(dead_branch("chooseBranch")), "left-waiting") == {
        "Merge": "It was left waiting with 1 item(s): nothing came to input 2 from 'Dead'."
    }


async def test_the_record_says_where_a_branch_ended():
    run = await run_alone(chain(node("Filter", "filter", 1, NEVER), node("After", "noOp")))
    assert reasons(run, "branch-ended") == {"Filter": "It had no items for 'After', so the branch ended here."}
    assert run.output == []


@pytest.mark.parametrize("version", [1, 3])
async def test_the_record_says_when_a_finished_loop_skips_new_items(version):
    nodes = [node("Outer", "splitInBatches", 3, position=[0, 9]), node("Inner", "splitInBatches", version)]
    links = [("Start", "Outer"), ("Outer", 1, "Inner", 0), ("Outer", 1, "Outer", 0)]
    exported = export(nodes, [*links, ("Inner", int(version == 3), "Inner", 0)])
    assert reasons(await run_alone(exported, [{"n": 1}]), "loop-finished") == {}
    assert list(reasons(await run_alone(exported, [{"n": 1}, {"n": 2}]), "loop-finished")) == ["Inner"]


async def test_static_and_custom_data_reach_later_nodes_and_spare_the_workflow(engine):  # noqa: F811
    writes = code("Write", "$getWorkflowStaticData('global').n++; $execution.customData.set('k', 'v'); return items;")
    reads = code(
        "Read", "return [{ ...$getWorkflowStaticData('global'), ...$execution.customData.getAll(), ...$vars }];"
    )
    workflow = Workflow.parse(chain(writes, reads) | {"staticData": {"global": {"n": 1}}})
    run = await execute(workflow, Run.start(workflow), replace(engine.services, variables={"stage": "test"}))
    assert run.output[0]["json"] == {"n": 2, "k": "v", "stage": "test"}
    assert (run.static_data_changed, workflow.static_data) == (True, {"global": {"n": 1}})


async def test_a_run_that_succeeded_is_freed_without_the_cycle_collector():
    workflow = Workflow.parse(chain(node("A", "noOp"), node("B", "limit")))
    gc.disable()
    try:
        assert (await execute(workflow, Run.start(workflow, id="freed"), Services())).status == "success"
        assert not [each for each in gc.get_objects() if type(each) is Run and each.id == "freed"]
    finally:
        gc.enable()
