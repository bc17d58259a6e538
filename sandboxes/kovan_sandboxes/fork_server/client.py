"""The runner's handle on a fork server, the process from which one language's sandboxes descend."""

import asyncio
import contextlib
import os
import re
import resource
import signal
import socket
from collections import deque
from collections.abc import Callable
from typing import Self

from kovan_common import json_text
from kovan_sandboxes.confinement.scratch import place
from kovan_sandboxes.fork_server import launch
from kovan_sandboxes.protocol.startup import (
    FORK_PROBE,
    FORK_WORKER,
    FORKED,
    GIVEN_UP,
    NOTICE,
    OVERRAN_SCRATCH,
    Language,
    Report,
)

# What a thread is charged for its kernel stack and for one of the host's process ids.
THREAD_CHARGE = 1 << 20
_SIZES = re.compile(rb"\n(VmData|VmHWM|VmRSS|VmPTE|Threads):\s*(\d+)")
_LOADING_S = 60  # for one module
_NODE_OVERHEAD_MIB = 64  # the stacks of its pool of threads, and V8's room for young objects
_SEND_BUFFER = 1 << 20  # so that a large result takes few turns between the sandbox and the runner


class ForkServerError(Exception):
    """A fork server refused to start, has ended, or could not fork."""


class Child:
    """A confined process. Its first frame on `socket` is `Ready`, and it ends when `socket` closes while it waits."""

    def __init__(self, pid: int, connection: socket.socket, server: "ForkServer | None" = None) -> None:
        self.was_nearly_full = False  # at its last `footprint`. V8 can crash at the memory limit without a word
        self._nearly_full = 0
        self.companion: Child | None = None  # the process that speaks for Node (confinement/program.py)
        self.pid = pid
        self.scratch_limit = 0  # bytes
        self._server = server
        self._on_scratch_size: Callable[[int], None] | None = None
        self._scratch_size = 0
        self.socket = connection
        try:
            self.pidfd: int | None = os.pidfd_open(pid)
        except (AttributeError, OSError):  # not Linux 5.3 or later, or already dead
            self.pidfd = None
        self._closed = False

    def adopt_companion(self, pid: int) -> None:
        """Takes the id in `Ready`, which comes before any code has run, and so can be trusted."""
        if pid:
            self.companion = Child(pid, self.socket)

    def kill(self) -> None:
        if self._closed:
            return
        if self.companion:
            self.companion.kill()
        with contextlib.suppress(ProcessLookupError):
            if self.pidfd is None:
                os.kill(self.pid, signal.SIGKILL)
            else:
                signal.pidfd_send_signal(self.pidfd, signal.SIGKILL)

    def close(self) -> None:
        """Kill the process and release the descriptors. Close any transport over `socket` first."""
        self.kill()
        if not self._closed and self.pidfd is not None:
            os.close(self.pidfd)
        self._closed = True
        self._stop_watching_if_gone()
        if self.companion:
            self.companion.close()
        self.socket.close()

    def limit_growth(self, mib: int) -> None:
        """Let Node map only so much more writable memory. Call it before the task. Other sandboxes limit themselves."""
        if self.companion:
            with contextlib.suppress(OSError, KeyError):  # it has ended
                limit = (self._sizes()[b"VmData"] << 10) + ((mib + _NODE_OVERHEAD_MIB) << 20)
                resource.prlimit(self.pid, resource.RLIMIT_DATA, (limit, limit))
                self._nearly_full = limit - (mib << 20) // 4

    def allow_scratch(self, mib: int) -> None:
        """Let it write so much to its scratch folder, if it has one. Call it before the task. It can only be lowered.

        All sandboxes share one file system, which may be small, so none gets more than half of that.
        """
        if not (self._server and self._server.report.scratch_place):
            return
        self.scratch_limit = min(mib << 20, self._server.report.scratch_capacity // 2 or mib << 20)
        with contextlib.suppress(ProcessLookupError, PermissionError):  # it has ended, or has a lower limit
            resource.prlimit(self.pid, resource.RLIMIT_FSIZE, (self.scratch_limit, self.scratch_limit))

    @property
    def scratch_capacity(self) -> int:
        """The bytes of the file system that its folder is on, or 0 if there is no such size."""
        return self._server.report.scratch_capacity if self._server else 0

    def watch_scratch(self, on_size: Callable[[int], None]) -> None:
        """Have `on_size` called with its folder's bytes as they change, and with 0 once it has been removed."""
        if self._server and self.scratch_capacity and not self._closed:
            if earlier := self._server.watched.get(self.pid):  # it has ended, and its id has been used again
                earlier.note_scratch_size(0)
            self._server.watched[self.pid], self._on_scratch_size = self, on_size

    def note_scratch_size(self, size: int) -> None:
        if self._on_scratch_size:
            self._scratch_size = size
            self._on_scratch_size(size)
            self._stop_watching_if_gone()

    def _stop_watching_if_gone(self) -> None:
        if self._server and self._closed and not self._scratch_size:
            self._on_scratch_size = None
            if self._server.watched.get(self.pid) is self:
                del self._server.watched[self.pid]

    def scratch_folder(self) -> str | None:
        """Its path. Ask before the sandbox runs any code, which could change its working folder.

        It is removed as soon as the process ends. What the runner puts there is not counted against the limit.
        The sandbox can make links to anywhere in it, so the runner must follow none.
        """
        path = os.readlink(f"/proc/{self.pid}/cwd")
        return None if path == "/" else path

    def overran_scratch(self) -> bool:
        """Once it has ended: whether it was killed for writing too much."""
        return bool(self._server and self._server.take_overrun(self.pid))

    def footprint(self) -> int:
        """Resident bytes, plus page tables and a charge for each further thread, which no resource limit counts."""
        try:
            sizes = self._sizes()
        except OSError:
            return 0
        if self._nearly_full and b"VmData" in sizes:
            self.was_nearly_full = sizes[b"VmData"] << 10 > self._nearly_full
        kibibytes = sizes.get(b"VmRSS", 0) + sizes.get(b"VmPTE", 0)
        companion = self.companion.footprint() if self.companion else 0
        return (kibibytes << 10) + max(sizes.get(b"Threads", 0) - 1, 0) * THREAD_CHARGE + companion

    def peak_memory(self) -> int:
        """The most bytes that it has had resident, or 0 if it has ended."""
        try:
            return self._sizes().get(b"VmHWM", 0) << 10
        except OSError:
            return 0

    def _sizes(self) -> dict[bytes, int]:
        """The part of `status` that is read after every step of a session. Memory is in KiB."""
        with open(f"/proc/{self.pid}/status", "rb", buffering=0) as status:
            return {name: int(size) for name, size in _SIZES.findall(status.readall())}

    def status(self) -> dict[str, str]:
        with open(f"/proc/{self.pid}/status") as lines:
            return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


class ForkServer:
    """Runs no user code and reads no task, so all tenants share it. When it ends, so do its children."""

    def __init__(self, language: Language, process: launch.Process) -> None:
        self.language = language
        self.pid, control = process
        self.report = Report()
        self.given_up: dict[str, str] = {}  # what it could not load beforehand, and why
        self._progress = Report()  # the latest report of loading, until the last report
        self.alive = True
        self.watched: dict[int, Child] = {}  # by process id: those whose folders' sizes are wanted
        self._loop = asyncio.get_running_loop()
        self._control = socket.socket(fileno=control.detach())
        self._control.setblocking(False)
        self._waiting: deque[asyncio.Future[int]] = deque()
        self._overruns: deque[int] = deque(maxlen=256)  # process ids; those of canceled tasks are never asked for
        # The control socket holds only so many requests, and a user only so many descriptors in flight.
        self._turns = asyncio.Semaphore(16)

    @classmethod
    async def start(
        cls,
        language: Language,
        preload: frozenset[str] = frozenset(),
        libraries: launch.Folder = None,
        *,
        wasm_alone: bool = False,
        node: str | None = None,
    ) -> Self:
        """Start a server and wait until it can fork. `wasm_alone` matters only on a host without seccomp."""
        given_up: dict[str, str] = {}
        while True:
            entries = preload.union(GIVEN_UP + step for step in given_up)
            server = cls(language, launch.start(launch.as_arguments(language, entries, libraries, wasm_alone, node)))
            try:
                await server._read_report()
            except BaseException as error:
                server.close()
                if not (isinstance(error, ForkServerError) and server._progress.loading):
                    raise
                given_up[server._progress.loading] = server.report.refusal or "it ended or stalled the process"
            else:
                server.given_up = given_up
                server._loop.add_reader(server._control.fileno(), server._read_notices)
                return server

    async def fork(self, *, probe: bool = False) -> Child:
        """Make a sandbox. With `probe`, it is confined the same way and then runs the doctor's probes."""
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
                async with self._turns:
                    pid = await self._request(FORK_PROBE if probe else FORK_WORKER, theirs)
        except BaseException:
            ours.close()
            raise
        ours.setblocking(False)
        return Child(pid, ours, self)

    def take_overrun(self, pid: int) -> bool:
        while self.alive and self._read_notices():
            pass
        if found := pid in self._overruns:
            self._overruns.remove(pid)
        return found

    def close(self) -> None:
        if not self.alive:
            return
        self.alive = False
        if not self._loop.is_closed():
            self._loop.remove_reader(self._control.fileno())
        self._control.close()
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        if self._progress.loading_in:  # it had no file proxy yet, and holds little
            with contextlib.suppress(OSError):
                place.remove(self._progress.loading_in)
        while self.watched:  # its file proxy now removes them all, and reports no more
            self.watched.popitem()[1].note_scratch_size(0)
        while self._waiting:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_exception(self._error("has ended"))

    async def _read_report(self) -> None:
        unread = b""
        while True:
            while b"\n" not in unread:
                try:
                    async with asyncio.timeout(_LOADING_S if self._progress.loading else None):
                        more = await self._loop.sock_recv(self._control, 1 << 16)
                except TimeoutError:
                    more = b""
                if not more:
                    raise self._error("ended while it started; the log above may say why")
                unread += more
            line, _, unread = unread.partition(b"\n")
            self.report = json_text.decode(line, Report)
            if self.report.refusal:
                raise self._error(f"cannot start: {self.report.refusal}")
            if self.report.loading is None:
                self._progress = Report()
                return
            self._progress = self.report

    def _request(self, kind: bytes, connection: socket.socket) -> asyncio.Future[int]:
        try:
            socket.send_fds(self._control, [kind], [connection.fileno()])
        except OSError as error:
            raise self._error(f"cannot be reached: {error.strerror}") from error
        self._waiting.append(self._loop.create_future())
        return self._waiting[-1]

    def _read_notices(self) -> bool:
        """False if there were none."""
        try:
            answers = self._control.recv(NOTICE.size * 256)
        except BlockingIOError:
            return False
        except OSError:
            answers = b""
        if not answers:
            self.close()
        for pid, news in NOTICE.iter_unpack(answers):
            if news == OVERRAN_SCRATCH:
                self._overruns.append(pid)
            elif news != FORKED:
                if child := self.watched.get(pid):
                    child.note_scratch_size(news)
            elif (waiter := self._waiting.popleft()).done():
                continue  # cancelled: the child finds its socket closed, and ends
            elif pid > 0:
                waiter.set_result(pid)
            else:
                waiter.set_exception(self._error(f"could not fork: {os.strerror(-pid)}"))
        return bool(answers)

    def _error(self, what: str) -> ForkServerError:
        return ForkServerError(f"The {self.language} fork server {what}")
