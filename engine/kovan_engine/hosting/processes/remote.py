"""The store, the dispatch and the runner as a tenant's process sees them: each use is a call to `gateway.py`."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, cast

from anyio.abc import TaskGroup
from msgspec import Raw
from msgspec.structs import replace

from kovan_common import json_text
from kovan_common.tasks.errors import CallFailed
from kovan_common.tasks.node_host import NodeHost
from kovan_common.tasks.requester import Host, TaskRequest, TaskResult, read_answer
from kovan_engine.hosting.executing.meter import CpuMeter, current_meter
from kovan_engine.hosting.processes.limits import TenantLimits
from kovan_engine.hosting.processes.link import ProcessLink
from kovan_engine.hosting.storage.executions import NO_LIMIT
from kovan_engine.hosting.storage.pieces import LARGEST_WHOLE_BYTES, Splitter, joined
from kovan_engine.hosting.storage.records import Execution, NodeRun, Progress, Ready, Submission
from kovan_engine.nodes.triggers.replies import Reply, Responder

# The supervisor commits together what arrives together, and other tenants wait meanwhile.
STORE_CALLS_AT_ONCE = 16
STORE_CALLS_WHEN_GIVING_WAY = 2
# A write of this size holds up other tenants' for several milliseconds.
LARGE_WRITE_BYTES = 4 * 2**20
FIRST_PAGE_ROWS, LONGEST_PAGE_ROWS, PAGE_BYTES = 8, 500, 2**20


class OnlyWrite(NamedTuple):
    """Most executions succeed before anything of them is stored, and have nothing to do after their one write.

    That write is then their errand's result, which halves the messages between the processes.
    """

    execution: Execution
    progress: Progress
    reply: tuple[Responder | None, Reply] | None


class Work(CpuMeter):
    """An errand in the process that performs it. The supervisor knows it by its number."""

    def __init__(self, number: int, *, dedicated: bool, limits: TenantLimits) -> None:
        super().__init__(dedicated=dedicated, cpu_limit_s=limits.cpu_s, memory_limit_bytes=limits.memory_bytes)
        self.number = number
        self.closing_replies: dict[int, tuple[Responder | None, Reply]] = {}
        self.splitter: Splitter | None = None  # of a write that may have to be tried again
        self.ends_with_write = False
        self.only_write: OnlyWrite | None = None


def current_work() -> Work:
    return cast(Work, current_meter.get())


class RemoteStore:
    """Stands for a `Store`, with every method of the parts that it names."""

    def __init__(self, link: ProcessLink, tasks: TaskGroup) -> None:
        self.tasks = tasks
        self._link = link
        self._turns = asyncio.Semaphore(STORE_CALLS_AT_ONCE)
        self.executions = _RemoteExecutions(self, "executions")
        self.workflows = _RemotePart(self, "workflows")
        self.files = _RemotePart(self, "files")
        self.quotas = _RemotePart(self, "quotas")
        self.tables = _RemotePart(self, "tables")
        self.triggers = _RemotePart(self, "triggers")
        self.ai_memories = _RemotePart(self, "ai_memories")

    def give_way(self, must: bool) -> None:
        self._turns = asyncio.Semaphore(STORE_CALLS_WHEN_GIVING_WAY if must else STORE_CALLS_AT_ONCE)

    async def wait_to_write(self, progress: Progress) -> None:
        if (size := len(progress.state) + progress.node_run_bytes) > LARGE_WRITE_BYTES:
            await self._link.call("wait_to_write", size, cancellable=True)

    async def call(self, name: str, *arguments: Any) -> Any:
        async with self._turns:
            return await self._link.call(name, *arguments)


class _RemotePart:
    def __init__(self, store: RemoteStore, part: str) -> None:
        self._store = store
        self._part = part

    def __getattr__(self, method: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        return partial(self._call, method)

    async def _call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        return await self._store.call("use_store", self._part, method, arguments, keywords)


class _RemoteExecutions(_RemotePart):
    """From `claim` and `save` the supervisor learns which leases it has to renew."""

    async def node_runs(self, execution_id: int, position: int = 0, limit: int = NO_LIMIT) -> list[NodeRun]:
        """In pages, so that the supervisor never holds a whole execution. Sizes are guessed from the page before."""
        rows, count = list[NodeRun](), FIRST_PAGE_ROWS
        while (count := min(count, limit - len(rows))) > 0:
            page: list[NodeRun] = await self._call("node_run_rows", execution_id, position + len(rows), count)
            rows += page
            if len(page) < count:
                break
            row_bytes = max(len(row.summary) + len(row.ports or b"") for row in page)
            count = max(min(PAGE_BYTES // row_bytes, 2 * count, LONGEST_PAGE_ROWS), 1)
        return await joined(self, execution_id, rows)

    async def claim(self, execution_id: int, lease_until: int) -> Any:
        return await self._store.call("claim", current_work().number, execution_id, lease_until)

    async def save(
        self, execution: Execution, progress: Progress, follow_ups: Sequence[Submission] = (), *, flush: bool = False
    ) -> list[Ready]:
        """The supervisor itself wakes those that became ready."""
        work = current_work()
        reply = work.closing_replies.get(execution.id) if execution.status != "running" else None
        if (
            work.ends_with_write
            and not work.dedicated
            and execution.status == "success"
            and not (execution.fencing_token or execution.parent_id)
        ):
            work.only_write, execution.fencing_token = OnlyWrite(replace(execution), progress, reply), 1
            return []
        if execution.fencing_token and progress.node_run_bytes > LARGEST_WHOLE_BYTES and not progress.drops_node_runs:
            if not (work.splitter and work.splitter.progress is progress):
                work.splitter = Splitter(execution, progress)
            progress = await work.splitter.split(self)
        await self._store.wait_to_write(progress)
        execution.fencing_token = await self._store.call(
            "save", work.number, execution, progress, follow_ups, flush, reply
        )
        work.splitter = None
        if reply:
            del work.closing_replies[execution.id]
        return []


class RemoteDispatch:
    def __init__(self, link: ProcessLink, store: RemoteStore) -> None:
        self._link = link
        self._store = store

    def check_room(self, tenant: str) -> None:
        """Does nothing: the supervisor checks for room before it gives an errand."""

    async def submit(self, submission: Submission) -> None:
        await self._store.wait_to_write(submission.progress)
        await self._store.call("submit", submission)

    async def wake(self, ready: Sequence[Ready]) -> None:
        if ready:
            await self._link.call("wake", ready)

    async def abort(self, execution_ids: Sequence[int]) -> None:
        await self._link.call("abort", execution_ids)

    async def reply(self, execution_id: int, caller: Responder | None, reply: Reply) -> None:
        await self._link.call("reply", execution_id, caller, reply)

    def reply_once_saved(self, execution_id: int, caller: Responder | None, reply: Reply) -> None:
        current_work().closing_replies[execution_id] = caller, reply

    def run_at_once(self, execution_id: int) -> None:
        self._link.notify("run_at_once", execution_id)

    def enforce_timeout(self, execution_id: int, timeout_s: float) -> None:
        self._link.notify("enforce_timeout", current_work().number, execution_id, timeout_s)


class RemoteRequester:
    """Tasks and results pass through the supervisor's broker as JSON text. What a task asks is answered here."""

    def __init__(self, link: ProcessLink) -> None:
        self._link = link
        self._numbers = itertools.count()
        self._hosts: dict[int, tuple[Host, CpuMeter]] = {}

    async def run(self, request: TaskRequest, host: Host) -> TaskResult:
        settings = {
            name: Raw(json_text.encode(value)) if isinstance(value, dict | list) else value
            for name, value in request.settings.items()
        }
        number = next(self._numbers)
        self._hosts[number] = host, current_meter.get()
        try:
            parts = request.language, settings, request.input, request.facts
            encoded, usage = await self._link.call("run_task", number, *parts, cancellable=True)
        finally:
            del self._hosts[number]
        result: TaskResult = read_answer(encoded, TaskResult) if request.decode else TaskResult(encoded)
        result.usage = usage
        return result

    def answer(self, number: int, name: str | None, params: bytes) -> Awaitable[bytes]:
        """A call by `name`, or with None a data request. The host is looked up now, while its task is still known."""
        return self._answer(self._hosts.get(number), name, params)

    def log(self, number: int, params: bytes) -> None:
        if (found := self._hosts.get(number)) and isinstance(found[0], NodeHost):
            with suppress(CallFailed):
                found[0].log(params)

    async def _answer(self, found: tuple[Host, CpuMeter] | None, name: str | None, params: bytes) -> bytes:
        if not found:
            raise CallFailed("The task is over")
        host, meter = found
        token = current_meter.set(meter)
        try:
            return bytes(await (host.data(params) if name is None else host.call(name, params)))
        finally:
            current_meter.reset(token)
