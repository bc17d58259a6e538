"""One run of one node, as the engine sees it. The node itself gets a `Call`, which shows only a part of this."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from kovan_common.bounded_log import BoundedLog
from kovan_common.tasks.node_host import node_data
from kovan_common.view.queries import Traces
from kovan_engine.errors import NodeError
from kovan_engine.model.definition import Definition
from kovan_engine.model.items import Items, Outputs
from kovan_engine.model.run import NodeHistory, Run, Step
from kovan_engine.node.services import Services

T = TypeVar("T")

_ITEMS_WORTH_A_THREAD = 5_000


async def compute(work: Callable[[], T], items: int) -> T:
    """Do work that cannot pause: in a thread if it is on many items, so that other executions go on."""
    return work() if items < _ITEMS_WORTH_A_THREAD else await asyncio.to_thread(work)


class Listener(Protocol):
    """Hears of a running node's progress. See `Hooks`."""

    def before_effect(self) -> Awaitable[None]: ...
    def after_step(self) -> Awaitable[None]: ...
    def before_static_data(self, to_change: bool) -> Awaitable[None]: ...
    def check_outputs(self, outputs: Outputs) -> None: ...


class Frame:
    def __init__(
        self,
        workflow: Definition,
        run: Run,
        services: Services,
        step: Step,
        listener: Listener | None = None,
        traces: Traces | None = None,
    ) -> None:
        self.workflow = workflow
        self.run = run
        self.services = services
        self.step = step
        self.node = workflow.nodes[step.entry.node]
        self.received = [items[:1] for items in step.inputs] if self.node.execute_once else step.inputs
        self.notes: dict[str, Any] = {}  # further keys of the node run: logs, runtime, hints, metadata
        self.log: BoundedLog[str] | None = None  # of all the node's tasks
        self.traces = traces
        self.hook_failure: Exception | None = None
        self.listener = listener
        self.hides_secrets = False  # from its expressions: `$env`, `$vars` and other nodes' parameters
        self._root: Frame | None = None  # never itself: that cycle would keep the run's items in memory after its end

    @property
    def root(self) -> "Frame":
        """For a sub-node, the frame of the node that the loop runs."""
        return self._root or self

    def for_sub_node(self, name: str, inputs: list[Items]) -> "Frame":
        step = self.step._replace(entry=replace(self.step.entry, node=name), inputs=inputs)
        frame = Frame(self.workflow, self.run, self.services, step, self.listener, self.traces)
        frame._root = self.root
        return frame

    async def before_effect(self) -> None:
        await self._tell(self.listener.before_effect if self.listener else None)

    async def after_step(self) -> None:
        await self._tell(self.listener.after_step if self.listener else None)

    async def _tell(self, hook: Callable[[], Awaitable[None]] | None) -> None:
        if hook and not self.root.hook_failure:
            try:
                await hook()
            except Exception as error:
                self.root.hook_failure = error  # user code could catch it, so it is kept for the loop to raise
        if self.root.hook_failure:
            raise NodeError("The execution's progress could not be stored.")

    def data_response(self, inputs: list[Items]) -> dict[str, Any]:
        """n8n's answer to a data request, made of live references, so its cost does not grow with the run."""
        workflow, run, services, name = self.workflow, self.run, self.services, self.node.name
        pins = workflow.pins if run.use_pins else None
        node, is_open = workflow.described_nodes[name], not self.hides_secrets
        nodes = workflow.described_nodes if is_open else workflow.nodes_without_secrets | {name: node}
        return node_data(
            workflow={**workflow.description, "nodes": nodes, "staticData": run.static_data, "pinData": pins},
            # A sub-node has no place in the graph, so it finds earlier nodes' items from its root's.
            node=node if self.root is self else node | {"name": self.root.node.name},
            inputs=inputs,
            sources=[source and source.record() for source in self.step.entry.sources],
            execution={
                "resumeToken": services.sign(run.id) if services.sign else run.resume_token,
                "executionData": {
                    "contextData": _WholeContexts(workflow, run) if workflow.reads_whole_contexts else run.context
                },
                "resultData": {"runData": run.run_data, "metadata": run.custom_data},
            },
            additional={
                "executionId": run.id,
                "variables": services.variables if is_open else {},
                "webhookWaitingBaseUrl": services.base_url + services.waiting_prefix,
                "formWaitingBaseUrl": services.base_url + services.form_waiting_prefix,
            },
            mode=run.mode,
            environment=services.environment if is_open else None,
            run_index=self.step.run_index,
        )


class _WholeContexts(Mapping[str, Any]):
    """Nodes' contexts, each built when it is read: that of Loop Over Items holds all the loop's input."""

    def __init__(self, workflow: Definition, run: Run) -> None:
        self._workflow, self._run = workflow, run

    def __getitem__(self, key: str) -> Any:
        name = key.removeprefix("node:")
        return self._workflow.whole_context(name, NodeHistory(self._run, name))

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._run.context if key.startswith("node:"))

    def __len__(self) -> int:
        return len(list(iter(self)))
