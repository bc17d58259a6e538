"""Ordering rows by columns of values, with the comparison that Sort and Remove Duplicates share."""

from collections.abc import Sequence
from typing import Any

from kovan_engine.model.values.comparison import equality_key
from kovan_engine.model.values.text import code_units
from kovan_engine.node import Call, Program, to_number

_ORDER = Program(__file__, "order.js")


def has_total_order(column: list[Any]) -> bool:
    """Whether any two of these values have a consistent order. Null among text, for one, has none."""
    kinds = set(map(type, column))
    if kinds <= {int, float}:
        return float not in kinds or all(number == number for number in column)
    return kinds in ({str}, {bool})


async def order(call: Call, columns: Sequence[list[Any]], descending: Sequence[bool]) -> list[int]:
    """The rows' positions after a stable sort by each column in turn."""
    directed = list(zip(columns, descending, strict=True))
    if all(map(has_total_order, columns)):
        return await call.compute(lambda: _sorted(directed))
    # Without a consistent order the result depends on the sorting algorithm, and CPython's changes between versions.
    # So the sandbox sorts, and gets ranks in place of the values.
    ranked = await call.compute(lambda: [_ranked(column) | {"descending": reverse} for column, reverse in directed])
    positions: list[int] = await call.run_program(_ORDER, ranked, [])
    return positions


def _sorted(directed: list[tuple[list[Any], bool]]) -> list[int]:
    positions = list(range(len(directed[0][0])))
    for column, reverse in reversed(directed):
        keys = [code_units(value) if type(value) is str else value for value in column]
        positions.sort(key=keys.__getitem__, reverse=reverse)
    return positions


def _ranked(column: list[Any]) -> dict[str, Any]:
    identities: dict[Any, int] = {}
    return {
        "identities": [identities.setdefault(equality_key(value), len(identities)) for value in column],
        "texts": _ranks([code_units(value) if type(value) is str else None for value in column]),
        "numbers": _ranks([number if number == number else None for number in map(to_number, column)]),
    }


def _ranks(values: list[Any]) -> list[int | None]:
    ranks = {value: rank for rank, value in enumerate(sorted(set(values) - {None}))}
    return list(map(ranks.get, values))
