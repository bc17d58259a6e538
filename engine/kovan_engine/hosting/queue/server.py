"""The dispatch of a server in queue mode: it stores and announces executions, and runs none."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Awaitable, Sequence
from contextlib import suppress

import anyio

from kovan_common import log
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.dispatch import CANCELED, CRASHED, TO_SESSION, Overloaded, call_not_taken
from kovan_engine.hosting.queue.client import QueueClient
from kovan_engine.hosting.queue.connection import REDIS_FAILURES, RETRY_AFTER_S, Outage
from kovan_engine.hosting.storage.database import CommitUncertain, StorageUnavailable, retrying
from kovan_engine.hosting.storage.records import Ready, Submission, now_ms
from kovan_engine.nodes.triggers.replies import Reply, Responder, refusal

# These count turns of `look_after`. After an outage of PostgreSQL, living workers get to renew their leases first.
TURNS_BEFORE_RELEASING = 2
TURNS_FOR_A_REPLY = 5
STORE_WITHIN_S = 5
SILENT_AFTER_S = 15


class QueueDispatch:
    """A tenant's backlog counts what all servers have accepted."""

    def __init__(self, core: Core, queue: QueueClient) -> None:
        self._store = core.store.executions
        self._callers = core.callers
        self._address = core.callers.server = os.urandom(8).hex()
        self._queue = queue
        self._quotas = core.store.quotas
        self._ready: Counter[str] = Counter()  # the last count in the store, and what was accepted since
        self._accepted: Counter[str] = Counter()
        self._stored: Counter[str] = Counter()
        self._counting = False
        self._good_turns = 0  # of `look_after` in a row, in which PostgreSQL answered
        self._looked_at = 0.0
        self._turns_unanswered: dict[int, int] = {}
        self._streams: set[tuple[int, str]] = set()
        self._draining = False

    @property
    def ready(self) -> bool:
        """It can accept executions without Redis."""
        return self._good_turns > 0 and time.monotonic() - self._looked_at < SILENT_AFTER_S

    async def start(self) -> None:
        self._queue.tasks.start_soon(self._receive_replies)
        await self.look_after()

    def check_room(self, tenant: str) -> None:
        if self._draining:
            raise Overloaded("kovan is shutting down.")
        if not self.ready:
            raise Overloaded("PostgreSQL is not available.")
        if why := self._quotas.refusal(tenant):
            raise Overloaded(why)
        if self._ready[tenant] >= max(self._quotas.most_backlog(tenant), 1):
            raise Overloaded(f"{self._ready[tenant]} executions wait for a worker, which is the limit (KOVAN_BACKLOG).")

    def has_free_slot(self, tenant: str) -> bool:
        return False

    def occupy_slot(self, tenant: str, work: Awaitable[object]) -> None:
        raise NotImplementedError("only workers have slots")

    async def submit(self, submission: Submission) -> None:
        execution = submission.execution
        self._ready[execution.tenant] += 1
        self._accepted[execution.tenant] += 1
        # Between turns the count only grows, though workers may be keeping up.
        if 2 * self._ready[execution.tenant] >= self._quotas.most_backlog(execution.tenant) and not self._counting:
            self._counting = True
            self._queue.tasks.start_soon(self._count_again)
        try:
            async with asyncio.timeout(STORE_WITHIN_S):
                await retrying(self._store.add, submission)
        except TimeoutError:
            raise CommitUncertain(
                f"PostgreSQL did not answer. If it has stored execution {execution.id} all the same, that will run."
            ) from None
        finally:
            self._stored[execution.tenant] += 1
        self._queue.jobs.announce([Ready(execution.id, execution.tenant)])

    async def wake(self, ready: Sequence[Ready]) -> None:
        self._queue.jobs.announce(ready)

    async def abort(self, execution_ids: Sequence[int]) -> None:
        """Workers and other servers find it in the store, within a second."""
        for execution_id in execution_ids:
            self._callers.deliver(execution_id, None, CANCELED)

    async def reply(self, execution_id: int, caller: Responder | None, reply: Reply) -> None:
        if execution_id == TO_SESSION and caller and caller.server and caller.server != self._address:
            self._queue.replies.send(caller.server, execution_id, caller.node, reply)
        else:
            self._callers.deliver(execution_id, caller.node if caller else None, reply)

    async def look_after(self) -> None:
        try:
            if self._good_turns >= TURNS_BEFORE_RELEASING and (taken := await self._store.release_expired(now_ms())):
                log.warning("executions_requeued", message="Their leases have ended", count=len(taken))
                await self.wake(taken)
            last_ids = await self._count_ready()
            await self._answer_leftover_callers()
        except StorageUnavailable:
            self._good_turns = 0
            raise
        self._good_turns += 1
        self._looked_at = time.monotonic()
        for tenant, last_id in last_ids.items():
            self._queue.jobs.rechecks.put(tenant, last_id)

    async def drain(self, grace_s: float) -> None:
        """Wait for the replies that callers wait for."""
        self._draining = True
        with anyio.move_on_after(grace_s):
            while self._callers.inboxes:
                await asyncio.sleep(0.05)

    async def _count_ready(self) -> dict[str, int]:
        """Returns the largest id of each tenant that has executions ready."""
        stored_before = self._stored.copy()
        found = await self._store.count_ready()
        self._ready = Counter({tenant: count for tenant, count, _ in found}) + (self._accepted - stored_before)
        return {tenant: last_id for tenant, _, last_id in found}

    async def _count_again(self) -> None:
        with suppress(StorageUnavailable):
            await asyncio.sleep(0.02)
            await self._count_ready()
        self._counting = False

    async def _receive_replies(self) -> None:
        outage = Outage("Reading replies from Redis")
        while True:
            try:
                messages = await self._queue.replies.receive(self._address)
            except REDIS_FAILURES as error:
                outage.begins(error)
                # A failed read may have lost part of a streamed reply. Its caller could not tell, so streams end here.
                while self._streams:
                    execution_id, node = self._streams.pop()
                    self._callers.deliver(execution_id, node, _lost(execution_id))
                await asyncio.sleep(RETRY_AFTER_S)
                continue
            outage.ends()
            for message in messages:
                node, reply = message.unpack()
                (self._streams.add if reply.kind == "chunk" else self._streams.discard)((message.execution_id, node))
                self._callers.deliver(message.execution_id, node, reply)

    async def _answer_leftover_callers(self) -> None:
        """Those whose execution is over, and has sent them nothing."""
        inboxes = self._callers.inboxes
        self._streams = {each for each in self._streams if each[0] in inboxes}
        statuses = await self._store.final_statuses(inboxes) if inboxes else {}
        self._turns_unanswered = {each: self._turns_unanswered.get(each, 0) + 1 for each in statuses}
        for execution_id, status in statuses.items():
            if status == "canceled":
                self._callers.deliver(execution_id, None, CANCELED)
            elif self._turns_unanswered[execution_id] >= TURNS_FOR_A_REPLY:
                for node, untaken in (await self._store.resume_calls(execution_id)).items():
                    if untaken:
                        self._callers.deliver(execution_id, node, call_not_taken(execution_id))
                self._callers.deliver(execution_id, None, _lost(execution_id) if status == "success" else CRASHED)


def _lost(execution_id: int) -> Reply:
    return refusal(502, f'The reply of execution "{execution_id}" was lost on its way. Look it up; do not call again.')
