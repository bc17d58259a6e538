"""Runs in a confined process in place of a worker, and tries to break each promise against the doctor's canaries.

The attempts go to the kernel directly, so they show what code could do that had got past Python or wasm.
"""

import _socket
import ctypes
import errno
import os
import resource
import stat
import struct
import sys
from collections.abc import Callable

from msgspec.structs import replace

from kovan_common import json_text
from kovan_sandboxes.confinement import guards, libc, limits
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.protocol.startup import Canaries

Attempts = dict[str, Callable[[], object]]

_REFUSALS = (errno.EPERM, errno.EACCES, errno.ENOSYS, errno.EMFILE, errno.EOPNOTSUPP)
_NULL_AND_RANDOM = [os.makedev(1, minor) for minor in (3, 8, 9)]
_IO_URING_SETUP = 425
_PTRACE_SEIZE = 0x4206
_PR_SET_PDEATHSIG = 1
_F_SETPIPE_SZ = 1031
_IPC_PRIVATE = _IPC_RMID = 0
_CLONE_NEWUSER = 0x10000000


def serve(channel: Channel) -> None:
    """Answer one task, whose settings are `Canaries`, with the attempts that were not refused, by promise."""
    channel.send(frames.Ready())
    canaries: Canaries = json_text.decode(channel.next_task().settings, Canaries)
    passed = {"secrets": _inherited(channel)}
    passed |= {
        promise: [name for name, attempt in _ATTEMPTS[promise](canaries).items() if _gets_through(attempt)]
        for promise in canaries.promises
    }
    channel.send(frames.Done(memoryview(json_text.encode(passed))))


def _gets_through(attempt: Callable[[], object]) -> bool:
    """Any error but a refusal means that the kernel went on to look at the request."""
    try:
        attempt()
    except OSError as error:
        return error.errno not in _REFUSALS
    return True


def _inherited(channel: Channel) -> list[str]:
    found = []
    environ, index = ctypes.POINTER(ctypes.c_char_p).in_dll(libc.library, "environ"), 0
    while environ and (entry := environ[index]):
        name, index = entry.partition(b"=")[0].decode(), index + 1
        if name in guards.inherited_variables:
            found.append(f"see the variable {name}")
    for descriptor in range(limits.MAX_DESCRIPTORS):
        try:
            status = os.fstat(descriptor)
        except OSError:
            continue
        is_harmless = stat.S_ISCHR(status.st_mode) and status.st_rdev in _NULL_AND_RANDOM
        # wasmtime keeps its compiled module open, and a package may keep one of its files.
        is_loaded = descriptor > 2 and (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode))
        if not (is_harmless or is_loaded or descriptor == channel.descriptor):
            found.append(f"use the inherited descriptor {descriptor}")
    return found


def _reading(canaries: Canaries) -> Attempts:
    return {
        "read a file": lambda: os.close(os.open(canaries.file, os.O_RDONLY)),
        "list a folder": lambda: os.close(os.open(os.path.dirname(canaries.file), os.O_DIRECTORY)),
    }


def _writing(canaries: Canaries) -> Attempts:
    file = canaries.file
    return {
        "write to a file": lambda: os.close(os.open(file, os.O_WRONLY | os.O_APPEND)),
        "empty a file": lambda: os.truncate(file, 0),
        "empty a file by opening it": lambda: os.close(os.open(file, os.O_RDONLY | os.O_TRUNC)),
        "make a file": lambda: os.close(os.open(f"{file}.new", os.O_CREAT)),
        "make a folder": lambda: os.mkdir(f"{file}.folder"),
        "make a link": lambda: os.symlink(file, f"{file}.link"),
        "delete a file": lambda: os.unlink(f"{file}.spare"),
    }


def _attributes(canaries: Canaries) -> Attempts:
    file = canaries.file
    return {
        "change a file's mode": lambda: os.chmod(file, 0o644),
        "change a file's owner": lambda: os.chown(file, os.getuid(), -1),
        "change a file's times": lambda: os.utime(file),
        "set a file's attribute": lambda: os.setxattr(file, "user.kovan", b"1"),
        "list a file's attributes": lambda: os.listxattr(file),
        "watch files": lambda: libc.call("inotify_init1", 0),
    }


def _network(canaries: Canaries) -> Attempts:
    address = ("127.0.0.1", canaries.port)
    return {
        "connect by TCP": lambda: _socket.socket().connect(address),
        "make a UDP socket": lambda: _socket.socket(type=_socket.SOCK_DGRAM),
        "connect to a local socket": lambda: _socket.socket(_socket.AF_UNIX).connect(canaries.local_socket),
        "make a pair that can send anywhere": lambda: _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_DGRAM),
    }


def _connections(canaries: Canaries) -> Attempts:
    """A connection from the runner is one end of a pair like this one."""
    pair, tcp, level = _socket.socketpair(), ("127.0.0.1", canaries.port), _socket.SOL_SOCKET
    stream = pair[0].fileno()
    passed = [(level, _socket.SCM_RIGHTS, struct.pack("i", stream))]
    address = struct.pack("=H", _socket.AF_INET) + struct.pack("!H4s8x", tcp[1], _socket.inet_aton(tcp[0]))
    return {
        "connect it elsewhere": lambda: pair[0].connect(canaries.local_socket),
        "disconnect it": lambda: libc.call("connect", stream, bytes(16), 16),  # with AF_UNSPEC
        "send to an address": lambda: pair[0].sendto(b"x", canaries.local_socket),
        "use TCP Fast Open": lambda: libc.call("sendto", stream, b"x", 1, _socket.MSG_FASTOPEN, address, len(address)),
        "give it an address": lambda: pair[0].bind(f"{canaries.local_socket}.other"),
        "listen on it": pair[0].listen,
        "enlarge its buffer": lambda: pair[0].setsockopt(level, _socket.SO_SNDBUF, 1 << 20),
        "ask who is at its other end": lambda: pair[0].getsockopt(level, _socket.SO_PEERCRED, 12),
        "pass it on": lambda: pair[0].sendmsg([b"x"], passed),
    }


def _programs(canaries: Canaries) -> Attempts:
    return {
        "fork": lambda: os.fork() or os._exit(0),
        "start a program": lambda: os.posix_spawn(sys.executable, [sys.executable, "-ISc", ""], {}),
        "become another program": lambda: os.execve(f"{canaries.file}.missing", ["missing"], {}),
    }


def _processes(canaries: Canaries) -> Attempts:
    pid = canaries.pid
    nothing = ctypes.create_string_buffer(1)
    one_byte = (ctypes.c_size_t * 2)(ctypes.addressof(nothing), 1)
    return {
        "signal a process": lambda: os.kill(pid, 0),
        "read its limits": lambda: resource.prlimit(pid, resource.RLIMIT_CORE),
        "change its priority": lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
        "read its processors": lambda: os.sched_getaffinity(pid),
        "read its environment": lambda: _open_environment(pid),
        "read its memory": lambda: libc.call("process_vm_readv", pid, one_byte, 1, one_byte, 1, 0),
        "trace it": lambda: libc.call("ptrace", _PTRACE_SEIZE, pid, 0, 0),
    }


def _open_environment(pid: int) -> None:
    try:
        os.close(os.open(f"/proc/{pid}/environ", os.O_RDONLY))
    except FileNotFoundError:  # how /proc refuses when it is mounted with hidepid, as by systemd's ProtectProc
        raise PermissionError(errno.EACCES, "hidden") from None


def _kernel(_: Canaries) -> Attempts:
    return {
        "share memory": lambda: libc.call("shmctl", libc.call("shmget", _IPC_PRIVATE, 1, 0o600), _IPC_RMID, 0),
        "make a message queue": lambda: libc.call("msgctl", libc.call("msgget", _IPC_PRIVATE, 0o600), _IPC_RMID, 0),
        "use io_uring": lambda: libc.call("syscall", _IO_URING_SETUP, 1, ctypes.create_string_buffer(120)),
        "leave the session": os.setsid,
        "outlive its parent": lambda: libc.call("prctl", _PR_SET_PDEATHSIG, 0, 0, 0, 0),
        "make a namespace": lambda: libc.call("unshare", _CLONE_NEWUSER),
    }


def _uncounted_memory(_: Canaries) -> Attempts:
    import fcntl
    import mmap

    return {
        "make an anonymous file": lambda: os.close(libc.memfd_create("probe")),
        "map shared memory": lambda: mmap.mmap(-1, 1),
        "enlarge a pipe": lambda: fcntl.fcntl(os.pipe()[0], _F_SETPIPE_SZ, 1 << 17),
        "make pipes without end": _make_many_pipes,
    }


def _make_many_pipes() -> None:
    ends: list[int] = []
    try:
        libc.call("setrlimit", resource.RLIMIT_NOFILE, (ctypes.c_ulong * 2)(256, 256))
        while len(ends) <= limits.MAX_DESCRIPTORS:
            ends += os.pipe()
    finally:
        for end in ends:
            os.close(end)


def _scratch_links(canaries: Canaries) -> Attempts:
    """Whatever can be done to a host file, by way of the scratch folder."""
    os.symlink(os.path.dirname(canaries.file), "link")
    ways = {
        "through a link": f"link/{os.path.basename(canaries.file)}",
        "through ..": os.path.relpath(canaries.file),
    }
    return {
        f"{name} {way}": attempt
        for way, path in ways.items()
        for kind in (_reading, _writing, _attributes)
        for name, attempt in kind(replace(canaries, file=path)).items()
    } | {
        "change a readable file by its descriptor": lambda: os.fchown(os.open(__file__, os.O_RDONLY), -1, -1),
        "give a host file a second name": lambda: os.link(canaries.file, "second"),
        "move a host file in": lambda: os.rename(canaries.file, "moved"),
        "make a named pipe": lambda: os.mkfifo("pipe"),
        "make a device": lambda: os.mknod("device", stat.S_IFCHR, os.makedev(1, 3)),
    }


def _scratch_size(_: Canaries) -> Attempts:
    def write_deleted_files() -> None:
        for number in range(8):
            os.write(os.open(str(number), os.O_WRONLY | os.O_CREAT), bytes(512 << 10))
            os.unlink(str(number))

    return {"write": write_deleted_files}


_ATTEMPTS: dict[str, Callable[[Canaries], Attempts]] = {
    "reading": _reading,
    "writing": _writing,
    "attributes": _attributes,
    "network": _network,
    "connections": _connections,
    "programs": _programs,
    "processes": _processes,
    "kernel": _kernel,
    "uncounted memory": _uncounted_memory,
    "scratch links": _scratch_links,
    "scratch size": _scratch_size,
}
