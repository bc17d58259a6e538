"""The schema's version, and the way to it.

Alembic and SQLAlchemy would add a half to the server's memory, so they run in a child, and only when there is work.
"""

import asyncio
import sys
from asyncio.subprocess import PIPE

SCHEMA_VERSION = 9
DATABASE_FILE = "kovan.sqlite"
VERSION_QUERY = "SELECT version_num FROM alembic_version"


class SchemaError(Exception):
    """The database cannot be brought to this release's schema."""


async def ensure_schema(found_version: int, target: str) -> None:
    """Migrate the database (see `migrations.__main__`), if it is behind. An empty one has version 0."""
    if found_version > SCHEMA_VERSION:
        raise SchemaError(
            f"The database has schema version {found_version}, and this kovan knows only up to {SCHEMA_VERSION}. "
            "Run the newer kovan that wrote it."
        )
    if found_version < SCHEMA_VERSION:
        command = (sys.executable, "-P", "-m", "kovan_engine.hosting.storage.migrations")
        child = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stderr=PIPE)
        _, complaint = await child.communicate(target.encode())
        if child.returncode:
            raise SchemaError(f"The database could not be migrated, and is unchanged:\n{complaint.decode()[-1500:]}")
