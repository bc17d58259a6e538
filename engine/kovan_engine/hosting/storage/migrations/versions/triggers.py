"""The state of integration packages' triggers, and the lease of the one server that drives them."""

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary, Text

revision = "7"
down_revision = "6"


def upgrade() -> None:
    op.create_table(
        "triggers",
        Column("tenant", Text, primary_key=True),
        Column("workflow_id", Text, primary_key=True),
        Column("node", Text, primary_key=True),
        Column("static_data", LargeBinary, nullable=False),
        # The workflow's version that can undo the registration with a vendor, and the rest of what that takes.
        Column("registered_version", Text),
        Column("registration", LargeBinary),
        Column("due_at", BigInteger),
        Column("problem", Text),
        Column("failing_since", BigInteger),
    )
    op.create_table(
        "leases",
        Column("name", Text, primary_key=True),
        Column("holder", Text, nullable=False),
        Column("lease_until", BigInteger, nullable=False),
    )
