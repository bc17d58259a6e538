"""What a fork server does to give its children scratch folders, and what each child does to take one."""

import _socket
import contextlib
import fcntl
import gc
import os
import re
import resource
import signal
import sys
from typing import NoReturn

from kovan_sandboxes.confinement import landlock, libc, limits, seccomp, system_calls
from kovan_sandboxes.confinement.scratch import calls, place
from kovan_sandboxes.confinement.scratch.file_proxy import FileProxy
from kovan_sandboxes.confinement.scratch.notifications import Listener
from kovan_sandboxes.protocol.startup import PID

FILE_PROXY_NAME = "kovan-files"  # as `ps` shows it

_PR_SET_NAME, _PR_SET_PTRACER = 15, 0x59616D61
_OLDEST_KERNEL = [5, 14]
_F_SETSIG = 10
_SUPPLY_BUFFER = 6 << 10  # the kernel doubles it, and then it holds about 16 folders
_DESCRIPTOR_SPACE = _socket.CMSG_SPACE(4)
_LONGEST_MESSAGE = 4096
_READY = b"ready"


class Grant:
    """Make it while the fork server still has its own limits. Then `hold_calls`, and `hand_out` before any fork."""

    def __init__(
        self, root: place.Root, readable: list[str], runner: int, own_tables: list[str], *, is_alone: bool
    ) -> None:
        """`own_tables` are files in /proc/self, which only a child itself can add to what it may read.

        `is_alone` if a sandbox is one process, so that nothing can still read its folder once that has ended.
        """
        self._own_tables = own_tables
        self._kernel = [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]]
        self._filter = seccomp.compile_filter(system_calls.held(), otherwise=0)
        self._socket, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        theirs.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, _SUPPLY_BUFFER)
        self._lifeline, lifeline = os.pipe()
        if not (proxy := os.fork()):
            self._socket.close()
            os.close(self._lifeline)
            _live_as_file_proxy(root, readable, theirs, runner, lifeline, may_reuse=is_alone and not own_tables)
        theirs.close()
        for descriptor in (lifeline, root.descriptor):
            os.close(descriptor)
        # Under Yama, only an ancestor may read a process's memory, unless the process names another.
        has_yama = os.path.lexists("/proc/sys/kernel/yama")
        self._admit_file_proxy = libc.prepare("prctl", _PR_SET_PTRACER, proxy, 0, 0, 0) if has_yama else None

    def hold_calls(self) -> None:
        """From now on, the file proxy answers this process's and its children's calls. Raises `place.Unavailable`."""
        try:
            if self._kernel < _OLDEST_KERNEL:
                raise place.Unavailable("it needs Linux 5.14 or later")
            if self._admit_file_proxy:
                self._admit_file_proxy()
            self._socket.send(_READY)
            if (answer := self._socket.recv(_LONGEST_MESSAGE)) != _READY:
                raise place.Unavailable(answer.decode() or "its file proxy ended as it started")
            listener = seccomp.install_with_listener(self._filter)
        except (OSError, place.Unavailable) as error:
            self._socket.close()
            os.close(self._lifeline)
            if isinstance(error, OSError):
                raise place.Unavailable(f"seccomp cannot pass calls to another process ({error.strerror})") from None
            raise
        self._socket.sendmsg([_READY], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, PID.pack(listener))])
        os.close(listener)
        # Without the proxy nothing would limit open files, so the kernel is to end this server and its children.
        fcntl.fcntl(self._lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self._lifeline, _F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self._lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def hand_out(self) -> None:
        """The packages' home is complete. From now on, this process can change no file."""
        self._socket.send(_READY)

    def enter(self) -> None:
        """In a fresh child: take a folder, and the Landlock domain in which it is the only one that can be read."""
        path, passed, _, _ = self._socket.recvmsg(_LONGEST_MESSAGE, _DESCRIPTOR_SPACE)
        ruleset = int.from_bytes(passed[0][2], sys.byteorder)
        self._socket.send(PID.pack(os.getpid()) + path)
        if self._admit_file_proxy:
            self._admit_file_proxy()
        for table in self._own_tables:
            landlock.allow_reading_file(ruleset, table)
        landlock.enter(ruleset)
        os.close(ruleset)
        os.close(self._socket.detach())
        os.close(self._lifeline)
        os.chdir(path)
        os.environb[b"HOME"] = os.environb[b"TMPDIR"] = path


def _live_as_file_proxy(
    root: place.Root, readable: list[str], server: _socket.socket, runner: int, lifeline: int, *, may_reuse: bool
) -> NoReturn:
    try:
        libc.call("prctl", _PR_SET_NAME, FILE_PROXY_NAME.encode(), 0, 0, 0)
        limits.drop_privileges()
        most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
        signal.signal(signal.SIGIO, signal.SIG_IGN)  # sent when a sandbox opens a file in the instant of a lease
        gc.freeze()  # so that collections leave alone the pages that it shares with the fork server
        gc.enable()
        os.umask(0)
        os.chdir("/")
        if proxy := _start_file_proxy(root, readable, server, runner):
            _, passed, _, _ = server.recvmsg(_LONGEST_MESSAGE, _DESCRIPTOR_SPACE)
            if passed:
                proxy.serve_fork_server(listener := Listener(int.from_bytes(passed[0][2], sys.byteorder)))
                proxy.run(listener, lifeline, may_reuse=may_reuse)
                proxy.close()
    except ConnectionError:  # the fork server ended as it started
        pass
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os.close(lifeline)
        with contextlib.suppress(OSError):
            place.remove(root.path)
        os._exit(0)


def _start_file_proxy(root: place.Root, readable: list[str], server: _socket.socket, runner: int) -> FileProxy | None:
    """Try what the file proxy needs of this host, and tell the fork server."""
    server.recv(_LONGEST_MESSAGE)
    need = "its file proxy may not read a sandbox's memory, as when kernel.yama.ptrace_scope is over 1"
    try:
        os.close(os.open(f"/proc/{os.getppid()}/mem", os.O_RDONLY))
        need = "its file proxy may not call openat2, as under systemd's RestrictSUIDSGID or DynamicUser"
        calls.try_resolving()
        need = f"{os.path.dirname(root.path)} does not give files with leases. Set TMPDIR to a local folder"
        proxy = FileProxy(root, readable, server, runner)
    except OSError as error:
        server.send(f"{need} ({error.strerror})".encode())
        return None
    server.send(_READY)
    return proxy
