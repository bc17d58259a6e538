"""A broker inside its requesters' process, which may also look after a child runner."""

import asyncio
import math
import socket
import subprocess
from collections.abc import Callable
from functools import partial

from kovan_broker.broker import Broker, TenantRequester
from kovan_broker.config import BrokerConfig
from kovan_broker.residents import Residents
from kovan_common import log
from kovan_common.background import background_tasks
from kovan_common.residents import JOB_MODE
from kovan_common.tasks.errors import BrokerUnavailable, NoRunner
from kovan_common.tasks.requester import Host, TaskRequest, TaskResult

FIRST_BACKOFF_S = 0.05
LONGEST_BACKOFF_S = 5
EXIT_TIMEOUT_S = 5


Process = subprocess.Popen[bytes]


class InProcessBroker:
    """`running_child` gives the child runner, and starts one if none is alive."""

    def __init__(
        self, config: BrokerConfig, listener: socket.socket, running_child: Callable[[], Process] | None
    ) -> None:
        self.broker = Broker(config.shares(), config.timeouts)
        self.broker.matcher.expects_runner = running_child is not None
        if running_child is None:  # runners from elsewhere can connect only once the program has started this broker
            self.broker.matcher.runners_due_at = math.inf
        self._config = config
        self._listener = listener
        self._running_child = running_child
        self._child: Process | None = None
        self._residents: Residents | None = None
        self._life: asyncio.Task[None] | None = None
        self._started, self._closing = asyncio.Event(), asyncio.Event()

    async def run(self, tenant: str, request: TaskRequest, host: Host) -> TaskResult:
        if not self.broker.matcher.draining:
            await self.start()
        if request.settings.get("nodeMode") != JOB_MODE:
            return await self.broker.run(tenant, request, host)
        if self._residents is None or self._closing.is_set():
            raise BrokerUnavailable("The broker is stopping")
        return await self._residents.run(tenant, request, host)

    def requester(self, tenant: str) -> TenantRequester:
        if tenant not in self._config.tenants:
            raise LookupError(f"This broker has no tenant {tenant!r}")
        return TenantRequester(self.run, tenant)

    async def start(self) -> None:
        if self._life is None:
            self._child = self._running_child() if self._running_child else None
            # A task group must be left by the task that entered it, but any task may start or close a client. So the
            # groups live in a task of their own, which `close` awaits.
            self._life = asyncio.create_task(self._live())
            self._life.add_done_callback(lambda _: self._started.set())
        await self._started.wait()
        if self._life.done():
            self._life.result()

    async def close(self) -> None:
        self._closing.set()
        try:
            await (self._life or self.broker.close())
        finally:
            if self._child:
                await _reap(self._child)

    async def _live(self) -> None:
        # aiohttp is slow to import. By now the child is starting, so the two overlap.
        from kovan_broker.server import BrokerServer

        async with BrokerServer(self.broker, self._config).serving(self._listener):
            async with background_tasks() as tasks:
                if self._running_child:
                    tasks.start_soon(self._supervise, self._running_child)
                self._residents = Residents(self.broker, tasks)
                self._started.set()
                await self._closing.wait()
            # A runner takes a closing socket for a fault, so it is told to stop before the server closes.
            if self._child:
                self._child.terminate()

    async def _supervise(self, running_child: Callable[[], Process]) -> None:
        loop, backoff = asyncio.get_running_loop(), FIRST_BACKOFF_S
        while True:
            started = loop.time()
            try:
                self._child = running_child()
            except OSError as problem:
                self._fail_waiting_tasks(f"The runner could not be started: {problem}")
            else:
                status = await _exit_of(self._child, poll_s=0.1)
                if status >= 0:  # no signal killed it: it chose to exit, and a new one would fail likewise
                    self._fail_waiting_tasks(f"The runner ended with status {status}")
                else:
                    log.warning("runner_killed", message="Starting another", signal=-status)
            backoff = (
                FIRST_BACKOFF_S if loop.time() - started > LONGEST_BACKOFF_S else min(2 * backoff, LONGEST_BACKOFF_S)
            )
            await asyncio.sleep(backoff)

    def _fail_waiting_tasks(self, cause: str) -> None:
        log.warning("runner_unavailable", message=cause)
        self.broker.fail_waiting(partial(NoRunner, cause, "See its message on stderr, or run `kovan doctor`."))


async def _exit_of(child: Process, *, poll_s: float) -> int:
    """Polled, because a waiting thread would hold up the interpreter's exit and pidfds are Linux's alone."""
    while (status := child.poll()) is None:
        await asyncio.sleep(poll_s)
    return status


async def _reap(child: Process) -> None:
    """A command's exit waits for this, and `Popen.wait` with a timeout would delay it by backing off."""
    try:
        await asyncio.wait_for(_exit_of(child, poll_s=0.001), EXIT_TIMEOUT_S)
    except TimeoutError:
        child.kill()
        child.wait()
