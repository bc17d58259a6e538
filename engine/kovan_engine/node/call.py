"""One run of one node, as its type sees it: its inputs, the loop over them, and what it may ask of the engine.

`each` is the loop over items that applies continue-on-fail and lets other executions take turns. Nodes that work on
whole columns for speed, such as If and Switch, keep a `NodeError` in a failed item's place and pass it to `tolerate`.
"""

import asyncio
import os
from collections.abc import Callable, Coroutine, Sequence
from functools import cached_property
from time import monotonic
from types import CoroutineType
from typing import Any, Self, TypeVar

from kovan_common.tasks.requester import Language
from kovan_common.view.custom_data import set_custom_data
from kovan_common.view.queries import TaskView
from kovan_engine.errors import NodeError
from kovan_engine.model.credentials import Credential
from kovan_engine.model.definition import Definition
from kovan_engine.model.files import descriptor_of
from kovan_engine.model.items import Fields, Item, Items, Outputs, error_item, paired_to_position
from kovan_engine.model.run import Entry, NodeHistory, Run, Source, Step, Suspension
from kovan_engine.model.tokens import tokens_in
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.node.frame import Frame, compute
from kovan_engine.node.services import NodeServices, Services
from kovan_engine.node.tasks import Program, run_task

T = TypeVar("T")
Made = Item | Items | None  # of one input item

TURN_S = 0.01  # how long one execution may keep the event loop
_ITEMS_BETWEEN_CLOCK_READS = 64
MAX_DEPTH = 1000  # of nested sub-workflows


class Call:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._items: Items | None = None
        self.workflow = frame.workflow
        self.node = frame.node
        self.services: NodeServices = frame.services
        self.notes = frame.notes  # further keys of the node's recorded run
        self.failed_items: dict[int, str] = {}  # the messages of the failures that were tolerated, by index
        self.run_index = frame.step.run_index
        # Each input as its sender recorded it, so with the sender's pairing. Cheaper than `items` for reading.
        self.received = frame.received
        # What `$json` and `$input` read. `executeOnce` does not cut it.
        self.main_input = frame.step.main_input or 0
        self.main_items = frame.step.inputs[self.main_input]
        self.count = len(frame.received[self.main_input])

    @classmethod
    def outside(cls, workflow: Definition, run: Run, services: Services, name: str, items: Items) -> Self:
        """A call that is no step of the run, for evaluating a trigger's own parameters on `items`."""
        return cls(Frame(workflow, run, services, Step(Entry(name, [], items), 0, [items], 0)))

    @classmethod
    def of_waiting(cls, workflow: Definition, run: Run, services: Services) -> Self:
        """That of the node at which the run waits, with the input that it had. It is no step of the run either."""
        entry = run.stack[-1]
        inputs = [run.items_from(source) if source else [] for source in entry.sources]
        inputs = inputs if entry.items is None else [entry.items, *inputs[1:]]
        step = Step(entry, len(run.run_data.get(entry.node, ())), inputs or [[{"json": {}}]], 0)
        return cls(Frame(workflow, run, services, step))

    @property
    def items(self) -> Items:
        """Input 0, each item paired to its position: ready to be passed on."""
        if self._items is None:
            self._items = paired_to_position(self.received[0])
        return self._items

    @property
    def fields(self) -> list[Fields]:
        """The `json` of each item of input 0."""
        return [item["json"] for item in self.received[0]]

    def input(self, index: int) -> Items:
        """Any input, paired likewise. Empty if nothing came there."""
        if index == 0:
            return self.items
        return paired_to_position(self.received[index], index) if index < len(self.received) else []

    @property
    def source(self) -> dict[str, Any] | None:
        """The node, output and run that input 0 came from, as the record writes them."""
        return next(iter(self.sources), None)

    @property
    def sources(self) -> list[dict[str, Any] | None]:
        return [source.record() if source else None for source in self._frame.step.entry.sources]

    @property
    def execution_id(self) -> str:
        return self._frame.run.id

    @property
    def static_data(self) -> dict[str, Any]:
        """The workflow's. Change it only through `set_static_data`."""
        return self._frame.run.static_data

    def set_static_data(self, data: dict[str, Any]) -> None:
        self._frame.run.static_data, self._frame.run.static_data_changed = data, True

    async def refresh_static_data(self, *, to_change: bool) -> None:
        """For a node whose parameters do not name static data: call it before reading that, and before a change."""
        if self._frame.listener:
            await self._frame.listener.before_static_data(to_change)

    @property
    def was_given_items(self) -> bool:
        """False for a trigger that was started with none, and so has one empty item."""
        entry = self._frame.step.entry
        return bool(entry.sources) or entry.items is not None

    @property
    def waiting_url(self) -> str:
        """Where calls wake the execution, without a signature."""
        return f"{self.services.base_url}{self._frame.services.waiting_prefix}/{self.execution_id}"

    @property
    def link_key(self) -> str:
        run = self._frame.run
        run.link_key = run.link_key or os.urandom(32).hex()
        return run.link_key

    def add_custom_data(self, data: dict[str, str]) -> None:
        for key, value in data.items():
            set_custom_data(self._frame.run.custom_data, key, value, strict=False)

    @property
    def history(self) -> NodeHistory:
        """This node's earlier runs in the execution."""
        return NodeHistory(self._frame.run, self.node.name)

    def history_of(self, name: str) -> NodeHistory:
        """Another node's runs so far."""
        return NodeHistory(self._frame.run, name)

    @property
    def context(self) -> dict[str, Any]:
        """JSON values that last between this node's runs, and that expressions read as `$(name).context`."""
        return self._frame.run.context.setdefault(f"node:{self.node.name}", {})

    @property
    def state(self) -> dict[str, Any]:
        """Like `context`, but private. Both are stored after every node, so keep them small."""
        return self._frame.run.context.setdefault(f"state:{self.node.name}", {})

    @property
    def continue_on_fail(self) -> bool:
        return self.node.continues_after_item_error

    @property
    def mode(self) -> str:
        """How the execution was started, in n8n's words: manual, webhook, trigger and so on."""
        return self._frame.run.mode

    @property
    def timezone(self) -> str:
        return self.workflow.timezone or self._frame.services.timezone

    def credential(self, kind: str) -> Credential:
        """The credential of this type that is attached to the node."""
        return self.services.credentials.for_node(self.node.name, self.node.credentials, kind)

    async def each(
        self, work: Callable[[int], Coroutine[Any, Any, T] | T], *, after: Sequence[Any] = (), tolerant: bool = True
    ) -> list[T | NodeError]:
        """`work(index)` for one item after another, with pauses for other executions. It may be async.

        A `NodeError` fails the node at that item or, if the node continues, stands in the place of that item's result.
        `after` is such a list from an earlier stage: an item that failed there fails here, without a call of `work`.
        Without `tolerant` the first failure is the whole node's, even if it continues, as in n8n's oldest nodes.
        """
        results: list[Any] = []
        turn_ends = monotonic() + TURN_S
        for index in range(self.count):
            try:
                if after and isinstance(after[index], NodeError):
                    raise after[index].with_traceback(None)  # items may share one error, whose traceback would grow
                result = work(index)
                if type(result) is CoroutineType:
                    results.append(await result)
                else:
                    results.append(result)
                    if index % _ITEMS_BETWEEN_CLOCK_READS:
                        continue
            except NodeError as error:
                self.tolerate(error, index, tolerant=tolerant)
                results.append(error)
            if monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = monotonic() + TURN_S
        return results

    async def map_items(
        self,
        work: Callable[[int], Coroutine[Any, Any, Made] | Made],
        *,
        after: Sequence[Any] = (),
        failed: Callable[[str, int], Made] = error_item,
        tolerant: bool = True,
    ) -> Items:
        """`each`, for work that makes items. `failed(message, index)` makes those that stand for a failed one."""
        results: list[Any] = await self.each(work, after=after, tolerant=tolerant)
        if set(map(type, results)) == {dict}:
            return results
        items: Items = []
        for index, result in enumerate(results):
            made = failed(result.message, index) if isinstance(result, NodeError) else result
            if isinstance(made, dict):
                items.append(made)
            elif made:
                items += made
        return items

    def tolerate(self, error: NodeError, index: int, *, tolerant: bool = True) -> str:
        """An item failed. Return the message for its error item if the node continues, else fail the node."""
        if tolerant and self.continue_on_fail:
            self.failed_items[index] = error.message
            return error.message
        if error.item is None:
            error.item = index
        raise error

    async def compute(self, work: Callable[[], T], size: int | None = None) -> T:
        """Do work that cannot pause, such as a sort: in a thread if `size` (by default, the items) is large."""
        return await compute(work, sum(map(len, self.received)) if size is None else size)

    async def read_file(self, index: int, name: str) -> bytes:
        return await self.services.files.read(descriptor_of(self.received[0][index], name, index))

    async def before_effect(self) -> None:
        """Say that the node is about to do something outside the execution, which a recovery must not repeat."""
        await self._frame.before_effect()

    async def store_step(self) -> None:
        """Say that `state` covers every effect so far. After a crash, the node is then run again instead of failing."""
        await self._frame.after_step()

    def for_sub_node(self, name: str, replacing: tuple[int, Item] | None = None) -> "Call":
        """The call of a node that is attached to this one. It has the same input, but for one item if `replacing`."""
        inputs = list(self._frame.step.inputs)
        if replacing:
            index, item = replacing
            inputs[self.main_input] = [*self.main_items[:index], item, *self.main_items[index + 1 :]]
        return Call(self._frame.for_sub_node(name, inputs))

    def without_secrets(self) -> "Call":
        """For expressions that the workflow's author did not write: no `$env`, `$vars` or other nodes' parameters."""
        frame = self._frame.for_sub_node(self.node.name, self._frame.step.inputs)
        frame.hides_secrets = True
        return Call(frame)

    def with_only(self, item: Item) -> "Call":
        """For a tool, which works on what a model gave it. Its expressions are evaluated on the call with all items."""
        inputs = [[item] if index == self.main_input else [] for index in range(len(self.received))]
        return Call(self._frame.for_sub_node(self.node.name, inputs))

    def record_sub_run(
        self,
        name: str,
        *,
        parent: str,
        connection: str,
        started_ms: int,
        duration_ms: float,
        inputs: Outputs,
        outputs: Outputs,
        error: NodeError | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        """Add one use of a sub-node to the record. `connection` is the kind by which it is attached to `parent`."""
        frame, run = self._frame, self._frame.run
        if frame.listener:
            frame.listener.check_outputs(outputs)
        node_run = {
            "startTime": started_ms,
            "executionIndex": len(run.node_runs),
            "executionTime": duration_ms,
            "executionStatus": "error" if error else "success",
            "source": [Source(parent, 0, len(run.run_data.get(parent, ()))).record()],
            "connection": connection,
            "inputOverride": {"main": inputs},
            "data": {"main": outputs},
        }
        is_model = connection == "ai_languageModel" and outputs and outputs[0]
        tokens = tokens_in(outputs[0][0]["json"]) if is_model else None  # so that a page adds them up without items
        extras = {"error": error and error.record(name), "metadata": metadata, "tokens": tokens and list(tokens)}
        run.add(name, node_run | {key: value for key, value in extras.items() if value})

    def hide_from_readers(self, secrets: set[str]) -> None:
        """Later nodes still get these texts, but no record or page of the execution shows them."""
        self._frame.run.add_secrets(secrets)

    async def recall(self, key: str) -> str | None:
        """What an execution of this workflow last stored with `remember`."""
        return await self._frame.services.memory.read(self._frame.run, key)

    async def remember(self, key: str, old: str | None, new: str) -> bool:
        """Store `new` unless another execution has replaced `old` meanwhile, and say whether it was stored."""
        await self.before_effect()  # a node that is run again after a crash would take its own write for an old one
        return await self._frame.services.memory.swap(self._frame.run, key, old, new)

    async def start_child(self, workflow: Definition, node: str, items: Items, *, wait: bool, index: int) -> Run | None:
        """See `Children.start`. A type that calls this sets `starts_children`."""
        if self._frame.run.depth >= MAX_DEPTH:
            raise NodeError(f"Sub-workflows are nested more than {MAX_DEPTH} deep. Look for one that calls itself.")
        return await self.services.children.start(self._frame.run, workflow, node, items, wait=wait, index=index)

    def rewrite_sent(self, pair: dict[str, int], fields: Fields) -> None:
        """Change an input item in its sender's record, as n8n's Compare Datasets does. Pinned data is left alone."""
        recorded = self._frame.step.inputs[pair.get("input", 0)]
        if not any(recorded is pins for pins in self.workflow.pins.values()):
            recorded[pair["item"]] = recorded[pair["item"]] | {"json": fields}

    def hint(self, kind: str, message: str) -> None:
        """Explain something in the record's reasons."""
        self.notes.setdefault("hints", []).append({"kind": kind, "message": message})

    def suspend(
        self, *, until: float | None = None, webhook: dict[str, Any] | None = None, child: str | None = None
    ) -> None:
        """Make the execution wait once this node returns. It goes on with the node type's `resume`."""
        self._frame.run.suspension = Suspension(self.node.name, until, webhook, child)

    @cached_property
    def view(self) -> TaskView:
        """What expressions may know: other nodes, paired items, static data."""
        frame = self._frame
        return TaskView(frame.data_response(frame.step.inputs), self.workflow.view_graph, frame.traces)

    async def run_code(self, language: Language, settings: dict[str, Any], items: Items) -> Any:
        """Run a task with n8n's task settings in the sandbox, and return its result unchecked."""
        return await run_task(self._frame, language, settings, items)

    async def run_program(self, program: Program, arguments: Any, items: Items | None = None) -> Any:
        """Run one of the engine's own JavaScript programs in the sandbox. Raises `NodeError`.

        Its input is the node's main input unless `items` are given; `[]` saves sending it.
        """
        settings = {"nodeMode": "program", "code": program.name, "additionalProperties": arguments}
        settings["workflowMode"] = self.mode
        if items is None:
            items = paired_to_position(self.main_items, self.main_input)
        return await self.run_code("javascript", settings, items)

    async def run_jobs(self, program: Program, jobs: Sequence[Fields | NodeError], **shared: Any) -> list[Any]:
        """Have a program that is made with `jobs.js` do a job for each item, all in one task.

        Each answer is a value, `UNDEFINED` or a `NodeError`. A job that is a `NodeError` already stays one.
        """
        sent = [job for job in jobs if not isinstance(job, NodeError)]
        if not sent:
            return list(jobs)
        # What all jobs have in common, such as their options, is sent once.
        shared |= {name: value for name, value in sent[0].items() if all(j.get(name, UNDEFINED) is value for j in sent)}
        varying = [{name: value for name, value in job.items() if name not in shared} for job in sent]
        answers = (
            NodeError(answer["error"], answer.get("remedy")) if "error" in answer else answer.get("value", UNDEFINED)
            for answer in await self.run_program(program, {"shared": shared, "jobs": varying}, [])
        )
        return [job if isinstance(job, NodeError) else next(answers) for job in jobs]
