"""Rows as a plain table in a terminal."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from kovan_common import json_text

CELL_CHARACTERS = 60


def print_table(headings: Mapping[str, str], entries: Iterable[Mapping[str, Any]], most: int = CELL_CHARACTERS) -> None:
    """`headings` are by the entries' keys. A cell is cut at `most` characters."""

    def cell(value: object) -> str:
        return printable(str("" if value is None else value)[:most])

    rows = [list(headings.values()), *([cell(each[name]) for name in headings] for each in entries)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def printable(text: str) -> str:
    """Names and errors are users' text, and must not reach the terminal as control codes."""
    return "".join(each if each.isprintable() else " " for each in text)


def print_json(value: Any) -> None:
    text = json_text.encode(value)
    sys.stdout.buffer.write((msgspec.json.format(text) if b"\\ud" not in text else text) + b"\n")
