"""Numbered retries, a lock on static data, sub-workflows that are kept only for their parents, and quotas."""

from pathlib import Path

import sqlalchemy as sql
from alembic import op
from sqlalchemy import BigInteger, Column, Text

from kovan_engine.hosting.storage.migrations.counting import keep_counting

revision = "2"
down_revision = "1"

# What a row of each table adds to its tenant's bytes and backlog, and the columns on which that depends. The constant
# stands for the other columns and the indexes.
COUNTED = {
    "executions": (
        "400 + length({row}.state) + {row}.node_run_bytes",
        "CASE WHEN {row}.status = 'new' AND {row}.started_at IS NULL THEN 1 ELSE 0 END",
        "status, state, node_run_bytes",
    ),
    "family_files": ("{row}.bytes", "0", "bytes"),
}


def upgrade() -> None:
    op.execute("ALTER TABLE executions RENAME COLUMN fence TO fencing_token")
    op.add_column("static_data", Column("holder", BigInteger))
    op.create_table("unsaved_children", _key("parent_id"), _key("execution_id"))
    execution_id = Column("execution_id", BigInteger, nullable=False, unique=True)
    op.create_table("retries", _key("first_try"), _key("number"), execution_id)
    # Retries that ran side by side, or succeeded twice, get numbers like any others.
    op.execute(
        """INSERT INTO retries (first_try, number, execution_id)
        WITH RECURSIVE found AS MATERIALIZED (SELECT id, retry_of FROM executions WHERE retry_of IS NOT NULL),
        tries (first_try, id) AS (
            SELECT retry_of, id FROM found WHERE retry_of NOT IN (SELECT id FROM found)
            UNION ALL SELECT first_try, found.id FROM tries JOIN found ON retry_of = tries.id
        ) SELECT first_try, ROW_NUMBER() OVER (PARTITION BY first_try ORDER BY id), id FROM tries"""
    )
    # Until now, an execution's `error` was stored with any secret in it. A finished row cannot be changed.
    op.execute("INSERT INTO counters SELECT 'last_unredacted_id', value FROM counters WHERE name = 'execution_id'")
    # Every kill used to count. Above four, the count now means kills that the execution is blamed for.
    op.execute(
        "UPDATE executions SET claims_without_progress = 4 WHERE claims_without_progress > 4 AND finished_at IS NULL"
    )
    on_postgresql = op.get_bind().dialect.name == "postgresql"
    _let_finished_executions_lose_items(on_postgresql)
    _create_quota_tables()
    _count_what_is_stored(on_postgresql)
    for table, terms in COUNTED.items():
        keep_counting(table, *terms)
    if on_postgresql:
        # By default, a fifth of a table must be dead before its space is reused or given back.
        soon = "autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_scale_factor = 0.02"
        for table in ("node_runs", "files"):
            op.execute(f"ALTER TABLE {table} SET ({soon})")


def _let_finished_executions_lose_items(on_postgresql: bool) -> None:
    columns = (column["name"] for column in sql.inspect(op.get_bind()).get_columns("executions"))
    final = ", ".join(name for name in columns if name != "state")
    op.execute(f"DROP TRIGGER keep_final_status {'ON executions' if on_postgresql else ''}")
    refuse = "BEGIN SELECT RAISE(ABORT, 'a finished execution cannot change'); END"
    op.execute(
        f"""CREATE TRIGGER keep_final_status BEFORE UPDATE OF {final} ON executions FOR EACH ROW
        WHEN (OLD.finished_at IS NOT NULL) {"EXECUTE FUNCTION keep_final_status()" if on_postgresql else refuse}"""
    )


def _create_quota_tables() -> None:
    def create(name: str, *columns: Column[int]) -> None:
        op.create_table(name, Column("tenant", Text, primary_key=True), *columns, sqlite_with_rowid=False)

    op.add_column("executions", _count("node_run_bytes"))
    create("quotas", _count("most_bytes"), _count("most_backlog"))
    # A tenant's usage is the sum of its rows. On PostgreSQL each connection has its own, so none waits for another.
    create("tenant_usage", _key("writer"), _count("bytes"), _count("backlog"))
    create("family_files", _key("family"), _count("bytes"))
    # Families whose sub-workflows may detach no more.
    op.create_table("stopped_families", _key("family"), Column("reason", Text, nullable=False))
    op.execute("INSERT INTO counters (name, value) VALUES ('probed_at', 0)")


def _count_what_is_stored(on_postgresql: bool) -> None:
    op.execute(
        """UPDATE executions SET node_run_bytes = (
            SELECT COALESCE(SUM(60 + length(summary) + COALESCE(length(ports), 0)), 0)
            FROM node_runs WHERE execution_id = id
        )"""
    )
    op.execute("CREATE INDEX large_executions ON executions (tenant, node_run_bytes) WHERE node_run_bytes > 100000")
    op.execute(
        "INSERT INTO family_files SELECT tenant, family, SUM(length(content)) FROM files GROUP BY tenant, family"
    )
    if not on_postgresql:
        insert = sql.text("INSERT INTO family_files VALUES (:tenant, :family, :bytes)")
        for folder in Path(str(op.get_bind().engine.url.database)).parent.glob("files/*/*/"):
            if folder.name.isdecimal():
                size = sum(path.stat().st_size for path in folder.iterdir())
                op.get_bind().execute(insert, {"tenant": folder.parent.name, "family": int(folder.name), "bytes": size})
    rows = " UNION ALL ".join(
        f"SELECT tenant, {size} AS bytes, {backlog} AS backlog FROM {table}".format(row=table)
        for table, (size, backlog, _) in COUNTED.items()
    )
    op.execute(
        f"INSERT INTO tenant_usage SELECT tenant, 0, SUM(bytes), SUM(backlog) FROM ({rows}) AS rows GROUP BY tenant"
    )
    op.execute(f"INSERT INTO quotas SELECT tenant, {2**62}, {2**62} FROM tenant_usage")  # until now, no limit


def _count(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default=sql.text("0"))


def _key(name: str) -> Column[int]:
    return Column(name, BigInteger, primary_key=True, autoincrement=False)
