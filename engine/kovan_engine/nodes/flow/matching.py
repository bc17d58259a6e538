"""Finds the items of one input whose fields match an item of another, without comparing every pair."""

from collections.abc import Hashable, Sequence
from typing import Any

from kovan_engine.model.values.comparison import deep_equal, equality_key
from kovan_engine.model.values.kinds import type_of
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.paths import get_column
from kovan_engine.node import UNDEFINED, Items, is_nullish, to_text

Row = tuple[Any, ...]

_WORDS = {"true": 1, "false": 0}


def rows_of(items: Items, fields: Sequence[str], *, literal: bool) -> list[Row]:
    """Each item's values of these fields. A missing one is `UNDEFINED`."""
    fields_of_items = [item["json"] for item in items]
    return list(zip(*(get_column(fields_of_items, field, literal=literal) for field in fields), strict=True))


class RowIndex:
    """`fuzzy` is 0 for deep equality, or the version of `fuzzy_equal` to use."""

    def __init__(self, rows: Sequence[Row], *, fuzzy: int = 0) -> None:
        self._fuzzy = fuzzy
        self._positions: dict[Hashable, list[int]] = {}
        for at, row in enumerate(rows):
            self._positions.setdefault(tuple(map(equality_key, row)), []).append(at)
        # Fuzzy equality is not transitive, so a coarse key only narrows the distinct rows to compare.
        self._similar: dict[Hashable, list[tuple[Row, list[int]]]] = {}
        for positions in self._positions.values() if fuzzy else ():
            row = rows[positions[0]]
            self._similar.setdefault(tuple(map(_coarse_key, row)), []).append((row, positions))
        self._found: dict[Hashable, list[int]] = {}

    def find(self, row: Row) -> list[int]:
        """The positions of the rows that match, in order. Equal rows get the same list: do not change it."""
        key = tuple(map(equality_key, row))
        if not self._fuzzy:
            return self._positions.get(key, [])
        if key not in self._found:
            similar = self._similar.get(tuple(map(_coarse_key, row)), ())
            self._found[key] = sorted(at for other, places in similar if self._matches(row, other) for at in places)
        return self._found[key]

    def _matches(self, row: Row, other: Row) -> bool:
        return all(fuzzy_equal(left, right, self._fuzzy) for left, right in zip(row, other, strict=True))


def fuzzy_equal(left: Any, right: Any, version: int = 1) -> bool:
    """Text equals the number, boolean or JSON that it spells; 0 and 1 equal booleans; all blanks are equal.

    From version 2, null also equals 0 and "0".
    """
    if left is not None and right is not None and type_of(left) == type_of(right):
        return deep_equal(left, right)
    if _is_blank(left) and _is_blank(right):
        return True
    return _stands_for(left, right, version) or _stands_for(right, left, version)


def _stands_for(spelling: Any, value: Any, version: int) -> bool:
    kind = type_of(spelling)
    if value is None:
        return version >= 2 and kind != "boolean" and spelling in (0, "0")
    if isinstance(value, bool):
        return spelling.lower() in (to_text(value), str(int(value))) if kind == "string" else spelling == int(value)
    if kind != "string" or value is UNDEFINED:
        return False
    return bool(spelling == to_text(value)) if type_of(value) == "number" else deep_equal(parse_json(spelling), value)


def _is_blank(value: Any) -> bool:
    return is_nullish(value) or value in ("", [])


def _coarse_key(value: Any) -> Hashable:
    if type(value) is str:
        spelt = _WORDS[value.lower()] if value.lower() in _WORDS else parse_json(value)
        value = value if spelt is UNDEFINED else spelt
    if _is_blank(value):
        return 0
    return equality_key(int(value) if isinstance(value, bool) else value)
