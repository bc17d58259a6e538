"""A page of items, cut to a size that a browser shows at once: as a table if they are flat, else as JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from kovan_common import json_text
from kovan_engine.hosting.pages.record import Port
from kovan_engine.model.files import Descriptor

ITEM_CHARACTERS = 4000
CELL_CHARACTERS = 80
MOST_COLUMNS = 8
MOST_FILES = 20

_PRETTY = json.JSONEncoder(indent=2, ensure_ascii=False)
_TOKEN = re.compile(r'(?P<key>"(?:[^"\\]|\\.)*"(?=:))|(?P<text>"(?:[^"\\]|\\.)*"?)|(?P<literal>[-\w.+]+)|[^-"\w]+')

Token = tuple[str | None, str]  # its kind, if it has a colour, and its text


class ShownItem(NamedTuple):
    number: int
    cells: list[Token]  # in a table
    tokens: list[Token]  # as JSON
    is_cut: bool
    files: list[tuple[str, Descriptor]]


class ItemPage(NamedTuple):
    total: int
    start: int
    columns: list[str]  # empty unless it is a table
    items: list[ShownItem]


def page_of(port: Port, start: int, size: int) -> ItemPage:
    start = start if start < len(port) else max(len(port) - 1, 0) // size * size
    items = json_text.decode(json_text.encode(port[start : start + size]))
    columns = _columns([item.get("json") for item in items])
    shown = [_shown(number, item, columns) for number, item in enumerate(items, start)]
    return ItemPage(len(port), start, columns, shown)


def files_of(item: dict[str, Any]) -> list[tuple[str, Descriptor]]:
    """The item's files. User code can put anything in `binary`, so what is no descriptor is skipped."""
    files = item.get("binary")
    return [each for each in files.items() if isinstance(each[1], dict)] if isinstance(files, dict) else []


def _columns(values: list[Any]) -> list[str]:
    if len(values) < 2 or not all(isinstance(value, dict) and len(value) <= MOST_COLUMNS for value in values):
        return []
    columns = list(dict.fromkeys(key for value in values for key in value))
    cells = (*columns, *(cell for value in values for cell in value.values()))
    is_flat = all(not isinstance(cell, dict | list) and len(str(cell)) <= CELL_CHARACTERS for cell in cells)
    return columns if is_flat and len(columns) <= MOST_COLUMNS else []


def _shown(number: int, item: dict[str, Any], columns: list[str]) -> ShownItem:
    value, files = item.get("json"), files_of(item)[:MOST_FILES]
    if columns:
        return ShownItem(number, [_cell(item["json"], column) for column in columns], [], False, files)
    text = "".join(_opening(value))
    tokens = [(found.lastgroup, found[0]) for found in _TOKEN.finditer(text[:ITEM_CHARACTERS])]
    return ShownItem(number, [], tokens, len(text) > ITEM_CHARACTERS, files)


def _cell(value: dict[str, Any], column: str) -> Token:
    cell = value.get(column, "")
    return (None, cell) if isinstance(cell, str) else ("literal", json.dumps(cell))


def _opening(value: Any) -> Iterator[str]:
    length = 0
    for part in _PRETTY.iterencode(value):
        yield part
        length += len(part)
        if length > ITEM_CHARACTERS:
            return
