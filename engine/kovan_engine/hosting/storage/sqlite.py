"""SQLite behind `Database`.

A commit to the write-ahead log costs less than a hop to a thread, so writes run on the event loop, and those of one
turn of the loop share a commit. Whatever waits for the disk (flushes, checkpoints, scans) runs in threads.
"""

import asyncio
import os
import sqlite3
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from kovan_engine.hosting.storage.database import Row, Session, Share, StorageUnavailable, T, Values, load_queries
from kovan_engine.hosting.storage.schema import VERSION_QUERY, ensure_schema

# A checkpoint flushes the log, so this also bounds what a power cut takes from commits that asked for no flush.
CHECKPOINT_INTERVAL_S = 0.5
# The log starts over only after a checkpoint that no write overtakes. Under steady load the writer must do that one.
WRITER_CHECKPOINT_PAGES = 16_000
SCANS_AT_ONCE = 3

_Write = tuple[Callable[[Session], Any], asyncio.Future[Any]]


class SqliteSession:
    def __init__(self, path: Path, queries: dict[str, str]) -> None:
        self._queries = queries
        self.connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self.connection.executescript(
            f"PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = {WRITER_CHECKPOINT_PAGES};"
            f"PRAGMA cache_size = -1000; PRAGMA journal_size_limit = {2 * WRITER_CHECKPOINT_PAGES * 4096};"
            # Some builds would overwrite every deleted page with zeros.
            "PRAGMA secure_delete = FAST;"
        )
        self.execute = self.connection.cursor().execute

    def rows(self, query: str, values: Values) -> list[Row]:
        return self.execute(self._queries[query], values).fetchall()

    def change(self, query: str, values: Values) -> int:
        return self.execute(self._queries[query], values).rowcount

    def many(self, query: str, values: Iterable[Values]) -> list[Row]:
        sql = self._queries[query]
        return [row for each in values for row in self.execute(sql, each)]


class SqliteDatabase:
    def __init__(self, path: Path) -> None:
        queries = load_queries("sqlite3")
        self._loop = asyncio.get_running_loop()
        self._session = SqliteSession(path, queries)
        self._scanners = [SqliteSession(path, queries) for _ in range(SCANS_AT_ONCE)]
        self._scan_threads = ThreadPoolExecutor(SCANS_AT_ONCE, "sqlite-scan")
        self._checkpointer, self._checkpoint_thread = SqliteSession(path, {}), ThreadPoolExecutor(1, "sqlite-log")
        self._session.execute(VERSION_QUERY).fetchall()  # A first read creates the log.
        self._log = os.open(f"{path}-wal", os.O_RDONLY)
        self._writes: list[_Write] = []
        self._flushes: list[asyncio.Future[None]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._checkpoints = asyncio.create_task(self._checkpoint_forever())

    @classmethod
    async def open(cls, path: Path) -> Self:
        """Open the file, creating or migrating it as needed."""
        path.touch(0o600)
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            versioned = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall()
            version = int(connection.execute(VERSION_QUERY).fetchone()[0]) if versioned else 0
        await ensure_schema(version, f"sqlite:///{quote(str(path))}")
        return cls(path)

    async def write(self, work: Callable[[Session], T], *, flush: bool = False, share: Share | None = None) -> T:
        done: asyncio.Future[T] = self._loop.create_future()
        if not self._writes:
            self._loop.call_soon(self._commit_pending)
        self._writes.append((work, done))
        result = await done
        if flush:
            self._flushes.append(flushed := self._loop.create_future())
            self._flusher = self._flusher or asyncio.create_task(self._flush_pending())
            await flushed
        return result

    async def read(self, work: Callable[[Session], T]) -> T:
        return work(self._session)

    async def scan(self, work: Callable[[Session], T]) -> T:
        return await self._loop.run_in_executor(self._scan_threads, self._scan, work)

    async def close(self) -> None:
        self._checkpoints.cancel()
        self._commit_pending()
        if self._flusher:
            await self._flusher
        self._scan_threads.shutdown(cancel_futures=True)
        self._checkpoint_thread.shutdown()
        os.close(self._log)
        for session in (*self._scanners, self._checkpointer, self._session):
            session.connection.close()

    def _scan(self, work: Callable[[Session], T]) -> T:
        session = self._scanners.pop()
        try:
            return work(session)
        finally:
            self._scanners.append(session)

    def _commit_pending(self) -> None:
        writes, self._writes = self._writes, []
        if writes:
            self._commit(writes)

    def _commit(self, writes: list[_Write]) -> None:
        session = self._session
        try:
            session.execute("BEGIN IMMEDIATE")
            results = [work(session) for work, _ in writes]
            session.execute("COMMIT")
        except Exception as error:
            session.connection.rollback()
            if len(writes) > 1:
                for write in writes:
                    self._commit([write])
            elif not writes[0][1].done():
                unavailable = isinstance(error, sqlite3.OperationalError)
                writes[0][1].set_exception(StorageUnavailable(str(error)) if unavailable else error)
            return
        for (_, done), result in zip(writes, results, strict=True):
            if not done.done():
                done.set_result(result)

    async def _flush_pending(self) -> None:
        while self._flushes:
            flushes, self._flushes = self._flushes, []
            failure = None
            try:
                await self._loop.run_in_executor(None, os.fsync, self._log)
            except OSError as error:
                failure = error
            for flushed in flushes:
                if not flushed.done():
                    flushed.set_exception(failure) if failure else flushed.set_result(None)
        self._flusher = None

    async def _checkpoint_forever(self) -> None:
        while True:
            await asyncio.sleep(CHECKPOINT_INTERVAL_S)
            await self._loop.run_in_executor(self._checkpoint_thread, self._checkpoint)

    def _checkpoint(self) -> None:
        # On a full disk the log keeps the data, and the next write reports the trouble.
        with suppress(sqlite3.OperationalError):
            self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
