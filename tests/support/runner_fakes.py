"""A real runner in this process, whose sandboxes are sockets that a test writes to as it pleases."""

import asyncio
import contextlib
import socket
import subprocess

import msgspec

from kovan_runner.config import Broker, RunnerConfig, Tenant
from kovan_runner.runner import Runner
from kovan_sandboxes.fork_server.client import Child
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.startup import Report
from tests.support.runner_process import until


class FakeSandbox:
    """The far end of a sandbox's socket. The process behind it only stands by, to be measured and killed."""

    def __init__(self, process, reader, writer):
        self.process, self._reader, self._writer = process, reader, writer

    def send(self, frame):
        self.write(frames.pack(frame))

    def write(self, data):
        self._writer.write(data)

    def done(self, data=b'{"result":[]}'):
        self.send(frames.Done(data))

    async def receive(self):
        (size,) = frames.LENGTH.unpack(await self._reader.readexactly(frames.LENGTH.size))
        return msgspec.msgpack.decode(await self._reader.readexactly(size), type=frames.ToSandbox)

    async def killed(self):
        await until(lambda: self.process.poll() is not None)

    def close(self):
        self._writer.transport.abort()
        self.process.kill()
        self.process.wait()


class FakeServer:
    alive = True
    report = Report(seccomp=True)

    def __init__(self, command=("sleep", "600")):
        self.sandboxes = []
        self._command = command
        self._started = asyncio.Queue()
        self._watchers = []

    async def start(self, language, preload):
        return self

    async def fork(self):
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        streams = await asyncio.open_unix_connection(sock=theirs)
        sandbox = FakeSandbox(subprocess.Popen(self._command), *streams)
        self.sandboxes.append(sandbox)
        sandbox.send(frames.Ready())
        self._watchers.append(asyncio.create_task(self._await_first_task(sandbox)))
        return Child(sandbox.process.pid, ours)

    async def next_started(self):
        """The next sandbox to be given its first task."""
        return await asyncio.wait_for(self._started.get(), 30)

    def close(self):
        for watcher in self._watchers:
            watcher.cancel()
        for sandbox in self.sandboxes:
            sandbox.close()

    async def _await_first_task(self, sandbox):
        with contextlib.suppress(EOFError, ConnectionError):
            sandbox.task = await sandbox.receive()
            self._started.put_nowait(sandbox)


def config_for(brokers, **limits):
    tenants = {name: Tenant(name=name, broker=Broker(each.url, each.token), **limits) for name, each in brokers.items()}
    return RunnerConfig(tenants=tenants, health_port=None)


@contextlib.asynccontextmanager
async def running(config, server, timings=None):
    loop, faults = asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda _, context: faults.append(context))
    runner = Runner(config, server.start, timings)
    run = asyncio.create_task(runner.run())
    try:
        yield runner
    finally:
        runner.stop_now()
        await run
    assert faults == []
