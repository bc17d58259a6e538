"""Move the SQLite store in KOVAN_HOME to the PostgreSQL database that DB_POSTGRESDB_* name.

Stop `kovan serve` first. Executions keep their ids, so resume URLs stay valid. Waiting and unfinished executions,
files, static data, schedule ticks and stored credentials go along; the credentials keep their key. It happens as a
whole or not at all, and only into an empty store.

The SQLite file is then renamed, so that no server runs its executions a second time. Nothing is deleted.
"""

import argparse
import asyncio
import os
from pathlib import Path

from kovan.errors import UsageError
from kovan.settings.folders import home_of
from kovan.settings.queue import postgres_address
from kovan.settings.variables import Variables
from kovan.stores import needing_queue_extra, open_store, require_sqlite_store
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.postgres.address import PostgresAddress
from kovan_engine.hosting.storage.schema import DATABASE_FILE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def main(options: argparse.Namespace) -> int:
    variables = Variables(os.environ | {"DB_TYPE": "postgresdb"})
    home, address = home_of(variables), postgres_address(variables)
    assert address
    require_sqlite_store(home)
    try:
        copied = asyncio.run(_copy(home, address))
    except StorageUnavailable as error:
        raise UsageError(f"The move was cut off, and the SQLite store is unchanged. {error}") from None
    for path in sorted(home.glob(f"{DATABASE_FILE}*")):  # with its log, should a reader have kept that
        path.rename(path.with_name(f"moved-{path.name}"))
    print(f"Moved {copied['executions']} executions to {address}. From now on, set DB_TYPE=postgresdb.")
    print(f"When all is well, delete {home / f'moved-{DATABASE_FILE}'} and {home / 'files'}.")
    return 0


async def _copy(home: Path, address: PostgresAddress) -> dict[str, int]:
    with needing_queue_extra():
        from kovan_engine.hosting.storage.postgres.copying import NotEmpty, copy_from_sqlite
        from kovan_engine.hosting.storage.postgres.database import PostgresDatabase

    async with open_store(home, None, "alone"), open_store(home, address, "alone") as target:
        assert isinstance(target.database, PostgresDatabase)
        try:
            return await copy_from_sqlite(home, target.database)
        except NotEmpty as table:
            raise UsageError(
                f"Nothing was moved: {address} has rows in `{table}` already. Name an empty database or schema."
            ) from None
