"""The node type behind every trigger of a package.

A server has the trigger poll, listen or answer outside any execution, and starts one with each thing that it *emits*.
In that execution the node only hands the items on.
"""

from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.integrations.calls import Seat
from kovan_engine.integrations.cluster import Cluster
from kovan_engine.integrations.member import Member
from kovan_engine.integrations.results import Failure, checked, checked_outputs
from kovan_engine.model.items import Outputs
from kovan_engine.model.run import Run
from kovan_engine.node import Call, Node

_EVERY_MINUTE = {"item": [{"mode": "everyMinute"}]}
_STARTED_BY_HAND = ("manual", "api")


class PackageTrigger(Member):
    is_trigger = True
    has_effects = False

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.kind = self.type.entry.trigger
        # n8n gives this parameter to every polling type, so no description lists it.
        given = node.parameters.get("pollTimes")
        self.poll_times = given if isinstance(given, dict) and given.get("item") else _EVERY_MINUTE

    async def prepare(self, call: Call) -> None:
        """Handing items on needs no package, so a worker that runs no other node of it never loads it."""

    async def cluster(self, call: Call) -> Cluster:
        cluster = await Cluster(Seat(self, call, range(1), {}), self.package).gather()
        if self.missing:
            raise NodeError(f"A required parameter is empty or not valid: {', '.join(self.missing)}")
        return cluster

    async def poll(self, call: Call, **facts: Any) -> Outputs:
        """Empty if there is nothing new. The cursor moves in the call's static data."""
        job = {"pollTimes": self.poll_times, **facts}
        outcome = await (await self.cluster(call)).perform("pollTrigger", job, [], {})
        outputs = checked_outputs(outcome.outputs or [])
        return outputs if any(outputs) else []

    def emit_into(self, run: Run, emitted: Outputs | Failure) -> None:
        """Have a new run of this trigger start with that."""
        if isinstance(emitted, Failure):
            run.context[f"state:{self.node.name}"] = {"failure": emitted}
        elif any(emitted[1:]):
            run.context[f"state:{self.node.name}"] = {"outputs": emitted}
        else:
            run.stack[-1].items = next(iter(emitted), [])

    async def run(self, call: Call) -> Outputs | None:
        if failure := call.history.state.get("failure"):
            raise checked(failure, Failure).as_error()
        if "outputs" in call.history.state:
            return checked_outputs(call.state.pop("outputs"))
        if call.mode not in _STARTED_BY_HAND or call.was_given_items:
            return [call.items]
        if self.kind != "poll":
            raise NodeError(
                "This trigger waits for events from outside, so it has no items when it is started by hand.",
                "Give it input, pin its output, or make the workflow live with `kovan serve`.",
            )
        await call.before_effect()
        if not (outputs := await self.poll(call, mode="manual", activation="manual")):
            call.hint("node", "The trigger polled once, and found nothing.")
        return outputs or [[]]
