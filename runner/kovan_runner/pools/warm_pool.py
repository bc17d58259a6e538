"""A warm pool: one fork server, and the *spare* sandboxes that it has made and confined ahead of need.

No spare has run any code, so any tenant may have it.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import NamedTuple, Protocol, cast

import anyio
from anyio.abc import TaskGroup

from kovan_common import json_text, log
from kovan_runner.config import Tenant
from kovan_runner.pools.sandbox import IdleOwner, Pause, Sandbox
from kovan_runner.statistics import ServerStatistics
from kovan_runner.tenants import TenantState
from kovan_sandboxes.doctor.checks import quick_check
from kovan_sandboxes.fork_server.client import ForkServer, ForkServerError
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.startup import RESIDENT, Language

StartServer = Callable[[str, frozenset[str]], Awaitable[ForkServer]]

_WARM_UP_S = 120  # the first start may compile the guest
_RETRY_S = 1
_UNASKED_RETRY_S = 10
_REVIEW_S = 15  # spares that were not needed in this time are given up
_QUIET_S = 0.005
_NODE_QUIET_S = 0.25  # starting Node would take the core on which a running task's compiler and collector work
_RUNTIMES = {"javascript": "wasm", "node": "node", "python": "cpython"}


class SandboxKind(NamedTuple):
    """Each kind has a fork server and a warm pool of its own."""

    language: str  # `javascript` is in wasm, and `node` is JavaScript on Node
    preload: frozenset[str] = frozenset()  # heavy Python packages that the fork server has imported, or Node's limit

    @property
    def runtime(self) -> str:
        return _RUNTIMES[self.language]


class SandboxUser(Protocol):
    """What the pools need of a task."""

    kind: SandboxKind
    tenant: TenantState
    config: Tenant
    cpu_s: float
    is_script: bool
    shares_worker: bool  # whether it may use a wasm worker that its tenant's other tasks use

    def sandbox_granted(self, sandbox: Sandbox) -> None: ...
    def sandbox_unavailable(self, reason: str) -> None: ...


async def start_checked_server(
    language: str,
    preload: frozenset[str],
    *,
    libraries: str | None = None,
    wasm_alone: bool = False,
    node: str | None = None,
    integrations: str | None = None,
) -> ForkServer:
    """Start a fork server, and try its confinement from inside. Raises ForkServerError if that does not hold."""
    folder = integrations if RESIDENT in preload else libraries
    server = await ForkServer.start(cast(Language, language), preload, folder, wasm_alone=wasm_alone, node=node)
    try:
        await quick_check(server)
    except BaseException:
        server.close()
        raise
    report = server.report
    log.info("confined", language=language, preload=sorted(preload), seccomp=report.seccomp, landlock=report.landlock)
    if report.no_scratch and not preload:
        log.warning("no_scratch_folder", language=language, reason=report.no_scratch)
    for step, reason in server.given_up.items():
        log.warning("not_preloaded", what=step, reason=reason, effect="each task that needs it loads it anew")
    return server


class _Spare(IdleOwner):
    """Owns a sandbox until a task takes it."""

    frame_limit = 1 << 16
    complaint = "the runner's log may say why"

    def __init__(self, lost: Callable[[Sandbox], None]) -> None:
        self.ready: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._lost = lost

    def frame_received(self, sandbox: Sandbox, frame: frames.FromSandbox) -> None:
        if type(frame) is frames.Ready and not self.ready.done():
            sandbox.child.adopt_companion(frame.companion)
            self.ready.set_result(True)
            return
        if type(frame) is frames.Failed:  # no task has been here, so the text is kovan's own
            self.complaint = json_text.decode(frame.error)["message"]
            log.error("sandbox_failed", reason=frame.error.decode(errors="replace"))
        self.sandbox_ended(sandbox)

    def sandbox_ended(self, sandbox: Sandbox) -> None:
        sandbox.close()
        if self.ready.done():
            self._lost(sandbox)
        else:
            self.ready.set_result(False)


class WarmPool:
    """Keeps `least` spares at rest, and up to `most` while tasks come faster than that."""

    def __init__(self, kind: SandboxKind, start: StartServer, background: TaskGroup, *, least: int, most: int) -> None:
        self.language, self.preload = kind
        self._background = background
        self.used_at = monotonic()
        self.tenants: set[str] = set()  # that have used it
        self.in_use = 0  # sandboxes that have left the pool and would die with its server
        self._start = start
        self._least, self._most = least, most
        self._target = least
        self._fewest = 0  # spares since the last review
        self._reviewed_at = monotonic()
        self._server: ForkServer | None = None
        self._starting = asyncio.Lock()
        self.failure: str | None = None
        self._failed_at = 0.0
        self._spares: deque[Sandbox] = deque()
        self._retired: list[Sandbox] = []
        self._waiting: deque[SandboxUser] = deque()
        self._forks = 0  # sandboxes that are being made
        self._fork_wanted = asyncio.Semaphore(0)
        self._forkers: list[anyio.CancelScope] = []
        self._refill_timer: asyncio.TimerHandle | None = None
        self._closed = self._resting = self._expects_script = False

    @property
    def unused(self) -> bool:
        return not (self.in_use or self._waiting)

    async def warm_up(self) -> None:
        """Start the server and make the first spare. Raises ForkServerError."""
        self._forks += 1
        await self._add_spare()
        if self.failure:
            raise ForkServerError(self.failure)

    def keep_running(self) -> bool:
        """Whether its server is running. If not, that is started in the background."""
        if self._server and self._server.alive and not self.failure:
            return True
        if not self.failure or monotonic() - self._failed_at > _UNASKED_RETRY_S:
            self._fill(self._least)
        return False

    def take(self, task: SandboxUser) -> None:
        """Start the task on a spare, now or when there is one."""
        self.used_at, self._resting = monotonic(), False
        self._expects_script = task.is_script and self.language == "python"
        if self._spares:
            self.in_use += 1
            task.sandbox_granted(self._spares.popleft())
        else:
            self._waiting.append(task)
            self._target = min(self._target * 2, self._most)
        self._fewest = min(self._fewest, len(self._spares))
        if not self._spares:
            self._fill(len(self._waiting) + self._least)
        self._refill_when_quiet()

    def retire(self, sandbox: Sandbox, *, small: bool) -> None:
        """End a sandbox that has had its one task."""
        self.in_use -= 1
        if small and self._spares and not (sandbox.closed or sandbox.has_files):
            # Taking a process apart costs as much as a small task, so it is only paused until the next refill.
            sandbox.pause(Pause.RETIRED)
            self._retired.append(sandbox)
            self._refill_when_quiet()
        else:
            sandbox.close()

    def withdraw(self, task: SandboxUser) -> None:
        if task in self._waiting:
            self._waiting.remove(task)

    def housekeep(self, now: float) -> None:
        if now - self._reviewed_at > _REVIEW_S:
            self.shrink(self._target - self._fewest + self._least)
            self._reviewed_at, self._fewest = now, self._target
        if self.failure is None or (not self.preload and now - self._failed_at > _UNASKED_RETRY_S):
            self._refill_when_quiet()

    def rest(self) -> None:
        """Keep no spare at all until the next task."""
        self._resting = True
        while self._spares:
            self._spares.pop().close()

    def shrink(self, target: int = 0) -> None:
        self._target = max(min(target, self._target), self._least)
        while len(self._spares) > self._target:
            self._spares.pop().close()

    def close(self) -> None:
        self._closed = True
        self._close_retired()
        for forker in self._forkers:
            forker.cancel()
        while self._spares:
            self._spares.pop().close()
        if self._server:
            self._server.close()

    def statistics(self) -> ServerStatistics:
        server = self._server
        seccomp, landlock = (server.report.seccomp, server.report.landlock) if server else (False, 0)
        preload = tuple(sorted(self.preload))
        return ServerStatistics(
            self.language, preload, len(self._spares), seccomp, landlock, server is not None, self.failure
        )

    def _refill_when_quiet(self) -> None:
        if self._refill_timer is None and not self._closed and (len(self._spares) < self._target or self._retired):
            self._refill_timer = asyncio.get_running_loop().call_later(_QUIET_S, self._refill)

    def _refill(self) -> None:
        """A fork takes more CPU than a small task, so while spares last it waits for a gap between tasks."""
        self._refill_timer = None
        in_the_way = self.language == "node" and self.in_use and self._spares
        if monotonic() - self.used_at > (_NODE_QUIET_S if in_the_way else _QUIET_S):
            self._fill(min(len(self._spares) + 2, self._target) + len(self._waiting))
        else:
            self._refill_when_quiet()

    def _close_retired(self) -> None:
        while self._retired:
            self._retired.pop().close()

    def _fill(self, wanted: int) -> None:
        self._close_retired()
        while len(self._spares) + self._forks < wanted and not (self._closed or self._resting):
            self._forks += 1
            self._fork_wanted.release()
            if len(self._forkers) < self._forks:
                self._forkers.append(scope := anyio.CancelScope())
                self._background.start_soon(self._fork_when_wanted, scope)

    async def _fork_when_wanted(self, scope: anyio.CancelScope) -> None:
        """Every Python task needs a fork. An asyncio task for each would slow it, so this one lives with the pool."""
        with scope:
            while await self._fork_wanted.acquire():
                await self._add_spare()

    async def _add_spare(self) -> None:
        try:
            async with asyncio.timeout(_WARM_UP_S):
                sandbox = await self._fork()
        except (ForkServerError, OSError) as error:
            self._forks -= 1
            self._fail(str(error) or f"A {self.language} sandbox was not ready in time")
            return
        self._forks -= 1
        if self._closed:
            sandbox.close()
            return
        self.failure = None
        sandbox.measure_cpu()
        if self._waiting:
            self.in_use += 1
            self._waiting.popleft().sandbox_granted(sandbox)
        else:
            self._spares.append(sandbox)
            if self._expects_script:
                with suppress(OSError):  # its task will try again
                    sandbox.expect_script()
        self._refill_when_quiet()

    async def _fork(self, attempts: int = 3) -> Sandbox:
        """A sandbox or its server can be killed at any moment, and that should cost no task."""
        for attempts_left in reversed(range(attempts)):
            server = await self._running_server()
            try:
                child = await server.fork()
            except ForkServerError:
                if attempts_left:
                    continue
                raise
            spare = _Spare(self._lose)
            sandbox = Sandbox(child, spare)
            try:
                await spare.ready
            except BaseException:
                sandbox.close()
                raise
            if not sandbox.closed:
                return sandbox
        raise ForkServerError(f"A {self.language} sandbox ended before it was ready; {spare.complaint}")

    async def _running_server(self) -> ForkServer:
        async with self._starting:
            if self._server is None or not self._server.alive:
                if self.failure and monotonic() - self._failed_at < _RETRY_S:
                    raise ForkServerError(self.failure)
                self._server = None
                self._server = await self._start(self.language, self.preload)
            return self._server

    def _fail(self, reason: str) -> None:
        if reason != self.failure:
            log.warning("no_sandbox", language=self.language, reason=reason)
        if reason != self.failure or monotonic() - self._failed_at >= _RETRY_S:
            self.failure, self._failed_at = reason, monotonic()
        while len(self._waiting) > self._forks:
            self._waiting.pop().sandbox_unavailable(reason)

    def _lose(self, sandbox: Sandbox) -> None:
        if sandbox in self._spares:
            self._spares.remove(sandbox)
            self._refill_when_quiet()
