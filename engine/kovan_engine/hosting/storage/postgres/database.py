"""PostgreSQL behind `Database`. Every commit is synchronous: a claim that a crash undid could be made twice."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self

import asyncpg
import msgspec
from anyio.abc import TaskGroup

from kovan_common import log
from kovan_common.background import background_tasks
from kovan_engine.hosting.storage.database import (
    Batch,
    CommitUncertain,
    Item,
    Row,
    Session,
    StorageUnavailable,
    T,
    Transaction,
    Values,
    load_queries,
    resolve,
)
from kovan_engine.hosting.storage.postgres.address import PostgresAddress, Use
from kovan_engine.hosting.storage.postgres.primary import UNAVAILABLE, Primary
from kovan_engine.hosting.storage.schema import VERSION_QUERY, SchemaError, ensure_schema

LARGEST_BATCH = 64
# A batch that takes longer, because it is large or waits for a lock, no longer holds up the next.
NEXT_BATCH_AFTER_S = 0.05
DEADLOCK_TRIES = 5


class _Pending(NamedTuple):
    execution_id: int
    item: Any
    done: asyncio.Future[Any]


class PostgresDatabase:
    def __init__(self, primary: Primary, tasks: TaskGroup) -> None:
        self.address = primary.address
        self.connection = primary.connection
        self.tasks = tasks
        self._loop = asyncio.get_running_loop()
        self._scans = asyncio.Semaphore(max(self.address.pool_size // 2, 1))
        # A kind of work is a key while a batch of it is under way. What comes meanwhile makes up the next.
        self._next_batches: dict[Batch[Any, Any], list[_Pending]] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, address: PostgresAddress, use: Use = "visit") -> AsyncIterator[Self]:
        """It connects on first use. A process calls `migrate` before any other."""
        async with Primary.follow(address, use) as primary, background_tasks() as tasks:
            yield cls(primary, tasks)

    async def schema_version(self) -> int:
        async with self.connection() as connection:
            versioned = await connection.fetchval("SELECT to_regclass('alembic_version') IS NOT NULL")
            version = await connection.fetchval(VERSION_QUERY) if versioned else "0"
        if not str(version).isdecimal():
            raise SchemaError("Another program's tables are in this schema. Give kovan one of its own.")
        return int(version)

    async def migrate(self) -> None:
        await ensure_schema(await self.schema_version(), msgspec.json.encode(self.address).decode())

    async def write(self, work: Transaction[T], *, flush: bool = False) -> T:
        async def alone(session: Session, _: list[None]) -> list[T]:
            return [await work(session)]

        done: asyncio.Future[T] = self._loop.create_future()
        self.tasks.start_soon(self._commit, alone, [_Pending(0, None, done)], False)
        return await done

    async def write_batched(
        self, work: Batch[Item, T], execution_id: int, item: Item, *, flush: bool = False, one_query: bool = False
    ) -> T:
        done: asyncio.Future[T] = self._loop.create_future()
        if work not in self._next_batches:
            self._next_batches[work] = []
            self.tasks.start_soon(self._commit_next_batch, work, one_query)
        self._next_batches[work].append(_Pending(execution_id, item, done))
        return await done

    async def read(self, query: str, *values: Values) -> list[Row]:
        async with self.connection() as connection:
            return await _run(connection, query, *values)

    async def scan(self, query: str, *values: Values) -> list[Row]:
        async with self._scans, self.connection() as connection:
            # The best index for a list depends on the values: most executions have one status, and few the others.
            await connection.execute("BEGIN READ ONLY; SET LOCAL plan_cache_mode = force_custom_plan")
            rows = await _run(connection, query, *values)
            await connection.execute("ROLLBACK")
            return rows

    async def _commit_next_batch(self, work: Batch[Any, Any], one_query: bool) -> None:
        def start_next() -> None:
            timer.cancel()
            if self._next_batches[work]:
                self.tasks.start_soon(self._commit_next_batch, work, one_query)
            else:
                del self._next_batches[work]

        waiting, batch = self._next_batches[work], dict[int, _Pending]()
        repeats = [each for each in islice(waiting, LARGEST_BATCH) if batch.setdefault(each[0], each) is not each]
        waiting[:LARGEST_BATCH] = repeats
        timer = self._loop.call_later(NEXT_BATCH_AFTER_S, start_next)
        try:
            # Every transaction locks executions in the order of their ids, so that none deadlocks with another.
            await self._commit(work, [batch[each] for each in sorted(batch)], one_query)
            if not timer.cancelled():
                start_next()
        finally:
            timer.cancel()

    async def _commit(self, work: Batch[Any, Any], batch: list[_Pending], one_query: bool) -> None:
        try:
            outcomes = await self._attempt(work, [each.item for each in batch], one_query)
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, StorageUnavailable):  # one's failure must not fail the others
                for each in batch:
                    self.tasks.start_soon(self._commit, work, [each], one_query)
                return
            outcomes = [error] * len(batch)
        for each, outcome in zip(batch, outcomes, strict=True):
            resolve(each.done, outcome)

    async def _attempt(self, work: Batch[Any, Any], items: list[Any], one_query: bool) -> list[Any]:
        async with self.connection() as connection:
            run = partial(work, partial(_run, connection)) if one_query else partial(_in_transaction, connection, work)
            for _ in range(DEADLOCK_TRIES - 1):
                try:
                    return await run(items)
                except asyncpg.DeadlockDetectedError as error:
                    log.warning("transaction_retried", reason=str(error))
                    await asyncio.sleep(random.uniform(0, 0.05))
            return await run(items)


async def _run(connection: asyncpg.Connection, query: str, *values: Values) -> list[Row]:
    """One round trip, however many the values."""
    queries, adapter = load_queries("asyncpg")
    arguments = [adapter.maybe_order_params(query, each) for each in values]
    return list(map(tuple, await connection.fetchmany(queries[query], arguments))) if arguments else []


async def _in_transaction(connection: asyncpg.Connection, work: Batch[Any, Any], items: list[Any]) -> list[Any]:
    await connection.execute("BEGIN")
    try:
        results = await work(partial(_run, connection), items)
    except Exception as error:
        if not isinstance(error, OSError):  # after a timeout, a ROLLBACK would only wait as long again
            with suppress(*UNAVAILABLE):
                await connection.execute("ROLLBACK")
        raise
    try:
        await connection.execute("COMMIT")
    except UNAVAILABLE as error:
        raise CommitUncertain(f"PostgreSQL was lost during a commit, which may have got through: {error}") from error
    return results
