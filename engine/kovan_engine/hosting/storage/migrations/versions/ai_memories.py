"""The conversations and vector stores of AI workflows."""

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary, Text, UniqueConstraint

from kovan_engine.hosting.storage.migrations.counting import keep_counting

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.create_table(
        "ai_memories",
        Column("generation", BigInteger, primary_key=True, autoincrement=False),
        Column("tenant", Text, nullable=False),
        Column("name", Text),  # none once it is forgotten, while its entries are being deleted
        *(Column(name, BigInteger, nullable=False) for name in ("expires_at", "next_position", "entries", "bytes")),
        UniqueConstraint("tenant", "name"),
    )
    op.create_index("ai_memories_by_expiry", "ai_memories", ["expires_at"])
    op.create_table(
        "ai_memory_entries",
        *(Column(name, BigInteger, primary_key=True, autoincrement=False) for name in ("generation", "position")),
        Column("size", BigInteger, nullable=False),
        *(Column(name, LargeBinary, nullable=False) for name in ("content", "vector")),
    )
    op.create_table(
        "ai_memory_totals", Column("tenant", Text, primary_key=True), Column("bytes", BigInteger, nullable=False)
    )
    keep_counting("ai_memory_totals", "{row}.bytes", "0", "bytes")
