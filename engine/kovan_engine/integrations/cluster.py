"""One job for a node and the sub-nodes that are attached to it, such as an agent's model and memory.

They share a process, since they hand each other live objects. An ordinary node that serves as a tool is only described
there. When the model calls it, it gets a job of its own, and only then its credential.
"""

import hashlib
from typing import Any, Self, cast

from kovan_common import json_text
from kovan_engine.errors import NodeError
from kovan_engine.integrations import jobs
from kovan_engine.integrations.calls import Calls, Seat
from kovan_engine.integrations.member import Member
from kovan_engine.integrations.results import Failure, Outcome, SubRun, checked, checked_outputs
from kovan_engine.integrations.static_data import Scopes, with_changes
from kovan_engine.model.items import Items
from kovan_engine.workflow import Workflow


class Cluster:
    """`root_package` is that of the node which the engine's loop runs: this one, or the agent that calls it."""

    def __init__(self, seat: Seat, root_package: str) -> None:
        self.seat = seat
        self._call = call = seat.call
        self._workflow = cast(Workflow, call.workflow)
        self._root_package = root_package
        self._seats = {call.node.name: seat}
        self._offered: dict[str, Seat] = {}  # the tools that get jobs of their own
        self._static_data: Scopes = {}  # as the job last had it

    def tool(self, name: str) -> Member:
        if name == self._call.node.name or not (seat := self._seats.get(name) or self._offered.get(name)):
            raise NodeError(f"{name!r} is not a tool of this node")
        return seat.member

    async def perform(self, operation: str, job: dict[str, Any], items: Items, more_calls: jobs.Answerers) -> Outcome:
        """Raises the node's error, once its sub-nodes' runs are recorded."""
        call, own = self._call, self.seat.member
        packages = {seat.member.type.process_beside(self._root_package) for seat in self._seats.values()}
        calls = self._calls = Calls(call, packages | {own.package}, self._seats)
        members = {name: await self._described(seat, calls) for name, seat in self._seats.items()}
        for name, seat in self._offered.items():
            columns = await seat.member.templates_of_offer.columns(seat.call, seat.indexes, {})
            members[name] = seat.member.for_job | {"columns": columns}
        job = job | self._surroundings() | {"name": call.node.name, "members": members}
        encoded = await call.compute(lambda: json_text.encode(items), len(items))
        more_calls = {"staticData": self._read_static_data, **more_calls}
        try:
            answer = await jobs.perform(
                call.services, packages, operation, job, items=encoded, calls={**calls.table, **more_calls}
            )
            outcome: Outcome = checked(answer, Outcome)
            await self._keep(outcome, calls)
            if outcome.error:
                raise outcome.error.as_error()
            if call.continue_on_fail:
                calls.redact_failed_items(outcome.outputs or [])
        except NodeError as error:
            raise calls.redact(error) from None
        return outcome

    def redacted(self, failure: Failure) -> Failure:
        """Of one that the running job reports."""
        return Failure.of(self._calls.redact(failure.as_error()))

    async def gather(self) -> Self:
        """Find the sub-nodes, and theirs. Call it first."""
        call, due = self._call, [self._call.node.name]
        await self.seat.member.prepare_beside(call.services, self._root_package)
        while due:
            for name in self._workflow.senders_attached_to(due.pop()):
                member = self._workflow.types[name]
                if name in self._seats or member.node.disabled:
                    continue
                if not isinstance(member, Member):
                    raise NodeError(f"Node {name!r} cannot be a sub-node. Connect it to a main input.")
                await member.prepare_beside(call.services, self._root_package)
                seat = Seat(member, call.for_sub_node(name), self.seat.indexes, {})
                if member.prepared.tool_description is None:
                    self._seats[name] = seat
                    due.append(name)
                else:
                    self._offered[name] = seat
        return self

    async def _described(self, seat: Seat, calls: Calls) -> dict[str, Any]:
        member, nodes = seat.member, self._workflow.nodes
        templates = member.templates_of_tool_call if seat.variables else member.templates
        attached = {
            kind: [[name for name in senders if not nodes[name].disabled] for senders in inputs]
            for kind, inputs in self._workflow.attachments.get(member.node.name, {}).items()
        }
        return member.for_job | {
            "columns": await templates.columns(seat.call, seat.indexes, seat.variables),
            "credentials": await calls.credentials_of(seat),
            "attached": attached,
        }

    def _surroundings(self) -> dict[str, Any]:
        call, workflow, base_url = self._call, self._workflow, self._call.services.base_url
        about = {key: workflow.description[key] for key in ("id", "name", "active", "settings")}
        return {
            "workflow": about | {"timezone": call.timezone},
            "execution": {
                "id": call.execution_id,
                "mode": call.mode,
                "runIndex": call.run_index,
                "isStreaming": call.services.stream is not None,
                "sources": call.sources,
                "baseUrl": base_url,
                "instanceId": hashlib.sha256(base_url.encode()).hexdigest(),
            },
            "contexts": {f"node:{call.node.name}": call.context} if call.run_index else {},
        }

    async def _read_static_data(self) -> Scopes:
        await self._call.refresh_static_data(to_change=False)
        self._static_data = self._own_scopes(self._call.static_data)
        return self._static_data

    async def keep_static_data(self, changed: Scopes) -> None:
        """Take in the job's static data as it now is."""
        call, before, self._static_data = self._call, self._static_data, self._own_scopes(changed)
        if self._static_data != before:
            await call.refresh_static_data(to_change=True)
            call.set_static_data(with_changes(call.static_data, before, self._static_data))

    def _own_scopes(self, data: Scopes) -> Scopes:
        own = ("global", *(f"node:{name}" for name in self._seats))
        return {scope: data[scope] for scope in own if isinstance(data.get(scope), dict)}

    async def _keep(self, outcome: Outcome, calls: Calls) -> None:
        call = self._call
        for sub_run in outcome.sub_runs:
            self._record(sub_run, calls)
        if outcome.static_data is not None:
            await self.keep_static_data(outcome.static_data)
        if context := outcome.contexts.get(f"node:{call.node.name}"):
            call.context.update(context)
        call.add_custom_data(outcome.custom_data)
        for hint in outcome.hints:
            call.hint("node", hint)
        if outcome.metadata:
            call.notes.setdefault("metadata", {}).update(outcome.metadata)

    def _record(self, sub_run: SubRun, calls: Calls) -> None:
        if sub_run.node not in self._seats or sub_run.parent not in self._seats or sub_run.node == self._call.node.name:
            raise NodeError("The node reported the run of another that is not its sub-node")
        if sub_run.kind == "ai_languageModel":
            calls.hide_logged(sub_run.input)
        self._call.record_sub_run(
            sub_run.node,
            parent=sub_run.parent,
            connection=sub_run.kind,
            started_ms=sub_run.start_time,
            duration_ms=sub_run.execution_time,
            inputs=checked_outputs(sub_run.input),
            outputs=checked_outputs(sub_run.outputs),
            error=calls.redact(sub_run.error.as_error()) if sub_run.error else None,
            metadata=sub_run.metadata,
        )
