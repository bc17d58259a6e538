"""Stores an item once, however many nodes pass it on.

A node run's `ports` is JSON in one of three forms, which `pieces.py` may cut up:

    [[item, ...], null, ...]      its outputs in full
    {"same": 3}                   the same outputs as the node run at position 3
    {"outputs": [[part, ...]]}    each part is an item, or a `Stretch` of an earlier node run's items

Nodes never change an item in place, so one that was passed on is recognised by the identity of its `json`, at no cost
for its size. References lead only backwards, and loading them shares the items again as they were shared in the run.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import count
from operator import is_
from typing import Any

from msgspec import Raw, Struct

from kovan_common import json_text
from kovan_engine.model.items import Item, Items, pairs
from kovan_engine.model.run import Run

# Shorter outputs are stored in full: references would save next to nothing, and quick executions would pay for them.
SHORTEST_SHARED_BYTES = 1024

Ports = list[Items | None]


class Stretch(Struct, array_like=True, gc=False):
    """Items in a row from one output of an earlier node run.

    `pair` is the first one's new `pairedItem`, whose "item" counts up along the row. A number stands for an object
    with only that "item". With None, they keep the pairing that they had.
    """

    position: int
    output: int
    start: int
    count: int
    pair: int | dict[str, Any] | None


class _Shared(Struct, omit_defaults=True):
    same: int | None = None
    outputs: list[list[Stretch | dict[str, Any]] | None] = []


class _SharedWithRawFields(Struct):
    same: int | None = None
    outputs: list[list[Stretch | dict[str, Raw]] | None] = []


class ItemIndex:
    """Where a run's items were first recorded. Items are numbered through all outputs, in order."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._indexed = 0  # node runs
        self._numbers: dict[int, int] = {}  # by the id of an item's `json`, which the run keeps alive
        self._starts: list[int] = []  # the number of each output's first item
        self._outputs: list[tuple[int, int, Items]] = []
        self._count = 0
        self._last = (0, b"")  # the position and the text of the last long outputs

    def stored_form(self, position: int, text: bytes) -> bytes:
        """Of the outputs of a recorded node run, whose JSON is `text`."""
        if len(text) < SHORTEST_SHARED_BYTES:
            return text
        stored = self.shorten(position, self._run.node_runs[position][1]["data"]["main"], text)
        if text != self._last[1]:
            self._last = position, text
        return stored

    def shorten(self, position: int, outputs: Ports, text: bytes) -> bytes:
        # The text also finds items that went through a sandbox, and came back as equal ones.
        if text == self._last[1] and self._last[0] < position:
            return json_text.encode(_Shared(same=self._last[0]))
        self._index_up_to(position)
        # After a write has failed, the index is ahead of the node runs that are written again.
        if self._indexed > position or all(self._numbers.keys().isdisjoint(_ids(items or [])) for items in outputs):
            return text
        shared = json_text.encode(_Shared(outputs=[None if items is None else self._parts(items) for items in outputs]))
        return min(text, shared, key=len)

    def _index_up_to(self, end: int) -> None:
        for position in range(self._indexed, end):
            for output, items in enumerate(self._run.node_runs[position][1].get("data", {}).get("main", ())):
                found = dict(zip(_ids(items or []), count(self._count)))
                if not self._numbers.keys().isdisjoint(found):
                    found = {key: number for key, number in found.items() if key not in self._numbers}
                if found:
                    self._numbers |= found
                    self._starts.append(self._count)
                    self._outputs.append((position, output, items))
                    self._count += len(items)
        self._indexed = max(self._indexed, end)

    def _parts(self, items: Items) -> list[Any]:
        parts: list[Stretch | Item] = []
        stretch, first, origins = None, 0, Items()
        for item, number in zip(items, map(self._numbers.get, _ids(items)), strict=True):
            if number is not None:
                if not first <= number < first + len(origins):
                    found = bisect_right(self._starts, number) - 1
                    stretch, first, (position, output, origins) = None, self._starts[found], self._outputs[found]
                index, pair = number - first, _short(item.get("pairedItem"))
                if _is_passed_on(item, origins[index], pair is not None):
                    if (
                        stretch
                        and index == stretch.start + stretch.count
                        and pair == _later(stretch.pair, stretch.count)
                    ):
                        stretch.count += 1
                    else:
                        parts.append(stretch := Stretch(position, output, index, 1, pair))
                    continue
            parts.append(item)
            stretch = None
        return parts


def is_shared(stored: bytes) -> bool:
    return stored.startswith(b"{")


def positions_named_in(stored: bytes) -> set[int]:
    if not is_shared(stored):
        return set()
    shared = json_text.decode(stored, _SharedWithRawFields)
    named = {part.position for parts in shared.outputs for part in parts or () if isinstance(part, Stretch)}
    return named if shared.same is None else {shared.same}


def decode_ports(stored: bytes, earlier: Mapping[int, Ports]) -> Ports:
    """`earlier` has the outputs of the positions that `stored` names."""
    if not is_shared(stored):
        ports: Ports = json_text.decode(stored)
        return ports
    shared = json_text.decode(stored, _Shared)
    return _joined(shared, earlier) if shared.same is None else earlier[shared.same]


class FullTexts:
    """Gives outputs as the JSON that they would have had in full. No item's fields are decoded for it."""

    def __init__(self, stored: Mapping[int, bytes]) -> None:
        self._stored = stored
        self._ports: dict[int, Ports] = {}
        self._texts: dict[int, bytes] = {}

    def at(self, position: int) -> bytes:
        if position not in self._texts:
            self._texts[position] = self.of(self._stored[position])
        return self._texts[position]

    def of(self, stored: bytes) -> bytes:
        if not is_shared(stored):
            return stored
        shared = json_text.decode(stored, _SharedWithRawFields)
        if shared.same is not None:
            return self.at(shared.same)
        # Oldest first, since a chain of references may be longer than Python's stack is deep.
        wanted, due = set[int](), positions_named_in(stored)
        while due := due - wanted - self._ports.keys():
            wanted |= due
            due = set().union(*(positions_named_in(self._stored[each]) for each in due))
        for position in sorted(wanted):
            self._ports[position] = self._with_raw_fields(self._stored[position])
        return json_text.encode(_joined(shared, self._ports))

    def _with_raw_fields(self, stored: bytes) -> Ports:
        if not is_shared(stored):
            ports: Ports = json_text.decode(stored, list[list[dict[str, Raw]] | None])
            return ports
        shared = json_text.decode(stored, _SharedWithRawFields)
        return _joined(shared, self._ports) if shared.same is None else self._ports[shared.same]


def _ids(items: Items) -> Iterator[int]:
    return map(id, [item.get("json") for item in items])


def _short(pair: Any) -> int | dict[str, Any] | None:
    """The pairing as a `Stretch` holds it, or None if it cannot count up."""
    if type(pair) is not dict or type(number := pair.get("item")) is not int:
        return None
    return number if len(pair) == 1 else pair


def _later(pair: int | dict[str, Any] | None, steps: int) -> int | dict[str, Any] | None:
    if isinstance(pair, dict):
        return pair | {"item": pair["item"] + steps}
    return None if pair is None else pair + steps


def _is_passed_on(item: Item, origin: Item, paired_anew: bool) -> bool:
    """Whether `origin`, with the item's pairing if that is new, would be written just as the item is."""
    if item is origin:
        return True
    if paired_anew:
        origin = {**origin, "pairedItem": item["pairedItem"]}
    return [*item] == [*origin] and all(map(is_, item.values(), origin.values()))


def _joined(shared: _Shared | _SharedWithRawFields, earlier: Mapping[int, Ports]) -> Ports:
    ports: Ports = []
    for parts in shared.outputs:
        items: Items = []
        for part in parts or ():
            items += _items_of(part, earlier) if isinstance(part, Stretch) else (part,)
        ports.append(None if parts is None else items)
    return ports


def _items_of(stretch: Stretch, earlier: Mapping[int, Ports]) -> Items:
    items = (earlier[stretch.position][stretch.output] or [])[stretch.start : stretch.start + stretch.count]
    if stretch.pair is None:
        return items
    first = {"item": stretch.pair} if isinstance(stretch.pair, int) else stretch.pair
    new: Any = pairs(len(items)) if stretch.pair == 0 else (_later(first, steps) for steps in range(len(items)))
    return [
        item if item.get("pairedItem") == pair else {**item, "pairedItem": pair}
        for item, pair in zip(items, new, strict=True)
    ]
