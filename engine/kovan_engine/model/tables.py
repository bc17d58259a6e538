"""Data tables: their columns, their rows, and which rows a filter matches.

A row is a list: a cell for each of the table's own columns, then its id and the times of its making and last change.
A date is ISO text in UTC, which sorts as time does. Conditions are tested here and never in SQL, so they mean the same
on every database.
"""

import operator
import re
import secrets
import string
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from kovan_engine.errors import NodeError

Row = list[Any]
Cells = dict[int, Any]  # some of a row's, by position

KINDS = ("string", "number", "boolean", "date")
SYSTEM_COLUMNS = {"id": "number", "createdAt": "date", "updatedAt": "date"}
ID, CREATED_AT, UPDATED_AT = -3, -2, -1  # their positions in a row
DRY_RUN_COLUMN = "dryRunState"
MOST_COLUMNS = 1000
LONGEST_NAME = 128

_COLUMN_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9_]{0,62}")
_ID = re.compile(r"[a-zA-Z0-9]{1,36}")
_COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
TESTS = ("eq", "neq", *_COMPARISONS, "like", "ilike", "isEmpty", "isNotEmpty")


class InvalidRequest(NodeError):
    """The wording is n8n's, since workflows may read it."""

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        super().__init__(f"Validation error with data table request: {cause}", remedy)


class Table(Struct):
    key: int  # the store's own. A table that is removed and made again under its id gets another
    id: str
    name: str
    columns: dict[str, str]  # the kind of each, by name
    created_at: int = 0
    updated_at: int = 0
    row_count: int = 0
    stored_bytes: int = 0

    @property
    def all_columns(self) -> dict[str, str]:
        return self.columns | SYSTEM_COLUMNS

    def row_of(self, cells: Cells) -> Row:
        """The store fills in the system columns."""
        return [cells.get(position) for position in range(len(self.columns) + len(SYSTEM_COLUMNS))]


def new_table(name: str, columns: Iterable[tuple[str, str]], table_id: str | None = None) -> Table:
    """Not stored yet. Raises `NodeError` for what n8n would not take either."""
    checked: dict[str, str] = {}
    taken = {each.lower(): "system" for each in SYSTEM_COLUMNS} | {DRY_RUN_COLUMN.lower(): "testing"}
    for column, kind in columns:
        if not _COLUMN_NAME.fullmatch(column := column.strip()):
            raise InvalidRequest(
                f"{column[:80]!r} is no column name",
                "Start it with a letter, and use up to 63 letters, digits and underscores.",
            )
        if column.lower() in taken:
            use = taken[column.lower()]
            cause = f"is reserved as a {use} column name" if use else "is there twice"
            raise NodeError(f'Column name "{column}" {cause}.', "Choose another.")
        if kind not in KINDS:
            raise InvalidRequest(f"column '{column}' has the type {kind!r}", f"Use one of: {', '.join(KINDS)}.")
        if len(checked) == MOST_COLUMNS:
            raise InvalidRequest(f"a table may have {MOST_COLUMNS:,} columns", "Split it.")
        checked[column], taken[column.lower()] = kind, ""
    if table_id is None:
        table_id = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(16))
    elif not _ID.fullmatch(table_id):
        raise InvalidRequest(f"{table_id!r} is no table id", "An id is up to 36 letters and digits.")
    return Table(secrets.randbits(62), table_id, checked_name(name), checked)


def checked_name(name: str) -> str:
    if not is_name(name):
        raise InvalidRequest(f"{name[:200]!r} is no table name", f"Give one line of up to {LONGEST_NAME} characters.")
    return name


def is_name(text: str) -> bool:
    return bool(text.strip()) and len(text) <= LONGEST_NAME and not re.search("[\0-\x1f\x7f-\x9f\ud800-\udfff]", text)


def changed(row: Row, cells: Cells, now: str) -> Row:
    return [*(cells.get(position, old) for position, old in enumerate(row[:UPDATED_AT])), now]


class Condition(Struct):
    position: int
    test: str  # one of `TESTS`
    value: Any = None  # of the column's kind

    def as_function(self) -> Callable[[Row], bool]:
        at, value = self.position, self.value
        if self.test == "eq":
            return lambda row: row[at] == value
        if self.test == "neq":
            return lambda row: row[at] != value
        if self.test in ("isEmpty", "isNotEmpty"):
            return lambda row: (row[at] in (None, "")) == (self.test == "isEmpty")
        if compare := _COMPARISONS.get(self.test):
            return lambda row: row[at] is not None and compare(row[at], value)
        fold = str.lower if self.test == "ilike" else str
        parts = fold(value if "%" in value else f"%{value}%").split("%")
        return lambda row: row[at] is not None and _has_parts(fold(row[at]), parts)


class Filter(Struct):
    """With no condition, it matches every row."""

    conditions: list[Condition] = []
    needs_all: bool = False

    def matching(self, rows: list[Row]) -> list[Row]:
        tests = [each.as_function() for each in self.conditions]
        if len(tests) > 1 and not self.needs_all:
            return [row for row in rows if any(test(row) for test in tests)]
        for test in tests:
            rows = list(filter(test, rows))
        return rows


def _has_parts(text: str, parts: list[str]) -> bool:
    """Whether it is the parts with anything between them. A regular expression could take exponential time."""
    start, end = len(parts[0]), len(text) - len(parts[-1])
    if start > end or not text.startswith(parts[0]) or not text.endswith(parts[-1]):
        return False
    for part in parts[1:-1]:
        if (start := text.find(part, start, end)) < 0:
            return False
        start += len(part)
    return True
