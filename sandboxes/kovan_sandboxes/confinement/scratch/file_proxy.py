"""The file proxy's process. It is forked from a fork server, runs no user code, and ends when that server has ended.

Most tasks never write a file, and must not pay for waking it. So it makes folders ahead, a batch at a time, and
leaves them in a socket from which each new sandbox takes one. A sandbox that does write gets a thread here, so that
a slow call delays no other sandbox.
"""

import _socket
import _thread
import contextlib
import errno
import fcntl
import math
import os
import re
import resource
import select
import signal
import time
from _queue import Empty, SimpleQueue
from collections.abc import Callable, Iterable

from kovan_sandboxes.confinement import landlock, libc, seccomp
from kovan_sandboxes.confinement.scratch import place, template
from kovan_sandboxes.confinement.scratch.calls import HANDLERS, Caller, Folder, Opened
from kovan_sandboxes.confinement.scratch.fairness import Fairness
from kovan_sandboxes.confinement.scratch.notifications import Call, Listener
from kovan_sandboxes.confinement.scratch.usage import Usage, can_lease
from kovan_sandboxes.protocol.startup import NOTICE, OVERRAN_SCRATCH, PID

_OPENING = [seccomp.number_of(name) for name in ("open", "openat", "creat")]
_STATUS = re.compile(r"\n(Umask|State|Tgid|SigPnd|ShdPnd):\t(.*)")
_SWEEP_S = 0.5
_MOST_READY = 32
_MOST_WAITING = 4096  # calls of one sandbox. On older kernels a thread can abandon one and make the next
_LONGEST_CLAIM = PID.size + 4096
_FILL_RATE = 8 << 30  # bytes a second; several times what one core can write
_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S = 0.002, 0.05
_REPORTED_CHANGE = 1 / 32  # of a folder's size

_Handlers = dict[int, Callable[..., Opened | None]]  # by the call's number


class FileProxy:
    def __init__(self, root: place.Root, readable: Iterable[str], sandboxes: _socket.socket, runner: int) -> None:
        """`sandboxes` carries folders to them and their claims back. Raises OSError if this host will not do."""
        self._root = root
        self._sandboxes = sandboxes
        self._runner = runner
        self._rules = [landlock.rule_to_read(path) for path in readable]
        self._template = template.Template(root.path)
        if os.path.lexists(self._template.path):
            self._rules.append(landlock.rule_to_read(self._template.path))
        self._handlers = {seccomp.number_of(name): handler for name, handler in HANDLERS.items()}
        self._unused: dict[int, str] = {}  # by process id: the folder of each sandbox that has made no call
        self._ready: list[str] = []  # folders that wait for room in the socket
        self._rulesets: dict[str, int] = {}  # of those, and of handed-out ones that may be used again
        self._may_reuse = False
        self._users: dict[int, _User] = {}  # by process id
        self._by_pidfd: dict[int, _User] = {}
        self._events = select.poll()
        self._fairness = Fairness()
        self._leases_see_mappings = _leases_see_mappings(root.path)

    def serve_fork_server(self, listener: Listener) -> None:
        """Until the server says that it has loaded all. What it imports meanwhile may write beneath the root."""
        folder = Folder(self._root.path, usage := Usage(set))
        events = select.poll()
        for descriptor in (listener.descriptor, self._sandboxes.fileno()):
            events.register(descriptor, select.POLLIN)
        while self._sandboxes.fileno() not in (ready := dict(events.poll())):
            if ready[listener.descriptor] & select.POLLIN and (call := listener.receive()):
                folder.is_writable = True
                self._answer_fork_server(call, listener, folder)
                usage.measure()
        usage.close()
        self._sandboxes.recv(_LONGEST_CLAIM)
        if folder.is_writable:
            self._template = template.Template(self._root.path)

    def _answer_fork_server(self, call: Call, listener: Listener, folder: Folder) -> None:
        try:
            with open(f"/proc/{call.thread}/mem", "rb", buffering=0) as memory:
                caller = Caller(call.thread, memory.fileno(), umask=0o077, may_repeat=False)
                opened = self._handlers[call.number](folder, caller, *call.arguments)
            if not opened:
                listener.answer(call)
                return
            with contextlib.closing(opened):
                listener.answer_with(call, opened.descriptor, close_on_exec=opened.close_on_exec)
        except OSError as error:
            listener.answer(call, error=error.errno or errno.EIO)

    def run(self, listener: Listener, lifeline: int, *, may_reuse: bool) -> None:
        """Until `lifeline`, a pipe to the fork server, breaks. `may_reuse` lets unused folders serve again."""
        self._may_reuse = may_reuse
        _thread.start_new_thread(place.remove_leftovers, (os.path.dirname(self._root.path),))
        self._sandboxes.setblocking(False)
        self._events.register(self._sandboxes.fileno(), select.POLLOUT)
        self._events.register(listener.descriptor, select.POLLIN)
        self._events.register(lifeline, 0)
        sweep_at = check_at = 0.0
        while True:
            events = dict(self._events.poll((_LONGEST_INTERVAL_S if self._users else _SWEEP_S) * 1000))
            if lifeline in events:
                return
            for pidfd in events.keys() & self._by_pidfd.keys():
                self._end(self._by_pidfd[pidfd])
            if events.get(listener.descriptor, 0) & select.POLLIN and (call := listener.receive()):
                self._pass_on(call, listener)
            if time.monotonic() > check_at:
                check_at = time.monotonic() + _LONGEST_INTERVAL_S
                for user in self._users.values():
                    user.check_if_held_up()
            if (wanted := self._sandboxes.fileno() in events) or time.monotonic() > sweep_at:
                self._sweep()
                sweep_at = time.monotonic() + _SWEEP_S / 2
            if wanted:
                self._fairness.note_light_work()
                self._supply()

    def close(self) -> None:
        """Wait for the threads, after which nothing changes the folders."""
        for user in list(self._users.values()):
            self._end(user)
        while _thread._count():
            time.sleep(0.005)

    def _supply(self) -> None:
        """Fill the socket. The kernel calls it writable again when three quarters have been taken."""
        while True:
            path = self._ready.pop() if self._ready else self._make_folder()
            attached = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, PID.pack(self._rulesets[path]))]
            try:
                self._sandboxes.sendmsg([os.fsencode(path)], attached)
            except (BlockingIOError, ConnectionError):
                self._ready += [path] * (path != "/")
                return
            if not self._may_reuse or path == "/":
                os.close(self._rulesets.pop(path))

    def _make_folder(self) -> str:
        path = os.path.join(self._root.path, place.secret_name())
        ruleset = landlock.make_ruleset(self._rules)
        try:
            os.mkdir(path, 0o700)
            self._template.fill(path)
            landlock.allow_reading(ruleset, path)
        except OSError:  # the disk is full, which must not stop tasks that need no folder
            self._discard(path)
            path = "/"
        if path in self._rulesets:
            os.close(self._rulesets[path])
        self._rulesets[path] = ruleset
        return path

    def _read_claims(self) -> None:
        """A sandbox says which folder it took before it is confined, and then closes the socket."""
        with contextlib.suppress(BlockingIOError, ConnectionResetError):
            while claim := self._sandboxes.recv(_LONGEST_CLAIM):
                (pid,) = PID.unpack_from(claim)
                self._discard(self._unused.get(pid, "/"))  # of an earlier process with that id
                self._unused[pid] = os.fsdecode(claim[PID.size :])

    def _sweep(self) -> None:
        self._read_claims()
        for pid in list(self._unused):
            try:
                os.kill(pid, 0)
            except OSError:
                self._take_back(self._unused.pop(pid))

    def _take_back(self, path: str) -> None:
        """Its sandbox has ended without a call, so it is as new. With another name, it costs less than a new one."""
        with contextlib.suppress(OSError):
            if path != "/" and path in self._rulesets and len(self._ready) < _MOST_READY and not os.listdir(path):
                os.rename(path, renamed := os.path.join(self._root.path, place.secret_name()))
                self._rulesets[renamed] = self._rulesets.pop(path)
                self._ready.append(renamed)
                return
        self._discard(path)

    def _forget(self, path: str) -> None:
        if path != "/" and path in self._rulesets:
            os.close(self._rulesets.pop(path))

    def _discard(self, path: str) -> None:
        self._forget(path)
        try:
            if path != "/":
                os.rmdir(path)
        except OSError:  # it has files of the template's or the runner's
            try:
                _thread.start_new_thread(place.remove, (path,))
            except RuntimeError:  # some task's threads have reached the container's limit on processes
                with contextlib.suppress(OSError):
                    place.remove(path)

    def _pass_on(self, call: Call, listener: Listener) -> None:
        try:
            status = _status(call.thread)
            pid = int(status["Tgid"])
            user = self._users.get(pid) or self._begin(pid, call, listener)
            if user.calls.qsize() < _MOST_WAITING:
                user.calls.put((call, int(status["Umask"], 8)))
            else:
                listener.answer(call, error=errno.EAGAIN)
        except (OSError, LookupError, RuntimeError):  # it has ended, or is no sandbox, or no thread can be started
            listener.answer(call, error=errno.EACCES)

    def _begin(self, pid: int, call: Call, listener: Listener) -> "_User":
        self._read_claims()
        if self._unused[pid] == "/":
            raise LookupError
        with contextlib.ExitStack() as undo:
            undo.callback(os.close, pidfd := libc.pidfd_open(pid))
            undo.callback(os.close, memory := os.open(f"/proc/{call.thread}/mem", os.O_RDONLY))
            if not listener.is_waiting(call):
                raise ProcessLookupError
            user = _User(pid, pidfd, memory, self._unused[pid], self._runner, self._leases_see_mappings)
            _thread.start_new_thread(user.serve, (listener, self._handlers, self._fairness))
            undo.pop_all()
        self._forget(self._unused.pop(pid))
        self._users[pid] = self._by_pidfd[pidfd] = user
        self._events.register(pidfd, select.POLLIN)
        return user

    def _end(self, user: "_User") -> None:
        self._events.unregister(user.pidfd)
        del self._users[user.pid], self._by_pidfd[user.pidfd]
        user.calls.put(None)


class _User:
    """A sandbox that has made a call. Its own thread does all that touches its folder, and at last removes it."""

    def __init__(self, pid: int, pidfd: int, memory: int, path: str, runner: int, leases_see_mappings: bool) -> None:
        self.pid, self.pidfd = pid, pidfd
        self.calls: SimpleQueue[tuple[Call, int] | None] = SimpleQueue()  # each with its umask; None once it has ended
        self._memory = memory
        self._path = path
        self._runner = runner
        self._limit = self._reported_size = 0
        self._busy_since: float | None = None
        self._interrupted: dict[int, tuple[object, ...]] = {}  # by thread: its last call, if that may come again
        self._usage = Usage(set if leases_see_mappings else self._mapped_inodes)
        self._folder = Folder(path, self._usage)

    def serve(self, listener: Listener, handlers: _Handlers, fairness: Fairness) -> None:
        has_ended, used_s = False, 0.0
        try:
            while self._is_within_limit():
                received = None
                with contextlib.suppress(Empty):
                    if (received := self.calls.get(timeout=self._interval_s())) is None:
                        has_ended = True
                        return
                self._busy_since = time.monotonic()
                if received:
                    self._answer(*received, listener, handlers)
                fairness.end_step(used_s, used_s := time.thread_time(), was_call=bool(received))
                self._busy_since = None
            self._report(OVERRAN_SCRATCH)
        finally:  # also after a fault here: no sandbox may write unwatched
            self._busy_since = None
            self._kill()
            self._usage.close()
            try:
                place.remove(self._path)
            finally:
                self._report(0)
            while not has_ended:
                has_ended = self.calls.get() is None
            os.close(self.pidfd)
            os.close(self._memory)

    def check_if_held_up(self) -> None:
        """For the main thread. A step can wait long, for its turn or for one sandbox thread, while others write."""
        is_late = time.monotonic() - (self._busy_since or math.inf) > _LONGEST_INTERVAL_S
        if is_late and self._usage.watched_size() > self._limit:
            self._busy_since = None
            self._report(OVERRAN_SCRATCH)
            self._kill()

    def _report(self, news: int) -> None:
        with contextlib.suppress(OSError):
            os.write(self._runner, NOTICE.pack(self.pid, news))

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            libc.pidfd_send_signal(self.pidfd, signal.SIGKILL)

    def _is_within_limit(self) -> bool:
        """It also keeps the runner told of the size, since only that knows which folders are one tenant's."""
        self._usage.measure()
        if (size := self._usage.size) > self._limit:
            return False
        if abs(size - self._reported_size) > self._reported_size * _REPORTED_CHANGE:
            self._reported_size = size
            self._report(size)
        return True

    def _interval_s(self) -> float | None:
        """How soon open files could fill what is left. The kernel holds each single one to the limit."""
        if not self._usage.may_grow:
            return None
        return min(max((self._limit - self._usage.size) / _FILL_RATE, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)

    def _answer(self, call: Call, umask: int, listener: Listener, handlers: _Handlers) -> None:
        """The runner pauses a sandbox by a signal, upon which older kernels drop an answer and make the call again."""
        caller = Caller(call.thread, self._memory, umask, self._interrupted.pop(call.thread, None) == call[1:])
        opened = None
        try:
            self._read_limit()
            if not self._is_within_limit():
                return
            if not listener.is_waiting(call):
                has_arrived = not caller.may_repeat
            elif opened := _carry_out(handlers[call.number], self._folder, caller, call):
                has_arrived = listener.answer_with(call, opened.descriptor, close_on_exec=opened.close_on_exec)
            else:  # `truncate` may have passed the limit
                has_arrived = self._is_within_limit() and listener.answer(call) and not _is_signaled(call.thread)
            if not has_arrived:
                self._interrupted[call.thread] = call[1:]
        except OSError as error:
            listener.answer(call, error=error.errno or errno.EIO)
        finally:
            if opened:
                opened.close()

    def _read_limit(self) -> None:
        """The runner sets it as the hard limit on a file's size, which the sandbox cannot raise."""
        self._limit = max(resource.prlimit(self.pid, resource.RLIMIT_FSIZE)[1], 0)  # "unlimited" is -1: not yet set
        self._folder.is_writable = self._limit > 0

    def _mapped_inodes(self) -> set[int]:
        with contextlib.suppress(OSError), open(f"/proc/{self.pid}/maps", "rb") as maps:
            return {int(line.split()[4]) for line in maps if b" (deleted)" in line}
        return set()


def _carry_out(handler: Callable[..., Opened | None], folder: Folder, caller: Caller, call: Call) -> Opened | None:
    try:
        return handler(folder, caller, *call.arguments)
    except (FileExistsError, FileNotFoundError):
        if caller.may_repeat and call.number not in _OPENING:
            return None
        raise


def _is_signaled(thread: int) -> bool:
    status = _status(thread)
    return "T" in status["State"] or bool(int(status["SigPnd"], 16) | int(status["ShdPnd"], 16))


def _status(thread: int) -> dict[str, str]:
    with open(f"/proc/{thread}/status", "rb", buffering=0) as file:
        return dict(_STATUS.findall(file.readall().decode(errors="replace")))


def _leases_see_mappings(folder: str) -> bool:
    """On overlayfs a mapping holds only the underlying file. Raises OSError where there are no leases at all."""
    with open(f"{folder}/trial", "xb+", buffering=0) as file, open(file.name, "rb", buffering=0) as other:
        os.unlink(file.name)
        file.truncate(1)
        libc.map_file(file.fileno(), 1)
        file.close()
        return not can_lease(other.fileno(), fcntl.F_WRLCK)
