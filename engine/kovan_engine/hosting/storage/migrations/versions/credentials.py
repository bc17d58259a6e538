"""Credentials, and the tokens that they gain while they are used. Both are encrypted."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.create_table(
        "credentials",
        Column("tenant", Text, primary_key=True),
        Column("id", Text, primary_key=True),
        Column("type", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("encrypted", LargeBinary, nullable=False),
    )
    op.create_table(
        "credential_renewals",
        Column("tenant", Text, primary_key=True),
        Column("revision", Text, primary_key=True),
        Column("encrypted", LargeBinary),
        Column("version", BigInteger, nullable=False),
        Column("holder", Text, nullable=False),
        Column("lease_until", BigInteger, nullable=False),
    )
    # One row, which tells a process whether its key is the one that the others use.
    op.create_table(
        "credential_key",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("fingerprint", Text, nullable=False),
    )
    op.execute("INSERT INTO counters (name, value) VALUES ('credential_changes', 0)")
