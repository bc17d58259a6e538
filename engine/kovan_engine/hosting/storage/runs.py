"""A run object as rows: one for each node run, with the items apart from the rest, and a small state."""

from collections.abc import Callable, Sequence
from typing import Any

from anyio import to_thread
from msgspec import Raw
from msgspec.structs import replace

from kovan_common import json_text
from kovan_engine.hosting.storage.executions import ExecutionStore
from kovan_engine.hosting.storage.records import Execution, NodeRun, Progress
from kovan_engine.hosting.storage.shared_items import (
    FullTexts,
    ItemIndex,
    Ports,
    decode_ports,
    is_shared,
    positions_named_in,
)
from kovan_engine.model.run import Run


class RunWriter:
    """Turns a growing run into rows. `encoded` has, by position, the JSON of outputs that are not written yet."""

    def __init__(self, run: Run) -> None:
        self.encoded: dict[int, bytes] = {}
        self._run = run
        self._index = ItemIndex(run)

    def progress(self, first_position: int = 0) -> Progress:
        """The run's state, and its node runs from `first_position` on."""
        run, rows = self._run, []
        for position, (node, node_run) in enumerate(run.node_runs[first_position:], first_position):
            summary, ports = node_run.copy(), None
            data = summary.pop("data", None)
            outputs = data["main"] if data else ()
            counts = [len(items or ()) for items in outputs]
            if data:
                ports = self._index.stored_form(position, self.encoded.pop(position, b"") or json_text.encode(outputs))
            rows.append(NodeRun(position, node, json_text.encode(counts), json_text.encode(summary), ports))
        if run.static_data or run.static_data_changed:  # it is the workflow's, and has a table of its own
            run = replace(run, static_data={}, static_data_changed=False)
        if (waiting := run.suspension) and waiting.node_run and "data" in waiting.node_run:
            outputs = waiting.node_run["data"]["main"]
            ports = self._index.shorten(len(run.node_runs), outputs, json_text.encode(outputs))
            run = replace(run, suspension=replace(waiting, node_run=waiting.node_run | {"data": {"main": Raw(ports)}}))
        return Progress(run.dump_state(), first_position, rows)


async def load_run(store: ExecutionStore, execution: Execution, state: bytes) -> Run:
    rows = () if execution.untouched else await store.node_runs(execution.id)
    decoded: dict[int, Ports] = {}
    last: dict[bytes, Ports] = {}
    for row in rows:
        if row.ports is not None:
            # Release 0.1 stored every node's outputs in full, and they are often those of the node before.
            last = {row.ports: last.get(row.ports) or decode_ports(row.ports, decoded)}
            decoded[row.position] = last[row.ports]
    return _restored(execution, state, rows, decoded.__getitem__, lambda stored: decode_ports(stored, decoded))


def restore_run(execution: Execution, state: bytes, rows: Sequence[NodeRun] = ()) -> Run:
    """To be shown: the outputs in `rows` stay JSON text."""
    texts = FullTexts({row.position: row.ports for row in rows if row.ports is not None})
    return _restored(execution, state, rows, lambda at: Raw(texts.at(at)), lambda stored: Raw(texts.of(stored)))


async def outputs_at(store: ExecutionStore, execution_id: int, position: int) -> bytes | None:
    """One node run's outputs as JSON, or None if it has none, or is gone."""
    stored, due = dict[int, bytes](), {position}
    while due:
        rows = await store.node_runs(execution_id, each := due.pop(), 1)
        if not rows or (ports := rows[0].ports) is None:
            return None
        stored[each] = ports
        if is_shared(ports):
            due |= await to_thread.run_sync(positions_named_in, ports) - stored.keys()
    return await to_thread.run_sync(FullTexts(stored).at, position)


def without_data(run: Run) -> Run:
    """What stays of an execution whose items are not kept."""
    bare = Run(format=run.format, id=run.id, mode=run.mode, status=run.status, error=run.error, redacted=run.redacted)
    bare.started_at, bare.stopped_at = run.started_at, run.stopped_at
    bare.resume_token = run.resume_token  # a form's sender still asks how it has ended
    bare.link_key = run.link_key
    return bare


def _restored(
    execution: Execution,
    state: bytes,
    rows: Sequence[NodeRun],
    ports_at: Callable[[int], Any],
    ports_of: Callable[[bytes], Any],
) -> Run:
    run = Run.load(state)
    for row in rows:
        node_run = json_text.decode(row.summary)
        if row.ports is not None:
            node_run["data"] = {"main": ports_at(row.position)}
        run.add(row.node, node_run)
    # A cancellation changes the row alone.
    if execution.status == "canceled" and run.status != "canceled":
        run.stop("canceled", {"name": "ExecutionCancelledError", "message": execution.error})
        run.stopped_at = (execution.finished_at or 0) / 1000
    data = run.suspension.node_run.get("data") if run.suspension and run.suspension.node_run else None
    if data and isinstance(data["main"], dict):
        data["main"] = ports_of(json_text.encode(data["main"])) if rows else []
    return run
