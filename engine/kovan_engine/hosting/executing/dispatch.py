"""The seam between accepting an execution and running it.

The store is the truth about what must run. A dispatch only delivers: it says that an execution is ready or canceled,
and carries replies back to callers. A lost message may delay an execution, and never loses one.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol, Self

from msgspec.structs import replace

from kovan_common import json_text
from kovan_engine.hosting.storage.executions import ExecutionStore
from kovan_engine.hosting.storage.records import Ready, Submission
from kovan_engine.nodes.triggers.replies import Reply, Responder, refusal, reply_with

MOST_UNREAD_BYTES = 64 * 2**20
TO_SESSION = -1  # in the place of an execution's id. A key of `Callers.sessions` is then in that of the node
CANCELED = reply_with({"message": "The execution was cancelled"}, 500)
CRASHED = reply_with({"message": "Error in workflow"}, 500)


def call_not_taken(execution_id: int) -> Reply:
    return refusal(409, f'The execution "{execution_id}" has finished without taking this call.')


class Overloaded(Exception):
    """New work is refused for now. The text names the limit."""


class Dispatch(Protocol):
    def check_room(self, tenant: str) -> None:
        """Raise `Overloaded` if the tenant's next execution should be refused. It is asked before a body is read."""

    async def submit(self, submission: Submission) -> None:
        """Store a new execution, and have it run."""

    async def wake(self, ready: Sequence[Ready]) -> None:
        """Have executions run that are stored as `new`. Saying so twice does no harm."""

    async def abort(self, execution_ids: Sequence[int]) -> None:
        """Stop work on executions that the store has canceled."""

    async def reply(self, execution_id: int, caller: Responder | None, reply: Reply) -> None:
        """Get a reply to `Callers.deliver` in the process where its caller waits.

        With None it is for whoever still waits for an execution that is over, and a queue leaves that to its servers.
        """


class RunningDispatch(Dispatch, Protocol):
    """As the process that runs an execution sees it."""

    def reply_once_saved(self, execution_id: int, caller: Responder | None, reply: Reply) -> None:
        """Send the reply with the write that ends the execution or makes it wait, which saves a round trip."""

    def run_at_once(self, execution_id: int) -> None:
        """Have a `new` execution run, even if no slot is free."""

    def enforce_timeout(self, execution_id: int, timeout_s: float) -> None:
        """Kill this process, which is dedicated to the execution, if that outlasts its timeout."""


class StoreOnly:
    """For a process that runs nothing. Servers find its changes in the store."""

    def __init__(self, store: ExecutionStore) -> None:
        self._store = store

    def check_room(self, tenant: str) -> None:
        pass

    async def submit(self, submission: Submission) -> None:
        await self._store.add(submission)

    async def wake(self, ready: Sequence[Ready]) -> None:
        pass

    async def abort(self, execution_ids: Sequence[int]) -> None:
        pass

    async def reply(self, execution_id: int, caller: Responder | None, reply: Reply) -> None:
        pass


class Callers:
    """The HTTP requests of this process that wait for an execution's reply."""

    def __init__(self) -> None:
        self.inboxes: dict[int, list[Inbox]] = {}
        self.sessions: dict[str, Inbox] = {}  # connections that stay open for the replies to other requests
        self.server: str | None = None

    def deliver(self, execution_id: int, node: str | None, reply: Reply) -> None:
        """Hand the reply to the caller of `node`, or with None to all the execution's callers."""
        if execution_id == TO_SESSION and node in self.sessions:
            self.sessions[node].put(replace(reply, kind="chunk"))
        for inbox in self.inboxes.get(execution_id, ()):
            if node in (None, inbox.node):
                inbox.put(reply)

    async def release_departed(self) -> None:
        """An execution may wait for days, and a request whose caller has hung up should not wait with it."""
        for inboxes in self.inboxes.values():
            for inbox in inboxes:
                if inbox.has_departed:
                    inbox.put(Reply())
        for inbox in self.sessions.values():
            if inbox.has_departed:
                inbox.put(Reply())


@lru_cache(maxsize=1024)
def addressed(responder: str | None, server: str | None) -> str | None:
    """The responder of a caller who waits at `server`, so that a reply from another process finds its way."""
    if not (responder and server):
        return responder
    return json_text.encode(replace(json_text.decode(responder.encode(), Responder), server=server)).decode()


class Inbox:
    """Enter it before the execution can reply."""

    def __init__(self, callers: Callers, execution_id: int, node: str, connection: asyncio.Transport | None) -> None:
        self.node = node
        self.connection = connection
        self.outlives_request = False
        self._inboxes = callers.inboxes
        self._execution_id = execution_id
        self._replies: deque[Reply | Exception] = deque()
        self._unread_bytes = 0  # of the chunks among them
        self._arrived: asyncio.Future[None] | None = None

    @property
    def has_departed(self) -> bool:
        return not self.outlives_request and (self.connection is None or self.connection.is_closing())

    def __enter__(self) -> Self:
        self._inboxes.setdefault(self._execution_id, []).append(self)
        return self

    def __exit__(self, *_: object) -> None:
        inboxes = self._inboxes[self._execution_id]
        inboxes.remove(self)
        if not inboxes:
            del self._inboxes[self._execution_id]

    def put(self, reply: Reply | Exception) -> None:
        """An exception says why the request did not become an execution, and `get` raises it."""
        if isinstance(reply, Reply) and reply.kind == "chunk":
            if self._unread_bytes > MOST_UNREAD_BYTES:  # its caller has stopped reading
                if self.connection:
                    self.connection.abort()
                return
            self._unread_bytes += len(reply.body)
        self._replies.append(reply)
        if self._arrived and not self._arrived.done():
            self._arrived.set_result(None)

    async def get(self) -> Reply:
        if not self._replies:
            self._arrived = asyncio.get_running_loop().create_future()
            await self._arrived
        if isinstance(reply := self._replies.popleft(), Exception):
            raise reply
        if reply.kind == "chunk":
            self._unread_bytes -= len(reply.body)
        return reply
