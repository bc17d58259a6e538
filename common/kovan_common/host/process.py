"""What the kernel tells and does about a child's process, with no privilege and no cgroup.

A process can end at any moment, and other systems than Linux offer less. Nothing here raises for either.
"""

import os
import signal
import time
from contextlib import suppress
from typing import Protocol


class Process(Protocol):
    pid: int
    pidfd: int | None  # the kernel reuses pids, but a pidfd always means the same process


def cpu_seconds(pid: int) -> float | None:
    try:
        return time.clock_gettime((~pid << 3) | 2)  # the clock id that clock_getcpuclockid(3) computes
    except OSError:
        return None


def seconds_without_core(pid: int) -> float:
    """For how long its main thread has been ready to run while others ran. 0 if the kernel does not count that."""
    try:
        with open(f"/proc/{pid}/schedstat", "rb", buffering=0) as counts:
            return int(counts.read().split()[1]) / 1e9
    except (OSError, IndexError, ValueError):
        return 0.0


def is_runnable(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as status:
            return status.read(256).rpartition(b") ")[2][:1] == b"R"
    except OSError:
        return False


def anonymous_memory(pid: int) -> int:
    """Resident bytes that no file backs."""
    try:
        with open(f"/proc/{pid}/statm", "rb", buffering=0) as sizes:
            _, resident, of_files, *_ = sizes.read().split()
    except (OSError, ValueError):
        return 0
    return (int(resident) - int(of_files)) * os.sysconf("SC_PAGE_SIZE")


def demote(pid: int) -> None:
    """Let every ordinary process pre-empt this one at once. It cannot be undone."""
    with suppress(OSError):
        # The policy is per thread. Threads that are made later inherit it.
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(ProcessLookupError):
                os.sched_setscheduler(int(thread), os.SCHED_IDLE, os.sched_param(0))


def set_paused(child: Process, paused: bool) -> None:
    send_signal(child, signal.SIGSTOP if paused else signal.SIGCONT)


def send_signal(child: Process, number: int) -> None:
    with suppress(OSError):
        if child.pidfd is None:
            os.kill(child.pid, number)
        else:
            signal.pidfd_send_signal(child.pidfd, number)
