"""Tells when an execution is too heavy to share a process, and stops it there.

It then goes on from the store in a process of its own, as it would after a kill. So it is best stopped between two
nodes, with all of it stored. A node that computes for long is cut off instead, and runs again. One that has begun an
outside effect must not run twice, so its execution stays until that node is stored.
"""

import asyncio
import math
from contextvars import ContextVar
from time import monotonic
from typing import Any, Literal, NamedTuple, Protocol

from anyio import CancelScope

HEAVY_AFTER_S = 0.05  # of CPU time
HEAVY_BYTES = 2 * 2**20  # of a body or of stored items, which take long to decode in a call that nothing can interrupt
# An execution that mostly waits earns more time, since it hardly holds others up and a process would cost memory.
_LIGHT_SHARE = 0.005
# A node that mostly waits earns more time too: one that is cut off runs again, and would repeat its waiting.
_LIGHT_NODE_SHARE = 0.1
_LONGEST_NODE_S = 1.0
# A pause, or the turns of other executions, earn that time too, and a node could fill its tenant's memory in it. The
# process would then be killed with all its executions. So a node may add only this part of the limit to the process.
_LIGHT_PART_OF_MEMORY = 1 / 8

Halt = Literal["heavy", "cpu", "memory"]


class Interrupted(BaseException):
    """Raised in a halted execution's code. Not an `Exception`, so that no node outlives it."""


class Verdict(NamedTuple):
    """How an execution ends that was stopped at a limit."""

    status: Literal["error", "canceled"]
    error: dict[str, Any]


class Metered(Protocol):
    """One execution's recorder."""

    @property
    def is_repeatable(self) -> bool:
        """Whether it could go on from what is stored without repeating anything that others can see."""

    def close(self) -> None: ...


class CpuMeter:
    """For an execution together with the sub-workflows that it awaits. Run them inside `scope`."""

    def __init__(
        self, *, dedicated: bool = False, cpu_limit_s: float = math.inf, memory_limit_bytes: float = math.inf
    ) -> None:
        self.dedicated = dedicated
        self.scope = CancelScope()
        self.halted: Halt | None = None
        self.is_heavy = False
        self.recorders: dict[asyncio.Task[Any] | None, Metered] = {}
        self._cpu_limit_s = cpu_limit_s
        self._most_node_bytes = _LIGHT_PART_OF_MEMORY * memory_limit_bytes
        self._cpu_s = self._node_cpu_s = 0.0
        self._node_bytes = 0
        self._started_at = self._node_started_at = monotonic()

    @property
    def can_move(self) -> bool:
        recorders = self.recorders.values()
        return not self.dedicated and bool(recorders) and all(each.is_repeatable for each in recorders)

    def node_starts(self) -> None:
        self._node_cpu_s, self._node_bytes, self._node_started_at = 0.0, 0, monotonic()

    def charge(self, cpu_s: float, without_core_s: float = 0, grown_bytes: int = 0) -> None:
        """Waiting for a core earns no time, or on an overloaded machine every execution would seem light."""
        now = monotonic()
        self._started_at = min(self._started_at + without_core_s, now)
        self._node_started_at = min(self._node_started_at + without_core_s, now)
        self._node_bytes = max(self._node_bytes + grown_bytes, 0)
        self._cpu_s += cpu_s
        self._node_cpu_s += cpu_s
        self.is_heavy |= self._cpu_s > HEAVY_AFTER_S + _LIGHT_SHARE * (now - self._started_at)

    def overdue(self) -> Halt | None:
        """Why the execution must be stopped inside its running node, or None if that node may finish."""
        if self.halted or (self._cpu_s > self._cpu_limit_s and self.recorders):
            return self.halted or "cpu"
        allowed_s = min(HEAVY_AFTER_S + _LIGHT_NODE_SHARE * (monotonic() - self._node_started_at), _LONGEST_NODE_S)
        is_heavy = self._node_cpu_s > allowed_s or self._node_bytes > self._most_node_bytes
        return "heavy" if is_heavy and self.can_move else None

    def halt_if_overdue(self) -> None:
        if reason := self.overdue():
            self.halt(reason)

    def halt(self, reason: Halt) -> None:
        """From now on no checkpoint is written, so no effect can begin."""
        self.halted = self.halted or reason
        for recorder in self.recorders.values():
            recorder.close()
        self.scope.cancel()


# The tasks and callbacks that an execution starts inherit it.
current_meter: ContextVar[CpuMeter] = ContextVar("current_meter")
