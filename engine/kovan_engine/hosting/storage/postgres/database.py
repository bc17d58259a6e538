"""PostgreSQL behind `Database`. Every commit is synchronous: a claim that a crash undid could be made twice."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple, Self

import asyncpg
import msgspec

from kovan_common import log
from kovan_engine.hosting.storage.database import CommitUncertain, Session, Share, StorageUnavailable, T
from kovan_engine.hosting.storage.postgres.address import PostgresAddress
from kovan_engine.hosting.storage.postgres.lockstep import Work, run_in_step
from kovan_engine.hosting.storage.schema import VERSION_QUERY, SchemaError, ensure_schema

LARGEST_BATCH = 64
# A batch that takes longer, because it is large or waits for a lock, no longer holds up the next.
PATIENCE_S = 0.05
DEADLOCK_TRIES = 5
_READS = ("reads", True)
_UNAVAILABLE = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,  # shutting down, starting up, or a statement's timeout
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.InvalidTransactionStateError,  # an idle transaction was ended, or this is a standby now
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.ObjectNotInPrerequisiteStateError,
    asyncpg.PostgresSystemError,
)


class _Asked(NamedTuple):
    row: int
    work: Work
    done: asyncio.Future[Any]


class PostgresDatabase:
    def __init__(self, address: PostgresAddress, pool: asyncpg.Pool) -> None:
        self.address = address
        self._pool = pool
        self._loop = asyncio.get_running_loop()
        self._scans = asyncio.Semaphore(max(address.pool_size // 2, 1))
        self._lanes: dict[tuple[str, bool], list[_Asked]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    @classmethod
    async def open(cls, address: PostgresAddress) -> Self:
        """Connect, and create or migrate the schema as needed."""
        database = await cls.lazily(address)
        try:
            async with database.connection() as connection:
                versioned = await connection.fetchval("SELECT to_regclass('alembic_version') IS NOT NULL")
                version = await connection.fetchval(VERSION_QUERY) if versioned else "0"
            if not str(version).isdecimal():
                raise SchemaError("Another program's tables are in this schema. Give kovan one of its own.")
            await ensure_schema(int(version), msgspec.json.encode(address).decode())
        except BaseException:
            await database.close()
            raise
        return database

    @classmethod
    async def lazily(cls, address: PostgresAddress) -> Self:
        """For a database whose schema is in place. It connects on first use."""

        async def prepare(connection: asyncpg.Connection) -> None:
            await connection.execute(
                "SELECT set_config('search_path', $1, false), set_config('statement_timeout', $2, false),"
                " set_config('idle_in_transaction_session_timeout', $3, false),"
                " set_config('default_transaction_isolation', 'read committed', false),"
                # Plans are kept, and one that was made while a table was empty must not read all of it later.
                " set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false),"
                " (SELECT set_config(name, 'lz4', false) FROM pg_settings"
                "  WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals))",
                address.quoted_schema,
                str(int(address.statement_timeout_s * 1000)),
                str(int(address.idle_transaction_s * 1000)),
            )
            await connection.set_type_codec(
                "text", schema="pg_catalog", encoder=_encode_text, decoder=_decode_text, format="binary"
            )

        async def keep_settings(_: asyncpg.Connection) -> None:
            pass

        pool = await asyncpg.create_pool(
            min_size=0,
            max_size=address.pool_size,
            init=prepare,
            reset=keep_settings,
            max_queries=2**62,
            max_cached_statement_lifetime=0,
            command_timeout=address.statement_timeout_s + 5 if address.statement_timeout_s else None,
            **address.connect_arguments(),
        )
        return cls(address, pool)

    async def write(self, work: Callable[[Session], T], *, flush: bool = False, share: Share | None = None) -> T:
        done: asyncio.Future[T] = self._loop.create_future()
        if share:
            self._join((share.kind, share.one_statement), _Asked(share.row, work, done))
        else:
            self._spawn(self._settle([_Asked(0, work, done)], one_statement=False))
        return await done

    async def read(self, work: Callable[[Session], T]) -> T:
        done: asyncio.Future[T] = self._loop.create_future()
        self._join(_READS, _Asked(id(done), work, done))
        return await done

    async def scan(self, work: Callable[[Session], T]) -> T:
        async with self._scans, self.connection() as connection:
            # The best index for a list depends on the values: most executions have one status, and few the others.
            await connection.execute("BEGIN READ ONLY; SET LOCAL plan_cache_mode = force_custom_plan")
            try:
                result: T = (await run_in_step(connection, [work]))[0]
            finally:
                await connection.execute("ROLLBACK")
            return result

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                while self._tasks:
                    await asyncio.wait(self._tasks)
                await self._pool.close()
        self._pool.terminate()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[asyncpg.Connection]:
        try:
            connection = await self._pool.acquire()
            try:
                yield connection
            finally:
                # What was committed stays so, even if the connection breaks now.
                with suppress(*_UNAVAILABLE):
                    await self._pool.release(connection)
        except _UNAVAILABLE as error:
            if isinstance(error, ValueError):  # asyncpg's refusal of an argument
                raise
            raise StorageUnavailable(f"PostgreSQL is not available: {error!r}") from error

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """In a task of its own, a transaction goes on when its caller is cancelled."""
        self._tasks.add(task := self._loop.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _join(self, lane: tuple[str, bool], asked: _Asked) -> None:
        if lane not in self._lanes:
            self._lanes[lane] = []
            self._spawn(self._drive(lane))
        self._lanes[lane].append(asked)

    async def _drive(self, lane: tuple[str, bool]) -> None:
        """What is asked for while one batch is under way makes up the next."""
        while waiting := self._lanes[lane]:
            batch: dict[int, _Asked] = {}
            self._lanes[lane] = [
                each for each in islice(waiting, LARGEST_BATCH) if batch.setdefault(each.row, each) is not each
            ] + waiting[LARGEST_BATCH:]
            # Every transaction locks executions in the order of their ids.
            settling = self._spawn(self._settle([batch[row] for row in sorted(batch)], one_statement=lane[1]))
            await asyncio.wait([settling], timeout=PATIENCE_S)
        del self._lanes[lane]

    async def _settle(self, batch: list[_Asked], *, one_statement: bool) -> None:
        try:
            results = await self._attempt([each.work for each in batch], one_statement)
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, StorageUnavailable):
                await asyncio.gather(*(self._settle([each], one_statement=one_statement) for each in batch))
            for each in batch:
                if not each.done.done():
                    each.done.set_exception(error)
            return
        for each, result in zip(batch, results, strict=True):
            if not each.done.done():
                each.done.set_result(result)

    async def _attempt(self, works: list[Work], one_statement: bool) -> list[Any]:
        run = run_in_step if one_statement else _in_transaction
        async with self.connection() as connection:
            for _ in range(DEADLOCK_TRIES - 1):
                try:
                    return await run(connection, works)
                except asyncpg.DeadlockDetectedError as error:
                    log.warning("transaction_retried", reason=str(error))
                    await asyncio.sleep(random.uniform(0, 0.05))
            return await run(connection, works)


async def _in_transaction(connection: asyncpg.Connection, works: list[Work]) -> list[Any]:
    await connection.execute("BEGIN")
    try:
        results = await run_in_step(connection, works)
    except Exception:
        with suppress(*_UNAVAILABLE):
            await connection.execute("ROLLBACK")
        raise
    try:
        await connection.execute("COMMIT")
    except _UNAVAILABLE as error:
        raise CommitUncertain(f"PostgreSQL was lost during a commit, which may have got through: {error}") from error
    return results


def _encode_text(text: str) -> bytes:
    """PostgreSQL's text cannot hold NUL, so a noncharacter stands in for it."""
    return text.replace("\0", "\uffff").encode(errors="replace")


def _decode_text(data: bytes) -> str:
    return data.decode().replace("\uffff", "\0")
