"""Adds the executions that have come to rest to the index, without taking much time from those that run."""

from collections import defaultdict
from time import monotonic

import anyio
from anyio import to_thread

from kovan_engine.hosting.search.texts import Stored, TextReader, batches
from kovan_engine.hosting.search.words import hash_of_column, hashes_in
from kovan_engine.hosting.storage.store import Store

AT_ONCE = 256
# Fewer are left to gather for this long. A search reads them quickly, and many small groups would slow it.
GATHER_S = 60
# How many times as long as a step took the indexer then pauses, while executions come in and while none do.
PAUSE_IF_BUSY, PAUSE_IF_IDLE = 15, 0.25
LONGEST_PAUSE_S = 5


class Indexer:
    """Call `catch_up` about every second. Several servers may: at worst an execution is indexed twice."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._index = store.search_index
        self._gathered_at = monotonic() + GATHER_S
        self._newest_id = 0

    async def catch_up(self, *, to_the_last: bool = False) -> None:
        to_the_last = to_the_last or monotonic() > self._gathered_at
        reader = TextReader(self._store)
        while len(notes := await self._index.unindexed(AT_ONCE)) == AT_ONCE:
            await self._add(reader, notes)
        if to_the_last:
            await self._add(reader, notes)
            self._gathered_at = monotonic() + GATHER_S

    async def _add(self, reader: TextReader, notes: list[tuple[int, int]]) -> None:
        started, of_tenants = monotonic(), defaultdict[str, list[Stored]](list)
        for stored in await self._store.executions.get_all(sorted({execution_id for execution_id, _ in notes})):
            of_tenants[stored[0].tenant].append(stored)
        for batch in (batch for executions in of_tenants.values() for batch in batches(executions)):
            executions = [execution for execution, _ in batch]
            hashes = await to_thread.run_sync(hashes_in, set().union(*await reader.texts(batch)))
            for column in ("status", "workflow_id"):
                hashes.update(hash_of_column(column, value) for value in {getattr(one, column) for one in executions})
            await self._index.add_group(executions, hashes)
            await self._pause(monotonic() - started)
            started = monotonic()
        if notes:
            await self._index.tick_off(notes)

    async def _pause(self, worked_s: float) -> None:
        before, self._newest_id = self._newest_id, await self._index.newest_id()
        await anyio.sleep(
            min(worked_s * (PAUSE_IF_IDLE if before == self._newest_id else PAUSE_IF_BUSY), LONGEST_PAUSE_S)
        )
