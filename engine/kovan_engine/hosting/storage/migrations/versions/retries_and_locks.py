"""Numbered retries, a lock on static data, and sub-workflows that are kept only for their parents."""

from alembic import op
from sqlalchemy import BigInteger, Column

revision = "2"
down_revision = "1"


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


def _key(name: str) -> Column[int]:
    return Column(name, BigInteger, primary_key=True, autoincrement=False)
