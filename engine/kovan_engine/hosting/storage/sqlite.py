"""SQLite behind `Database`.

A commit to the write-ahead log costs less than a hop to a thread, so writes run on the event loop, and those of one
turn of the loop share a commit. Whatever waits for the disk (flushes, checkpoints, scans) runs in threads.
"""

import asyncio
import os
import re
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from anyio.abc import TaskGroup

from kovan_common.background import background_tasks
from kovan_engine.hosting.storage.database import (
    Batch,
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
from kovan_engine.hosting.storage.schema import DATABASE_FILE, VERSION_QUERY, ensure_schema
from kovan_engine.hosting.storage.sqlite_file import damage_marker

# A checkpoint flushes the log, so this also bounds what a power cut takes from commits that asked for no flush.
CHECKPOINT_INTERVAL_S = 0.5
# The log starts over only after a checkpoint that no write overtakes. So when it is this long, writes wait for one.
LONGEST_LOG_PAGES = 16_000
SHORT_CHECKPOINT_PAGES = 1_000
CHECKPOINTS_TO_CATCH_UP = 4
SCANS_AT_ONCE = 3
# How long a write waits while another program holds the write lock, and how often it tries.
LOCK_WAIT_S = 5
LOCK_POLL_S = 0.005

_PLACEHOLDER = re.compile(r":(\w+)")
_Write = tuple[Transaction[Any], asyncio.Future[Any]]


class _Connection(sqlite3.Connection):
    def __init__(self, path: Path) -> None:
        super().__init__(path, isolation_level=None, check_same_thread=False)
        self._path = path
        self.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0;"
            f"PRAGMA cache_size = -1000; PRAGMA journal_size_limit = {2 * LONGEST_LOG_PAGES * 4096};"
            # Some builds would overwrite every deleted page with zeros.
            "PRAGMA secure_delete = FAST;"
        )
        self._execute = self.cursor().execute

    def rows(self, query: str, values: tuple[Values, ...]) -> list[Row]:
        sql, in_order = _with_positions(query)
        try:
            return [row for each in values for row in self._execute(sql, in_order(each))]
        except sqlite3.DatabaseError as error:
            raise self.translated(error) from None

    def translated(self, error: Exception) -> Exception:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            with suppress(OSError, sqlite3.Error):
                damage_marker(self._path).touch()
                self.execute("PRAGMA shrink_memory")  # a bad page would stay in the cache after the disk has recovered
            return StorageUnavailable(f"The store is damaged: {error}")
        return StorageUnavailable(str(error)) if type(error) is sqlite3.OperationalError else error


class SqliteDatabase:
    def __init__(self, path: Path, tasks: TaskGroup, exits: ExitStack) -> None:
        self.tasks = tasks
        self._loop = asyncio.get_running_loop()
        self._writer, self._checkpointer, *self._scanners = (
            exits.enter_context(closing(_Connection(path))) for _ in range(2 + SCANS_AT_ONCE)
        )
        self._writer.execute(VERSION_QUERY).fetchall()  # A first read creates the log.
        # SQLite would wait for a lock by putting the thread to sleep, and with it the event loop.
        self._writer.execute("PRAGMA busy_timeout = 0").fetchall()
        self._log = exits.enter_context(open(f"{path}-wal", "rb")).fileno()  # noqa: SIM115
        # These threads are the database's own, so that no node's work can crowd out a flush.
        self._scan_threads = exits.enter_context(ThreadPoolExecutor(SCANS_AT_ONCE, "sqlite-scan"))
        self._log_threads = exits.enter_context(ThreadPoolExecutor(2, "sqlite-log"))
        self._writes: asyncio.Queue[_Write] = asyncio.Queue()
        self._flushes: asyncio.Queue[asyncio.Future[None]] = asyncio.Queue()
        self._may_commit = asyncio.Event()
        self._may_commit.set()
        for chore in (self._commit_forever, self._flush_forever, self._checkpoint_forever):
            tasks.start_soon(chore)

    @classmethod
    @asynccontextmanager
    async def open(cls, home: Path) -> AsyncIterator[Self]:
        await migrate(path := home / DATABASE_FILE)
        with ExitStack() as exits:
            async with background_tasks() as tasks:
                yield cls(path, tasks, exits)

    async def write(self, work: Transaction[T], *, flush: bool = False) -> T:
        done: asyncio.Future[T] = self._loop.create_future()
        self._writes.put_nowait((work, done))
        result = await done
        if flush:
            self._flushes.put_nowait(flushed := self._loop.create_future())
            await flushed
        return result

    async def write_batched(
        self, work: Batch[Item, T], execution_id: int, item: Item, *, flush: bool = False, one_query: bool = False
    ) -> T:
        def alone(session: Session) -> Any:
            return work(session, [item])

        results: list[T] = await self.write(alone, flush=flush)
        return results[0]

    async def read(self, query: str, *values: Values) -> list[Row]:
        """It is also the `Session` of writes. It never suspends, so nothing else runs inside a transaction."""
        return self._writer.rows(query, values)

    async def scan(self, query: str, *values: Values) -> list[Row]:
        def in_thread() -> list[Row]:
            connection = self._scanners.pop()
            try:
                return connection.rows(query, values)
            finally:
                self._scanners.append(connection)

        return await self._loop.run_in_executor(self._scan_threads, in_thread)

    async def _commit_forever(self) -> None:
        while True:
            writes = await _all_of(self._writes)
            await self._may_commit.wait()
            await self._commit(writes)

    async def _commit(self, writes: list[_Write]) -> None:
        outcomes: list[Any]
        try:
            await self._begin()
            outcomes = [await work(self.read) for work, _ in writes]
            self._writer.execute("COMMIT")
        except Exception as error:
            self._writer.rollback()
            if len(writes) > 1 and not _is_locked(error):  # one's failure must not fail the others
                for write in writes:
                    await self._commit([write])
                return
            outcomes = [self._writer.translated(error)] * len(writes)
        for (_, done), outcome in zip(writes, outcomes, strict=True):
            resolve(done, outcome)

    async def _begin(self) -> None:
        deadline = time.monotonic() + LOCK_WAIT_S
        while not self._writer.in_transaction:
            try:
                self._writer.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if not _is_locked(error) or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(LOCK_POLL_S)

    async def _flush_forever(self) -> None:
        while True:
            flushes, failure = await _all_of(self._flushes), None
            try:
                await self._loop.run_in_executor(self._log_threads, os.fsync, self._log)
            except OSError as error:
                failure = error
            for flushed in flushes:
                resolve(flushed, failure)

    async def _checkpoint_forever(self) -> None:
        seen = 0
        while True:
            await asyncio.sleep(CHECKPOINT_INTERVAL_S)
            # On a full disk the log keeps the data, and the next write reports the trouble.
            with suppress(sqlite3.Error):
                if (pages := await self._checkpoint()) > LONGEST_LOG_PAGES and pages != seen:
                    await self._restart_log(pages)
                seen = pages

    async def _restart_log(self, pages: int) -> None:
        """Most of it is copied while writes go on, so that they wait only for the rest."""
        for _ in range(CHECKPOINTS_TO_CATCH_UP):
            before, pages = pages, await self._checkpoint()
            if pages - before < SHORT_CHECKPOINT_PAGES:
                break
        self._may_commit.clear()
        try:
            await self._checkpoint()
        finally:
            self._may_commit.set()

    async def _checkpoint(self) -> int:
        """Returns the length of the log in pages."""
        [(_, pages, _)] = await self._loop.run_in_executor(
            self._log_threads, lambda: self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        )
        return int(pages)


async def migrate(path: Path) -> None:
    """Create the file, or bring it to this release's schema."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.touch(0o600)
    with closing(sqlite3.connect(path)) as connection:
        if not path.stat().st_size:  # it can be chosen only before the first page is written
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
        versioned = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall()
        version = int(connection.execute(VERSION_QUERY).fetchone()[0]) if versioned else 0
    await ensure_schema(version, f"sqlite:///{quote(str(path))}")


@cache
def _with_positions(query: str) -> tuple[str, Callable[[Values], tuple[Any, ...]]]:
    """The query's SQL, and what puts its values in order. Binding by name would take a tenth of a write's time."""
    sql = load_queries("sqlite3")[0][query]
    names = _PLACEHOLDER.findall(sql)
    in_order = itemgetter(*names) if len(names) > 1 else lambda values: tuple(values[name] for name in names)
    return _PLACEHOLDER.sub("?", sql), in_order


async def _all_of(queue: asyncio.Queue[T]) -> list[T]:
    return [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]


def _is_locked(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
