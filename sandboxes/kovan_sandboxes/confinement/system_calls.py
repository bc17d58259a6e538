"""The system calls that a sandbox may make. Every other one fails with EPERM.

Calls go by name, and a name that an architecture lacks (`open` and `poll` on arm64) is left out of its filter.
The numbers written here are the same on x86-64 and arm64.
"""

import errno
import os
from collections.abc import Iterator
from typing import NamedTuple

_EVERY_BIT = (1 << 64) - 1
# In place of a rule's error: report success and do nothing, or wait for the scratch folder's file proxy to answer.
PRETEND, HOLD = -1, -2


class Argument(NamedTuple):
    """Holds when the bits of `mask` in the argument at `position` equal `value`."""

    position: int
    value: int
    mask: int = _EVERY_BIT


class Rule(NamedTuple):
    """Allows a call whose arguments all hold, or answers it with `error`."""

    name: str
    arguments: tuple[Argument, ...] = ()
    error: int = 0


_OWN_MEMORY = "brk munmap mremap mprotect membarrier"
_OWN_DESCRIPTORS = "read readv pread64 write writev lseek close dup dup2 dup3 pipe pipe2 eventfd2 getdents64"
_OWN_SOCKETS = "recvfrom recvmsg getsockname getpeername shutdown"
_WAITING = """poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    nanosleep clock_nanosleep pause sched_yield restart_syscall"""
_OWN_SIGNALS = """rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
    alarm setitimer getitimer"""
_OWN_THREADS = "set_robust_list set_tid_address rseq exit exit_group"
_OWN_FACTS = "getpid gettid getppid getuid geteuid getgid getegid getcwd getrusage getrlimit times uname sysinfo getcpu"
_TIME_AND_CHANCE = "gettimeofday time getrandom"
# The C library's `fstat` is `newfstatat`, whose path a filter cannot see. So a path's size and times are no secret.
_FILE_STATUS = "fstat newfstatat stat lstat"
_ALWAYS = (
    _OWN_MEMORY, _OWN_DESCRIPTORS, _OWN_SOCKETS, _WAITING, _OWN_SIGNALS, _OWN_THREADS, _OWN_FACTS, _TIME_AND_CHANCE,
    _FILE_STATUS,
)  # fmt: skip
# Their arguments lie behind a pointer or are new. On ENOSYS, libraries fall back to an older call.
_UNKNOWN = "clone3 openat2 statx"
# None of these changes a file that is not already open for writing.
_USING_FILES = """access faccessat faccessat2 readlink readlinkat chdir fchdir umask statfs fstatfs
    preadv pwrite64 pwritev ftruncate"""
# Besides opening for writing. Hard links, devices and pipes with names cannot be made at all.
_CHANGING_FILES = """creat mkdir mkdirat symlink symlinkat unlink unlinkat rmdir rename renameat renameat2 truncate
    chmod fchmod fchmodat chown lchown fchown fchownat utimensat"""
# Scratch files need not outlast a crash, and only one process uses them. A real lock could be put on a host's file.
_NEEDLESS = "fsync fdatasync msync fadvise64 flock"
_LOCKING = {"SETLK": 6, "SETLKW": 7, "OFD_SETLK": 37, "OFD_SETLKW": 38}
_F_GETLK = 5
# Libraries do without these when told so. The first two could fill a disk faster than its file proxy looks.
_UNSUPPORTED = """fallocate copy_file_range listxattr llistxattr flistxattr getxattr lgetxattr fgetxattr
    setxattr lsetxattr fsetxattr"""

_INT = 0xFFFFFFFF  # the kernel ignores the upper half of an `int` argument
_MAP_SHARED, _MAP_ANONYMOUS, _MAP_GROWSDOWN = 0x01, 0x20, 0x100
_ADVICE = {"NORMAL": 0, "RANDOM": 1, "SEQUENTIAL": 2, "WILLNEED": 3, "DONTNEED": 4, "FREE": 8, "HUGEPAGE": 14,
           "NOHUGEPAGE": 15, "POPULATE_READ": 22, "POPULATE_WRITE": 23}  # fmt: skip
_FCNTL = {"DUPFD": 0, "GETFD": 1, "SETFD": 2, "GETFL": 3, "SETFL": 4, "DUPFD_CLOEXEC": 1030}
_IOCTL = {"FIONREAD": 0x541B, "FIONBIO": 0x5421, "FIONCLEX": 0x5450, "FIOCLEX": 0x5451}
_TERMINAL_IOCTL = {"TCGETS": 0x5401, "TIOCGWINSZ": 0x5413}
_FUTEX = {"WAIT": 0, "WAKE": 1, "REQUEUE": 3, "CMP_REQUEUE": 4, "WAKE_OP": 5, "WAIT_BITSET": 9, "WAKE_BITSET": 10}
_THREAD_NAME = {"SET": 15, "GET": 16}
_FUTEX_COMMAND = 0x7F
_THREAD = 0x00010F00  # CLONE_VM, _FS, _FILES, _SIGHAND and _THREAD
_THREAD_OPTIONS = 0x007C0000  # CLONE_SYSVSEM, _SETTLS, _PARENT_SETTID, _CHILD_CLEARTID and _DETACHED
_FORK, _FORK_OPTIONS = 17, 0x01200000  # SIGCHLD alone; CLONE_CHILD_SETTID and _CHILD_CLEARTID
_CONFINING = {"SET_PDEATHSIG": 1, "SET_SECCOMP": 22, "SET_PTRACER": 0x59616D61}
_AF_UNIX, _SOCK_STREAM, _SOCK_TYPE = 1, 1, 0xF
_SOL_SOCKET, _SOCKET_FACTS = 1, {"TYPE": 3, "ERROR": 4, "PROTOCOL": 38}  # others tell of the process at the far end
_O_PATH, _O_TMPFILE = 0o10000000, 0o20000000
_WRITING = (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC, _O_TMPFILE)
_NOT_READING = sum(_WRITING) | _O_PATH
_SIGN = 0x80000000
_OWN_THREAD_CLOCK = -2 & _INT


def held() -> Iterator[Rule]:
    """The calls that a filter of the fork server's holds for the file proxy. Of two filters, the stricter decides."""
    yield from (Rule(name, error=HOLD) for name in _CHANGING_FILES.split())
    for name, position in (("open", 1), ("openat", 2)):
        yield from (Rule(name, (Argument(position, flag, flag),), HOLD) for flag in _WRITING)


def forking() -> Iterator[Rule]:
    """What a fork server needs beyond `rules`, to make a child and for that child to confine itself."""
    yield from (Rule(name) for name in ("fork", "landlock_add_rule", "landlock_restrict_self"))
    yield Rule("clone", (Argument(0, _FORK, _EVERY_BIT & ~_FORK_OPTIONS),))
    yield from (Rule("prctl", (Argument(0, option, _INT),)) for option in _CONFINING.values())
    for name, position in (("open", 1), ("openat", 2)):
        yield Rule(name, (Argument(position, _O_PATH, _NOT_READING),))


def withdrawn() -> Iterator[Rule]:
    """A child inherits its fork server's filter, and adds one of these. The kernel compiles a short one sooner."""
    return (rule._replace(error=errno.EPERM) for rule in forking())


def rules(*, may_open: bool, may_read_links: bool = False, has_file_proxy: bool = False) -> Iterator[Rule]:
    """The whole list. `may_open` is for hosts where Landlock decides which files. `has_file_proxy` needs `held`."""
    yield from (Rule(name) for name in " ".join(_ALWAYS).split())
    yield from (Rule(name, error=errno.ENOSYS) for name in _UNKNOWN.split())
    if may_read_links and not may_open:
        yield from (Rule("readlink"), Rule("readlinkat"))
    if has_file_proxy:
        yield from (rule._replace(error=0) for rule in held())
    if may_open:
        yield from (Rule(name) for name in _USING_FILES.split())
        yield from (Rule(name, error=PRETEND) for name in _NEEDLESS.split())
        yield from (Rule("fcntl", (Argument(1, command, _INT),), PRETEND) for command in _LOCKING.values())
        yield Rule("fcntl", (Argument(1, _F_GETLK, _INT),))
        yield from (Rule(name, error=errno.EOPNOTSUPP) for name in _UNSUPPORTED.split())
        yield Rule("sendfile", error=errno.EINVAL)  # it could too. Node copies by hand only on this error
        yield Rule("open", (Argument(1, 0, _NOT_READING),))
        yield Rule("openat", (Argument(2, 0, _NOT_READING),))

    # Shared anonymous memory stays allocated when most of it is unmapped, which would get round the memory limit.
    # So would a mapping that passes for a stack.
    yield Rule("mmap", (Argument(3, 0, _MAP_SHARED | _MAP_GROWSDOWN),))
    yield Rule("mmap", (Argument(3, 0, _MAP_ANONYMOUS | _MAP_GROWSDOWN),))
    yield from (Rule("madvise", (Argument(2, advice, _INT),)) for advice in _ADVICE.values())

    # No locks, leases, signal owners or larger pipes.
    yield from (Rule("fcntl", (Argument(1, command, _INT),)) for command in _FCNTL.values())
    yield from (Rule("ioctl", (Argument(1, request, _INT),)) for request in _IOCTL.values())
    yield from (Rule("ioctl", (Argument(1, request, _INT),), errno.ENOTTY) for request in _TERMINAL_IOCTL.values())

    # asyncio wakes itself through a socket pair. A datagram pair, or an address, could reach other sockets.
    yield Rule("socketpair", (Argument(0, _AF_UNIX, _INT), Argument(1, _SOCK_STREAM, _SOCK_TYPE)))
    yield Rule("sendto", (Argument(4, 0),))
    # A connection is such a pair too, whose end the runner sends. With no `sendmsg`, descriptors cannot be passed on.
    for option in _SOCKET_FACTS.values():
        yield Rule("getsockopt", (Argument(1, _SOL_SOCKET, _INT), Argument(2, option, _INT)))

    yield Rule("clone", (Argument(0, _THREAD, _EVERY_BIT & ~_THREAD_OPTIONS),))
    # A priority-inheriting lock can name any process as its owner.
    yield from (Rule("futex", (Argument(1, command, _FUTEX_COMMAND),)) for command in _FUTEX.values())
    # Process 0 is the caller. Without a capability, it cannot raise a hard limit.
    yield Rule("prlimit64", (Argument(0, 0, _INT),))
    for name in ("sched_getaffinity", "sched_getparam", "sched_getscheduler", "getpgid"):
        yield Rule(name, (Argument(0, 0, _INT),))
    yield from (Rule("prctl", (Argument(0, option, _INT),)) for option in _THREAD_NAME.values())
    # A negative clock is the CPU time of some other process.
    for name in ("clock_gettime", "clock_getres"):
        yield Rule(name, (Argument(0, 0, _SIGN),))
        yield Rule(name, (Argument(0, _OWN_THREAD_CLOCK, _INT),))
