"""The sessions of people who are signed in to the pages."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_table(
        "page_sessions",
        Column("id", Text, primary_key=True),
        Column("tenant", Text, nullable=False),  # empty for the operator
        Column("expires_at", BigInteger, nullable=False),
    )
