"""Time expressions and the data nodes at 1, 10,000 and 100,000 items.

    python -m bench.executions.data_nodes

`growth` is the time per item at 100,000 items over that at 10,000, so 1 is linear.
"""

import asyncio
import gc
import time

from kovan.workflows import Engine, Workflow
from tests.support.engines import chain, export, node

SIZES = (1, 10_000, 100_000)


def only(kind, version, **parameters):
    return chain(node("Timed", kind, version, parameters))


def setting(value, name="v", **parameters):
    return only(
        "set", 3.4, assignments={"assignments": [{"name": name, "type": "string", "value": value}]}, **parameters
    )


COMPARE = node("Timed", "compareDatasets", 2.3, {"mergeByFields": {"values": [{"field1": "id", "field2": "id"}]}})
RULES = {"regexReplacement": {"replacements": [{"searchRegex": "^n", "replaceRegex": "m"}]}}
WORKFLOWS = {
    "Set, a plain path": setting("={{ $json.name }}"),
    "Set, a paired item": setting("={{ $('Start').item.json.name }}"),
    "Set, a nested name": setting("={{ $json.name }}", "a.b", includeOtherFields=True),
    "Set, JavaScript": setting("={{ $json.name.toLowerCase().split(' ')[1] }}"),
    "Set, an extension method": setting("={{ $json.name.toSnakeCase() }}"),
    "Set, raw": only("set", 3.4, mode="raw", jsonOutput='={"n": {{ $json.id }} }'),
    "Split Out": only("splitOut", 1, fieldToSplitOut="tags", include="allOtherFields"),
    "Aggregate": only("aggregate", 1, fieldsToAggregate={"fieldToAggregate": [{"fieldToAggregate": "group.key"}]}),
    "Sort": only("sort", 1, sortFieldsUi={"sortField": [{"fieldName": "name"}]}),
    "Sort, by code": only("sort", 1, type="code", code="return a.json.group.key - b.json.group.key"),
    "Summarize": only("summarize", 1.1, fieldsToSummarize={"values": [{"field": "id"}]}, fieldsToSplitBy="group.key"),
    "Remove Duplicates": only("removeDuplicates", 2),
    "Rename Keys, by pattern": only("renameKeys", 1, additionalOptions=RULES),
    "Item Lists": only("itemLists", 3.1, fieldToSplitOut="tags"),
    "Compare Datasets": export([COMPARE], [("Start", 0, "Timed", 0), ("Start", 0, "Timed", 1)]),
}


def items(count):
    rows = (
        {"id": n, "name": f"Name {n * 7919 % count}", "group": {"key": n % 97}, "tags": [1, 2]} for n in range(count)
    )
    return [{"json": row} for row in rows]


async def milliseconds(engine, workflow, given):
    times = []
    for _ in range(20 if len(given) == 1 else 2):
        started = time.perf_counter()
        await engine.run(workflow, given)
        times.append(1000 * (time.perf_counter() - started))
    return min(times)


async def main():
    inputs = [items(size) for size in SIZES]
    gc.freeze()
    gc.set_threshold(100_000)
    print(f"{'ms per execution':<28}" + "".join(f"{size:>10,}" for size in SIZES) + f"{'growth':>10}")
    async with Engine() as engine:
        for name, exported in WORKFLOWS.items():
            workflow = Workflow.parse(exported)
            times = [await milliseconds(engine, workflow, given) for given in inputs]
            print(f"{name:<28}" + "".join(f"{each:>10.2f}" for each in (*times, times[2] / times[1] / 10)), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
