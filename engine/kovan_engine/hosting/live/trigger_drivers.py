"""Keeps one trigger of a package doing what its workflow wants, on the server that leads. See `package_triggers.py`.

A driver does one thing at a time. So polls never overlap, and what an older version of the node has opened or
registered is gone before the newer one starts.
"""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import anyio
from msgspec.structs import replace

from kovan_common import log
from kovan_engine.errors import NodeError, WorkflowRefused
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.dispatch import Dispatch, Overloaded
from kovan_engine.hosting.executing.error_workflows import handler_of
from kovan_engine.hosting.executing.jobs import new_job
from kovan_engine.hosting.processes import trigger_errands
from kovan_engine.hosting.processes.assignments import Assignment
from kovan_engine.hosting.processes.emitting import Duty
from kovan_engine.hosting.processes.supervisor import Supervisor
from kovan_engine.hosting.storage.database import StorageUnavailable, retrying
from kovan_engine.hosting.storage.triggers import NotLeader, Registration, TriggerKey
from kovan_engine.integrations.package_trigger import PackageTrigger
from kovan_engine.nodes.triggers.error import trigger_failure_item
from kovan_engine.nodes.triggers.timetable import Rule

LONGEST_BACK_OFF_S = 120
STEADY_AFTER_S = 60  # a trigger that fails after listening for so long is started again without a long pause
CLOSE_WITHIN_S = 300  # for so long RabbitMQ's trigger waits for the executions whose messages it must acknowledge
MOST_TRIES_TO_REMOVE = 10
_LONGEST_SLEEP_S = 10  # so that a clock that is set, or a machine that was suspended, is noticed
_FAILURES = (NodeError, Overloaded, StorageUnavailable, WorkflowRefused)


@dataclass(frozen=True)
class WantedTrigger:
    """A package's trigger in a live workflow."""

    deployed: Deployed
    trigger: PackageTrigger
    identity: str  # stays the same through edits of the workflow's other nodes
    urls: dict[str, str]  # of its webhooks, by name
    rules: list[Rule]  # of its polls
    zone: ZoneInfo

    @property
    def key(self) -> TriggerKey:
        return TriggerKey(self.deployed.stored.tenant, self.deployed.stored.workflow_id, self.trigger.node.name)

    def next_poll(self) -> float:
        ticks = (rule.next_tick(int(time.time()), None, self.zone) for rule in self.rules)
        return min(filter(None, ticks), default=math.inf)


class Term(NamedTuple):
    """What the drivers share for as long as their server leads."""

    core: Core
    supervisor: Supervisor
    dispatch: Dispatch
    holder: str
    on_removed: Callable[[TriggerKey, str], None]  # with the type of the node whose webhook was removed


class TriggerDriver:
    def __init__(self, key: TriggerKey, term: Term, activation: str) -> None:
        self.wanted: WantedTrigger | None = None
        self._file = ""
        self._key = key
        self._term = term
        self._store = term.core.store.triggers
        self._own = key, term.holder
        self._activation = activation
        self._changed = asyncio.Event()
        self._failures = 0
        self._is_stopping = False
        self._registered: str | None = None  # the identity that the vendor has confirmed in this term
        self._failing: str | None = None  # the identity whose problem is stored
        self._only_lacked_room = False
        self._listening: tuple[Assignment, anyio.CancelScope] | None = None

    def want(self, wanted: WantedTrigger | None, file: str = "") -> None:
        earlier, self.wanted, self._file = self.wanted, wanted, file
        if wanted is earlier:
            return
        self._failures, self._activation = 0, "update" if earlier else self._activation
        self._changed.set()
        if self._listening and wanted and earlier and wanted.identity == earlier.identity:
            self._listening[0].instruct(wanted.deployed.stored.version)
        else:
            self._close()

    def check_again(self) -> None:
        self._registered = None
        self._changed.set()

    def stop(self) -> None:
        """The server is stopping. Webhooks stay registered, as in n8n, since their calls are still wanted."""
        self._is_stopping = True
        self._changed.set()
        self._close()

    async def drive(self) -> None:
        """Until it is stopped, or nothing is wanted and nothing is left to remove."""
        while not self._is_stopping:
            self._changed.clear()
            try:
                again_at = await self._take_turn(wanted := self.wanted)
            except NotLeader:
                return
            except Exception as error:  # one trigger's fault must not stop the server
                log.internal_error(error, workflow=self._key.workflow_id)
                again_at = time.time() + LONGEST_BACK_OFF_S
            if not (wanted or self.wanted) and again_at == math.inf:
                return
            while not self._changed.is_set() and (early := again_at - time.time()) > 0:
                with anyio.move_on_after(min(early, _LONGEST_SLEEP_S)):
                    await self._changed.wait()

    async def _take_turn(self, wanted: WantedTrigger | None) -> float:
        """Returns when the next is due."""
        if self._failing and self._failing != (wanted and wanted.identity):  # the problem was an earlier version's
            self._failing = None
            await retrying(self._store.note_recovery, *self._own)
        if not await self._remove_outdated(wanted):
            return self._after_back_off()
        if not wanted:
            return math.inf
        kind, duty = wanted.trigger.kind, self._duty(wanted.deployed.stored.version)
        try:
            if kind == "poll":
                self._term.dispatch.check_room(self._key.tenant)
                await self._ask(trigger_errands.poll, duty)
            elif kind == "webhook":
                await self._register(wanted, duty)
            elif await self._listen(wanted, duty):
                return time.time() + 1
        except NotLeader:
            raise
        except Exception as error:
            await self._report(wanted, _as_node_error(error), is_its_own=isinstance(error, NodeError))
            # A poll is tried again ever more rarely, until it is back at its own times.
            again_at = (
                min(self._after_back_off(math.inf), wanted.next_poll()) if wanted.rules else self._after_back_off()
            )
        else:
            self._failures, again_at = 0, wanted.next_poll()
            await retrying(self._store.note_recovery, *self._own)
        if wanted.rules:
            await retrying(self._store.note_due, *self._own, None if again_at == math.inf else int(1000 * again_at))
        return again_at

    def _after_back_off(self, longest_s: float = LONGEST_BACK_OFF_S) -> float:
        self._failures += 1
        return time.time() + min(2.0 ** min(self._failures - 1, 30), longest_s)

    async def _remove_outdated(self, wanted: WantedTrigger | None) -> bool:
        """False if it should be tried again. A webhook that has a successor gets one try, so as not to hold that up."""
        old = await retrying(self._store.registration, self._key)
        if not old or (wanted and wanted.identity == old.identity):
            return True
        self._registered = None
        about = {"tenant": self._key.tenant, "workflow": self._key.workflow_id, "node": self._key.node}
        try:
            await self._ask(trigger_errands.register, self._duty(old.version), old.urls, True)
        except _FAILURES:
            if not wanted and self._failures + 1 < MOST_TRIES_TO_REMOVE:
                return False
            message = f"The vendor may still call {', '.join(set(old.urls.values()))}. Remove that webhook there."
            log.warning("webhook_not_removed", message=message, **about)
        else:
            log.info("webhook_removed", **about)
        await retrying(self._store.forget, *self._own)
        self._term.on_removed(self._key, old.type)
        return True

    async def _register(self, wanted: WantedTrigger, duty: Duty) -> None:
        registration = Registration(duty.version, wanted.identity, wanted.trigger.node.type, self._file, wanted.urls)
        try:
            # Some nodes check for their webhook by deleting it, which loses events. So they are asked only with cause.
            if self._registered != wanted.identity:
                self._registered = wanted.identity
                await retrying(self._store.note_registration, *self._own, replace(registration, is_under_way=True))
                await self._ask(trigger_errands.register, duty, wanted.urls, False)
        except BaseException:
            self._registered = None
            raise
        finally:
            await retrying(self._store.note_registration, *self._own, registration)

    async def _listen(self, wanted: WantedTrigger, duty: Duty) -> bool:
        """False if the node has nothing to listen with."""
        if wanted is not self.wanted or self._is_stopping:
            return True
        assignment, started_at = Assignment(self._key.tenant, trigger_errands.listen, duty), time.monotonic()
        assignment.mostly_waits = True
        try:
            with anyio.CancelScope() as scope:
                self._listening = assignment, scope
                return bool(await self._term.supervisor.attempt(assignment))
            return True
        finally:
            self._listening = None
            if assignment.takes_instructions and not self._changed.is_set():
                self._activation = "leadershipChange"  # or a trigger that reports its start would do so again
            if time.monotonic() - started_at > STEADY_AFTER_S:
                self._failures = 0

    def _close(self) -> None:
        if self._listening:
            assignment, scope = self._listening
            assignment.instruct(None)
            scope.deadline = min(scope.deadline, anyio.current_time() + CLOSE_WITHIN_S)

    async def _report(self, wanted: WantedTrigger, error: NodeError, *, is_its_own: bool) -> None:
        """The error workflow hears of the trigger's first own failure in a row, not of a lack of room."""
        (tenant, workflow_id, node), core, dispatch = self._key, self._term.core, self._term.dispatch
        problem = f"{error.message} ({error.description})" if error.description else error.message
        self._failing, is_first = wanted.identity, await retrying(self._store.note_problem, *self._own, problem)
        if not (is_first or (is_its_own and self._only_lacked_room)):
            return
        self._only_lacked_room = not is_its_own
        log.warning("trigger_failing", tenant=tenant, workflow=workflow_id, node=node)
        if is_its_own and (found := await handler_of(wanted.deployed, core.catalog, workflow=workflow_id)):
            item = trigger_failure_item(wanted.deployed.workflow, error.record(node))
            job = new_job(await retrying(core.store.executions.new_id), *found, [item], "error")
            await retrying(dispatch.submit, job.submission())

    def _duty(self, version: str) -> Duty:
        return Duty(version, self._key.node, self._term.holder, self._activation)

    async def _ask(self, errand: Any, *arguments: Any) -> None:
        await self._term.supervisor.ask(self._key.tenant, errand, *arguments)


def _as_node_error(error: Exception) -> NodeError:
    if isinstance(error, _FAILURES):
        return error if isinstance(error, NodeError) else NodeError(str(error))
    log.internal_error(error)
    return NodeError("It failed through a fault in kovan. The log has it as internal_error.")
