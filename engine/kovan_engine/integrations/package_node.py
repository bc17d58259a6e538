"""The node type behind every type of a package, and the running of tools for the nodes that have some.

Older agents call a tool in the middle of their job. From version 3 on, an agent ends its job with a *request* for tool
calls, and is entered again with their results. The progress is stored after each such *step*, so after a kill the node
goes on from there: it neither pays for a model's answer again, nor repeats a tool.
"""

import time
from functools import partial
from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.integrations import waiting
from kovan_engine.integrations.calls import Seat
from kovan_engine.integrations.cluster import Cluster
from kovan_engine.integrations.jobs import Answerers
from kovan_engine.integrations.member import Member
from kovan_engine.integrations.own_tools import run_own_tool
from kovan_engine.integrations.package_trigger import PackageTrigger
from kovan_engine.integrations.results import Action, Outcome, checked, checked_outputs
from kovan_engine.integrations.templates import tool_input
from kovan_engine.model import clock
from kovan_engine.model.items import Items, Outputs, paired_to_position
from kovan_engine.node import Call, Node

_TOOL = "ai_tool"


class PackageNode(Member):
    async def run(self, call: Call) -> Outputs | None:
        cluster = await Cluster(Seat(self, call, range(max(len(call.main_items), 1)), {}), self.package).gather()
        try:
            return await _Runner(cluster, self.package, is_durable=True).finish(call.items)
        except NodeError:
            call.state.clear()
            raise


def build(node: Node) -> Member:
    built = PackageNode(node)
    return PackageTrigger(node) if built.type.entry.trigger else built


async def perform_with_tools(root: Member, call: Call, operation: str, job: dict[str, Any]) -> Outcome:
    """A job other than running `root`, on one item, in which its tools may be called."""
    cluster = await Cluster(Seat(root, call, range(1), {}), root.package).gather()
    runner = _Runner(cluster, root.package, is_durable=False)
    return await cluster.perform(operation, job, call.items, {"tool.run": runner.answer_tool_call})


class _Runner:
    def __init__(self, cluster: Cluster, root_package: str, *, is_durable: bool, is_inner_call: bool = False) -> None:
        self._cluster = cluster
        self._call = cluster.seat.call
        self._root_package = root_package
        self._is_durable = is_durable
        self._is_inner_call = is_inner_call

    async def finish(self, items: Items) -> Outputs | None:
        call = self._call
        # Most nodes never make a request, and must not leave an empty state in the stored run.
        progress: dict[str, Any] = call.state if self._is_durable and call.workflow.attachments else {}
        later_inputs = [call.input(index) for index in range(1, len(call.received))] if self._is_durable else []
        link = partial(waiting.signed_link, call) if self._is_durable else waiting.refuse_link
        calls: Answerers = {"tool.run": self.answer_tool_call, "signedLink": link}
        while True:
            steps = await self._take_steps(progress) if progress else None
            job = {"laterInputs": later_inputs, "steps": steps, "isToolCall": self._is_inner_call}
            await call.before_effect()
            outcome = await self._cluster.perform("executeNode", job, items, calls)
            progress.clear()
            if not outcome.request:
                break
            progress.update(actions=outcome.request.actions, metadata=outcome.request.metadata, responses=[])
            await self._store_progress()
        if outcome.wait_till is not None:
            if not self._is_durable:
                await waiting.refuse_link()
            await waiting.suspend(self._cluster.seat.member, call, outcome.wait_till)
        return None if outcome.outputs is None else checked_outputs(outcome.outputs)

    async def _store_progress(self) -> None:
        if self._is_durable:
            await self._call.store_step()

    async def _take_steps(self, progress: dict[str, Any]) -> dict[str, Any]:
        for given in progress["actions"][len(progress["responses"]) :]:
            await self._call.before_effect()
            progress["responses"].append({"action": given, "data": await self._take_step(checked(given, Action))})
            await self._store_progress()
        return {"actionResponses": progress["responses"], "metadata": progress["metadata"]}

    async def _take_step(self, action: Action) -> dict[str, Any]:
        """The tool's run, in the shape of n8n's record. A failure is the model's to deal with."""
        member, indexes = self._cluster.tool(action.node_name), self._cluster.seat.indexes
        index = indexes[min(max(int(action.metadata.get("itemIndex") or 0), 0), len(indexes) - 1)]
        arguments = action.input if isinstance(action.input, dict) else {"input": action.input}
        own = self._call.main_items[index]["json"] if index < len(self._call.main_items) else {}
        item = {"json": (own if isinstance(own, dict) else {}) | arguments | {"toolCallId": action.id}}
        call = self._call.for_sub_node(action.node_name, replacing=(index, item))
        try:
            outputs = await self._run_tool(Seat(member, call, range(index, index + 1), tool_input(arguments)), item)
        except NodeError as error:
            if member.node.on_error == "stopWorkflow":
                raise
            failed = [[{"json": {"error": error.message}}]]
            return {"executionStatus": "error", "error": error.record(action.node_name), "data": {_TOOL: failed}}
        return {"executionStatus": "success", "data": {_TOOL: outputs}}

    async def answer_tool_call(self, parent: str, name: str, arguments: dict[str, Any]) -> list[Any]:
        """As in n8n, the tool's expressions then see the first of the agent's items."""
        member, first = self._cluster.tool(name), self._cluster.seat.indexes[:1]
        seat = Seat(member, self._call.for_sub_node(name), first, tool_input(arguments))
        items = next(iter(await self._run_tool(seat, {"json": arguments}, parent=parent)), [])
        if any(item.get("binary") for item in items) and not any(item["json"] for item in items):
            raise NodeError("The tool gave only a file, which a model cannot be given")
        return [item["json"] for item in items]

    async def _run_tool(self, seat: Seat, item: dict[str, Any], parent: str | None = None) -> Outputs:
        node, outputs, failure = seat.member.node, Outputs(), None
        for attempt in range(node.tries):
            if attempt:
                await clock.sleep(node.wait_between_tries_s)
            record = partial(self._record_tool_run, seat, parent or self._call.node.name, time.time())
            try:
                outputs = await self._try_tool(seat, item, is_inner_call=bool(parent))
            except NodeError as error:
                record([], failure := error)
            else:
                record(outputs, None)
                return outputs
        assert failure
        raise failure

    async def _try_tool(self, seat: Seat, item: dict[str, Any], *, is_inner_call: bool) -> Outputs:
        if own := seat.member.own_tool:
            return await run_own_tool(own, seat.call, seat.indexes, seat.variables, item)
        cluster = await Cluster(seat, self._root_package).gather()
        runner = _Runner(cluster, self._root_package, is_durable=False, is_inner_call=is_inner_call)
        return await runner.finish(paired_to_position([item])) or []

    def _record_tool_run(
        self, seat: Seat, parent: str, started: float, outputs: Outputs, error: NodeError | None
    ) -> None:
        self._call.record_sub_run(
            seat.member.node.name,
            parent=parent,
            connection=_TOOL,
            started_ms=int(started * 1000),
            duration_ms=round((time.time() - started) * 1000, 2),
            inputs=[[{"json": arguments} for arguments in seat.variables.values()]],
            outputs=outputs,
            error=error,
            metadata=seat.call.notes.get("metadata"),
        )
