"""Errands as the supervisor keeps them, and the executions whose leases it holds for them."""

import asyncio
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from kovan_engine.hosting.executing.meter import HEAVY_BYTES
from kovan_engine.hosting.processes.tenant import Errand
from kovan_engine.hosting.storage.records import Execution

# Decoded JSON takes about so many times its text, and more if its values are tiny.
_MEMORY_PER_BYTE = 10


class Deadline(NamedTuple):
    at: float
    timeout_s: float


class Assignment:
    """An errand, from its first process to its last. `size` is that of the body that it will decode."""

    def __init__(
        self, tenant: str, errand: Errand, *arguments: Any, execution_id: int = 0, size: int = 0, heavy: bool = False
    ) -> None:
        self.tenant = tenant
        self.errand = errand
        self.arguments = arguments
        self.execution_id = execution_id  # the one that it runs, if any
        self.version: str | None = None  # of that execution's workflow
        self.is_stored = False
        self.on_stored: Callable[[], None] | None = None
        self.dedicated = heavy or size > HEAVY_BYTES
        self.expected_bytes = size * _MEMORY_PER_BYTE
        self.starts_again = False  # if it is stopped without blame
        self.may_be_demoted = True
        self.urgent = False  # others wait for it, so it does not wait for room
        self.number = 0  # the order in which assignments were first given a process
        self.cpu_s = 0.0  # in dedicated processes
        self.ran_s = 0.0  # in the processes before the present one
        self.held: dict[int, Execution] = {}  # its execution, and the sub-workflows that this awaits
        self.turns: set[int] = set()  # those of them that hold a workflow's static data
        self.deadlines: dict[int, Deadline] = {}
        self.writes = 0  # claims and saves that the store has not answered yet
        self.takes_instructions = False  # it has asked for one
        self.mostly_waits = False  # it lasts for ever, and does not count as its tenant having work

    @cached_property
    def instructions(self) -> asyncio.Queue[Any]:
        """For an errand that asks for them while it runs."""
        return asyncio.Queue()

    def instruct(self, instruction: Any) -> None:
        self.instructions.put_nowait(instruction)

    @property
    def has_effect_in_flight(self) -> bool:
        return any(execution.effect_node for execution in self.held.values())

    @property
    def is_repeatable(self) -> bool:
        return self.starts_again and not self.has_effect_in_flight

    def timed_out(self, now: float) -> int | None:
        """The execution that is furthest past its timeout. One that is not stored yet gets to be, to leave a record."""
        late = [
            (deadline.at, each) for each, deadline in self.deadlines.items() if deadline.at < now and each in self.held
        ]
        return min(late)[1] if late else None

    async def writes_done(self) -> None:
        while self.writes:
            await asyncio.sleep(0.001)


class Ledger:
    """The executions that run under this supervisor. They stay in it on their way from one process to the next."""

    def __init__(self) -> None:
        self.holders: dict[int, Assignment] = {}
        self._executions: dict[int, Execution] = {}

    def hold(self, assignment: Assignment, execution: Execution) -> None:
        if (earlier := self.holders.get(execution.id)) and earlier is not assignment:
            self.drop(earlier, execution.id)
        self.holders[execution.id] = assignment
        self._executions[execution.id] = assignment.held[execution.id] = execution

    def drop(self, assignment: Assignment, execution_id: int) -> None:
        assignment.turns.discard(execution_id)
        assignment.deadlines.pop(execution_id, None)
        if assignment.held.pop(execution_id, None):
            del self.holders[execution_id], self._executions[execution_id]

    def leased(self) -> list[Execution]:
        """A worker renews leases from another thread, so this reads a copy."""
        return list(self._executions.copy().values())

    def still_held(self, leased: Iterable[Execution], execution_ids: Iterable[int]) -> list[int]:
        """Those of the ids that have neither ended nor been claimed anew since `leased` was read."""
        wanted = set(execution_ids)
        current = (each for each in leased if self._executions.get(each.id) is each and each.status == "running")
        return [each.id for each in current if each.id in wanted]
