"""The first schema."""

import sqlalchemy as sql
from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text

revision = "1"
down_revision = None

# On SQLite only a key declared as INTEGER is the row's own id, and needs no index.
Id = BigInteger().with_variant(Integer(), "sqlite")
FINAL = "'success', 'error', 'canceled', 'crashed'"
KEEP_FINAL_STATUS = {
    "sqlite": [
        """CREATE TRIGGER keep_final_status BEFORE UPDATE ON executions WHEN OLD.finished_at IS NOT NULL
        BEGIN SELECT RAISE(ABORT, 'a finished execution cannot change'); END"""
    ],
    "postgresql": [
        """CREATE FUNCTION keep_final_status() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE EXCEPTION 'a finished execution cannot change'; END $$""",
        """CREATE TRIGGER keep_final_status BEFORE UPDATE ON executions FOR EACH ROW
        WHEN (OLD.finished_at IS NOT NULL) EXECUTE FUNCTION keep_final_status()""",
    ],
}


def upgrade() -> None:
    _create_workflow_tables()
    _create_execution_tables()
    _create_files_table()
    op.create_table("schedule_ticks", _key("schedule"), Column("tick", BigInteger, nullable=False))
    op.create_table("counters", _key("name"), Column("value", BigInteger, nullable=False))
    op.execute("INSERT INTO counters (name, value) VALUES ('execution_id', 0)")
    if op.get_bind().dialect.name == "postgresql":
        _tune_postgresql()


def _create_workflow_tables() -> None:
    op.create_table(
        "workflow_versions",
        _key("version"),
        *(Column(name, Text, nullable=False) for name in ("tenant", "workflow_id", "name")),
        Column("used_at", BigInteger, nullable=False),
        Column("export", LargeBinary, nullable=False),
    )
    op.create_table("live_workflows", _key("tenant"), _key("workflow_id"), Column("version", Text, nullable=False))
    owner = (_key(name) for name in ("tenant", "workflow_id", "name"))
    op.create_table("node_memory", *owner, Column("content", LargeBinary, nullable=False))
    op.create_table("static_data", _key("tenant"), _key("workflow_id"), Column("data", LargeBinary, nullable=False))


def _create_execution_tables() -> None:
    op.create_table(
        "executions",
        Column("id", Id, primary_key=True, autoincrement=False),
        *(Column(name, Text, nullable=False) for name in ("tenant", "workflow_id", "version", "mode", "status")),
        Column("created_at", BigInteger, nullable=False),
        *(Column(name, BigInteger) for name in ("started_at", "finished_at", "wake_at")),
        *(Column(name, Text) for name in ("last_node", "error")),
        *(Column(name, BigInteger) for name in ("retry_of", "family", "parent_id")),
        Column("parent_call", Text),
        Column("awaited_child", BigInteger),
        *(Column(name, Text) for name in ("responder", "effect_node")),
        Column("fence", Integer, nullable=False),
        Column("lease_until", BigInteger),
        Column("claims_without_progress", Integer, nullable=False),
        Column("state", LargeBinary, nullable=False),
        sql.CheckConstraint(
            f"CASE WHEN finished_at IS NULL THEN status IN ('new', 'running', 'waiting') ELSE status IN ({FINAL}) END",
            name="finished_means_final",
        ),
    )
    for statement in KEEP_FINAL_STATUS[op.get_bind().dialect.name]:
        op.execute(statement)
    for column in ("tenant", "workflow_id", "status"):
        op.create_index(f"executions_by_{column}", "executions", [column, "id"])
    _index_where_set("executions_by_wake_at", ["wake_at"])
    _index_where_set("executions_by_family", ["family"])
    # A call of a sub-workflow starts one child, however often the calling node is run again.
    _index_where_set("one_child_per_call", ["parent_id", "parent_call"], unique=True)
    op.create_table(
        "node_runs",
        Column("execution_id", BigInteger, primary_key=True, autoincrement=False),
        Column("position", Integer, primary_key=True, autoincrement=False),
        Column("node", Text, nullable=False),
        *(Column(name, LargeBinary, nullable=False) for name in ("item_counts", "summary")),
        # Last, so that SQLite reads the other columns without touching the items.
        Column("ports", LargeBinary),
    )
    op.create_table(
        "resume_calls",
        Column("execution_id", BigInteger, primary_key=True, autoincrement=False),
        _key("node"),
        # Null once the execution has taken the call in.
        Column("ports", LargeBinary),
    )
    pending = sql.text("ports IS NOT NULL")
    op.create_index(
        "one_pending_call",
        "resume_calls",
        ["execution_id"],
        unique=True,
        sqlite_where=pending,
        postgresql_where=pending,
    )


def _create_files_table() -> None:
    """It stays empty on SQLite, whose store keeps files in a folder."""
    op.create_table(
        "files",
        _key("file_id"),
        Column("position", BigInteger, primary_key=True, autoincrement=False),
        Column("tenant", Text, nullable=False),
        *(Column(name, BigInteger, nullable=False) for name in ("family", "stored_at")),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_index("files_by_family", "files", ["family", "tenant", "stored_at"])


def _tune_postgresql() -> None:
    # Most files are compressed already.
    op.execute("ALTER TABLE files ALTER content SET STORAGE EXTERNAL")
    # Each change of status leaves a dead entry in the index that finds unfinished executions. By default, a large
    # table would collect hundreds of thousands before a vacuum.
    op.execute("ALTER TABLE executions SET (autovacuum_vacuum_scale_factor = 0.01, vacuum_index_cleanup = on)")


def _key(name: str) -> Column[str]:
    return Column(name, Text, primary_key=True)


def _index_where_set(name: str, columns: list[str], *, unique: bool = False) -> None:
    is_set = sql.text(f"{columns[0]} IS NOT NULL")
    op.create_index(name, "executions", columns, unique=unique, sqlite_where=is_set, postgresql_where=is_set)
