"""Copy the store into a new folder, while `kovan serve` and its workers go on.

The copy is one moment of the store that KOVAN_HOME, or DB_TYPE and DB_POSTGRESDB_*, name: executions, their files,
static data, schedule ticks and stored credentials. Workflow exports, files of credentials and the API's token are not
in it. Nor is the key of the stored credentials, which you must keep apart.

To restore, stop kovan and make a copy of the folder its KOVAN_HOME. For PostgreSQL, then run `kovan move-store`.
"""

import argparse
import asyncio
import sqlite3
from pathlib import Path

from kovan.errors import UsageError
from kovan.settings.encryption import KEY_FILE
from kovan.settings.folders import home_of
from kovan.settings.queue import postgres_address
from kovan.settings.variables import Variables
from kovan.stores import needing_queue_extra, require_sqlite_store
from kovan_engine.hosting.storage.backup import back_up_sqlite, whole_or_absent
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.schema import SchemaError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where the backup goes; it must be new or empty")


def main(options: argparse.Namespace) -> int:
    home, postgres, target = home_of(Variables()), postgres_address(Variables()), options.folder.resolve()
    try:
        if target.exists() and any(target.iterdir()):
            raise UsageError(f"{target} is not empty. Name a new folder for each backup.")
        with whole_or_absent(target) as folder:
            if postgres:
                with needing_queue_extra():
                    from kovan_engine.hosting.storage.postgres.copying import copy_to_sqlite
                asyncio.run(copy_to_sqlite(postgres, folder))
            else:
                back_up_sqlite(require_sqlite_store(home), folder)
    except (OSError, sqlite3.Error, StorageUnavailable, SchemaError) as error:
        raise UsageError(f"No backup was made. {error}") from None
    print(f"Backed up {postgres or home} to {target}.")
    if (home / KEY_FILE).exists():
        print(f"Its credentials are encrypted, and the key is not in it. Keep a copy of {home / KEY_FILE} elsewhere.")
    return 0
