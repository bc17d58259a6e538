"""One fork server, and the confined sandboxes that it has made ahead of need. None of them has run any code."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from time import monotonic

from kovan_common import log
from kovan_runner.host import process
from kovan_runner.pools.sandbox import Keeper, Sandbox
from kovan_runner.statistics import ServerStatistics
from kovan_runner.tasks import failures
from kovan_runner.tasks.task import Task
from kovan_sandboxes.fork_server.client import ForkServer, ForkServerError
from kovan_sandboxes.protocol import frames

StartServer = Callable[[str, frozenset[str]], Awaitable[ForkServer]]

_WARM_UP_S = 120  # the first start may compile the guest
_RETRY_S = 1
_UNASKED_RETRY_S = 10
_REVIEW_S = 15  # spares that were not needed in this time are given up
_QUIET_S = 0.005


class _Spare(Keeper):
    """Owns a sandbox until a task takes it."""

    frame_limit = 1 << 16

    def __init__(self, lost: Callable[[Sandbox], None]) -> None:
        self.ready: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._lost = lost

    def frame_received(self, sandbox: Sandbox, frame: frames.FromSandbox) -> None:
        if type(frame) is frames.Ready and not self.ready.done():
            self.ready.set_result(True)
            return
        if type(frame) is frames.Failed:  # no task has been here, so the text is kovan's own
            log.error("sandbox_failed", reason=frame.error.decode(errors="replace"))
        self.sandbox_ended(sandbox)

    def sandbox_ended(self, sandbox: Sandbox) -> None:
        sandbox.close()
        if self.ready.done():
            self._lost(sandbox)
        else:
            self.ready.set_result(False)


class Stock:
    """Keeps `least` spares at rest, and up to `most` while tasks come faster than that."""

    def __init__(self, language: str, preload: frozenset[str], start: StartServer, *, least: int, most: int) -> None:
        self.language = language
        self.preload = preload
        self.used_at = monotonic()
        self.in_use = 0  # sandboxes that have left the stock and would die with its server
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
        self._stopped: list[Sandbox] = []
        self._waiting: deque[Task] = deque()
        self._forks: set[asyncio.Task[None]] = set()
        self._refill_timer: asyncio.TimerHandle | None = None
        self._closed = False

    @property
    def unused(self) -> bool:
        return not (self.in_use or self._waiting)

    async def warm_up(self) -> None:
        """Start the server and make the first spare. Raises ForkServerError."""
        self._fill(1)
        await asyncio.wait(self._forks, return_when=asyncio.FIRST_COMPLETED)
        if self.failure:
            raise ForkServerError(self.failure)

    def take(self, task: Task) -> None:
        """Start the task on a spare, now or when there is one."""
        self.used_at = monotonic()
        if self._spares:
            self.in_use += 1
            task.start(self._spares.popleft())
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
        if small and self._spares and not sandbox.closed:
            # Taking a process apart costs as much as a small task, so it is only stopped until the next refill.
            sandbox.hold()
            process.set_paused(sandbox.child, True)
            self._stopped.append(sandbox)
            self._refill_when_quiet()
        else:
            sandbox.close()

    def withdraw(self, task: Task) -> None:
        if task in self._waiting:
            self._waiting.remove(task)

    def tend(self, now: float) -> None:
        if now - self._reviewed_at > _REVIEW_S:
            self.shrink(self._target - self._fewest + self._least)
            self._reviewed_at, self._fewest = now, self._target
        if self.failure is None or (not self.preload and now - self._failed_at > _UNASKED_RETRY_S):
            self._refill_when_quiet()

    def shrink(self, target: int = 0) -> None:
        self._target = max(min(target, self._target), self._least)
        while len(self._spares) > self._target:
            self._spares.pop().close()

    def close(self) -> None:
        self._closed = True
        self._bury()
        for fork in self._forks:
            fork.cancel()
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
        if self._refill_timer is None and not self._closed and (len(self._spares) < self._target or self._stopped):
            self._refill_timer = asyncio.get_running_loop().call_later(_QUIET_S, self._refill)

    def _refill(self) -> None:
        """A fork takes more CPU than a small task, so while spares last it waits for a gap between tasks."""
        self._refill_timer = None
        if monotonic() - self.used_at > _QUIET_S:
            self._fill(min(len(self._spares) + 2, self._target) + len(self._waiting))
        else:
            self._refill_when_quiet()

    def _bury(self) -> None:
        while self._stopped:
            self._stopped.pop().close()

    def _fill(self, wanted: int) -> None:
        self._bury()
        while len(self._spares) + len(self._forks) < wanted and not self._closed:
            self._forks.add(asyncio.create_task(self._add_spare()))

    async def _add_spare(self) -> None:
        try:
            try:
                async with asyncio.timeout(_WARM_UP_S):
                    sandbox = await self._fork()
            finally:
                self._forks -= {asyncio.current_task()}
        except (ForkServerError, OSError) as error:
            self._fail(str(error) or f"A {self.language} sandbox was not ready in time")
            return
        self.failure = None
        sandbox.measure_cpu()
        if self._waiting:
            self.in_use += 1
            self._waiting.popleft().start(sandbox)
        else:
            self._spares.append(sandbox)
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
        raise ForkServerError(f"A {self.language} sandbox ended before it was ready; the runner's log may say why")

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
        while len(self._waiting) > len(self._forks):
            self._waiting.pop().fail(failures.no_sandbox(reason))

    def _lose(self, sandbox: Sandbox) -> None:
        if sandbox in self._spares:
            self._spares.remove(sandbox)
            self._refill_when_quiet()
