"""Tracing an item back to the one that it descends from in an earlier node."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from kovan_common import json_text
from kovan_common.view.errors import DeadEnd, ViewError


class Place(NamedTuple):
    """Where a recorded item is."""

    node: str
    run: int
    output: int
    item: int


Outcome = Place | ViewError
Runs = Callable[[str], Sequence[Mapping[str, Any]] | None]


class _Paired(msgspec.Struct):
    pairedItem: Any = None


def references_of(item: Any) -> list[Any]:
    """An item's `pairedItem` as a list. The item may still be encoded."""
    paired = item.get("pairedItem") if type(item) is dict else json_text.decode(item, _Paired).pairedItem
    return paired if type(paired) is list else [] if paired is None else [paired]


def place_of(reference: Any, sources: Sequence[Any]) -> Place | None:
    """Where one `pairedItem` entry points, given the sources of its run. User code writes these, so any may be bad."""
    if type(reference) is not dict:
        reference = {"item": reference}
    try:
        source = reference.get("sourceOverwrite") or sources[reference.get("input") or 0]
        run, output = source.get("previousNodeRun") or 0, source.get("previousNodeOutput") or 0
        item = reference["item"]
        place = Place(source["previousNode"], run, output, int(item) if type(item) is str else item)
    except (LookupError, TypeError, ValueError, AttributeError):
        return None
    sound = type(place.node) is str and type(run) is type(output) is type(place.item) is int
    return place if sound and min(run, output, place.item) >= 0 else None


def _names_no_input(reference: Any, sources: Sequence[Any]) -> bool:
    return type(reference) is dict and type(reference.get("input")) is int and reference["input"] >= len(sources)


class Tracer:
    """Traces items to one target node. `known` keeps outcomes, which never change once the runs are recorded.

    It reads the runs of no node outside `readable`.
    """

    def __init__(self, target: str, runs: Runs, readable: Container[str], known: dict[Place, Outcome]) -> None:
        self._target = target
        self._runs = runs
        self._readable = readable
        self._known = known

    def trace(self, start: Place) -> Outcome:
        # Each pass of a workflow's loop lengthens the chain, so recursion would overflow: this keeps its own stack.
        known = self._known
        forks: dict[Place, list[Place]] = {}
        pending = [start]
        while pending:
            place = pending[-1]
            if place in known:
                pending.pop()
            elif place in forks:
                known[place] = self._agree([known[branch] for branch in forks[place] if branch in known], place)
            elif isinstance(step := self._follow(place), list):
                forks[place] = step
                pending += (branch for branch in step if branch not in forks)
            else:
                known[place] = step
        return known[start]

    def item_at(self, place: Place) -> Any:
        """The item, or None if no such one was recorded."""
        try:
            return (self._runs(place.node) or ())[place.run]["data"]["main"][place.output][place.item]
        except (LookupError, TypeError):
            return None

    def _follow(self, place: Place) -> Outcome | list[Place]:
        """Go back while there is one way. Give the outcome, or the branches where the way divides."""
        visited: set[Place] = set()  # a forged `sourceOverwrite` can make a circle
        while place not in visited:
            visited.add(place)
            if place.node not in self._readable:
                return DeadEnd(self._target, f"it came from '{place.node}', on another branch")
            if (item := self.item_at(place)) is None:
                cause = f"'{place.node}' has no item {place.item}"
                return self._lost(cause) if place.node == self._target else DeadEnd(self._target, cause)
            if place.node == self._target:
                return place
            sources = (self._runs(place.node) or ())[place.run].get("source") or ()
            references = references_of(item)
            branches = [branch for reference in references if (branch := place_of(reference, sources))]
            if len(branches) > 1:
                return branches
            if not branches:
                if not sources or (references and all(_names_no_input(each, sources) for each in references)):
                    return DeadEnd(self._target, f"its trail ends at '{place.node}'")
                break
            place = branches[0]
            if outcome := self._known.get(place):
                return outcome
        return self._lost(f"'{place.node}' does not say which input its item came from")

    def _agree(self, outcomes: list[Outcome], fork: Place) -> Outcome:
        """Branches that fail are ignored unless all do. The others must end at the same item."""
        ends = {outcome for outcome in outcomes if isinstance(outcome, Place)}
        if len(ends) > 1:
            return ViewError("Multiple matches found", f"The item descends from several. {self._remedy()}")
        if ends:
            return ends.pop()
        return outcomes[0] if outcomes else self._lost(f"the pairing of '{fork.node}' runs in a circle")

    def _lost(self, cause: str) -> ViewError:
        return ViewError(f"Cannot find the paired item of '{self._target}': {cause}", self._remedy())

    def _remedy(self) -> str:
        return f"Set pairedItem on the items that code returns, or use $('{self._target}').first(), .last() or .all()."
