"""What the store holds. Times are milliseconds since 1970, and documents are JSON bytes."""

import time

from msgspec import Struct

FINAL_STATUSES = ("success", "error", "canceled", "crashed")
STATUSES = ("new", "running", "waiting", *FINAL_STATUSES)
NODE_RUN_OVERHEAD_BYTES = 60  # its small columns and its key
ERROR_CHARACTERS = 500


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def column_text(text: str) -> str:
    """Neither database takes a lone surrogate in a text column, and PostgreSQL takes no NUL."""
    return text[:ERROR_CHARACTERS].encode(errors="replace").decode().replace("\0", "")


class WorkflowVersion(Struct, frozen=True):
    """One exact export. Executions name it, so that they outlive the file and run where no folder is."""

    version: str
    tenant: str
    workflow_id: str
    name: str
    export: bytes


class Execution(Struct):
    """A row of `executions`, without the run's state. The fields are in the order of the columns."""

    id: int
    tenant: str
    workflow_id: str
    version: str
    mode: str
    status: str
    created_at: int
    started_at: int | None = None
    finished_at: int | None = None
    wake_at: int | None = None
    last_node: str | None = None
    error: str | None = None
    retry_of: int | None = None
    # The execution whose files this one shares: the first of its callers and of the tries before it.
    family: int | None = None
    parent_id: int | None = None
    # Which of the parent's calls this is. A parent that runs the calling node again finds its child by it.
    parent_call: str | None = None
    awaited_child: int | None = None
    # How to answer a webhook's caller who still waits: a `triggers.replies.Responder`, as JSON.
    responder: str | None = None
    # The node that was about to have an outside effect, and has not been seen to finish.
    effect_node: str | None = None
    # Grows with every claim, and a write must name the current one, so a process that lost its lease cannot write.
    # 0 means that the row is not stored yet.
    fencing_token: int = 0
    # On a `new` execution that has run before, it is the time since which it has been ready.
    lease_until: int | None = None
    claims_without_progress: int = 0  # see `executing.probation`
    node_run_bytes: int = 0  # what its node runs counted toward its tenant's quota when the row was read

    @property
    def finished(self) -> bool:
        return self.status in FINAL_STATUSES

    @property
    def untouched(self) -> bool:
        """Whether it was stored to start at its trigger, and nothing has been written since."""
        return self.last_node is None and self.retry_of is None and not self.finished


class LaterTry(Struct):
    id: int
    status: str


class RecentExecution(Struct):
    id: int
    status: str
    created_at: int
    took_ms: int | None


class NodeRunSummary(Struct):
    """A node run without its items. `item_counts` is a JSON list with a number for each output."""

    position: int
    node: str
    item_counts: bytes
    summary: bytes


class NodeRun(NodeRunSummary):
    ports: bytes | None


class Progress(Struct):
    """What one write adds to an execution. Its node runs start at `first_position`."""

    state: bytes
    first_position: int = 0
    node_runs: list[NodeRun] = []
    static_data: bytes | None = None  # written only while the execution holds its lock
    unlocks_static_data: bool = False
    # The Wait node whose resume call this progress has taken in.
    resumed_node: str | None = None
    # The execution has ended and is not to be saved. A parent that awaits it still gets to read its node runs.
    drops_node_runs: bool = False
    # The execution has ended, and may have had such children.
    drops_results_of_children: bool = False

    @property
    def node_run_bytes(self) -> int:
        size = 0
        for each in self.node_runs:
            size += NODE_RUN_OVERHEAD_BYTES + len(each.summary) + len(each.ports or b"")
        return size


class Submission(Struct):
    """An execution that is ready to be stored as `new`."""

    execution: Execution
    progress: Progress


class Ready(Struct, frozen=True):
    """An execution that is stored as `new`: someone must be told to run it."""

    id: int
    tenant: str


class ExecutionFilter(Struct):
    tenant: str | None = None
    workflow_id: str | None = None
    status: str | None = None
    before_id: int | None = None
    limit: int = 50
    # These are for `hosting.search`. Both times are included.
    text: str = ""
    started_after: int | None = None
    started_before: int | None = None

    @property
    def is_search(self) -> bool:
        return bool(self.text.strip()) or self.started_after is not None or self.started_before is not None
