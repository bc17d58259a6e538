"""Adds the executions that have come to rest to the index, without taking much time from those that run."""

from collections import defaultdict
from time import monotonic

import anyio
from anyio import to_thread

from kovan_engine.hosting.search.texts import Stored, TextReader, batches
from kovan_engine.hosting.search.words import hash_of_column, hashes_in
from kovan_engine.hosting.storage.records import Execution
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
            masks = await to_thread.run_sync(_masks, executions, await reader.texts(batch))
            await self._index.add_group(executions, masks)
            await self._pause(monotonic() - started)
            started = monotonic()
        if notes:
            await self._index.tick_off(notes)

    async def _pause(self, worked_s: float) -> None:
        before, self._newest_id = self._newest_id, await self._index.newest_id()
        await anyio.sleep(
            min(worked_s * (PAUSE_IF_IDLE if before == self._newest_id else PAUSE_IF_BUSY), LONGEST_PAUSE_S)
        )


def _masks(executions: list[Execution], texts: list[set[str]]) -> dict[int, int]:
    """For each hash, a bit for each execution that has it. A text that several have is split into words once."""
    masks, of_texts, texts_of = (
        defaultdict[int, int](int),
        defaultdict[str, int](int),
        defaultdict[int, list[str]](list),
    )
    for at, (execution, own) in enumerate(zip(executions, texts, strict=True)):
        bit = 1 << at
        masks[hash_of_column("status", execution.status)] |= bit
        masks[hash_of_column("workflow_id", execution.workflow_id)] |= bit
        for text in own:
            of_texts[text] |= bit
    for text, mask in of_texts.items():
        texts_of[mask].append(text)
    for mask, shared in texts_of.items():
        for each in hashes_in(shared):
            masks[each] |= mask
    return masks
