"""From the values of items and parameters to a table's cells, and from rows back to items' fields."""

import math
from datetime import datetime, tzinfo
from typing import Any

from kovan_engine.model.tables import TESTS, Cells, Condition, InvalidRequest, Row, Table
from kovan_engine.model.values.conversion import ConversionError, convert
from kovan_engine.model.values.date_parse import to_milliseconds
from kovan_engine.model.values.dates import date_parse, iso_text
from kovan_engine.model.values.kinds import Date, DateTime
from kovan_engine.model.values.numbers import whole
from kovan_engine.model.values.text import as_double, stringify
from kovan_engine.node import UNDEFINED, Fields, NodeError, is_nullish, to_text


class Converter:
    """For one table, in one run of a node. A date that names no offset is in `zone`."""

    def __init__(self, table: Table, zone: tzinfo) -> None:
        self.table = table
        self._zone = zone
        self._kinds = table.all_columns
        self._positions = {name: position for position, name in enumerate(self._kinds)}
        self._date_columns = [name for name, kind in self._kinds.items() if kind == "date"]
        self._dates: dict[str, Date] = {}

    def position_of(self, column: str) -> int | None:
        return self._positions.get(column)

    def cells(self, fields: Fields, index: int) -> Cells:
        """`index` is that of the item."""
        cells = {}
        for column, value in fields.items():
            if isinstance(value, dict | list):
                kind = "array" if isinstance(value, list) else "object"
                message = f"unexpected {kind} input '{stringify(value)}' in row {index}"
                raise NodeError(message, f"A cell holds one plain value. Turn {column!r} into text first.")
            if column not in self.table.columns:
                raise InvalidRequest(f"unknown column name '{column}'", self._listing())
            cells[self._positions[column]] = self.cell(column, value)
        return cells

    def cell(self, column: str, value: Any) -> Any:
        if is_nullish(value):
            return None
        if (kind := self._kinds[column]) == "string":
            return self._text(value)
        wanted = "dateTime" if kind == "date" else kind
        try:
            cell = convert(value, wanted, name=column, zone=self._zone)
            if kind == "number" and math.isfinite(cell := as_double(cell)):
                return whole(cell)
            if kind != "number":
                return iso_text(cell) if kind == "date" else cell
        except (ConversionError, OverflowError):
            pass
        cause = ConversionError(column, wanted, value).message
        raise InvalidRequest(f"value '{to_text(value)}' does not match column type '{kind}': {cause}")

    def conditions(self, given: list[Fields]) -> list[Condition]:
        """Of a node's `filters.conditions`."""
        columns = [to_text(each.get("keyName", "id")) for each in given]
        if unknown := [column for column in columns if column not in self._kinds]:
            cause = f'Column(s) "{", ".join(unknown)}" do not exist in the selected table.'
            raise NodeError(f"Filter validation failed: {cause}", self._listing())
        return [
            self._condition(column, each.get("condition") or "eq", each.get("keyValue", ""))
            for column, each in zip(columns, given, strict=True)
        ]

    def fields(self, row: Row, *, dates_as_text: bool = False) -> Fields:
        fields = dict(zip(self._kinds, row, strict=True))
        for column in () if dates_as_text else self._date_columns:
            if iso := fields[column]:
                fields[column] = self._dates.get(iso) or self._dates.setdefault(iso, as_date(iso))
        return fields

    def _condition(self, column: str, test: Any, value: Any) -> Condition:
        position, kind = self._positions[column], self._kinds[column]
        if test in ("isTrue", "isFalse"):
            test, value = "eq", test == "isTrue"
        if test not in TESTS:
            remedy = f"Use one of: {', '.join(TESTS)}, isTrue, isFalse."
            raise NodeError(f"Unsupported filter condition: {to_text(test)}", remedy)
        if test in ("isEmpty", "isNotEmpty"):
            return Condition(position, test)
        if is_nullish(value) and test not in ("eq", "neq"):
            raise InvalidRequest(f"{test.upper()} filter value cannot be null or undefined")
        if value is UNDEFINED:  # as in n8n: it equals no cell, and only an empty one differs from it
            return Condition(position, "eq") if test == "neq" else Condition(self._positions["id"], "eq", 0)
        if test in ("like", "ilike") and not (kind == "string" and isinstance(value, str)):
            raise InvalidRequest(f"{test.upper()} filter value must be a string")
        if kind == "date" and type(value) is str:  # n8n reads this one with `new Date`, and cells with Luxon
            if (moment := date_parse(value)) is None:
                raise NodeError(f"Invalid date string '{value}' for column '{column}'")
            value = DateTime(value, value, moment)
        return Condition(position, test, self.cell(column, value))

    def _text(self, value: Any) -> str:
        if isinstance(value, Date | DateTime):
            return iso_text(int(value.number))
        text = str.__str__(value) if isinstance(value, str) else to_text(int(value) if type(value) is bool else value)
        # A lone surrogate becomes U+FFFD, as it does in n8n's databases.
        return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _listing(self) -> str:
        return f"The table {self.table.name!r} has the columns: {', '.join(self.table.columns) or 'none'}."


def as_date(iso: str) -> Date:
    """JavaScript's `Date`, whose `String()` is in the process's zone."""
    moment = datetime.fromisoformat(iso)
    local = moment.astimezone() if 1 < moment.year < 9999 else moment
    zone = "Coordinated Universal Time" if local.tzname() == "UTC" else local.tzname()
    return Date(iso, f"{local:%a %b %d %Y %H:%M:%S GMT%z} ({zone})", to_milliseconds(moment))
