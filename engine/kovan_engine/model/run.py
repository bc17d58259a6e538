"""The run object: all that an execution has done and has still to do.

It has two parts. `node_runs` only ever grows. The state refers to the items recorded there and copies none, so a
store can save progress by appending the new node runs and replacing the small state.
"""

import time
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, Protocol, Self

import msgspec

from kovan_common import json_text
from kovan_engine.errors import UnknownFormat
from kovan_engine.model.items import Items

FORMAT = 1

Status = Literal["new", "running", "waiting", "success", "error", "canceled", "crashed"]
NodeRun = dict[str, Any]


class Source(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One output of one recorded node run."""

    node: str
    output: int
    run: int

    def record(self) -> dict[str, Any]:
        return {"previousNode": self.node, "previousNodeOutput": self.output, "previousNodeRun": self.run}


class Entry(msgspec.Struct, array_like=True):
    """A node that is due to run, with a source for each input."""

    node: str
    sources: list[Source | None]
    items: Items | None = None  # input 0, when no node run holds it
    resumed: bool = False
    output: int = 0  # on which a trigger emits the items


class Step(NamedTuple):
    """An entry whose turn has come, with its inputs looked up."""

    entry: Entry
    run_index: int
    inputs: list[Items]
    main_input: int | None  # the one that expressions read; with none, the node gives no result


class Suspension(msgspec.Struct, omit_defaults=True):
    """What wakes a waiting run: the time `until`, a call of its resume URL, or the end of a child execution."""

    node: str
    until: float | None = None
    webhook: dict[str, Any] | None = None  # the Wait node's evaluated parameters
    child: str | None = None
    node_run: NodeRun | None = None


class Reason(msgspec.Struct):
    """Why an execution did something that often surprises."""

    kind: str
    node: str
    message: str
    run: int | None = None  # the first run of the node to which it applies
    times: int = 1


class _Startable(Protocol):
    """What a new run takes from its workflow."""

    static_data: dict[str, Any]
    pins: dict[str, Items]

    def start_node(self) -> str: ...


class Run(msgspec.Struct, omit_defaults=True, kw_only=True):
    format: int
    id: str
    mode: str
    status: Status = "new"
    started_at: float | None = None
    stopped_at: float | None = None
    stack: list[Entry] = []  # the next to run is the last
    waiting: dict[str, dict[int, list[Source | None]]] = {}  # join -> row number -> a source for each input
    context: dict[str, dict[str, Any]] = {}  # by "node:<name>"
    sent_back: tuple[str, int] | None = None  # the node and run that order v0 last put off, to notice an endless loop
    running: str | None = None  # the node that has started and is not yet recorded
    suspension: Suspension | None = None
    error: dict[str, Any] | None = None
    use_pins: bool = False
    custom_data: dict[str, str] = {}
    static_data: dict[str, Any] = {}  # replaced, never changed in place
    static_data_changed: bool = False
    resume_token: str | None = None
    link_key: str | None = None  # signs the links that nodes send out. No expression can read it
    # For hosts that show runs: secrets beyond those in the trigger's items, and an inherited redaction policy.
    secrets: list[str] = []
    redacted: bool = False
    retry_of: str | None = None
    depth: int = 0  # how many callers are above this execution
    reasons: list[Reason] = []
    stored_bytes: int = 0  # of all nodes' outputs, counted by a host that stores them

    node_runs: list[tuple[str, NodeRun]] = []  # in the order in which they ran
    run_data: dict[str, list[NodeRun]] = {}  # the same, by node

    @classmethod
    def start(
        cls,
        workflow: _Startable,
        items: Items | None = None,
        *,
        node: str | None = None,
        output: int = 0,
        **fields: Any,
    ) -> Self:
        """A new run whose trigger `node` emits `items`, else its pinned data, else one empty item.

        `fields` are others of this class, such as `id` and `mode`.
        """
        run = cls(**{"format": FORMAT, "id": "1", "mode": "manual", "static_data": workflow.static_data, **fields})
        run.use_pins = run.mode == "manual" and bool(workflow.pins)
        node = node or workflow.start_node()
        run.stack.append(Entry(node, [], items, output=output))
        return run

    @classmethod
    def load(cls, state: json_text.Bytes, node_runs: Iterable[tuple[str, NodeRun]] = ()) -> Self:
        """Rebuild a run from `dump()`, or from `dump_state()` and the node runs."""
        found = json_text.decode(state, _Header).format
        if found > FORMAT:
            raise UnknownFormat(found=found, known=FORMAT)
        run: Self = json_text.decode(state, cls)
        recorded, run.node_runs = [*run.node_runs, *node_runs], []
        for name, node_run in recorded:
            run.add(name, node_run)
        return run

    def dump(self) -> bytes:
        return json_text.encode(msgspec.structs.replace(self, run_data={}))

    def add_secrets(self, secrets: Collection[str]) -> None:
        if secrets:
            self.secrets = sorted({*self.secrets, *secrets})

    def dump_state(self) -> bytes:
        return json_text.encode(msgspec.structs.replace(self, run_data={}, node_runs=[]))

    def add(self, name: str, node_run: NodeRun) -> None:
        self.node_runs.append((name, node_run))
        self.run_data.setdefault(name, []).append(node_run)

    def resume(self, items: Items | None = None) -> None:
        """Make a waiting run ready for `execute`. `items`, from a webhook call, replace the waiting node's input."""
        entry = self.stack[-1]
        entry.resumed = True
        if items is not None:
            entry.items = items
        self.status, self.suspension, self.stopped_at = "running", None, None

    def retry(self, new_id: str) -> Self:
        """A new run that keeps the finished nodes' results and goes on from the node that failed or was cut off."""
        run = self.load(self.dump_state(), self.node_runs[:-1] if self.has_failed else self.node_runs)
        run.id, run.retry_of, run.mode, run.status = new_id, self.id, "retry", "new"
        run.started_at = run.stopped_at = run.running = run.suspension = run.sent_back = None
        if run.stack:
            run.error = None
        return run

    def stop(self, status: Status, error: dict[str, Any] | None = None) -> None:
        self.status, self.error, self.stopped_at = status, error, time.time()
        self.running = None
        if status != "waiting":
            self.suspension = None

    def items_from(self, source: Source) -> Items:
        """Empty if that run, or its output, does not exist."""
        try:
            items: Items = self.run_data[source.node][source.run]["data"]["main"][source.output]
        except LookupError:
            return []
        return items

    def inputs_of(self, node_run: NodeRun) -> list[Items]:
        """The items that a recorded node run received, by input."""
        if "inputOverride" in node_run:
            return list(node_run["inputOverride"]["main"])
        return [self.items_from(Source(*source.values())) if source else [] for source in node_run["source"]]

    @property
    def has_failed(self) -> bool:
        """Whether the last node run is a failure that stops the execution."""
        return bool(self.node_runs) and "data" not in self.node_runs[-1][1]

    @property
    def path(self) -> list[str]:
        """The nodes in the order in which they ran, without sub-nodes."""
        return [name for name, node_run in self.node_runs if "connection" not in node_run]

    @property
    def last_node(self) -> str | None:
        return self.node_runs[-1][0] if self.node_runs else None

    @property
    def output(self) -> Items:
        """The items of the last node run: its first output that has any."""
        last = self.node_runs[-1][1] if self.node_runs else {}
        outputs = last.get("data", {}).get("main", [])[: last.get("keptOutputs")]
        return next((items for items in outputs if items), [])

    def record(self) -> dict[str, Any]:
        """The execution in n8n's shape, with kovan's `reasons` beside it."""
        run_data, last, waiting = self.run_data, self.last_node, self.suspension
        if waiting and waiting.node_run:
            last = waiting.node
            run_data = {**run_data, last: [*run_data.get(last, ()), waiting.node_run]}
        run_data = {name: list(map(_by_connection, node_runs)) for name, node_runs in run_data.items()}
        result: dict[str, Any] = {"runData": run_data, "lastNodeExecuted": last}
        if self.error:
            result["error"] = self.error
        if self.custom_data:
            result["metadata"] = self.custom_data
        return {
            "id": self.id,
            "mode": self.mode,
            "status": self.status,
            "finished": self.status == "success",
            "retryOf": self.retry_of,
            "startedAt": _iso(self.started_at),
            "stoppedAt": _iso(self.stopped_at),
            "waitTill": _iso(waiting.until if waiting else None),
            "data": {"resultData": result},
            "reasons": [msgspec.structs.asdict(reason) for reason in self.reasons],
        }


class NodeHistory:
    """One node's part of a run."""

    def __init__(self, run: Run, name: str) -> None:
        self._run, self._name = run, name

    @property
    def context(self) -> dict[str, Any]:
        return self._run.context.get(f"node:{self._name}", {})

    @property
    def state(self) -> dict[str, Any]:
        return self._run.context.get(f"state:{self._name}", {})

    @property
    def node_runs(self) -> list[NodeRun]:
        return self._run.run_data.get(self._name, [])

    def inputs_of(self, node_run: NodeRun) -> list[Items]:
        return self._run.inputs_of(node_run)


class _Header(msgspec.Struct):
    format: int


def _by_connection(node_run: NodeRun) -> NodeRun:
    """A sub-node's items are kept under "main", as all others are. n8n names them by the kind of its connection."""
    if not (kind := node_run.get("connection")):
        return node_run
    return node_run | {key: {kind: node_run[key]["main"]} for key in ("inputOverride", "data") if key in node_run}


def _iso(moment: float | None) -> str | None:
    if moment is None:
        return None
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
