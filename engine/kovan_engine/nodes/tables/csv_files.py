"""A data table as CSV, in the form that n8n exports: a header, `id` first, and the two times last.

Two additions make a file give back exactly the rows that it was made of, and keep a spreadsheet from running a cell:

- Text that is empty or starts like a formula gets an apostrophe before it, which reading takes off.
- A column whose cells would suggest another type is headed `name:type`.
"""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from datetime import UTC
from typing import Any, TextIO

from kovan_engine.model.tables import ID, SYSTEM_COLUMNS, Row, Table
from kovan_engine.node import NodeError, to_number, to_text
from kovan_engine.nodes.formats.csv_reading import DECLARED_DELIMITER, delimiter_of
from kovan_engine.nodes.tables.cells import Converter

_NEEDS_APOSTROPHE = re.compile(r"'*+(?:[\t\r\n]|\s*+[=+\-@]|\Z)")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]\d+)?", re.ASCII)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{3})?Z", re.ASCII)
_YEAR_FIRST = re.compile(r"\d{4}-\d\d-\d\d")
_EXACT_DIGITS = 15
_FIGURES = re.compile(r"[-+]?\d[-+\d\s.,:/TZEe]*")
_LARGEST_ID = 10**12


class CsvTable:
    """A file's text, cut into columns. Its methods raise `NodeError`, naming the line."""

    def __init__(self, text: str) -> None:
        declared = DECLARED_DELIMITER.match(text)
        body = text[declared.end() - 1 :] if declared else text  # with its line end, so that lines keep their numbers
        delimiter = declared[1] if declared else delimiter_of(body, has_header=True, may_have_title=True)
        reader = csv.reader(io.StringIO(body, newline=""), delimiter=delimiter, strict=True)
        try:
            records = [(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
        except csv.Error as error:
            raise NodeError(f"Line {reader.line_num} is not CSV: {error}.", "Look for a stray quote.") from None
        if not records:
            raise NodeError("The file is empty.", "Its first line must name the columns.")
        (first_line, header), *self._records = records
        for line, cells in self._records:
            if len(cells) != len(header) or any(cell and not name for name, cell in zip(header, cells, strict=True)):
                raise NodeError(
                    f"The cells of line {line} do not fit the names on line {first_line}.",
                    "The first line must name every column: remove any title above it. Quote cells that hold commas.",
                )
        parts = (heading.partition(":") for heading in header)
        self._header = [(at, name.strip(), kind.strip()) for at, (name, _, kind) in enumerate(parts) if header[at]]

    def columns(self, kinds: Mapping[str, str]) -> list[tuple[str, str]]:
        """For a new table: each name, with its type from `kinds`, from the header, or else from its cells."""
        if unknown := kinds.keys() - {name for _, name, _ in self._header}:
            raise NodeError(f"The file has no column {min(unknown)!r}.")
        return [
            (name, kinds.get(name) or kind or _suggested_kind(cells[at] for _, cells in self._records))
            for at, name, kind in self._header
            if name.lower() not in map(str.lower, SYSTEM_COLUMNS)
        ]

    def doubtful_columns(self, table: Table) -> list[str]:
        """Text columns, not marked so in the header, that may be numbers or dates, misspelt or with a stray text."""
        return [
            name
            for at, name, kind in self._header
            if not kind and table.columns.get(name) == "string"
            if _is_empty_or_mostly_figures(cells[at] for _, cells in self._records)
        ]

    def rows(self, table: Table, *, keeps_ids: bool) -> list[Row]:
        """In the order of their ids, if those are kept."""
        converter, kinds = Converter(table, UTC), table.all_columns
        spellings = {name.lower(): (position, name) for position, name in enumerate(kinds)}
        places: dict[int, tuple[int, str]] = {}
        for at, name, _ in self._header:
            position, column = spellings.get(name.lower(), (-1, ""))
            if not column or position in places:
                raise NodeError(f"The column {name!r} is not in the table {table.name!r}, or is in the file twice.")
            if keeps_ids or column != "id":
                places[position] = at, column
        rows, ids = [], set[Any]()
        has_ids = len(table.columns) in places
        for line, cells in self._records:
            try:
                read = {
                    position: _read(converter, name, kinds[name], cells[at]) for position, (at, name) in places.items()
                }
            except NodeError as error:
                raise NodeError(f"Line {line}: {error.message}", error.description) from None
            rows.append(row := table.row_of(read))
            if has_ids and (type(row[ID]) is not int or not 0 < row[ID] < _LARGEST_ID or row[ID] in ids):
                raise NodeError(
                    f"Line {line}: an id must be a whole number of up to 12 digits that no other row has.",
                    "`id` is a system column. Rename it, if it holds ids of your own.",
                )
            ids.add(row[ID])
        return sorted(rows, key=lambda row: row[ID]) if has_ids else rows


def write_csv(table: Table, rows: list[Row], file: TextIO) -> None:
    lines = [list(map(_written, [row[ID], *row[:ID], *row[ID + 1 :]])) for row in rows]
    names = [
        name if _suggested_kind(line[at] for line in lines) == kind else f"{name}:{kind}"
        for at, (name, kind) in enumerate(table.columns.items(), 1)
    ]
    first, *last = SYSTEM_COLUMNS
    # Every cell is quoted, since a spreadsheet that splits at semicolons would start a new cell inside a bare one.
    csv.writer(file, quoting=csv.QUOTE_ALL).writerows([[first, *names, *last], *lines])


def _written(cell: Any) -> str:
    if isinstance(cell, str):
        return f"'{cell}" if _NEEDS_APOSTROPHE.match(cell) else cell
    return "" if cell is None else to_text(cell)


def _read(converter: Converter, column: str, kind: str, text: str) -> Any:
    if kind == "string":
        return text[1:] if text.startswith("'") and _NEEDS_APOSTROPHE.match(text) else text or None
    if not (text := text.strip()):
        return None
    if kind == "date" and not _YEAR_FIRST.match(text):  # 01/02/2024 could be either of two days
        raise NodeError(
            f"{text[:80]!r} in the column {column!r} is no clear date.", "Write it as 2024-01-31T09:30:00Z."
        )
    try:
        return converter.cell(column, text)
    except NodeError:
        example = {"number": "1234.5", "boolean": "true or false", "date": "2024-01-31T09:30:00Z"}[kind]
        raise NodeError(f"{text[:80]!r} in the column {column!r} is no {kind}.", f"Write it as {example}.") from None


def _suggested_kind(cells: Iterable[str]) -> str:
    """Text, unless another type fits every cell and loses nothing, as a number would the zeros of 007."""
    texts = {cell.strip() for cell in cells} - {""}
    if texts and all(map(_is_exact_number, texts)):
        return "number"
    if texts and all(text.lower() in ("true", "false") for text in texts):
        return "boolean"
    return "date" if texts and all(map(_MOMENT.fullmatch, texts)) else "string"


def _is_empty_or_mostly_figures(cells: Iterable[str]) -> bool:
    are_figures = [bool(_FIGURES.fullmatch(text)) for text in map(str.strip, cells) if text]
    return 2 * sum(are_figures) >= len(are_figures)


def _is_exact_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) and (len(text) <= _EXACT_DIGITS or to_text(to_number(text)) == text)
