"""What the host of an execution hears of it."""

from kovan_engine.model.items import Outputs
from kovan_engine.model.run import NodeRun, Run
from kovan_engine.node import NodeType


class Hooks:
    """Override what you need. The run can be stored in any hook, and an exception from one leaves `execute`."""

    async def workflow_before(self, run: Run) -> None:
        """The run starts, or a stored one goes on."""

    async def node_before(self, run: Run, node: NodeType) -> None:
        """A node is about to run. Its retries do not call this again."""

    async def before_effect(self, run: Run, node: NodeType) -> None:
        """The running node is about to act outside the execution: a type with `has_effects`, or code's HTTP call."""

    async def after_step(self, run: Run, node: NodeType) -> None:
        """The running node's state covers all its effects so far, so a stored run could go on from here."""

    async def before_static_data(self, run: Run, to_change: bool) -> None:
        """The running node is about to read or change static data, though its parameters do not name any."""

    def node_broke(self, error: Exception) -> None:
        """A node has raised what no node should. Unless this raises, the node fails as with a `NodeError`."""

    def check_outputs(self, run: Run, outputs: Outputs) -> None:
        """These are about to be recorded. A `NodeError` fails the node and the run, whatever the node's `onError`."""

    async def node_after(self, run: Run, node: NodeType, node_run: NodeRun) -> None:
        """The run is recorded and its outputs are delivered. Not called for a node that gave no result."""

    async def workflow_after(self, run: Run) -> None:
        """The run has ended, or waits."""
