"""What a test gives in place of running a node, and the items that it writes."""

from base64 import b64encode
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from kovan.stand_ins import StandIn
from kovan.testing.places import Place
from kovan_engine.errors import WorkflowRefused
from kovan_engine.model.definition import Export
from kovan_engine.model.exports import read_items
from kovan_engine.model.files import Descriptor
from kovan_engine.node import Call, Items, Node, NodeError, NodeType, Outputs
from kovan_engine.node.expressions.parameters import compile_parameters

_FORMS = ("$outputs", "$each", "$error", "$file")


@dataclass(frozen=True)
class PinnedRun:
    outputs: Outputs = field(default_factory=list)
    for_each: bool = False  # the outputs are given once for each input item
    error: str | None = None


@dataclass(frozen=True)
class Pin:
    place: Place
    runs: list[PinnedRun]  # the last holds for all later runs too


def read_pin(place: Place) -> Pin:
    if not (isinstance(place.value, dict) and "$runs" in place.value):
        return Pin(place, [_read_run(place)])
    runs = place.fields("$runs")["$runs"]
    if not runs.value:
        raise runs.must_be("a list with the items of each run")
    return Pin(place, [_read_run(each) for each in runs.listed()])


def _read_run(place: Place) -> PinnedRun:
    if not (isinstance(place.value, dict) and len(place.value) == 1 and next(iter(place.value)).startswith("$")):
        return PinnedRun([read_test_items(place)])
    [(form, part)] = place.fields(*_FORMS, "$runs").items()
    match form:
        case "$outputs":
            return PinnedRun([read_test_items(each) for each in part.listed()] or [[]])
        case "$each":
            return PinnedRun([read_test_items(part)], for_each=True)
        case "$error":
            return PinnedRun(error=part.text())
    return PinnedRun([read_test_items(place)])


def read_test_items(place: Place) -> Items:
    """An object, a list of objects or of whole items, or `{$file: items.json}`."""
    if isinstance(place.value, dict) and place.value.keys() == {"$file"}:
        try:
            return read_items(place.named()["$file"].path())
        except WorkflowRefused as refused:
            raise place.invalid(str(refused)) from None
    items = []
    for entry in place.one_or_more():
        if not isinstance(entry.value, dict):
            raise entry.must_be("an item such as {name: Ada}, or a list of those, which may be []")
        item = entry.value if is_whole_item(entry.value) else {"json": entry.value}
        if item.get("binary"):
            item = item | {"binary": {name: _file(each) for name, each in entry.named()["binary"].named().items()}}
        items.append(item)
    return items


def is_whole_item(value: Any) -> bool:
    """As opposed to an item's `json`, which may have a field of that name too."""
    is_object = isinstance(value, dict) and isinstance(value.get("json"), dict)
    return is_object and value.keys() <= {"json", "binary", "pairedItem"}


def _file(place: Place) -> Descriptor:
    from kovan_engine.model.file_types import describe

    parts, given = place.named(), place.mapping()
    if "$file" in parts:
        content, given = parts["$file"].file_content(), {"fileName": parts["$file"].path().name} | given
    elif "text" in parts:
        content = parts["text"].text().encode()
    elif "data" in parts:
        return given
    else:
        raise place.must_be("a file, with `$file: PATH`, `text` or base64 `data`")
    described = describe(content, given.get("fileName"), given.get("mimeType"))
    own = {key: value for key, value in given.items() if key not in ("$file", "text")}
    return described | own | {"data": b64encode(content).decode(), "bytes": len(content)}


class Pinned(StandIn):
    """Built anew for each test. `real` is the node as it is without the pin."""

    def __init__(self, node: Node, export: Export, pin: Pin, real: NodeType, watched: Collection[str]) -> None:
        super().__init__(replace(node, retry_on_fail=False), export, is_trigger=real.is_trigger)
        if not real.needs_preparing:  # else it does not know them yet
            self.outputs, self.required_inputs = real.outputs, real.required_inputs
        if node.on_error == "continueErrorOutput" and any(len(run.outputs) > self.outputs for run in pin.runs):
            # The pin fills the error output itself, which the engine would replace with the items that it finds failed.
            self.node = replace(self.node, on_error="continueRegularOutput")
            self.outputs += 1
        self._runs = pin.runs
        self._watched = {name: value for name, value in node.parameters.items() if name in watched}
        self.evaluated: list[Any] = []  # the watched parameters, for each input item of each run

    async def run(self, call: Call) -> Outputs:
        values = await compile_parameters(self._watched).evaluate(call)
        self.evaluated += [values.get((), index) for index in range(call.count)]
        pinned = self._runs[min(call.run_index, len(self._runs) - 1)]
        if pinned.error is not None:
            raise NodeError(pinned.error)
        if pinned.for_each:
            return [[item | {"pairedItem": {"item": at}} for at in range(call.count) for item in pinned.outputs[0]]]
        return [list(items) for items in pinned.outputs]
