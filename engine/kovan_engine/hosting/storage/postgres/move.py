"""Copies a SQLite store into an empty PostgreSQL one, as one transaction."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import asyncpg

from kovan_engine.hosting.storage.postgres.database import PostgresDatabase
from kovan_engine.hosting.storage.postgres.files import file_rows
from kovan_engine.hosting.storage.records import now_ms
from kovan_engine.hosting.storage.store import DATABASE_FILE

FILE_COLUMNS = ("tenant", "family", "file_id", "position", "stored_at", "content")


class NotEmpty(Exception):
    """The target has executions or workflows' state of its own."""


async def copy_store(home: Path, target: PostgresDatabase) -> dict[str, int]:
    """Both must be at this release's schema, and unused. Returns the number of rows copied into each table."""
    copied = {}
    with closing(sqlite3.connect(home / DATABASE_FILE)) as source:
        found = source.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        tables = [name for (name,) in found if name not in ("alembic_version", "files")]
        async with target.connection() as connection, connection.transaction():
            await connection.execute(
                "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
            )
            await _require_empty(connection)
            await connection.execute(f"TRUNCATE {', '.join(tables)}")
            for table in tables:
                rows = source.execute(f"SELECT * FROM {table}")
                columns = [column[0] for column in rows.description]
                copied[table] = await _copy(connection, table, columns, rows)
            copied["files"] = await _copy(connection, "files", list(FILE_COLUMNS), _file_pieces(home / "files"))
            await connection.execute("UPDATE executions SET status = 'new' WHERE status = 'running'")
            await connection.execute(f"ANALYZE {', '.join(copied)}", timeout=2**20)
    return copied


async def _require_empty(connection: asyncpg.Connection) -> None:
    for table in ("executions", "static_data", "node_memory", "files"):
        if await connection.fetchval(f"SELECT EXISTS (SELECT FROM {table})"):
            raise NotEmpty(table)


async def _copy(connection: asyncpg.Connection, table: str, columns: list[str], rows: Iterator[object]) -> int:
    status = await connection.copy_records_to_table(table, records=rows, columns=columns, timeout=2**20)
    return int(status.split()[-1])


def _file_pieces(root: Path) -> Iterator[list[object]]:
    for path in root.glob("*/*/*"):
        tenant, family, name = path.parts[-3:]
        if family.isdecimal():
            for row in file_rows(tenant, int(family), f"{family}/{name}", path.read_bytes(), now_ms()):
                yield [row[column] for column in FILE_COLUMNS]
