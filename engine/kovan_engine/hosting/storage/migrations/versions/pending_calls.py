"""An execution may hold two calls: an early one for a later Wait node, and the answer to the node where it waits."""

from alembic import op

revision = "8"
down_revision = "7"


def upgrade() -> None:
    op.drop_index("one_pending_call", "resume_calls")
