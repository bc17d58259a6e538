"""What recorded cases cannot show about the data nodes."""

import copy

import pytest

from kovan_engine.errors import WorkflowRefused
from kovan_engine.execution.loop import execute
from kovan_engine.model.run import Run
from kovan_engine.node.services import Services
from kovan_engine.workflow import Workflow
from tests.support.engines import chain, export, node


def assign(name, value, kind="number", **parameters):
    return node(
        "Set", "set", 3.4, {"assignments": {"assignments": [{"name": name, "type": kind, "value": value}]}} | parameters
    )


async def run(workflow, rows, **fields):
    workflow = workflow if isinstance(workflow, Workflow) else Workflow.parse(workflow)
    started = Run.start(workflow, [{"json": row} for row in rows], node="Start", **fields)
    await execute(workflow, started, Services())
    return started


@pytest.mark.parametrize(
    "changing",
    [
        assign("a.b[0].c", 2, includeOtherFields=True),
        assign("z", 2, includeOtherFields=True, include="except", excludeFields="a.b[0].c"),
        node("Split", "splitOut", 1, {"fieldToSplitOut": "a.b", "include": "allOtherFields"}),
        node("Rename", "renameKeys", 1, {"keys": {"key": [{"currentKey": "a.b[0].c", "newKey": "a.d"}]}}),
    ],
)
async def test_nested_writes_leave_the_input_as_it_was(changing):
    rows = [{"a": {"b": [{"c": 1}]}}]
    before = copy.deepcopy(rows)
    finished = await run(chain(changing), rows)
    assert finished.output[0]["json"] != before[0]
    assert rows == before


async def test_a_mix_leaves_pinned_data_for_the_next_run():
    parameters = {
        "mergeByFields": {"values": [{"field1": "id", "field2": "id"}]},
        "resolve": "mix",
        "exceptWhenMix": "v",
    }
    nodes = [node("Pinned", "noOp"), node("Compare", "compareDatasets", 2.3, parameters)]
    links = [("Start", "Pinned"), ("Pinned", 0, "Compare", 0), ("Start", 0, "Compare", 1)]
    workflow = Workflow.parse(export(nodes, links) | {"pinData": {"Pinned": [{"id": 1, "v": "pinned"}]}})
    finished = await run(workflow, [{"id": 1, "v": "other"}])
    assert finished.run_data["Compare"][0]["data"]["main"][2][0]["json"] == {"id": 1, "v": "other"}
    assert workflow.pins["Pinned"][0]["json"] == {"id": 1, "v": "pinned"}


async def test_items_seen_in_an_earlier_execution_are_removed():
    parameters = {"operation": "removeItemsSeenInPreviousExecutions", "dedupeValue": "={{ $json.id }}"}
    workflow = chain(node("New", "removeDuplicates", 2, parameters))
    first = await run(workflow, [{"id": "a"}, {"id": "b"}])
    second = await run(workflow, [{"id": "b"}, {"id": "c"}], static_data=first.static_data)
    assert [item["json"] for item in second.output] == [{"id": "c"}]


async def test_a_random_sort_keeps_every_item():
    rows = [{"n": n} for n in range(50)]
    shuffled = [item["json"] for item in (await run(chain(node("Sort", "sort", 1, {"type": "random"})), rows)).output]
    assert shuffled != rows
    assert sorted(shuffled, key=lambda row: row["n"]) == rows


async def test_a_name_that_would_make_a_huge_list_is_refused():
    failed = await run(chain(assign("phones.5551234567", 1)), [{}])
    assert "turn dot notation off" in failed.error["message"]


async def test_an_item_that_is_a_bare_value_fails_by_name():
    failed = await run(chain(assign("a", 1, includeOtherFields=True)), [7])
    assert "bare value '7'" in failed.error["message"]


@pytest.mark.parametrize(
    ("unsupported", "named"),
    [
        (node("N", "itemLists", 3, {"operation": "rotate"}), "rotate"),
        (node("N", "summarize", 1, {"fieldsToSummarize": {"values": [{"aggregation": "median"}]}}), "median"),
    ],
)
def test_what_is_lacking_is_refused_before_the_run(unsupported, named):
    with pytest.raises(WorkflowRefused, match=named):
        Workflow.parse(chain(unsupported))
