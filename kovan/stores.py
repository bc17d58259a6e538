"""Opens the store that the settings name."""

import fcntl
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from kovan.errors import UsageError
from kovan.settings.folders import home_of
from kovan.settings.queue import postgres_address
from kovan.settings.variables import Variables
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.files import FILES_FOLDER, FolderStorage, TableStorage
from kovan_engine.hosting.storage.postgres.address import PostgresAddress, Use
from kovan_engine.hosting.storage.schema import DATABASE_FILE, SchemaError
from kovan_engine.hosting.storage.sqlite import SqliteDatabase
from kovan_engine.hosting.storage.sqlite_file import SqliteFile
from kovan_engine.hosting.storage.store import Store


@asynccontextmanager
async def open_store(home: Path, postgres: PostgresAddress | None = None, use: Use = "visit") -> AsyncIterator[Store]:
    async with AsyncExitStack() as stack:
        yield await (_on_postgres(stack, postgres, use) if postgres else _on_sqlite(stack, home, use))


def open_served_store() -> AbstractAsyncContextManager[Store]:
    """For a command that works on what `kovan serve` has stored. It makes no new SQLite store."""
    home, postgres = home_of(Variables()), postgres_address(Variables())
    return open_store(home if postgres else require_sqlite_store(home), postgres)


def require_sqlite_store(home: Path) -> Path:
    if not (home / DATABASE_FILE).exists():
        raise UsageError(f"No executions are stored in {home}. Set KOVAN_HOME as it is for `kovan serve`.")
    return home


@contextmanager
def needing_queue_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as missing:
        raise UsageError(f"PostgreSQL and queue mode need {missing.name}. Install kovan's extra `queue`.") from None


async def _on_sqlite(stack: AsyncExitStack, home: Path, use: Use) -> Store:
    try:
        if use == "alone":
            stack.enter_context(_sole_use_of(home))
        database = await stack.enter_async_context(SqliteDatabase.open(home))
        return Store(database, FolderStorage(home / FILES_FOLDER), SqliteFile(home / DATABASE_FILE))
    except (SchemaError, OSError, sqlite3.DatabaseError) as error:
        raise UsageError(f"The store in {home} cannot be opened. {error}") from None


async def _on_postgres(stack: AsyncExitStack, address: PostgresAddress, use: Use) -> Store:
    with needing_queue_extra():
        import asyncpg

        from kovan_engine.hosting.storage.postgres.database import PostgresDatabase
        from kovan_engine.hosting.storage.postgres.primary import InUse
    try:
        database = await stack.enter_async_context(PostgresDatabase.open(address, use))
        await database.migrate()
    except InUse:
        raise UsageError(
            f"Another `kovan serve` or worker is using {address}. To share it, all need EXECUTIONS_MODE=queue."
        ) from None
    except (SchemaError, StorageUnavailable, OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise UsageError(
            f"PostgreSQL at {address} cannot be used: {str(error) or type(error).__name__}\nCheck DB_POSTGRESDB_*."
        ) from None
    return Store(database, TableStorage(database))


@contextmanager
def _sole_use_of(home: Path) -> Iterator[None]:
    home.mkdir(0o700, parents=True, exist_ok=True)
    with (home / "serve.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another `kovan serve` is using {home}. Stop it, or set another KOVAN_HOME.") from None
        yield
