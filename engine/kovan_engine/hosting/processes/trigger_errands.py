"""What the leader has a tenant's process do for a package's trigger. Each raises `NodeError` if the trigger fails."""

from contextlib import suppress
from typing import Any

import anyio
from msgspec import Struct

from kovan_engine.errors import NodeError
from kovan_engine.hosting.processes.emitting import Duty, Emitter
from kovan_engine.hosting.processes.tenant import Tenant
from kovan_engine.hosting.storage.database import StorageUnavailable, retrying
from kovan_engine.hosting.storage.triggers import TriggerKey
from kovan_engine.integrations.cluster import Cluster
from kovan_engine.integrations.jobs import Answerers
from kovan_engine.integrations.results import Failure, checked, checked_outputs
from kovan_engine.model.items import Outputs

POLL_TIMEOUT_S = 600
START_TIMEOUT_S = 120  # for a registration, or until a long-lived trigger listens
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.005, 0.25


async def poll(tenant: Tenant, duty: Duty) -> None:
    """After a failure the cursor stays where it was, so the next poll finds the same items."""
    emitter = await Emitter.open(tenant, duty)
    with anyio.move_on_after(POLL_TIMEOUT_S) as scope:
        outputs = await emitter.trigger.poll(emitter.call, mode="trigger", activation=duty.activation)
    if scope.cancelled_caught:
        raise NodeError(f"The poll took more than {POLL_TIMEOUT_S} s, and was stopped.")
    await emitter.commit([await emitter.job_for(outputs)] if outputs else [], merges=False)


async def register(tenant: Tenant, duty: Duty, urls: dict[str, str], removes: bool) -> None:
    emitter = await Emitter.open(tenant, duty)
    job = {"urls": urls, "removes": removes, "activation": duty.activation}
    try:
        with anyio.move_on_after(START_TIMEOUT_S) as scope:
            await (await emitter.trigger.cluster(emitter.call)).perform("registerWebhooks", job, [], {})
    finally:  # of several webhooks, the first may be made when the second fails
        await retrying(emitter.commit)
    if scope.cancelled_caught:
        raise NodeError(f"The vendor gave no answer within {START_TIMEOUT_S} s.")


async def listen(tenant: Tenant, duty: Duty) -> bool:
    """Until it is told None. It may also be told a newer version of its workflow. False if it cannot listen at all."""
    emitter = await Emitter.open(tenant, duty)
    with anyio.move_on_after(START_TIMEOUT_S) as starting:
        listener = _Listener(tenant, duty, emitter, cluster := await emitter.trigger.cluster(emitter.call), starting)
        outcome = await cluster.perform("listen", {"activation": duty.activation}, [], listener.calls)
        await emitter.commit()
        return bool(outcome.answer)
    raise NodeError(f"The trigger had not begun to listen after {START_TIMEOUT_S} s.")


class _Event(Struct):
    outputs: list[Any] = []
    error: Failure | None = None


class _Listener:
    """Answers the calls of `listen` in `js/triggers.js`."""

    def __init__(
        self, tenant: Tenant, duty: Duty, emitter: Emitter, cluster: Cluster, starting: anyio.CancelScope
    ) -> None:
        self._tenant = tenant
        self._emitter = emitter
        self._cluster = cluster
        self._starting = starting
        self._triggers = tenant.core.store.triggers
        self._own = TriggerKey(tenant.name, emitter.deployed.stored.workflow_id, duty.node), str(duty.holder)
        self._instructions = tenant.instructions()
        self._is_delayed = False
        self.calls: Answerers = {"trigger.listening": self.hold, "trigger.emit": self.emit, "trigger.ended": self.ended}

    async def hold(self, outlasts_edits: bool) -> None:
        self._starting.deadline = float("inf")
        await retrying(self._triggers.note_recovery, *self._own)
        while (version := await self._instructions()) and outlasts_edits:
            self._emitter.deployed = await retrying(self._tenant.core.catalog.version, version)
        self._emitter.is_closing = True

    async def emit(self, given: Any, static_data: Any) -> list[int]:
        emitted = list(map(self._checked, checked(given, list[Any])))
        if static_data is not None:
            await self._cluster.keep_static_data(checked(static_data, dict[str, dict[str, Any]]))
        ids = await self._emitter.commit_patiently(emitted, self._note_delay)
        if self._is_delayed:
            self._is_delayed = False
            await retrying(self._triggers.note_recovery, *self._own)
        return ids

    def _checked(self, given: Any) -> Outputs | Failure:
        """A malformed event is a failed execution, and costs no other."""
        try:
            event: _Event = checked(given, _Event)
            return self._cluster.redacted(event.error) if event.error else checked_outputs(event.outputs)
        except NodeError as error:
            return Failure.of(error)

    async def ended(self, given: Any) -> list[tuple[int, str, str | None]]:
        """Those of the executions that have ended or wait. It may be none, so that the trigger can ask about more."""
        ids, pause_s = checked(given, list[int]), _FIRST_PAUSE_S
        while True:
            await anyio.sleep(pause_s := min(2 * pause_s, _LONGEST_PAUSE_S))
            found = await retrying(self._triggers.statuses, self._own[0], ids)
            statuses = ((each, *found.get(each, ("canceled", "The execution was deleted."))) for each in ids)
            if (
                over := [each for each in statuses if each[1] not in ("new", "running")]
            ) or pause_s == _LONGEST_PAUSE_S:
                return over

    async def _note_delay(self, error: Exception) -> None:
        if not self._is_delayed:
            self._is_delayed = True
            with suppress(StorageUnavailable):
                await self._triggers.note_problem(*self._own, f"Events are waiting to be stored. {error}")
