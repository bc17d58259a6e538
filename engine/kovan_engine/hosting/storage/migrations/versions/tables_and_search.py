"""Data tables, and the index by which executions are searched."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary, Text, UniqueConstraint

from kovan_engine.hosting.storage.migrations.counting import keep_counting

revision = "4"
down_revision = "3"

AT_REST = "{row}.status NOT IN ('new', 'running')"
# It differs each time that an execution comes to rest, so indexing an earlier rest cannot tick off a later one.
REST = "2 * {row}.fencing_token + CASE WHEN {row}.finished_at IS NULL THEN 0 ELSE 1 END"


def upgrade() -> None:
    _create_data_tables()
    _create_search_index(op.get_bind().dialect.name == "postgresql")


def _create_data_tables() -> None:
    op.create_table(
        "data_tables",
        *_keys("table_key"),
        *_required(Text, "tenant", "table_id", "name"),
        *_required(LargeBinary, "columns"),
        *_required(BigInteger, "created_at", "updated_at", "revision", "row_count", "bytes"),
        UniqueConstraint("tenant", "table_id"),
        UniqueConstraint("tenant", "name"),
    )
    keep_counting("data_tables", "{row}.bytes", "0", "bytes")
    op.create_table(
        "data_rows", *_keys("table_key", "row_id"), *_required(BigInteger, "revision"), *_required(LargeBinary, "cells")
    )
    op.create_index("data_rows_by_revision", "data_rows", ["table_key", "revision"])
    op.create_table("data_cell_hashes", *_keys("table_key", "hash", "row_id"), sqlite_with_rowid=False)


def _create_search_index(on_postgresql: bool) -> None:
    op.create_table(
        "search_groups",
        *_keys("last_id", "checksum"),
        *_required(Text, "tenant"),
        *_required(BigInteger, "first_id", "first_start", "last_start"),
        *_required(LargeBinary, "ids", "hashes"),
    )
    keep_counting("search_groups", "length({row}.hashes)", "0", "hashes")
    op.create_table("unindexed_executions", *_keys("execution_id", "rest"), sqlite_with_rowid=False)
    stored = f"SELECT id, {REST} FROM executions WHERE {AT_REST}".format(row="executions")
    op.execute(f"INSERT INTO unindexed_executions {stored}")
    note = f"INSERT INTO unindexed_executions VALUES (NEW.id, {REST.format(row='NEW')}) ON CONFLICT DO NOTHING;"
    action = f"BEGIN {note} END"
    if on_postgresql:
        op.execute(
            f"CREATE FUNCTION note_unindexed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {note} RETURN NULL; END $$"
        )
        action = "EXECUTE FUNCTION note_unindexed()"
        # SQLite's name for it, so that one query serves both.
        op.execute(
            "CREATE FUNCTION instr(bytea, bytea) RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT position($2 IN $1)'"
        )
        op.execute("ALTER TABLE search_groups ALTER hashes SET STORAGE MAIN")  # every search reads them
    for name, event in (("insert", "INSERT"), ("update", "UPDATE OF status")):
        op.execute(
            f"""CREATE TRIGGER note_unindexed_on_{name} AFTER {event} ON executions FOR EACH ROW
            WHEN ({AT_REST.format(row="NEW")}) {action}"""
        )


def _keys(*names: str) -> list[Column[int]]:
    return [Column(name, BigInteger, primary_key=True, autoincrement=False) for name in names]


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]
