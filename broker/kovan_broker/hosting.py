"""A broker inside its requesters' process, which may also look after a child runner."""

import asyncio
import socket
import subprocess
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from kovan_broker.broker import Broker, TenantRequester
from kovan_broker.config import BrokerConfig
from kovan_common import log
from kovan_common.tasks.errors import NoRunner
from kovan_common.tasks.requester import Host, TaskRequest, TaskResult

if TYPE_CHECKING:
    from kovan_broker.server import BrokerServer

FIRST_PAUSE_S = 0.05
LONGEST_PAUSE_S = 5
EXIT_TIMEOUT_S = 5


Process = subprocess.Popen[bytes]


class HostedBroker:
    """`running_child` gives the child runner, and starts one if none is alive."""

    def __init__(
        self, config: BrokerConfig, listener: socket.socket, running_child: Callable[[], Process] | None
    ) -> None:
        self.broker = Broker(config.shares(), config.timeouts)
        self._config = config
        self._listener = listener
        self._running_child = running_child
        self._child: Process | None = None
        self._starting: asyncio.Task[BrokerServer] | None = None
        self._supervising: asyncio.Task[None] | None = None

    async def run(self, tenant: str, request: TaskRequest, host: Host) -> TaskResult:
        if not self.broker.matcher.draining:
            await self.start()
        return await self.broker.run(tenant, request, host)

    def requester(self, tenant: str) -> TenantRequester:
        if tenant not in self._config.tenants:
            raise LookupError(f"This broker has no tenant {tenant!r}")
        return TenantRequester(self.run, tenant)

    async def start(self) -> None:
        if self._starting is None:
            if self._running_child:
                self._child = self._running_child()
                self._supervising = asyncio.create_task(self._supervise(self._running_child))
            self._starting = asyncio.create_task(self._serve())
        await (self._starting if self._starting.done() else asyncio.shield(self._starting))

    async def close(self) -> None:
        if self._supervising:
            self._supervising.cancel()
        # The signal goes first, so that the child does not take the closing socket for a fault.
        if self._child:
            self._child.terminate()
        try:
            await self.broker.close()
            if self._starting:
                await (await self._starting).close()
        finally:
            if self._child:
                await _reap(self._child)

    async def _serve(self) -> "BrokerServer":
        # aiohttp is slow to import. By now the child is starting, so the two overlap.
        from kovan_broker.server import BrokerServer

        server = BrokerServer(self.broker, self._config)
        await server.start(self._listener)
        return server

    async def _supervise(self, running_child: Callable[[], Process]) -> None:
        loop, pause = asyncio.get_running_loop(), FIRST_PAUSE_S
        while True:
            started = loop.time()
            try:
                self._child = running_child()
            except OSError as problem:
                self._give_up_on_waiting(f"The runner could not be started: {problem}")
            else:
                status = await _exit_of(self._child, poll_s=0.1)
                if status >= 0:  # it gave up by itself, and the next would too
                    self._give_up_on_waiting(f"The runner ended with status {status}")
                else:
                    log.warning("runner_killed", message="Starting another", signal=-status)
            pause = FIRST_PAUSE_S if loop.time() - started > LONGEST_PAUSE_S else min(2 * pause, LONGEST_PAUSE_S)
            await asyncio.sleep(pause)

    def _give_up_on_waiting(self, cause: str) -> None:
        log.warning("runner_unavailable", message=cause)
        self.broker.fail_waiting(partial(NoRunner, cause, "See its message on stderr, or run `kovan doctor`."))


async def _exit_of(child: Process, *, poll_s: float) -> int:
    """Polled, because a waiting thread would hold up the interpreter's exit and pidfds are Linux's alone."""
    while (status := child.poll()) is None:
        await asyncio.sleep(poll_s)
    return status


async def _reap(child: Process) -> None:
    """A command's exit waits for this, and `Popen.wait` with a timeout would look ever less often."""
    try:
        await asyncio.wait_for(_exit_of(child, poll_s=0.001), EXIT_TIMEOUT_S)
    except TimeoutError:
        child.kill()
        child.wait()
