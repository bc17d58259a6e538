"""The system calls that a sandbox may make. Every other one fails with EPERM.

Calls go by name, and a name that an architecture lacks (`open` and `poll` on arm64) is left out of its filter.
The numbers written here are the same on x86-64 and arm64.
"""

import errno
import os
from collections.abc import Iterator
from typing import NamedTuple

_EVERY_BIT = (1 << 64) - 1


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
_OWN_SOCKETS = "recvfrom getsockname getpeername shutdown"
_WAITING = """poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    nanosleep clock_nanosleep pause sched_yield restart_syscall"""
_OWN_SIGNALS = """rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
    alarm setitimer getitimer"""
_OWN_THREADS = "set_robust_list set_tid_address rseq exit exit_group"
_OWN_FACTS = "getpid gettid getppid getuid geteuid getgid getegid getcwd getrusage getrlimit times uname"
_TIME_AND_CHANCE = "gettimeofday time getrandom"
# The C library's `fstat` is `newfstatat`, whose path a filter cannot see. So a path's size and times are no secret.
_FILE_STATUS = "fstat newfstatat stat lstat"
_ALWAYS = (
    _OWN_MEMORY, _OWN_DESCRIPTORS, _OWN_SOCKETS, _WAITING, _OWN_SIGNALS, _OWN_THREADS, _OWN_FACTS, _TIME_AND_CHANCE,
    _FILE_STATUS,
)  # fmt: skip
# Their arguments lie behind a pointer or are new. On ENOSYS, libraries fall back to an older call.
_UNKNOWN = "clone3 openat2 statx"

_INT = 0xFFFFFFFF  # the kernel ignores the upper half of an `int` argument
_MAP_SHARED, _MAP_ANONYMOUS = 0x01, 0x20
_ADVICE = {"NORMAL": 0, "RANDOM": 1, "SEQUENTIAL": 2, "WILLNEED": 3, "DONTNEED": 4, "FREE": 8, "HUGEPAGE": 14,
           "NOHUGEPAGE": 15, "POPULATE_READ": 22, "POPULATE_WRITE": 23}  # fmt: skip
_FCNTL = {"DUPFD": 0, "GETFD": 1, "SETFD": 2, "GETFL": 3, "SETFL": 4, "DUPFD_CLOEXEC": 1030}
_IOCTL = {"FIONREAD": 0x541B, "FIONBIO": 0x5421, "FIONCLEX": 0x5450, "FIOCLEX": 0x5451}
_TERMINAL_IOCTL = {"TCGETS": 0x5401, "TIOCGWINSZ": 0x5413}
_FUTEX = {"WAIT": 0, "WAKE": 1, "REQUEUE": 3, "CMP_REQUEUE": 4, "WAKE_OP": 5, "WAIT_BITSET": 9, "WAKE_BITSET": 10}
_FUTEX_COMMAND = 0x7F
_THREAD = 0x00010F00  # CLONE_VM, _FS, _FILES, _SIGHAND and _THREAD
_THREAD_OPTIONS = 0x007C0000  # CLONE_SYSVSEM, _SETTLS, _PARENT_SETTID, _CHILD_CLEARTID and _DETACHED
_AF_UNIX, _SOCK_STREAM, _SOCK_TYPE = 1, 1, 0xF
_O_PATH, _O_TMPFILE = 0o10000000, 0o20000000
_NOT_READING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | _O_PATH | _O_TMPFILE
_SIGN = 0x80000000
_OWN_THREAD_CLOCK = -2 & _INT


def rules(*, may_open: bool, may_read_links: bool = False) -> Iterator[Rule]:
    """The whole list. `may_open` is for hosts where Landlock decides which files."""
    yield from (Rule(name) for name in " ".join(_ALWAYS).split())
    yield from (Rule(name, error=errno.ENOSYS) for name in _UNKNOWN.split())
    if may_read_links:
        yield from (Rule("readlink"), Rule("readlinkat"))
    if may_open:
        yield Rule("open", (Argument(1, 0, _NOT_READING),))
        yield Rule("openat", (Argument(2, 0, _NOT_READING),))

    # Shared anonymous memory stays allocated when most of it is unmapped, which would get round the memory limit.
    yield Rule("mmap", (Argument(3, 0, _MAP_SHARED),))
    yield Rule("mmap", (Argument(3, 0, _MAP_ANONYMOUS),))
    yield from (Rule("madvise", (Argument(2, advice, _INT),)) for advice in _ADVICE.values())

    # No locks, leases, signal owners or larger pipes.
    yield from (Rule("fcntl", (Argument(1, command, _INT),)) for command in _FCNTL.values())
    yield from (Rule("ioctl", (Argument(1, request, _INT),)) for request in _IOCTL.values())
    yield from (Rule("ioctl", (Argument(1, request, _INT),), errno.ENOTTY) for request in _TERMINAL_IOCTL.values())

    # asyncio wakes itself through a socket pair. A datagram pair, or an address, could reach other sockets.
    yield Rule("socketpair", (Argument(0, _AF_UNIX, _INT), Argument(1, _SOCK_STREAM, _SOCK_TYPE)))
    yield Rule("sendto", (Argument(4, 0),))

    yield Rule("clone", (Argument(0, _THREAD, _EVERY_BIT & ~_THREAD_OPTIONS),))
    # A priority-inheriting lock can name any process as its owner.
    yield from (Rule("futex", (Argument(1, command, _FUTEX_COMMAND),)) for command in _FUTEX.values())
    # Process 0 is the caller. Without a capability, it cannot raise a hard limit.
    yield Rule("prlimit64", (Argument(0, 0, _INT),))
    yield Rule("sched_getaffinity", (Argument(0, 0, _INT),))
    # A negative clock is the CPU time of some other process.
    for name in ("clock_gettime", "clock_getres"):
        yield Rule(name, (Argument(0, 0, _SIGN),))
        yield Rule(name, (Argument(0, _OWN_THREAD_CLOCK, _INT),))
