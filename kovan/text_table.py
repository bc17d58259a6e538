"""Rows as a plain table in a terminal."""

from collections.abc import Iterable, Mapping
from typing import Any

CELL_CHARACTERS = 60


def print_table(headings: Mapping[str, str], entries: Iterable[Mapping[str, Any]], most: int = CELL_CHARACTERS) -> None:
    """`headings` are by the entries' keys. A cell is cut at `most` characters."""

    # Names and errors are users' text, and must not reach the terminal as control codes.
    def cell(value: object) -> str:
        return "".join(each if each.isprintable() else " " for each in str(value or "")[:most])

    rows = [list(headings.values()), *([cell(each[name]) for name in headings] for each in entries)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
