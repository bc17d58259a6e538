"""What host calls know of the task that runs."""

from typing import Any

from kovan_sandboxes.javascript import worker
from kovan_sandboxes.javascript.host_error import HostError

_kept: dict[Any, Any] = {}
_keeper: object = None


def kept() -> dict[Any, Any]:
    """What host calls keep from one call to the next. No other task can reach it."""
    global _keeper
    if _keeper is not worker.policy:  # each task brings a policy object of its own
        _kept.clear()
        _keeper = worker.policy
    return _kept


def memory_allowance() -> int:
    """How many bytes a host call may work with."""
    return worker.policy.memory_mib << 20


def reserve(size: float, subject: str) -> None:
    """Refuse work that would take `size` bytes outside the guest, if the task may not have as many."""
    if size > memory_allowance():
        raise too_large(subject)


def too_large(subject: str) -> HostError:
    return HostError(
        f"{subject} needs more than this task's memory limit of {worker.policy.memory_mib} MiB. "
        "Work on less at a time, or ask the operator to raise limits.memory_mib.",
        kind="RangeError",
        code="ERR_MEMORY_ALLOCATION_FAILED",
    )
