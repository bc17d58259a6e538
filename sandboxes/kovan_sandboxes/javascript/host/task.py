"""What host calls know of the task that runs. The worker fills it in."""

from collections.abc import Callable
from typing import Any

from kovan_sandboxes.javascript.host import HostError
from kovan_sandboxes.protocol.frames import Policy

libraries: str | None = None  # the operator's npm folder
compile_script: Callable[[bytes, str, bool], bytes]  # from source, a file name and whether it is an ES module
policy = Policy()
kept: dict[Any, Any] = {}  # what host calls keep from one call to the next


def begin(task_policy: Policy) -> None:
    global policy
    policy = task_policy
    kept.clear()


def memory_allowance() -> int:
    """How many bytes a host call may work with."""
    return policy.memory_mib << 20


def reserve(size: float, subject: str) -> None:
    """Refuse work that would take `size` bytes outside the guest, if the task may not have as many."""
    if size > memory_allowance():
        raise too_large(subject)


def too_large(subject: str) -> HostError:
    return HostError(
        f"{subject} needs more than this task's memory limit of {policy.memory_mib} MiB. "
        "Work on less at a time, or ask the operator to raise limits.memory_mib.",
        kind="RangeError",
        code="ERR_MEMORY_ALLOCATION_FAILED",
    )
