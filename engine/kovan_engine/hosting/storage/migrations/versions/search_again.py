"""The search index has another layout and other hashes, so it is emptied, and built again in the background."""

from alembic import op

from kovan_engine.hosting.storage.migrations.versions.tables_and_search import AT_REST, REST

revision = "9"
down_revision = "8"


def upgrade() -> None:
    op.execute("DELETE FROM search_groups")
    stored = f"SELECT id, {REST} FROM executions WHERE {AT_REST}".format(row="executions")
    op.execute(f"INSERT INTO unindexed_executions {stored} ON CONFLICT DO NOTHING")
