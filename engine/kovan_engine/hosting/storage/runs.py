"""A run object as rows: one for each node run, with the items apart from the rest, and a small state."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from kovan_common import json_text
from kovan_engine.hosting.storage.executions import ExecutionStore
from kovan_engine.hosting.storage.records import Execution, NodeRun, Progress
from kovan_engine.model.run import Run


def progress_of(run: Run, first_position: int = 0, encoded: dict[int, bytes] | None = None) -> Progress:
    """The run's state, and its node runs from `first_position` on. Outputs in `encoded`, by position, are taken out."""
    rows = []
    for position, (node, node_run) in enumerate(run.node_runs[first_position:], first_position):
        summary = node_run.copy()
        data = summary.pop("data", None)
        outputs = data["main"] if data else ()
        counts = [len(items or ()) for items in outputs]
        ports = ((encoded and encoded.pop(position, None)) or json_text.encode(outputs)) if data else None
        rows.append(NodeRun(position, node, json_text.encode(counts), json_text.encode(summary), ports))
    if run.static_data or run.static_data_changed:  # it is the workflow's, and has a table of its own
        run = replace(run, static_data={}, static_data_changed=False)
    return Progress(run.dump_state(), first_position, rows)


async def load_run(store: ExecutionStore, execution: Execution, state: bytes) -> Run:
    return restore_run(execution, state, () if execution.untouched else await store.node_runs(execution.id))


def restore_run(
    execution: Execution,
    state: bytes,
    node_runs: Iterable[NodeRun] = (),
    read_ports: Callable[[bytes], Any] = json_text.decode,
) -> Run:
    run = Run.load(state, (_restore_node_run(row, read_ports) for row in node_runs))
    # A cancellation changes the row alone.
    if execution.status == "canceled" and run.status != "canceled":
        run.stop("canceled", {"name": "ExecutionCancelledError", "message": execution.error})
        run.stopped_at = (execution.finished_at or 0) / 1000
    return run


def _restore_node_run(row: NodeRun, read_ports: Callable[[bytes], Any]) -> tuple[str, dict[str, Any]]:
    node_run = json_text.decode(row.summary)
    if row.ports is not None:
        node_run["data"] = {"main": read_ports(row.ports)}
    return row.node, node_run


def without_data(run: Run) -> Run:
    """What stays of an execution whose items are not kept."""
    bare = Run(format=run.format, id=run.id, mode=run.mode, status=run.status, error=run.error, redacted=run.redacted)
    bare.started_at, bare.stopped_at = run.started_at, run.stopped_at
    return bare
