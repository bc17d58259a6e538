"""Data tables in the store. A change is one transaction, which first locks its table.

All tables' rows are JSON in one SQL table. `data_cell_hashes` has a hash of each cell with its column, so that any
column can be looked up by equality. Each change gives its table the next *revision*, and marks its rows with it.
"""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from kovan_common import json_text
from kovan_common.constants import MIB
from kovan_engine.errors import NodeError
from kovan_engine.hosting.storage.database import Database, QuotaExceeded, Session, Values
from kovan_engine.hosting.storage.quotas import usage_of
from kovan_engine.hosting.storage.records import now_ms
from kovan_engine.model.tables import CREATED_AT, ID, UPDATED_AT, Cells, Filter, Row, Table, changed
from kovan_engine.model.values.dates import iso_text

MOST_TABLES = 1000
# Retention cannot prune a table. The rest of the quota stays for executions, such as those that would delete rows.
PART_OF_QUOTA = 0.5
TABLE_OVERHEAD_BYTES = 400
ROW_OVERHEAD_BYTES = 80  # its keys, and the entries of its id in the indexes
CELL_OVERHEAD_BYTES = 24
# A stored hash starts with the number of its row's block of ids, and a lookup asks each block. Without that, rows that
# are written together would touch every page of the index, and a large insert would take quadratic time.
BLOCK_ROWS = 4096
IDS_AT_ONCE = 1024


class Candidates(NamedTuple):
    revision: int  # the table's, before they were read
    rows: list[bytes]  # as JSON, in the order of their ids
    next_after_id: int | None


class Change(NamedTuple):
    """Of the rows that match `filter`, among those with these `ids` and those changed since a revision.

    So a caller can look for matching rows at leisure, and the change still meets exactly those that match at its time.
    """

    filter: Filter
    cells: Cells | None  # None deletes the rows
    ids: Sequence[int]
    since: int | None = None
    or_insert: bool = False


class TableStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self, tenant: str) -> list[Table]:
        return [_table(*row) for row in await self._database.scan("tables_of_tenant", {"tenant": tenant})]

    async def get(self, tenant: str, by: str, text: str) -> Table | None:
        """`by` is "id" or "name"."""
        rows = await self._database.read(f"table_by_{by}", {"tenant": tenant, "text": text})
        return _table(*rows[0]) if rows else None

    async def create(self, tenant: str, table: Table) -> Table | None:
        """None if its name or its id is taken."""
        columns = json_text.encode(table.columns)
        values = {"tenant": tenant, "key": table.key, "id": table.id, "name": table.name, "columns": columns}
        size = TABLE_OVERHEAD_BYTES + len(columns)

        async def work(session: Session) -> Table | None:
            if await _require_room(session, tenant, size) >= MOST_TABLES:
                raise NodeError(f"A tenant may have {MOST_TABLES:,} data tables.", "Remove one.")
            rows = await session("create_table", values | {"now": now_ms(), "bytes": size})
            return _table(*rows[0]) if rows else None

        return await self._database.write(work)

    async def rename(self, table: Table, name: str) -> bool:
        """False if the name is taken."""

        async def work(session: Session) -> bool:
            await session("reserve_ids", {"count": 0})  # as a lock: two tables may want one name
            await _Write.begin(session, table)
            return bool(await session("rename_table", {"key": table.key, "name": name}))

        return await self._database.write(work)

    async def remove(self, table: Table) -> None:
        async def work(session: Session) -> None:
            for query in ("delete_table", "delete_rows_of_table", "delete_hashes_of_table"):
                await session(query, {"key": table.key})

        await self._database.write(work)

    async def candidates(self, table: Table, wanted: Filter, after_id: int, limit: int) -> Candidates:
        """The next rows that may match."""
        own = {"key": table.key, "after_id": after_id, "limit": limit, "block_rows": BLOCK_ROWS}
        [(revision,)] = await self._database.read("table_revision", own) or _gone(table)
        hashes = [
            _hash(each.position, each.value)
            for each in wanted.conditions
            if each.test == "eq" and each.value is not None and each.position <= len(table.columns)
        ]
        if hashes and (wanted.needs_all or len(hashes) == len(wanted.conditions)):
            ids = await self._ids_with(hashes, wanted.needs_all, own)
            rows = await self._database.read("get_row", *(own | {"id": each} for each in ids))
        else:
            rows = await self._database.scan("rows_after", own)
            ids = [row_id for row_id, _ in rows]
        return Candidates(revision, [text for _, text in rows], ids[-1] if len(ids) == limit else None)

    async def _ids_with(self, hashes: list[int], needs_all: bool, own: Values) -> list[int]:
        """Of several hashes that a row must all have, the rarest serves."""
        read, limit, ids = self._database.read, own["limit"], list[int]()
        blocks, at_once = [block for (block,) in await read("blocks_of_table", own)], max(IDS_AT_ONCE // limit, 1)
        while blocks and len(ids) < limit:
            some, blocks = blocks[:at_once], blocks[at_once:]
            found = [await read("ids_with_hash", *(own | {"hash": at << 32 | each} for at in some)) for each in hashes]
            ids += sorted({row_id for rows in ([min(found, key=len)] if needs_all else found) for (row_id,) in rows})
        return ids[:limit]

    async def insert(self, table: Table, rows: list[Row], bytes_to_come: int = 0) -> list[Row]:
        """System columns that are None are filled in. There must be room for these and the `bytes_to_come`."""

        async def work(session: Session) -> list[Row]:
            write = await _Write.begin(session, table)
            inserted = await write.insert(rows)
            await write.end(bytes_to_come)
            return inserted

        return await self._database.write(work)

    async def change(self, table: Table, change: Change) -> list[Row]:
        """The rows as they now are, or as they were when they were deleted."""
        own = {"key": table.key}

        async def work(session: Session) -> list[Row]:
            write = await _Write.begin(session, table)
            texts = dict[int, bytes](await session("get_row", *(own | {"id": each} for each in change.ids)))
            if change.since is not None and change.since < write.revision - 1:
                texts.update(await session("rows_changed_since", own | {"revision": change.since}))
            rows = change.filter.matching([json_text.decode(texts[each]) for each in sorted(texts)])
            if change.cells is None:
                await write.replace(rows, [])
            elif rows or not change.or_insert:
                await write.replace(rows, rows := [changed(row, change.cells, write.now) for row in rows])
            else:
                rows = await write.insert([table.row_of(change.cells)])
            await write.end()
            return rows

        return await self._database.write(work)


def stored_bytes(text: bytes, table: Table) -> int:
    """What a row with this JSON counts toward its tenant's quota."""
    return len(text) + ROW_OVERHEAD_BYTES + CELL_OVERHEAD_BYTES * len(table.columns)


class _Write:
    """Keeps a table's rows, hashes and totals in step, within one transaction."""

    def __init__(self, session: Session, table: Table, tenant: str, revision: int, now: int) -> None:
        self.revision = revision
        self.now = iso_text(now)
        self._session = session
        self._table = table
        self._tenant = tenant
        self._own: Values = {"key": table.key, "revision": revision}
        self._added_rows = self._added_bytes = 0

    @classmethod
    async def begin(cls, session: Session, table: Table) -> "_Write":
        now = now_ms()
        [(tenant, revision)] = await session("lock_table", {"key": table.key, "now": now}) or _gone(table)
        return cls(session, table, tenant, revision, now)

    async def insert(self, rows: list[Row]) -> list[Row]:
        [(last_id,)] = await self._session("last_row_id", self._own) or [(0,)]
        filled = []
        for row in rows:
            if row[ID] is not None and row[ID] <= last_id:
                raise NodeError(f"The id {row[ID]} cannot be kept: the table has rows up to {last_id} already.")
            last_id = row[ID] or last_id + 1
            filled.append([*row[:ID], last_id, row[CREATED_AT] or self.now, row[UPDATED_AT] or self.now])
        await self.replace([], filled)
        return filled

    async def replace(self, old: list[Row], new: list[Row]) -> None:
        """Either list is empty, or both have the same ids."""
        own, texts = self._own, list(map(json_text.encode, new))
        had, has = _hashes(old), _hashes(new)
        for query, hashes in (("delete_hash", had - has), ("put_hash", has - had)):
            await self._session(query, *(own | {"hash": each, "id": row_id} for each, row_id in sorted(hashes)))
        if new:
            pairs = zip(new, texts, strict=True)
            await self._session("put_row", *(own | {"id": row[ID], "cells": text} for row, text in pairs))
        else:
            await self._session("delete_row", *(own | {"id": row[ID]} for row in old))
        self._added_rows += len(new) - len(old)
        self._added_bytes += sum(stored_bytes(text, self._table) for text in texts)
        self._added_bytes -= sum(stored_bytes(json_text.encode(row), self._table) for row in old)

    async def end(self, bytes_to_come: int = 0) -> None:
        if self._added_bytes > 0:
            await _require_room(self._session, self._tenant, self._added_bytes + bytes_to_come)
        if self._added_bytes:
            await self._session("count_rows", self._own | {"rows": self._added_rows, "bytes": self._added_bytes})


async def _require_room(session: Session, tenant: str, adding: int) -> int:
    """Returns the number of the tenant's tables."""
    usage = await usage_of(session, tenant)
    [(count, in_tables)] = await session("size_of_tables", {"tenant": tenant})
    if in_tables + adding > PART_OF_QUOTA * usage.most_bytes:
        raise QuotaExceeded(
            f"The data tables of tenant {tenant!r} may take half of its quota of {usage.most_bytes // MIB:,} MiB "
            "(KOVAN_STORED_MIB, or `stored_mib` in kovan.toml)."
        )
    if refusal := usage.why_full(adding=adding):
        raise QuotaExceeded(refusal)
    return int(count)


def _hashes(rows: list[Row]) -> set[tuple[int, int]]:
    """With the row's id, for each filled cell of the table's own columns, and for the id."""
    return {
        (row[ID] // BLOCK_ROWS << 32 | _hash(position, cell), row[ID])
        for row in rows
        for position, cell in enumerate(row[:CREATED_AT])
        if cell is not None
    }


def _hash(position: int, cell: Any) -> int:
    """Hashes are stored, so this must not change. Numbers that are equal, such as 0 and -0.0, get the same."""
    return zlib.crc32(f"{position} {cell if isinstance(cell, str) else cell + 0.0}".encode())


def _table(key: int, table_id: str, name: str, columns: bytes, *numbers: int) -> Table:
    return Table(key, table_id, name, json_text.decode(columns), *numbers)


def _gone(table: Table) -> Any:
    raise NodeError(f"The data table {table.name!r} was removed while it was in use.")
