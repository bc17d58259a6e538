"""Keeps a single server and a queue from using one database at once: each would take over the other's executions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg

from kovan_engine.hosting.storage.postgres.address import PostgresAddress

# A process that was just killed may not have been noticed yet.
WAIT_FOR_LOCK = "3s"


class InUse(Exception):
    pass


@asynccontextmanager
async def using(address: PostgresAddress, *, alone: bool) -> AsyncIterator[None]:
    """Raises `InUse`. It guards against a wrong setting, until PostgreSQL next restarts; fences do the rest."""
    connection = await asyncpg.connect(**address.connect_arguments())
    try:
        await connection.execute("SELECT set_config('lock_timeout', $1, false)", WAIT_FOR_LOCK)
        lock = "pg_advisory_lock" if alone else "pg_advisory_lock_shared"
        try:
            await connection.execute(f"SELECT {lock}(hashtext('kovan'), hashtext($1))", address.schema)
        except asyncpg.LockNotAvailableError:
            raise InUse from None
        yield
    finally:
        connection.terminate()
