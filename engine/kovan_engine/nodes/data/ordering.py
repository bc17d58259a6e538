"""Ordering rows by columns of values, with the comparison that Sort and Remove Duplicates share."""

from collections.abc import Sequence
from functools import cmp_to_key
from typing import Any

from kovan_engine.values.comparison import equality_key
from kovan_engine.values.numbers import to_number
from kovan_engine.values.text import code_units


def is_orderly(column: list[Any]) -> bool:
    """Whether any two of these values have a consistent order. Null among text, for one, has none."""
    kinds = set(map(type, column))
    if kinds <= {int, float}:
        return float not in kinds or all(number == number for number in column)
    return kinds in ({str}, {bool})


def order(columns: Sequence[list[Any]], descending: Sequence[bool]) -> list[int]:
    """The rows' positions after a stable sort by each column in turn."""
    columns = [[code_units(value) if type(value) is str else value for value in column] for column in columns]
    positions = list(range(len(columns[0])))
    if all(map(is_orderly, columns)):
        for column, reverse in reversed(list(zip(columns, descending, strict=True))):
            positions.sort(key=column.__getitem__, reverse=reverse)
        return positions
    # Without a consistent order the result depends on the algorithm. V8 took its own from Python.
    prepared = [
        (column, list(map(equality_key, column)), list(map(to_number, column)), -1 if reverse else 1)
        for column, reverse in zip(columns, descending, strict=True)
    ]

    def compare(left: int, right: int) -> int:
        for column, identities, numbers, direction in prepared:
            if identities[left] != identities[right]:
                sides = column if type(column[left]) is str and type(column[right]) is str else numbers
                return -direction if sides[left] < sides[right] else direction
        return 0

    return sorted(positions, key=cmp_to_key(compare))
