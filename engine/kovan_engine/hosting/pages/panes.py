"""All that is shown of one run of one node."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kovan_engine.execution.reasons import CONTINUED
from kovan_engine.hosting.pages import symbols
from kovan_engine.hosting.pages.items import ItemPage, ShownItem, page_of
from kovan_engine.hosting.pages.notes import notes_of_node_run, standing_notes
from kovan_engine.hosting.pages.record import Child, Place, Port, Record, place_of
from kovan_engine.hosting.pages.steps import Role, Steps, role_of, steps_of
from kovan_engine.model.run import NodeRun, Reason
from kovan_engine.node import NodeType

PAGE_SIZE = 25
MOST_CHILDREN = 50
LINES_AROUND_FAILURE = 4
MOST_CODE_LINES = 500


class ShownPort(NamedTuple):
    key: str
    name: str
    source: Place | None
    page: ItemPage
    failed_items: Sequence[int] = ()


class Code(NamedTuple):
    lines: list[tuple[int, str]]
    total: int
    failed_line: int | None


class Pane(NamedTuple):
    place: Place
    kind: str
    runs: int
    number: int | None  # None for a node that has not run
    node_run: NodeRun
    inputs: list[ShownPort]
    outputs: list[ShownPort]
    code: Code | None
    notes: list[Reason]
    children: list[Child]
    failed_item: ShownItem | None = None  # the first, to stand beside the error
    steps: Steps | None = None  # of a node that has sub-nodes
    role: Role | None = None  # of a sub-node


async def pane_of(record: Record, place: Place, notes: list[Reason], starts: Mapping[str, int]) -> Pane:
    """`starts` has the first item to show of each port. By default it is the page with the item that failed."""
    built, runs = record.workflow.types[place.node], record.run_count(place.node)
    kind, source = symbols.title_of(built.node.type), getattr(built, "code", None)
    if not runs:
        node_run: NodeRun = {"executionStatus": record.status_of(place.node)}
        return Pane(place, kind, 0, None, node_run, [], [], _code(source, {}), standing_notes(record, place, notes), [])

    async def shown(key: str, name: str, sender: Place | None, port: Port, failed: Sequence[int] = ()) -> ShownPort:
        start = starts.get(key, min(failed, default=0) // PAGE_SIZE * PAGE_SIZE)
        return ShownPort(key, name, sender, await asyncio.to_thread(page_of, port, start, PAGE_SIZE), failed)

    node_run = await record.node_run(place)
    error = node_run.get("error", {})
    ports, inputs = await record.inputs(node_run), []
    failed = _failed_items(built, node_run, len(ports[0]) if ports else 0)
    for index, port in enumerate(ports):
        sent = None if "inputOverride" in node_run else node_run["source"][index]
        name = str(index + 1) if len(ports) > 1 else ""
        inputs.append(await shown(f"in{index}", name, sent and place_of(sent), port, () if index else failed))
    given = await record.outputs(place)
    # Where an output has an item for each input item, those at the same places stand for the failed ones.
    aligned = len(ports[0]) if "failedItems" in node_run and failed else None
    outputs = [
        await shown(
            f"out{index}", symbols.output_name(built, index), None, items, failed if len(items) == aligned else ()
        )
        for index, items in enumerate(each or () for each in given)
    ]
    own_notes = standing_notes(record, place, notes)
    if "connection" not in node_run:  # the engine's rules of order do not hold for a sub-node
        own_notes += notes_of_node_run(record, place.node, node_run, ports, given)
    if node_run.get("failedItems"):  # the pane tells of those in full
        own_notes = [note for note in own_notes if note.kind != CONTINUED]
    culprit = (await asyncio.to_thread(page_of, ports[0], failed[0], 1)).items[0] if failed else None
    role = role_of(record, place) if "connection" in node_run else None
    # A step that starts a sub-workflow names it in its metadata. Its position was not yet known then.
    children, number = [] if role else await record.children(place, MOST_CHILDREN), record.number_of(place)
    code, steps = _code(source, error), await steps_of(record, place)
    return Pane(place, kind, runs, number, node_run, inputs, outputs, code, own_notes, children, culprit, steps, role)


async def fatal_item(record: Record, shown: Pane) -> ShownItem | None:
    """The item at which the execution failed, if its error names one."""
    if record.run.status != "error" or "itemIndex" not in (record.run.error or {}).get("context", {}):
        return None
    place = record.opening_place()
    return (shown if shown.place == place else await pane_of(record, place, [], {})).failed_item


def _failed_items(built: NodeType, node_run: NodeRun, count: int) -> list[int]:
    """Indexes into the first input, which has `count` items."""
    if built.parameters.get("mode") == "runOnceForAllItems":  # an index in its error is that of an item it returned
        return []
    named = node_run.get("error", {}).get("context", {}).get("itemIndex")
    indexes = [each["item"] for each in node_run.get("failedItems", ())] if named is None else [named]
    return [index for index in indexes if 0 <= index < count]


def _code(source: object, error: dict[str, Any]) -> Code | None:
    if not isinstance(source, str) or not source:
        return None
    lines = list(enumerate(re.split(r"\r\n?|\n", source), 1))
    failed = error.get("lineNumber")
    if type(failed) is not int or not 1 <= failed <= len(lines):
        return Code(lines[:MOST_CODE_LINES], len(lines), None)
    return Code(lines[max(failed - 1 - LINES_AROUND_FAILURE, 0) : failed + LINES_AROUND_FAILURE], len(lines), failed)
