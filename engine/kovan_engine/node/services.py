"""What the host of an execution provides."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, NoReturn, Protocol, TypeVar

from kovan_common.tasks.requester import Requester
from kovan_engine.errors import NodeError
from kovan_engine.http.client import HttpClient
from kovan_engine.model.ai_memories import AiMemories, Lifetimes, UnstoredMemories
from kovan_engine.model.credentials import Credentials
from kovan_engine.model.definition import Definition
from kovan_engine.model.files import FileStore
from kovan_engine.model.items import Items
from kovan_engine.model.run import Run
from kovan_engine.model.sizes import MAX_ITEMS

if TYPE_CHECKING:  # few workflows have a table, and every start would pay for the import
    from kovan_engine.model.tables import Cells, Filter, Row, Table

W = TypeVar("W", bound=Definition)


class Children(Generic[W]):
    """How an execution starts others. A host with storage overrides every method."""

    async def find(self, workflow_id: str) -> W:
        """The stored workflow that an Execute Workflow node names."""
        raise NodeError(f"Workflow {workflow_id!r} does not exist.")

    async def start(
        self, caller: Run, workflow: W, node: str, items: Items, *, wait: bool, index: int = 0
    ) -> Run | None:
        """Run `workflow` from its trigger `node`. With `wait`, return the child once it has ended or is waiting.

        `index` tells apart the calls of one node run, so that a store can find the child again after a crash.
        """
        raise NotImplementedError

    async def fetch(self, execution_id: str) -> Run:
        """The ended child for which a caller was suspended."""
        raise NodeError(f"Execution {execution_id!r} does not exist.")


class UnstoredChildren(Children[W]):
    """For a host with no storage, which at most finds sub-workflows. `Execution` then runs them itself."""

    def __init__(self) -> None:
        self._ids = count(2)

    def new_id(self) -> str:
        return str(next(self._ids))

    def started(self, workflow: W, run: Run) -> None:
        """A sub-workflow, at any depth, is about to run."""


class NodeMemory:
    """Where a node keeps what it must still know in later executions of its workflow: here, in the run's static data.

    A host that runs executions side by side overrides it, so that they see each other's writes at once.
    """

    async def read(self, run: Run, key: str) -> str | None:
        text: str | None = run.static_data.get(key)
        return text

    async def swap(self, run: Run, key: str, old: str | None, new: str) -> bool:
        """Store `new` if what is stored is still `old`, and say whether it was."""
        run.static_data, run.static_data_changed = run.static_data | {key: new}, True
        return True


class DataTables(Protocol):
    """One tenant's data tables. Any method may raise `NodeError`."""

    tenant: str

    async def all(self) -> "list[Table]":
        """The last changed comes first."""

    async def get(self, by: str, text: str) -> "Table | None":
        """`by` is "id" or "name"."""

    async def create(self, table: "Table") -> "Table | None":
        """None if its name or its id is taken."""

    async def rename(self, table: "Table", name: str) -> bool:
        """False if the name is taken."""

    async def remove(self, table: "Table") -> None: ...

    async def clear(self, table: "Table") -> int:
        """Returns the number of rows that it had."""

    def select(self, table: "Table", wanted: "Filter") -> "AsyncIterator[list[Row]]":
        """In pages, in the order of their ids."""

    async def insert(self, table: "Table", rows: "list[Row]") -> "list[Row]":
        """Returns them with their system columns."""

    async def change(
        self, table: "Table", wanted: "Filter", cells: "Cells | None", *, or_insert: bool = False
    ) -> "list[Row]":
        """Set the cells of the rows that match, or with None delete those rows. Returns them."""


class Chunk(NamedTuple):
    """A part of a streamed reply. Each message of a node has a `begin`, its text in `item`s, and an `end`."""

    kind: Literal["begin", "item", "end", "error"]
    item: int  # the index of the input item that it answers
    content: str | None = None


def _no_tables() -> NoReturn:
    raise NodeError("This execution has no store, so it has no data tables.", "Pin the node's output.")


@dataclass(slots=True, kw_only=True)
class NodeServices:
    """The part of `Services` that node types use."""

    files: FileStore = field(default_factory=FileStore)
    http: HttpClient = field(default_factory=HttpClient)
    credentials: Credentials = field(default_factory=lambda: Credentials(None, {}))
    children: Children[Any] = field(default_factory=UnstoredChildren)
    requester: Requester | None = None
    base_url: str = "http://localhost:5678/"
    open_tables: Callable[[], AbstractAsyncContextManager[DataTables]] = _no_tables
    ai_memories: AiMemories = field(default_factory=UnstoredMemories)
    ai_lifetimes: Lifetimes = field(default_factory=Lifetimes)
    respond: Callable[[Any], Awaitable[None]] | None = None  # answers the webhook call that started the execution
    stream: Callable[[str, Sequence[Chunk]], Awaitable[None]] | None = None  # a node's chunks, if that call wants them


@dataclass(slots=True, kw_only=True)
class Services(NodeServices):
    memory: NodeMemory = field(default_factory=NodeMemory)
    timezone: str = "America/New_York"  # when the workflow names none
    variables: dict[str, Any] = field(default_factory=dict)  # $vars
    environment: dict[str, str] | None = None  # $env, which None blocks
    waiting_prefix: str = "webhook-waiting"  # what follows `base_url` in a resume URL
    form_waiting_prefix: str = "form-waiting"
    sign: Callable[[str], str] | None = None  # makes the signature of an execution's resume URL from its id
    # A cycle with no exit would otherwise fill the memory, with runs, or with ever more or ever larger items.
    max_node_runs: int = 1_000_000
    max_input_items: int = MAX_ITEMS
    max_node_output_mib: int = 256  # in loops, and for every node run if the host stores them
    max_stored_mib: int = 4096  # of all node runs together
