"""Privileges and resource limits."""

import ctypes
import resource
import signal
import struct

from kovan_sandboxes.confinement import libc

# Pipes and socket pairs hold kernel memory, about 256 KiB each at most, that no other limit counts.
# This leaves 64 beside the most connections that a task may have open.
MAX_DESCRIPTORS = 192
MAX_RESIDENT_DESCRIPTORS = 640  # a resident serves many jobs, and may have more connections
# A companion passes connections on, which the kernel refuses once all the user's processes together have more
# descriptors in flight than the sender may open. File proxies alone keep dozens each.
_COMPANION_DESCRIPTORS = 8192
_RESERVABLE = 64 << 30

_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38
_CAPABILITY_VERSION_3 = 0x20080522

_loaded_size = _loaded_writable = 0


def drop_privileges() -> None:
    """Give up every capability for good. Root could otherwise raise its limits again."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    libc.call("capset", header, bytes(24))
    libc.call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def dying_with_parent() -> libc.Prepared:
    """The call by which a child asks to be killed when its fork server ends."""
    return libc.prepare("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def set_inherited_limits(descriptors: int = MAX_DESCRIPTORS) -> None:
    # A core file would put a task's data on the disk. Unlike 0, a limit of 1 also stops dumps to a helper program.
    core = 1 if resource.getrlimit(resource.RLIMIT_CORE)[1] else 0
    resource.setrlimit(resource.RLIMIT_CORE, (core, core))
    limit_descriptors(descriptors)


def limit_descriptors(count: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


def companion_descriptors() -> int:
    """Well below the runner's limit, so that no companion can keep the runner from passing its own."""
    return min(_COMPANION_DESCRIPTORS, resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 2)


def raise_oom_score() -> None:
    """When the kernel runs out of memory, it must pick a sandbox and not the runner."""
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def note_loaded_size() -> None:
    """A child cannot read /proc, so its fork server notes how much is mapped, last of all."""
    global _loaded_size, _loaded_writable
    with open("/proc/self/statm") as sizes:
        pages = [int(count) for count in sizes.read().split()]
    _loaded_size, _loaded_writable = (pages[column] * resource.getpagesize() for column in (0, 5))


def limit_growth(size: int, *, may_reserve: bool = False) -> None:
    """Let this process map only so many bytes more than its fork server had. It cannot be undone.

    With `may_reserve`, only writable memory counts in full. Native packages map large libraries, and their
    allocators and thread pools reserve gigabytes of addresses that they never use.
    """
    addresses = _loaded_size + size + _RESERVABLE * may_reserve
    resource.setrlimit(resource.RLIMIT_AS, (addresses, addresses))
    if may_reserve:
        resource.setrlimit(resource.RLIMIT_DATA, (_loaded_writable + size, _loaded_writable + size))


def limit_writable_growth(size: int) -> None:
    """Like `limit_growth`, for a process that reserves addresses which it may never use. It can be set again.

    The kernel counts all private memory that is writable, whether the heap took it or `mprotect` made it so.
    """
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    if _loaded_writable and not 0 <= hard < _loaded_writable + size:
        resource.setrlimit(resource.RLIMIT_DATA, (_loaded_writable + size, hard))
