"""Conversations and vector stores in the store. `model/ai_memories.py` has their words and methods.

A change is one transaction, which first locks its memory. A large memory cannot be deleted in one, because a write on
SQLite holds up all others. So it first loses its name, which nobody can then find, and its entries go in steps.
"""

import asyncio
from functools import partial

from kovan_common.constants import MIB
from kovan_engine.hosting.storage.database import Database, QuotaExceeded, Row, Session, Values, statement
from kovan_engine.hosting.storage.quotas import usage_of
from kovan_engine.hosting.storage.records import now_ms
from kovan_engine.model.ai_memories import PAGE_BYTES, Entry, Memory, Reading, Span, new_generation

# Retention cannot prune a memory that is in use. Tables may take half of the quota, and executions need the rest.
PART_OF_QUOTA = 0.25
MEMORY_OVERHEAD_BYTES = 256
NEVER = 2**62
# A read starts the lifetime anew only once this part of it has passed, so that most reads need no write.
PROLONG_AFTER = 1 / 60
ROWS_IN_A_STEP = 64
PAUSE_S = 0.002


class AiMemoryStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def latest(self, tenant: str, memory: Memory, count: int) -> Reading:
        if not (span := await self._use(tenant, memory)) or not count:
            return Reading(span, [])
        read = self._database.read if count <= ROWS_IN_A_STEP else self._database.scan
        return _reading(span, (await read("latest_ai_entries", {"generation": span.generation, "limit": count}))[::-1])

    async def page(self, tenant: str, memory: Memory, start: int) -> Reading:
        if not (span := await self._use(tenant, memory)):
            return Reading(None, [])
        wanted = Span(span.generation, start, start + PAGE_BYTES)
        return _reading(span, await self._database.scan("ai_entries_in_span", wanted._asdict()))

    async def append(self, tenant: str, memory: Memory, entries: list[Entry], dropping: Span | None) -> int:
        async def work(session: Session) -> int:
            generation, _, end, count, counted = await _lock(session, tenant, memory)
            own, size = {"generation": generation}, max(counted - MEMORY_OVERHEAD_BYTES, 0)
            rows = []
            for entry in entries:
                rows.append(own | entry._asdict() | {"position": end, "size": entry.size})
                end, count, size = end + entry.size, count + 1, size + entry.size
            if dropping and dropping.generation == generation:
                dropped = await session("delete_ai_entries", dropping._asdict())
                count, size = count - len(dropped), size - sum(each for (each,) in dropped)
            await session("put_ai_entry", *rows)
            evicted = 0
            while memory.is_overfull(count, size):
                oldest = await session("oldest_ai_entries", own | {"limit": ROWS_IN_A_STEP})
                sizes = [each for _, each in oldest]
                excess = memory.excess(sizes, count, size)
                await session("delete_ai_entries", Span(generation, 0, oldest[excess - 1][0] + 1)._asdict())
                evicted, count, size = evicted + excess, count - excess, size - sum(sizes[:excess])
            size += MEMORY_OVERHEAD_BYTES
            totals = {"expires_at": _expiry(memory), "end": end, "entries": count, "bytes": size}
            await session("count_ai_memory", own | totals)
            await _count(session, tenant, size - counted)
            return evicted

        return await self._database.write(work)

    async def forget(self, tenant: str, memory: Memory) -> None:
        if (generation := await self._database.write(partial(_unname, tenant, memory.name, NEVER))) is not None:
            await self._delete(generation)

    async def delete_expired(self, now: int) -> None:
        """Also those that a kill left half deleted."""
        while due := await self._database.scan("expired_ai_memories", {"now": now, "limit": ROWS_IN_A_STEP}):
            for generation, tenant, name in due:
                if name is None or generation == await self._database.write(partial(_unname, tenant, name, now)):
                    await self._delete(generation)
            await asyncio.sleep(PAUSE_S)

    async def _use(self, tenant: str, memory: Memory) -> Span | None:
        rows = await self._database.read("live_ai_memory", {"tenant": tenant, "name": memory.name, "now": now_ms()})
        if not rows:
            return None
        [(generation, end, expires_at)], due = rows, _expiry(memory)
        if abs(due - expires_at) > memory.lifetime_ms * PROLONG_AFTER:
            await self._database.write(statement("prolong_ai_memory", {"generation": generation, "expires_at": due}))
        return Span(generation, 0, end)

    async def _delete(self, generation: int) -> None:
        own: Values = {"generation": generation}

        async def step(session: Session) -> bool:
            for start, _ in await session("oldest_ai_entries", own | {"limit": 1}):
                await session("delete_ai_entries", Span(generation, start, start + PAGE_BYTES)._asdict())
            if not (has_more := bool(await session("oldest_ai_entries", own | {"limit": 1}))):
                await session("delete_emptied_ai_memory", own)
            return has_more

        while await self._database.write(step):
            await asyncio.sleep(PAUSE_S)


async def _lock(session: Session, tenant: str, memory: Memory) -> Row:
    """The memory's row, which is new if there was none or it had expired."""
    values = {"tenant": tenant, "name": memory.name, "expires_at": _expiry(memory)}
    now = now_ms()
    [row] = await session("lock_ai_memory", values | {"generation": new_generation()})
    if row[1] <= now:
        await _unname(tenant, memory.name, now, session)
        [row] = await session("lock_ai_memory", values | {"generation": new_generation()})
    return row


async def _unname(tenant: str, name: str, expired_by: int, session: Session) -> int | None:
    """Returns the generation that had the name."""
    rows = await session("unname_ai_memory", {"tenant": tenant, "name": name, "expired_by": expired_by})
    for generation, size in rows:
        await _count(session, tenant, -size)
        return int(generation)
    return None


async def _count(session: Session, tenant: str, added_bytes: int) -> None:
    [(total,)] = await session("count_ai_memories_of_tenant", {"tenant": tenant, "bytes": added_bytes})
    if added_bytes <= 0:
        return
    usage = await usage_of(session, tenant)
    if total > PART_OF_QUOTA * usage.most_bytes:
        raise QuotaExceeded(
            f"The conversations and vector stores of tenant {tenant!r} may take a quarter of its quota of "
            f"{usage.most_bytes // MIB:,} MiB (KOVAN_STORED_MIB, or `stored_mib` in kovan.toml)."
        )
    if refusal := usage.why_full():
        raise QuotaExceeded(refusal)


def _expiry(memory: Memory) -> int:
    return min(now_ms() + memory.lifetime_ms, NEVER) if memory.lifetime_ms else NEVER


def _reading(span: Span, rows: list[Row]) -> Reading:
    return Reading(span, [(position, Entry(content, vector)) for position, content, vector in rows])
