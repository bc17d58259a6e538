"""Merge's joins on matching fields."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

from kovan_engine.model.values.kinds import type_of
from kovan_engine.model.values.paths import get_path
from kovan_engine.node import UNDEFINED, Item, Items, NodeError, to_text, truthy
from kovan_engine.nodes.flow.combining import Clashes, check_combinations, count_fields
from kovan_engine.nodes.flow.matching import RowIndex, rows_of


@dataclass
class FieldJoin:
    """Versions 2 and 3."""

    pairs: list[tuple[str, str]]
    mode: str
    data_from: str
    options: dict[str, Any]
    clashes: Clashes
    last_wins: str  # this version's name for the rule
    requires_fields: bool

    def join(self, first: Items, second: Items) -> Items:
        self._check(first, second)
        if not first or not second:
            needed = {"enrichInput1": first, "enrichInput2": second, "keepMatches": []}.get(self.mode)
            if self.mode == "keepNonMatches":
                needed = {"input1": first, "input2": second}.get(self.data_from)
            return first + second if needed is None else needed
        if not self.pairs:
            return first if self.mode in ("keepNonMatches", "enrichInput1") else []
        matches = self._matches(first, second)
        matched = {at for found in {id(found): found for found in matches}.values() for at in found}
        alone = [
            [item for item, found in zip(first, matches, strict=True) if not found],
            [item for at, item in enumerate(second) if at not in matched],
        ]
        if self.mode == "keepNonMatches":
            return self._non_matches(alone)
        if self.mode == "keepMatches" and self.data_from == "input1":
            return [item for item, found in zip(first, matches, strict=True) if found]
        if self.mode == "keepMatches" and self.data_from == "input2":
            return [second[at] for at in sorted(matched)]
        kept = {"keepMatches": (), "keepEverything": (0, 1), "enrichInput1": (0,), "enrichInput2": (1,)}[self.mode]
        rest = [item for side in kept for item in self.clashes.suffixed(alone[side], side)]
        return self._combined(first, second, matches) + rest

    def _check(self, *inputs: Items) -> None:
        for number, pair in enumerate(self.pairs, 1):
            if "" in pair:
                raise NodeError(f'You need to define both fields in "Fields to Match" for pair {number}')
        for side, items in enumerate(inputs if self.requires_fields else ()):
            for pair in self.pairs:
                if all(value is UNDEFINED for (value,) in self._rows(items, [pair[side]])):
                    raise NodeError(f"Field '{pair[side]}' is not present in any of items in 'Input {side + 1}'")

    def _rows(self, items: Items, fields: list[str]) -> list[tuple[Any, ...]]:
        return rows_of(items, fields, literal=bool(self.options.get("disableDotNotation")))

    def _matches(self, first: Items, second: Items) -> list[list[int]]:
        """For each item of the first input, positions in the second."""
        fields = {right: left for left, right in self.pairs}
        index = RowIndex(self._rows(second, [*fields]), fuzzy=int(bool(self.options.get("fuzzyCompare"))))
        matches = [[] if UNDEFINED in row else index.find(row) for row in self._rows(first, [*fields.values()])]
        combines = self.mode != "keepNonMatches" and (self.mode != "keepMatches" or self.data_from == "both")
        if combines and self.options.get("multipleMatches") == "first":
            return [found[:1] for found in matches]
        return matches

    def _non_matches(self, alone: list[Items]) -> Items:
        if self.data_from != "both":
            return alone[self.data_from == "input2"]
        return [
            {**item, "json": {**item["json"], "_source": f"input{number}"}}
            for number, items in enumerate(alone, 1)
            for item in items
        ]

    def _combined(self, first: Items, second: Items, matches: list[list[int]]) -> Items:
        check_combinations(sum(map(len, matches)))
        clashes, rule = self.clashes, self.clashes.rule
        first, second = clashes.suffixed(first, 0), clashes.suffixed(second, 1)
        couples = [(item, second[at]) for item, found in zip(first, matches, strict=True) for at in found]
        check_combinations(len(couples), count_fields(chain.from_iterable(couples)))
        if rule == "preferInput1" or (rule is None and self.mode == "enrichInput2"):
            return [clashes.combine(right, left) for left, right in couples]
        if self.has_rule:
            return [clashes.combine(left, right) for left, right in couples]
        return [{"json": {}, "pairedItem": []} for _ in couples]

    @property
    def has_rule(self) -> bool:
        """n8n makes empty items under a clash rule that this version does not offer."""
        return self.clashes.rule in (None, "addSuffix", "preferInput1", self.last_wins)


def join_by_key(first: Items, second: Items, mode: str, names: tuple[str, str], overwrite: str) -> Items:
    """Version 1, which compares one property as text."""
    if not all(names):
        return [] if mode == "keepKeyMatches" else first
    by_key = {to_text(key): item for item in second if truthy(key := get_path(item["json"], names[1]))}
    joined = []
    for item in first:
        key = get_path(item["json"], names[0])
        if key is not None and type_of(key) not in ("string", "number"):
            joined += [item] if mode == "removeKeyMatches" else []
        elif (match := by_key.get(to_text(key))) is None:
            joined += [] if mode == "keepKeyMatches" else [item]
        elif mode != "removeKeyMatches":
            joined.append(_enriched(item, match, names[1], overwrite) if mode == "mergeByKey" else item)
    return joined


def _enriched(item: Item, match: Item, key_name: str, overwrite: str) -> Item:
    fields = item["json"]
    added = {
        key: value
        for key, value in match["json"].items()
        if key != key_name
        and (overwrite == "always" or key not in fields or (overwrite == "blank" and fields[key] in (None, "")))
    }
    return {**item, "json": fields | added}
