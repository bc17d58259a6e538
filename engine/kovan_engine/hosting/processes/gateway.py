"""The supervisor's answers to one tenant process's calls. Items pass through as bytes, and are never decoded."""

import asyncio
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, NamedTuple

from msgspec.structs import replace

from kovan_common.constants import MIB
from kovan_common.protocol import LOG_CALL, Usage
from kovan_common.tasks.errors import CallFailed, NoRunner
from kovan_common.tasks.requester import Language, TaskRequest
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.dispatch import Dispatch
from kovan_engine.hosting.processes.assignments import Assignment, Deadline, Ledger
from kovan_engine.hosting.processes.credentials import CredentialKeeper, renew_in_process
from kovan_engine.hosting.processes.link import LinkClosed, ProcessLink
from kovan_engine.hosting.processes.pool import Pool, Process
from kovan_engine.hosting.storage.database import retrying
from kovan_engine.hosting.storage.executions import LeaseLost
from kovan_engine.hosting.storage.records import Execution, Progress, Ready, Submission
from kovan_engine.model.renewals import Fields, Revision
from kovan_engine.nodes.triggers.replies import Reply, Responder

# The execution's own loop gets this long to notice its timeout, before its process is killed.
_TIMEOUT_GRACE_S = 0.25
# Code can log faster than a paused process reads. A node run keeps far less than this, so further lines are dropped.
_MOST_UNREAD_BYTES = 32 * MIB
_LARGE_WRITES_PER_S = 16 * MIB
# A fast loop's writes are small, but those of many loops would share one long commit. A row costs as much as a KiB.
_LOOP_NODE_RUNS, _FAST_LOOP_ROWS, _ROW_BYTES = 100, 8, 1024


class Common(NamedTuple):
    """What the gateways of all processes share."""

    core: Core
    dispatch: Dispatch
    ledger: Ledger
    run_at_once: Callable[[Ready], None]
    preload: Callable[[list[str]], None]
    credentials: CredentialKeeper


class Gateway:
    def __init__(self, pool: Pool, process: Process, common: Common) -> None:
        self._pool = pool
        self._tenant = pool.tenant
        self._process = process
        self._common = common
        self._core, self._dispatch, self._ledger = common.core, common.dispatch, common.ledger
        self._executions = common.core.store.executions
        self.started, self.imported = process.identify, common.preload
        self.wake, self.abort, self.reply = common.dispatch.wake, common.dispatch.abort, common.dispatch.reply
        renewals = common.credentials.renewals(pool.tenant)
        self.renewed_fields, self._renewals = renewals.read, renewals

    async def use_store(self, part: str, method: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        result = await getattr(getattr(self._core.store, part), method)(*arguments, **keywords)
        if part == "triggers":  # a trigger that listens has work only while it emits
            self._process.used_at = monotonic()
        if method == "lock_static_data" and result is not None and (holder := self._ledger.holders.get(arguments[2])):
            holder.turns.add(arguments[2])
        return result

    async def wait_to_write(self, size: int) -> None:
        """SQLite has one writer. While others have work, a tenant's large writes get a small part of its time."""
        pool, now = self._pool, monotonic()
        if pool.has_rivals and self._core.store.sqlite_file and not self._process.holds_turn:
            turn = max(pool.next_large_write_at, now)
            pool.next_large_write_at = turn + size / _LARGE_WRITES_PER_S
            await asyncio.sleep(turn - now)

    async def submit(self, submission: Submission) -> None:
        if submission.execution.mode == "webhook":  # again: many bodies may have been on their way at once
            self._dispatch.check_room(self._tenant)
        await self._dispatch.submit(submission)

    async def claim(self, number: int, execution_id: int, lease_until: int) -> tuple[Execution, bytes] | None:
        if not (assignment := self._process.assignments.get(number)):
            return None
        assignment.writes += 1
        try:
            if held := assignment.held.get(execution_id):
                return await self._take_over(assignment, held)
            if claimed := await self._executions.claim(execution_id, lease_until):
                _note_stored(assignment, claimed[0])
                self._ledger.hold(assignment, claimed[0])
            return claimed
        finally:
            assignment.writes -= 1

    async def save(
        self,
        number: int,
        execution: Execution,
        progress: Progress,
        follow_ups: Sequence[Submission],
        flush: bool,
        reply: tuple[Responder | None, Reply] | None,
    ) -> int:
        """Returns the fencing token."""
        if (rows := len(progress.node_runs)) > _FAST_LOOP_ROWS and progress.first_position + rows > _LOOP_NODE_RUNS:
            await self.wait_to_write(rows * _ROW_BYTES)
        if not (assignment := self._process.assignments.get(number)):
            raise LeaseLost  # the errand was taken from the process while this call was on its way
        await store_progress(self._common, assignment, execution, progress, follow_ups, flush=flush, reply=reply)
        return execution.fencing_token

    async def next_instruction(self, number: int) -> Any:
        if not (assignment := self._process.assignments.get(number)):
            return None
        assignment.takes_instructions = True
        return await assignment.instructions.get()

    def run_at_once(self, execution_id: int) -> None:
        self._common.run_at_once(Ready(execution_id, self._tenant))

    def enforce_timeout(self, number: int, execution_id: int, timeout_s: float) -> None:
        if assignment := self._process.assignments.get(number):
            left_s = timeout_s - (assignment.ran_s if execution_id == assignment.execution_id else 0)
            assignment.deadlines[execution_id] = Deadline(monotonic() + left_s + _TIMEOUT_GRACE_S, timeout_s)

    async def run_task(
        self, number: int, language: Language, settings: dict[str, Any], items: bytes, facts: bytes
    ) -> tuple[bytes, Usage]:
        if not (requester := self._core.services_of(self._tenant).requester):
            raise NoRunner(f"The tenant {self._tenant!r} no longer exists, so it has no sandbox.")
        request = TaskRequest(language, settings, items, facts, decode=False)
        done = await requester.run(request, _TaskHost(self._process.link, number))
        return bytes(done.result), done.usage

    async def renew_credential(self, number: int, revision: Revision, refused: Fields) -> Fields:
        return await renew_in_process(self._renewals, self._process.link, number, revision, refused)

    async def _take_over(self, assignment: Assignment, held: Execution) -> tuple[Execution, bytes] | None:
        """It comes from another of our processes, with its lease. No other worker can claim it on the way."""
        found = await retrying(self._executions.get, held.id)
        if not found or (found[0].status, found[0].fencing_token) != ("running", held.fencing_token):
            self._ledger.drop(assignment, held.id)
            return None
        held.status = "running"
        # From its second claim on, an execution knows that it may hold static data already.
        return replace(found[0], claims_without_progress=max(found[0].claims_without_progress, 2)), found[1]


async def store_progress(
    common: Common,
    assignment: Assignment,
    execution: Execution,
    progress: Progress,
    follow_ups: Sequence[Submission] = (),
    *,
    flush: bool = False,
    reply: tuple[Responder | None, Reply] | None,
) -> None:
    """All that must follow a write is done here too, where no kill of a tenant's process can come between."""
    held = assignment.held.get(execution.id)
    if held:
        held.effect_node = held.effect_node or execution.effect_node
        if execution.status != "running":  # a renewal that now fails does not mean that it was taken away
            held.status = execution.status
    assignment.writes += 1
    try:
        ready = await common.core.store.executions.save(execution, progress, follow_ups, flush=flush)
    except LeaseLost:
        common.ledger.drop(assignment, execution.id)
        raise
    finally:
        assignment.writes -= 1
    _note_stored(assignment, execution)
    if execution.status != "running":
        common.ledger.drop(assignment, execution.id)
    elif held:
        held.effect_node = execution.effect_node
    else:
        common.ledger.hold(assignment, execution)
    if progress.unlocks_static_data:
        assignment.turns.discard(execution.id)
    if reply:
        await common.dispatch.reply(execution.id, *reply)
    if execution.finished:
        common.core.tally.count_finished(execution)
    if ready:
        await common.dispatch.wake(ready)


def _note_stored(assignment: Assignment, execution: Execution) -> None:
    if execution.id == assignment.execution_id and not assignment.is_stored:
        assignment.is_stored, assignment.version = True, execution.version
        if assignment.on_stored:
            assignment.on_stored()


class _TaskHost:
    """Passes what a running task asks on to the process of its execution."""

    def __init__(self, link: ProcessLink, number: int) -> None:
        self._link = link
        self._number = number

    async def data(self, params: bytes) -> bytes:
        return await self._ask(None, params)

    async def call(self, name: str, params: bytes) -> bytes:
        if name != LOG_CALL:
            return await self._ask(name, params)
        if self._link.unsent_bytes < _MOST_UNREAD_BYTES:
            self._link.notify("log_of_task", self._number, params)
        return b"null"

    async def _ask(self, name: str | None, params: bytes) -> bytes:
        try:
            answer: bytes = await self._link.call("answer_task", self._number, name, params, cancellable=True)
        except LinkClosed:
            raise CallFailed("The execution was stopped") from None
        return answer
