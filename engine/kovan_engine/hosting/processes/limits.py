"""What a tenant's processes may take, and what is said when work is stopped for taking more."""

from dataclasses import dataclass
from typing import Literal

from kovan_common.constants import MIB
from kovan_engine.errors import NodeError
from kovan_engine.execution.loop import timed_out
from kovan_engine.hosting.executing.dispatch import Overloaded
from kovan_engine.hosting.executing.meter import Halt, Verdict

# With `heavy`, `crowded`, `aborted` and `died`, the work is not blamed, and goes on in another process.
Reason = Halt | Literal["crowded", "aborted", "died", "timeout", "machine"]
_REMEDY = "Work on fewer items at a time, or look for a loop with no exit."


class Stopped(Exception):
    """An errand did not get to its end in the process that had it."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class LimitReached(Overloaded):
    """Work that was not yet a stored execution was stopped at a limit."""


@dataclass(frozen=True, kw_only=True)
class TenantLimits:
    """Each `_setting` is the name by which the operator changes that limit."""

    memory_bytes: int  # of all its processes together
    memory_setting: str
    cpu_s: float  # of one execution
    cpu_setting: str
    body_bytes: int  # of all requests that are arriving, or not yet stored
    body_setting: str
    weight: float = 1

    def verdict(self, reason: Reason) -> Verdict | None:
        causes = {
            "cpu": f"at its limit of {self.cpu_s:g} s of CPU time ({self.cpu_setting})",
            "memory": f"at its tenant's memory limit of {self.memory_bytes // MIB:,} MiB ({self.memory_setting})",
            "machine": "because it took the most memory when the machine had no more",
        }
        if reason not in causes:
            return None
        limit = "time" if reason == "cpu" else "memory"
        error = NodeError(f"The execution was stopped {causes[reason]}", _REMEDY, limit=limit)
        return Verdict("error", error.record())


def timeout_verdict(timeout_s: float) -> Verdict:
    return Verdict("canceled", NodeError(timed_out(timeout_s), name="ExecutionCancelledError").record())
