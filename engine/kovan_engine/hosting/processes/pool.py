"""One tenant's processes: which of them gets an errand, and which gives way when they take too much memory."""

import asyncio
import os
import signal
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from kovan_common.constants import MIB
from kovan_common.host import process as kernel
from kovan_engine.hosting.processes.assignments import Assignment
from kovan_engine.hosting.processes.limits import Reason, TenantLimits
from kovan_engine.hosting.processes.link import ProcessLink

# What a process is expected to take before it is measured, and the most with which it is worth keeping for reuse.
SMALLEST_BYTES = 24 * MIB
REUSABLE_BYTES = 96 * MIB
# The share of a tenant's memory up to which work is started. Work that takes more by itself is blamed for a shortage.
ROOM = 0.75


class Process:
    """The supervisor's handle on one."""

    link: ProcessLink

    def __init__(self, *, dedicated: bool) -> None:
        self.dedicated = dedicated
        self.pid = 0  # until the process reports it
        self.pidfd: int | None = None
        self.assignments: dict[int, Assignment] = {}  # by the number that its calls name
        self.used_at = monotonic()
        self.load = 0  # roughly, the errands that want its core now
        self.killed_for: Reason | None = None
        self.paused = self.demoted = self.retiring = self.gives_way = False
        self.call_rate = 0.0
        self.wants_core = False
        self.cpu_s = self.tidied_at_cpu_s = 0.0
        self.utilisation = 0.0  # of a core, lately
        self.busy_s = self.starved_s = 0.0
        self.memory = self.tidied_at_memory = 0

    @property
    def reserved_bytes(self) -> int:
        expected = sum(each.expected_bytes for each in self.assignments.values()) if self.dedicated else 0
        return max(self.memory, expected, SMALLEST_BYTES)

    @property
    def holds_turn(self) -> bool:
        return any(each.turns for each in self.assignments.values())

    @property
    def may_be_demoted(self) -> bool:
        if self.demoted or not self.pid:
            return False
        return not self.dedicated or (self.sole.may_be_demoted and self.sole.starts_again)

    @property
    def sole(self) -> Assignment:
        """Of a dedicated process that is busy."""
        return next(iter(self.assignments.values()))

    def identify(self, pid: int) -> None:
        self.pid = pid
        with suppress(AttributeError, OSError):  # it has ended already, or this kernel or Python lacks the call
            self.pidfd = os.pidfd_open(pid)

    def measure_cpu(self) -> float:
        """The seconds that it has used since the last call."""
        before, self.cpu_s = self.cpu_s, (self.pid and kernel.cpu_seconds(self.pid)) or self.cpu_s
        if self.dedicated and self.assignments:
            self.sole.cpu_s += self.cpu_s - before
        return self.cpu_s - before

    def set_paused(self, paused: bool) -> None:
        if paused != self.paused and self.pid:
            self.paused = paused
            kernel.set_paused(self, paused)

    def kill(self, reason: Reason = "died") -> None:
        """One whose id is not known yet ends when it finds its link closed."""
        if self.killed_for:
            return
        self.killed_for = reason
        if self.pid:
            kernel.send_signal(self, signal.SIGKILL)
        if self.pidfd is not None:
            os.close(self.pidfd)
        self.pid, self.pidfd = 0, None
        self.link.close()


class Pool:
    """`start(pool, dedicated)` gives a new process, which takes calls at once."""

    def __init__(self, tenant: str, limits: TenantLimits, cores: int, start: "Callable[[Pool, bool], Process]") -> None:
        self.tenant = tenant
        self.limits = limits
        self.shared: list[Process] = []
        self.dedicated: list[Process] = []
        self.heavy_versions: set[str] = set()  # workflows whose last execution proved heavy
        self.machine_is_full = False
        self.has_rivals = False  # other tenants have work
        self.next_large_write_at = 0.0
        self._cores = cores
        self._start = start
        self._waiting: deque[tuple[Assignment, int, asyncio.Future[Process]]] = deque()

    @property
    def processes(self) -> list[Process]:
        return self.shared + self.dedicated

    @property
    def memory(self) -> int:
        return sum(each.memory for each in self.processes)

    @property
    def is_crowded(self) -> bool:
        """Whether its busy shared processes have used up its room."""
        return sum(each.memory for each in self.shared if each.assignments) > ROOM * self.limits.memory_bytes

    def place(self, assignment: Assignment, number: int) -> Process | None:
        """The process that now has it, or None if it has to `wait` for room."""
        if assignment.dedicated or self._is_likely_heavy(assignment):
            if assignment.urgent or assignment.turns or (not self._waiting and self._has_room(assignment)):
                return self._dedicate(assignment, number)
            if assignment.dedicated:
                return None
        if len(self.shared) == 1 and not self.shared[0].retiring:
            process = self.shared[0]
        else:
            usable = [each for each in self.shared if not each.retiring]
            process = min(usable, key=lambda each: each.load) if usable else self.add_shared()
        process.load += 1
        process.assignments[number] = assignment
        return process

    async def wait(self, assignment: Assignment, number: int) -> Process:
        self._waiting.append((assignment, number, given := asyncio.Future[Process]()))
        try:
            return await given
        except BaseException:
            if given.done() and not given.cancelled():
                given.result().kill()
            raise

    def leave(self, process: Process, number: int, *, completed: bool) -> None:
        process.used_at = monotonic()
        if not process.dedicated:
            del process.assignments[number]
            process.load = max(process.load - 1, 0)
            return
        process.measure_cpu()
        del process.assignments[number]
        process.memory = kernel.anonymous_memory(process.pid)
        process.set_paused(False)
        idle = sum(not each.assignments for each in self.dedicated)
        if not completed or process.demoted or process.memory > REUSABLE_BYTES or idle > self._cores:
            process.kill()
        self.admit_waiting()

    def add_shared(self) -> Process:
        self.shared.append(process := self._start(self, False))
        return process

    def forget(self, process: Process) -> None:
        (self.dedicated if process.dedicated else self.shared).remove(process)

    def admit_waiting(self) -> None:
        while self._waiting:
            assignment, number, given = self._waiting[0]
            if not given.done():
                if not self._has_room(assignment):
                    return
                given.set_result(self._dedicate(assignment, number))
            self._waiting.popleft()

    def shed_memory(self, most_bytes: int, blame: Reason) -> None:
        """Kill processes until the rest fit.

        Heavy executions that would each fit alone are not blamed for meeting. The oldest goes on, and the others start
        again from the store when there is room for what they were seen to need.
        """
        room = int(ROOM * self.limits.memory_bytes)
        while self.memory > most_bytes and self.processes:
            busy = sorted((each for each in self.dedicated if each.assignments), key=lambda each: each.sole.number)
            repeatable = [each for each in busy[1:] if each.sole.is_repeatable]
            largest = max(self.processes, key=lambda each: each.memory)
            if idle := next((each for each in self.processes if not each.assignments and each.dedicated), None):
                idle.kill()
            elif repeatable and largest.memory <= room:
                worth_it = max(each.memory for each in repeatable) / 4
                victim = next(each for each in reversed(repeatable) if each.memory >= worth_it)  # the youngest
                victim.sole.expected_bytes = min(max(2 * victim.memory, victim.sole.expected_bytes), room)
                victim.kill("crowded")
            else:
                largest.kill(blame if largest.dedicated else "heavy")

    def _is_likely_heavy(self, assignment: Assignment) -> bool:
        """Guessed from the workflow's last execution. A wrong guess wastes a process, so few are made at once."""
        if assignment.version not in self.heavy_versions:
            return False
        return sum(bool(each.assignments) for each in self.dedicated) < 2 * self._cores

    def _has_room(self, assignment: Assignment) -> bool:
        busy = [each for each in self.dedicated if each.assignments]
        reserved = sum(each.reserved_bytes for each in busy) + sum(each.memory for each in self.shared)
        wanted = max(assignment.expected_bytes, SMALLEST_BYTES)
        # Small ones leave a part free, into which those that run may grow. A large one may have to use that part.
        most = self.limits.memory_bytes * (ROOM if wanted == SMALLEST_BYTES else 1)
        return not busy or (reserved + wanted <= most and not self.machine_is_full)

    def _dedicate(self, assignment: Assignment, number: int) -> Process:
        if not (process := next((each for each in self.dedicated if not each.assignments), None)):
            self.dedicated.append(process := self._start(self, True))
        process.measure_cpu()
        process.assignments[number] = assignment
        return process
