"""Bring a database to the newest schema, in one transaction.

Standard input has the SQLAlchemy URL of a SQLite file, or a `PostgresAddress` as JSON. Several processes may start at
once: the others wait at the lock, and then find nothing to do.
"""

import asyncio
import sys
from pathlib import Path

import msgspec
import sqlalchemy
from alembic import command
from alembic.config import Config

from kovan_engine.hosting.storage.postgres.address import PostgresAddress


def upgrade(connection: sqlalchemy.Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")


def migrate_sqlite(url: str) -> None:
    engine = sqlalchemy.create_engine(url)
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")  # it takes effect only in an empty file
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        upgrade(connection)
    engine.dispose()


async def migrate_postgres(address: PostgresAddress) -> None:
    from sqlalchemy.ext.asyncio import create_async_engine

    engine = create_async_engine(
        "postgresql+asyncpg://", connect_args=address.connect_arguments(), isolation_level="READ COMMITTED"
    )
    async with engine.begin() as connection:
        await connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('kovan migrations'))")
        # Even with IF NOT EXISTS, creating needs a right that the user of a ready-made schema may lack.
        found = await connection.exec_driver_sql("SELECT 1 FROM pg_namespace WHERE nspname = $1", (address.schema,))
        if not found.first():
            await connection.exec_driver_sql(f"CREATE SCHEMA {address.quoted_schema}")
        await connection.exec_driver_sql(f"SET LOCAL search_path = {address.quoted_schema}")
        await connection.run_sync(upgrade)
    await engine.dispose()


if __name__ == "__main__":
    if (target := sys.stdin.read()).startswith("sqlite:"):
        migrate_sqlite(target)
    else:
        asyncio.run(migrate_postgres(msgspec.json.decode(target, type=PostgresAddress)))
