"""A tenant's data tables, as its nodes and `kovan tables` use them.

Rows are searched here, in the tenant's own process, a page at a time. A large write goes in steps, each a transaction,
because a write on SQLite holds up all others.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any, TypeVar

from kovan_common import json_text
from kovan_common.constants import MIB
from kovan_engine.errors import NodeError
from kovan_engine.hosting.storage.database import CommitUncertain, QuotaExceeded, retrying
from kovan_engine.hosting.storage.tables import Change, TableStore, stored_bytes
from kovan_engine.model.tables import ID, Cells, Filter, Row, Table, checked_name, is_name

T = TypeVar("T")

FIRST_PAGE_ROWS, LONGEST_PAGE_ROWS, PAGE_BYTES = 16, 4096, MIB
BYTES_IN_A_STEP = MIB // 4
LARGEST_ROW_BYTES = 16 * MIB


class StoredTables:
    """See `node.services.DataTables`."""

    def __init__(self, store: TableStore, tenant: str) -> None:
        self.tenant = tenant
        self._store = store

    async def all(self) -> list[Table]:
        return await retrying(self._store.all, self.tenant)

    async def get(self, by: str, text: str) -> Table | None:
        return await retrying(self._store.get, self.tenant, by, text) if is_name(text) else None

    async def create(self, table: Table) -> Table | None:
        return await _written(self._store.create, self.tenant, table)

    async def rename(self, table: Table, name: str) -> bool:
        return await _written(self._store.rename, table, checked_name(name))

    async def remove(self, table: Table) -> None:
        await self.clear(table)
        await _written(self._store.remove, table)

    async def clear(self, table: Table) -> int:
        return sum([len(rows) async for rows in self._changing(table, Filter(), None)])

    async def select(self, table: Table, wanted: Filter) -> AsyncIterator[list[Row]]:
        async for _, rows in self._pages(table, wanted):
            yield rows

    async def insert(self, table: Table, rows: list[Row]) -> list[Row]:
        sizes = [_checked_size(row, table) for row in rows]
        inserted, bytes_to_come = list[Row](), sum(sizes)
        for step, size in _steps(zip(rows, sizes, strict=True)):
            bytes_to_come -= size
            inserted += await _written(self._store.insert, table, step, bytes_to_come)
        return inserted

    async def change(self, table: Table, wanted: Filter, cells: Cells | None, *, or_insert: bool = False) -> list[Row]:
        while True:
            rows = [row async for step in self._changing(table, wanted, cells, or_insert) for row in step]
            # An upsert in several steps cannot insert. It ends with nothing if others took all its rows away.
            if rows or not or_insert:
                return sorted(rows, key=lambda row: row[ID])

    async def _changing(
        self, table: Table, wanted: Filter, cells: Cells | None, or_insert: bool = False
    ) -> AsyncIterator[list[Row]]:
        growth = _checked_size(list(cells.values()), table) if cells else 0
        since, found = None, list[tuple[int, int]]()
        async for revision, rows in self._pages(table, wanted):
            since = revision if since is None else since
            found += [(row[ID], stored_bytes(json_text.encode(row), table) + growth) for row in rows]
        first, *rest = [ids for ids, _ in _steps(found)] or [[]]
        rows = await _written(self._store.change, table, Change(wanted, cells, first, since, or_insert and not rest))
        yield rows
        done = {row[ID] for row in rows}
        for ids in rest:
            yield await _written(self._store.change, table, Change(wanted, cells, sorted(set(ids) - done)))

    async def _pages(self, table: Table, wanted: Filter) -> AsyncIterator[tuple[int, list[Row]]]:
        """Each with the revision before it was read. Their sizes are guessed from the page before."""
        after_id, limit = 0, FIRST_PAGE_ROWS
        while True:
            page = await retrying(self._store.candidates, table, wanted, after_id, limit)
            yield page.revision, wanted.matching(json_text.decode(text := b"[%b]" % b",".join(page.rows)))
            if page.next_after_id is None:
                return
            after_id = page.next_after_id
            limit = max(min(PAGE_BYTES * limit // len(text), 4 * limit, LONGEST_PAGE_ROWS), 1)


def _checked_size(row: Row, table: Table) -> int:
    if (size := stored_bytes(json_text.encode(row), table)) > LARGEST_ROW_BYTES:
        raise NodeError(f"A row of a data table may take {LARGEST_ROW_BYTES // MIB} MiB.", "Store less in it.")
    return size


def _steps(sized: Iterable[tuple[T, int]]) -> Iterator[tuple[list[T], int]]:
    step, total = list[T](), 0
    for each, size in sized:
        if step and total + size > BYTES_IN_A_STEP:
            yield step, total
            step, total = [], 0
        step.append(each)
        total += size
    if step:
        yield step, total


async def _written(write: Callable[..., Awaitable[T]], *arguments: Any) -> T:
    async def once() -> T:
        try:
            return await write(*arguments)
        except QuotaExceeded as refusal:
            raise NodeError(f"The data table has no room. {refusal}", "Delete rows, or raise the quota.") from None
        except CommitUncertain:
            raise NodeError(
                "The database was lost during a write to a data table, which may have got through.",
                "Check the table before you try again.",
            ) from None

    return await retrying(once)
