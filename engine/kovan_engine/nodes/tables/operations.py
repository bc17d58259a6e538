"""What a Data Table node does for one item. Each operation gives the fields of the items that it makes."""

from collections.abc import Awaitable, Callable
from typing import Any
from zoneinfo import ZoneInfo

from kovan_engine.model.tables import (
    DRY_RUN_COLUMN,
    SYSTEM_COLUMNS,
    Cells,
    Filter,
    InvalidRequest,
    Row,
    Table,
    new_table,
)
from kovan_engine.model.values.conversion import ConversionError, convert
from kovan_engine.model.values.dates import iso_text
from kovan_engine.model.values.text import stringify
from kovan_engine.node import Call, Fields, NodeError, Values, as_fields, to_number, to_text
from kovan_engine.node.services import DataTables
from kovan_engine.nodes.tables.cells import Converter, as_date
from kovan_engine.nodes.tables.finding import find_table, names_of


class Operations:
    """For one run of a node."""

    def __init__(self, call: Call, values: Values, tables: DataTables) -> None:
        self._call = call
        self._values = values
        self._tables = tables
        self._zone = ZoneInfo(call.timezone)
        self._found: dict[tuple[str, str], Converter] = {}
        schema = values.get("columns.schema") or ()
        self._declared = {each.get("id"): each.get("type") for each in schema if isinstance(each, dict)}

    async def insert_all(self) -> list[Fields]:
        """Nothing is stored unless every item makes a row."""
        converter = await self._converter(0)
        rows: list[Any] = await self._call.each(
            lambda index: converter.table.row_of(self._cells(converter, index)), tolerant=False
        )
        return await self._insert(converter, rows)

    async def insert(self, index: int) -> list[Fields]:
        converter = await self._converter(index)
        return await self._insert(converter, [converter.table.row_of(self._cells(converter, index))])

    async def get(self, index: int) -> list[Fields]:
        converter = await self._converter(index)
        order = self._order(converter, index)
        rows = await self._select(converter.table, self._filter(converter, index), self._limit(index), order)
        as_text = self._call.node.type_version >= 1.1
        return await self._fields(converter, rows, dates_as_text=as_text)

    async def has_row(self, index: int) -> bool:
        converter = await self._converter(index)
        return bool(await self._select(converter.table, self._filter(converter, index, tests_equality=True), 1))

    async def update(self, index: int, *, or_insert: bool = False) -> list[Fields]:
        converter = await self._converter(index)
        cells, wanted = self._cells(converter, index), self._narrow_filter(converter, index)
        if not cells:
            raise InvalidRequest("Data columns must not be empty", "Give a value for at least one column.")
        if not self._is_dry_run(index):
            await self._call.before_effect()
            rows = await self._tables.change(converter.table, wanted, cells, or_insert=or_insert)
            return await self._fields(converter, rows)
        now, new = as_date(iso_text()), _previewed(converter.table, cells)
        found = await self._fields(converter, await self._select(converter.table, wanted))
        if found or not or_insert:
            return [each for old in found for each in _before_and_after(old, old | new | {"updatedAt": now})]
        return _before_and_after(None, {"id": 0, "createdAt": now, "updatedAt": now} | new)

    async def upsert(self, index: int) -> list[Fields]:
        return await self.update(index, or_insert=True)

    async def delete_rows(self, index: int) -> list[Fields]:
        converter = await self._converter(index)
        wanted = self._narrow_filter(converter, index)
        if self._is_dry_run(index):
            found = await self._fields(converter, await self._select(converter.table, wanted))
            return [each for old in found for each in _before_and_after(old, None)]
        await self._call.before_effect()
        return await self._fields(converter, await self._tables.change(converter.table, wanted, None))

    async def list_tables(self, index: int) -> list[Fields]:
        options = self._values.get("options", index)
        part = to_text(options.get("filterName") or "").lower()
        tables = [each for each in await self._tables.all() if part in each.name.lower()]
        if (key := _TABLE_ORDERS.get(to_text(options.get("sortField")))) and options.get("sortDirection"):
            tables.sort(key=key, reverse=options["sortDirection"] == "desc")
        return [self._described(each) for each in tables[: self._limit(index)]]

    async def create_table(self, index: int) -> list[Fields]:
        name, may_exist = self._values.text("tableName", index), self._values.is_on("options.createIfNotExists", index)
        if not (may_exist and await self._tables.get("name", name)):
            given = self._values.get("columns.column", index) or ()
            table = new_table(name, ((to_text(each.get("name", "")), each.get("type", "string")) for each in given))
            await self._call.before_effect()
            if created := await self._tables.create(table):
                return [self._described(created, dataTableId=created.id)]
        if may_exist and (existing := await self._tables.get("name", name)):
            return [self._described(existing)]
        raise _name_taken(name)

    async def clear_table(self, index: int) -> list[Fields]:
        table = await self._table_to_change(index)
        return [{"success": True, "deletedCount": await self._tables.clear(table)}]

    async def delete_table(self, index: int) -> list[Fields]:
        await self._tables.remove(await self._table_to_change(index))
        table_id, name = names_of(self._values.get("dataTableId", index))
        return [{"success": True, "deletedTableId": table_id or name}]

    async def rename_table(self, index: int) -> list[Fields]:
        name = self._values.text("newName", index)
        if not await self._tables.rename(await self._table_to_change(index), name):
            raise _name_taken(name)
        return [{"success": True, "name": name}]

    async def _table_to_change(self, index: int) -> Table:
        table = await find_table(self._tables, *names_of(self._values.get("dataTableId", index)))
        await self._call.before_effect()
        return table

    async def _converter(self, index: int) -> Converter:
        if (names := names_of(self._values.get("dataTableId", index))) not in self._found:
            self._found[names] = Converter(await find_table(self._tables, *names), self._zone)
        return self._found[names]

    async def _insert(self, converter: Converter, rows: list[Row]) -> list[Fields]:
        await self._call.before_effect()
        rows = await self._tables.insert(converter.table, rows)
        if self._values.is_on("options.optimizeBulk"):
            return [{"success": True, "insertedRows": len(rows)}]
        return await self._fields(converter, rows)

    async def _select(
        self, table: Table, wanted: Filter, limit: int | None = None, order: Callable[[list[Row]], None] | None = None
    ) -> list[Row]:
        """With a limit, it never holds more than about twice that and a page."""
        rows: list[Row] = []
        async for page in self._tables.select(table, wanted):
            rows += page
            if limit and not order and len(rows) >= limit:
                break
            if limit and order and len(rows) > 2 * limit:
                order(rows)
                del rows[limit:]
        if order:
            await self._call.compute(lambda: order(rows), len(rows))
        return rows[:limit]

    async def _fields(self, converter: Converter, rows: list[Row], *, dates_as_text: bool = False) -> list[Fields]:
        return await self._call.compute(
            lambda: [converter.fields(row, dates_as_text=dates_as_text) for row in rows], len(rows)
        )

    def _cells(self, converter: Converter, index: int) -> Cells:
        if self._values.get("columns.mappingMode", index) == "autoMapInputData":
            fields = as_fields(self._call.received[0][index]["json"])
            return converter.cells({key: fields[key] for key in fields if key not in SYSTEM_COLUMNS}, index)
        if not isinstance(fields := self._values.get("columns.value", index), dict):
            raise NodeError("The node gives no values for the row", "Map its columns, by hand or automatically.")
        for column, value in fields.items():
            if (kind := self._declared.get(column)) in ("number", "boolean", "dateTime"):
                try:  # against the copy of the table's columns that the editor saved in the node
                    convert(value, kind, name=column, zone=self._zone)
                except ConversionError as error:
                    raise NodeError(f"Invalid input for '{column}' [item {index}]", error.message) from None
        return converter.cells(fields, index)

    def _filter(self, converter: Converter, index: int, *, tests_equality: bool = False) -> Filter:
        given, match = self._values.get("filters.conditions", index, []), self._values.get("matchType", index)
        if match not in ("anyCondition", "allConditions"):
            raise NodeError("unexpected match type", "Use anyCondition or allConditions.")
        if not isinstance(given, list) or not all(isinstance(each, dict) for each in given):
            raise NodeError("unexpected fields input", "The conditions must be a list of objects.")
        if tests_equality:  # n8n drops a condition that is left over from another operation
            given = [each | {"condition": "eq"} | _blanked(each) for each in given]
        return Filter(converter.conditions(given), needs_all=match == "allConditions")

    def _narrow_filter(self, converter: Converter, index: int) -> Filter:
        if not (wanted := self._filter(converter, index)).conditions:
            raise NodeError("At least one condition is required")
        return wanted

    def _order(self, converter: Converter, index: int) -> Callable[[list[Row]], None] | None:
        """It sorts in place. Empty cells are the least, and ties stay in the order of their ids."""
        if not (self._values.is_on("orderBy", index) and self._values.is_on("orderByColumn", index)):
            return None
        if (at := converter.position_of(self._values.text("orderByColumn", index))) is None:
            raise NodeError("Specified column does not exist", "Choose another column to order by.")
        if (direction := self._values.get("orderByDirection", index)) not in ("ASC", "DESC"):
            raise NodeError(f"{stringify(direction)} is no direction to order by", "Use ASC or DESC.")
        return lambda rows: rows.sort(key=lambda row: (row[at] is not None, row[at]), reverse=direction == "DESC")

    def _limit(self, index: int) -> int | None:
        if self._values.is_on("returnAll", index):
            return None
        if not (limit := to_number(self._values.get("limit", index) or 0)) >= 0:
            raise NodeError(f"The limit {self._values.text('limit', index)!r} is not a number from 0")
        return int(min(limit, 2**31)) or None

    def _is_dry_run(self, index: int) -> bool:
        if type(dry_run := self._values.get("options.dryRun", index, False)) is not bool:
            raise NodeError(f"unexpected input {stringify(dry_run)} for boolean dryRun")
        return dry_run

    def _described(self, table: Table, **of_columns: str) -> Fields:
        made, changed = as_date(iso_text(table.created_at)), as_date(iso_text(table.updated_at))
        columns = [
            {"updatedAt": made, "createdAt": made, "id": f"{table.id}{index}"}
            | of_columns
            | {"name": name, "type": kind, "index": index}
            for index, (name, kind) in enumerate(table.columns.items())
        ]
        about = {"updatedAt": changed, "createdAt": made, "id": table.id, "name": table.name}
        return about | {
            "projectId": self._tables.tenant,
            "columns": sorted(columns, key=lambda each: str(each["name"])),
        }


Operation = Callable[[Operations, int], Awaitable[list[Fields]]]
_TABLE_ORDERS: dict[str, Callable[[Table], Any]] = {
    "name": lambda table: table.name.lower(),
    "createdAt": lambda table: table.created_at,
    "updatedAt": lambda table: table.updated_at,
}


def _blanked(condition: Fields) -> Fields:
    """The editor hides the value of a condition that takes none, and n8n then reads it as empty."""
    return {"keyValue": ""} if condition.get("condition") in ("isEmpty", "isNotEmpty", "isTrue", "isFalse") else {}


def _previewed(table: Table, cells: Cells) -> Fields:
    """A dry run in n8n shows a new date as its database would hold it."""
    columns = list(table.columns.items())
    return {
        columns[at][0]: cell[:-1].replace("T", " ") if cell and columns[at][1] == "date" else cell
        for at, cell in cells.items()
    }


def _before_and_after(before: Fields | None, after: Fields | None) -> list[Fields]:
    nothing = dict.fromkeys([*SYSTEM_COLUMNS, *(before or after or ())])
    return [(before or nothing) | {DRY_RUN_COLUMN: "before"}, (after or nothing) | {DRY_RUN_COLUMN: "after"}]


def _name_taken(name: str) -> NodeError:
    return NodeError(f"Data table with name '{name}' already exists in this project", "Choose another name.")
