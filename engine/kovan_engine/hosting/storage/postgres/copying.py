"""Copies a whole store from SQLite to PostgreSQL or back, as one transaction."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import asyncpg

from kovan_engine.hosting.storage.files import FILES_FOLDER, file_rows
from kovan_engine.hosting.storage.postgres.address import PostgresAddress
from kovan_engine.hosting.storage.postgres.database import PostgresDatabase
from kovan_engine.hosting.storage.schema import DATABASE_FILE, SCHEMA_VERSION, SchemaError
from kovan_engine.hosting.storage.sqlite import migrate

NO_TIMEOUTS = "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
FILE_COLUMNS = ("tenant", "family", "file_id", "position", "stored_at", "content")


class NotEmpty(Exception):
    """The target has executions or workflows' state of its own."""


async def copy_from_sqlite(home: Path, target: PostgresDatabase) -> dict[str, int]:
    """Both must be at this release's schema, and unused. Returns the number of rows copied into each table."""
    copied = {}
    with closing(sqlite3.connect(home / DATABASE_FILE)) as source:
        tables = _tables_of(source)
        async with target.connection() as connection, connection.transaction():
            await connection.execute(NO_TIMEOUTS)
            await _require_empty(connection)
            await connection.execute("TRUNCATE tenant_usage")
            for table in tables:
                await connection.execute(f"TRUNCATE {table}")  # only now: a trigger of an earlier table may fill it
                rows = source.execute(f"SELECT * FROM {table}")
                columns = [column[0] for column in rows.description]
                copied[table] = await _copy(connection, table, columns, rows)
            copied["files"] = await _copy(connection, "files", list(FILE_COLUMNS), _file_pieces(home / FILES_FOLDER))
            await connection.execute("UPDATE executions SET status = 'new' WHERE status = 'running'")
            await connection.execute(f"ANALYZE {', '.join(copied)}", timeout=2**20)
    return copied


async def copy_to_sqlite(address: PostgresAddress, home: Path) -> None:
    """One snapshot of a store that may be in use, into an empty folder."""
    async with PostgresDatabase.open(address) as source:
        if await source.schema_version() != SCHEMA_VERSION:
            raise SchemaError(f"{address} has no store of this release of kovan. For another release's, use pg_dump.")
        await migrate(home / DATABASE_FILE)
        with closing(sqlite3.connect(home / DATABASE_FILE)) as target, target:
            async with source.connection() as connection, connection.transaction(isolation="repeatable_read"):
                await connection.execute(NO_TIMEOUTS)
                for table in _tables_of(target):
                    target.execute(f"DELETE FROM {table}")
                    async for row in connection.cursor(f"SELECT * FROM {table}"):
                        target.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", tuple(row))
                pieces = "SELECT tenant, file_id, content FROM files ORDER BY file_id, position"
                async for tenant, file_id, content in connection.cursor(pieces, prefetch=4):
                    (path := home / FILES_FOLDER / tenant / file_id).parent.mkdir(parents=True, exist_ok=True)
                    with path.open("ab") as file:
                        file.write(content)


def _tables_of(store: sqlite3.Connection) -> list[str]:
    found = store.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
    # Triggers fill `tenant_usage` as the other tables are copied.
    return [name for (name,) in found if name not in ("alembic_version", "files", "tenant_usage")]


async def _require_empty(connection: asyncpg.Connection) -> None:
    for table in (
        "executions",
        "static_data",
        "node_memory",
        "triggers",
        "credentials",
        "credential_renewals",
        "files",
        "data_tables",
        "ai_memories",
    ):
        if await connection.fetchval(f"SELECT EXISTS (SELECT FROM {table})"):
            raise NotEmpty(table)


async def _copy(connection: asyncpg.Connection, table: str, columns: list[str], rows: Iterator[object]) -> int:
    status = await connection.copy_records_to_table(table, records=rows, columns=columns, timeout=2**20)
    return int(status.split()[-1])


def _file_pieces(root: Path) -> Iterator[list[object]]:
    for path in root.glob("*/*/*"):
        tenant, family, name = path.parts[-3:]
        if family.isdecimal():
            for row in file_rows(tenant, int(family), f"{family}/{name}", path.read_bytes()):
                yield [row[column] for column in FILE_COLUMNS]
