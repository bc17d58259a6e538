"""CSV as people save it, read into rows.

Well-formed text is cut into cells here, in linear time. Other text goes to the library that n8n uses, because what
becomes of a stray quote is that library's own affair.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from typing import Any

from kovan_engine.model.charsets import widest_latin1
from kovan_engine.model.values.kinds import keys
from kovan_engine.node import Fields, NodeError, to_number, to_text, truthy
from kovan_engine.nodes.formats.encodings import decode

OPTIONS = ("delimiter", "encoding", "enableBOM", "relaxQuotes", "maxRowCount", "fromLine", "skipRecordsWithErrors")
MAX_ROWS = 1_000_000
MAX_CELLS = 10_000_000
MAX_COLUMNS = 16_384

_TOO_LARGE = (
    f"The CSV has over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells, or over {MAX_COLUMNS:,} columns. "
    'Split it, or set the option "Max Number of Rows to Load".'
)

Record = tuple[int, list[str]]  # its last line, and its cells

_SAMPLE = 1 << 16
_SAMPLE_ROWS = 20
_MAX_TITLE_ROWS = 10
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LINE_END = re.compile(r"\r\n|\r|\n")
DECLARED_DELIMITER = re.compile(r"sep=([^\r\n\"])\r?\n")  # Excel's

csv.field_size_limit(2**31 - 1)


@dataclass
class Room:
    """What all the files of one node run may still add."""

    rows: int = MAX_ROWS
    cells: int = MAX_CELLS


class CsvFile:
    def __init__(self, content: bytes, options: Fields) -> None:
        self._options = options
        self._has_header = options.get("headerRow") is not False
        self._skipping = (options.get("skipRecordsWithErrors") or {}).get("value") or {}
        self._first_line = max(_count(options, "fromLine", 1), 1)
        self._most_rows = _count(options, "maxRowCount", -1)
        if unusable := [name for name in ("delimiter", "fromLine", "maxRowCount") if options.get(name) in ("", 0)]:
            raise NodeError(f"The option {unusable[0]} may not be empty or 0. Give it a value, or remove it.")
        if content.startswith(_WORKBOOK_SIGNATURES):
            raise NodeError("The file is a workbook or an archive, not CSV. Choose XLSX, XLS or ODS instead.")
        encoding = options.get("encoding")
        self.text = decode(content, widest_latin1(content) if encoding == "latin1" else encoding)
        if "\0" in self.text[:_SAMPLE]:
            raise NodeError('The file is not CSV text. If it is UTF-16, set the option "Encoding" to utf16le.')
        declared = DECLARED_DELIMITER.match(self.text)
        if declared:
            self._first_line = max(self._first_line, 2)
        self._body = self.text[_start_of_line(self.text, self._first_line) :]
        given = options.get("delimiter") or (declared and declared[1])
        may_have_title = self._has_header and "fromLine" not in options
        self._delimiter = to_text(given) if given else delimiter_of(self._body, self._has_header, may_have_title)
        first_end = _LINE_END.search(self._body)
        # A lone carriage return ends rows only in a file that uses it from the start.
        self._line_ends = ["\r\n", "\n", *(["\r"] if first_end and first_end[0] == "\r" else [])]
        has_stray_return = "\r" not in self._line_ends and self._body.count("\r") > self._body.count("\r\n")
        self.is_plain = not has_stray_return and _is_well_formed(self._body, self._delimiter)

    def job(self) -> Fields:
        """What the `csv` program needs."""
        return {
            "text": self.text,
            "delimiter": self._delimiter,
            "lineEnds": self._line_ends,
            "fromLine": self._first_line,
            "relaxQuotes": truthy(self._options.get("relaxQuotes")),
            "skipsErrors": self._skips_errors,
            "mostRecords": -1 if self._most_rows < 0 or self._skips_errors else self._most_rows + self._has_header,
        }

    def rows(self, cut: Fields | None, room: Room) -> list[Any]:
        """`cut` is the program's answer, for a file that is not plain."""
        records = iter(cut["records"]) if cut else self._records()
        skipped, header = cut["skipped"] if cut else 0, None
        rows: list[Any] = []
        if self._has_header:
            records = dropwhile(lambda record: not any(record[1]), records)
        opening = list(islice(records, _MAX_TITLE_ROWS + 2))
        if any(len(cells) > MAX_COLUMNS for _, cells in opening):
            raise NodeError(_TOO_LARGE)
        if self._has_header:
            if "fromLine" not in self._options:
                _refuse_title(opening)
            header = _Header(opening.pop(0)[1]) if opening else None
        width = header.width if header else len(opening[0][1]) if opening else 0
        keeps_empty = truthy(self._options.get("includeEmptyCells"))
        most = min(room.rows, room.cells // max(width, 1))
        for line, cells in chain(opening, records):
            if len(rows) == self._most_rows:
                break
            if len(cells) == width:
                if len(rows) == most:
                    raise NodeError(_TOO_LARGE)
                rows.append(header.row(cells, keeps_empty) if header else _numbered(cells, keeps_empty))
            elif self._skips_errors:
                skipped += 1
            elif len(cells) > 1 or cells[0].strip():
                expected = "columns length is" if header else "expect"
                raise NodeError(
                    f"Invalid Record Length: {expected} {width}, got {len(cells)} on line {line}",
                    'Check the option "Delimiter", or turn on "Skip Records With Errors".',
                )
        room.rows -= len(rows)
        room.cells -= len(rows) * width
        if self._skips_errors and 0 < _count(self._skipping, "maxSkippedRecords", -1) < skipped:
            raise NodeError("Max number of skipped records exceeded", f"{skipped} records have errors.")
        return rows

    @property
    def _skips_errors(self) -> bool:
        return truthy(self._skipping.get("enabled"))

    def _records(self) -> Iterator[Record]:
        if self._most_rows < 0 and self._body.count(self._delimiter) > 2 * MAX_CELLS:
            raise NodeError(_TOO_LARGE)
        reader = csv.reader(io.StringIO(self._body, newline=""), delimiter=self._delimiter)
        return ((reader.line_num + self._first_line - 1, cells) for cells in reader if cells)


class _Header:
    def __init__(self, cells: list[str]) -> None:
        self.width = len(cells)
        repeats: dict[str, int] = {}
        taken: dict[str, Any] = {}
        for cell in cells:
            name = cell
            while name in taken:
                repeats[cell] = repeats.get(cell, 0) + 1
                name = f"{cell}_{repeats[cell]}"
            taken[name] = len(taken)
        self._names = keys(taken)
        self._order = None if self._names == list(taken) else [taken[name] for name in self._names]

    def row(self, cells: list[str], keeps_empty: bool) -> Fields:
        pairs = zip(self._names, [cells[position] for position in self._order] if self._order else cells, strict=True)
        return dict(pairs) if keeps_empty or "" not in cells else {name: cell for name, cell in pairs if cell}


def _numbered(cells: list[str], keeps_empty: bool) -> Any:
    return cells if keeps_empty else {str(position): cell for position, cell in enumerate(cells) if cell}


def _refuse_title(opening: list[Record]) -> None:
    """Lone cells above a table of named columns are a title."""
    filled = [(line, count) for line, cells in opening if (count := sum(map(bool, cells)))]
    wide = next((position for position, (_, count) in enumerate(filled) if count > 1), 0)
    if wide and wide + 1 < len(filled) and filled[wide + 1][1] > 1:
        line = filled[wide][0]
        if not any(re.fullmatch(r"[-+.,0-9]+", cell) for cell in dict(opening)[line]):
            raise NodeError(
                f"Line {filled[0][0]} looks like a title above the header on line {line}. "
                f'Set the option "Starting Line" to {line}, or to 1 to read the file as it is.'
            )


def delimiter_of(text: str, has_header: bool, may_have_title: bool) -> str:
    """A comma, unless another separator cuts the first rows more evenly into two or more cells."""
    sample = text[:_SAMPLE]

    def evenness(delimiter: str) -> tuple[int, int]:
        rows = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
        widths = [len(cells) for cells in islice(filter(None, rows), _SAMPLE_ROWS) if cells[1:] or cells[0].strip()]
        width = next((width for width in widths if width > 1), 0)
        fitting, mostly = widths.count(width), widths.count(width) * 2 > len(widths)
        # Semicolons in a file of one column make no table. They come unevenly, and in prose a space follows each.
        if delimiter == ";" and fitting < len(widths) and sample.count(";") == sample.count("; "):
            return 0, 0
        is_table = (has_header or mostly) if widths[:1] == [width] else may_have_title and mostly and len(widths) > 2
        return (fitting, width) if is_table else (0, 0)

    return max(",;\t", key=evenness)


def _is_well_formed(text: str, delimiter: str) -> bool:
    """Whether every quote opens a cell, closes it, or is doubled inside it."""
    if len(delimiter) != 1 or delimiter in '"\r\n':
        return False
    edge = rf"[^\r\n{re.escape(delimiter)}]"
    return '"' not in text or bool(re.fullmatch(rf'[^"]*+(?>(?<!{edge})(?>"[^"]*+")++(?!{edge})[^"]*+)*+', text))


def _start_of_line(text: str, line: int) -> int:
    if line == 1:
        return 0
    found = next(islice(_LINE_END.finditer(text), line - 2, None), None)
    return found.end() if found else len(text)


def _count(options: Fields, name: str, default: int) -> int:
    number = to_number(options.get(name, default))
    if not -1 <= number < 2**31:
        raise NodeError(f"The option {name} must be a whole number from -1, and is {to_text(options[name])}.")
    return int(number)
