"""What the host of an execution provides, and what it hears."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kovan_engine.http.client import HttpClient
from kovan_engine.model.credentials import Credentials
from kovan_engine.model.files import FileStore
from kovan_engine.model.sizes import MAX_ITEMS
from kovan_engine.node.children import Children
from kovan_engine.node.memory import NodeMemory

if TYPE_CHECKING:
    from kovan_common.tasks.requester import Requester
    from kovan_engine.model.items import Outputs
    from kovan_engine.model.run import NodeRun, Run
    from kovan_engine.node.node_type import NodeType


@dataclass(slots=True, kw_only=True)
class Services:
    requester: Requester | None = None
    files: FileStore = field(default_factory=FileStore)
    http: HttpClient = field(default_factory=HttpClient)
    credentials: Credentials = field(default_factory=lambda: Credentials(None, {}))
    children: Children = field(default_factory=Children)
    memory: NodeMemory = field(default_factory=NodeMemory)
    respond: Callable[[Any], Awaitable[None]] | None = None  # answers the webhook call that started the execution
    timezone: str = "America/New_York"  # when the workflow names none
    variables: dict[str, Any] = field(default_factory=dict)  # $vars
    environment: dict[str, str] | None = None  # $env, which None blocks
    base_url: str = "http://localhost:5678/"
    waiting_prefix: str = "webhook-waiting"  # what follows `base_url` in a resume URL
    sign: Callable[[str], str] | None = None  # makes the signature of an execution's resume URL from its id
    # A cycle with no exit would otherwise fill the memory, with runs, or with ever more or ever larger items.
    max_node_runs: int = 1_000_000
    max_input_items: int = MAX_ITEMS
    max_node_output_mib: int = 256  # in loops, and for every node run if the host stores them
    max_stored_mib: int = 4096  # of all node runs together


class Hooks:
    """Override what you need. The run can be stored in any hook, and an exception from one leaves `execute`."""

    async def workflow_before(self, run: Run) -> None:
        """Also when a stored run goes on."""

    async def node_before(self, run: Run, node: NodeType) -> None:
        """Once, before all tries."""

    async def before_effect(self, run: Run, node: NodeType) -> None:
        """The running node is about to act outside the execution: a type with `has_effects`, or code's HTTP call."""

    def check_outputs(self, run: Run, outputs: Outputs) -> None:
        """These are about to be recorded. A `NodeError` fails the node and the run, whatever the node's `onError`."""

    async def node_after(self, run: Run, node: NodeType, node_run: NodeRun) -> None:
        """The run is recorded and its outputs are delivered. Not called for a node that gave no result."""

    async def workflow_after(self, run: Run) -> None:
        """The run has ended, or waits."""
