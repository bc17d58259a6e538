"""Opens the store that the settings name."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from kovan.errors import UsageError
from kovan_engine.storage.schema import SchemaError
from kovan_engine.storage.store import Store


@asynccontextmanager
async def open_store(home: Path) -> AsyncIterator[Store]:
    try:
        store = await Store.in_folder(home)
    except (SchemaError, OSError, sqlite3.DatabaseError) as error:
        raise UsageError(f"The store in {home} cannot be opened. {error}") from None
    try:
        yield store
    finally:
        await store.close()
