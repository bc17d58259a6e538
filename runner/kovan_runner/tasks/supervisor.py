"""Watches all tasks: each one's deadline, memory and use of the CPU, and the memory that they hold together.

It looks at intervals, and only while there are tasks, so a short task sets no timer of its own.
"""

import asyncio
from contextlib import suppress
from time import monotonic

from kovan_common.constants import MIB
from kovan_common.host import process
from kovan_common.host.container import Container, Memory, visible_cores
from kovan_runner.pools.sandbox import Pause, Sandbox
from kovan_runner.scheduling.cores import TICK_S
from kovan_runner.tasks import failures
from kovan_runner.tasks.move import MovableTask
from kovan_runner.tasks.task import Services, State, Task

_MOST_HEADROOM = 256 * MIB
_FILL_RATE = 4096 * MIB  # more than one core can make resident in a second
_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S = 0.002, 0.25
_SMALLEST_VICTIM = 32 * MIB  # ending a smaller task frees so little that it is a last resort
_RECLAIM_S = 0.1  # for the kernel to take back a killed task's memory


class Supervisor:
    def __init__(self, services: Services, container: Container) -> None:
        self.memory_mib: int | None = None  # the operator's limit for all tasks together
        self._services = services
        self._container = container
        self._fill_rate = _FILL_RATE * min(visible_cores(), 16)

    async def run(self) -> None:
        services, guard_due_at = self._services, 0.0
        while await services.task_began.wait():
            tick_due_at = monotonic() + TICK_S
            # Between two short tasks there may be none, so this goes on until a whole tick has brought no new one.
            while services.tasks or services.task_began.is_set():
                if (now := monotonic()) >= tick_due_at:
                    services.task_began.clear()
                    self._tick(now)
                    tick_due_at = now + TICK_S
                if now >= guard_due_at:
                    guard_due_at = now + await self._guard_memory()
                if (
                    services.tasks
                    and not services.task_began.is_set()
                    and all(t.rests(now=now) for t in services.tasks)
                ):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(services.task_began.wait(), max(guard_due_at - monotonic(), 0.001))
                await asyncio.sleep(max(min(tick_due_at, guard_due_at) - monotonic(), 0.001))

    def _tick(self, now: float) -> None:
        for task in list(self._services.tasks):
            task.enforce_deadline(now=now)
            if task.state is not State.ENDED and task.sandbox and now - (task.started_at or now) > TICK_S / 2:
                self._measure(task, task.sandbox)
                if isinstance(task, MovableTask):
                    task.review_runtime(now=now)
        self._services.scheduler.divide_cores(now=now)

    def _measure(self, task: Task, sandbox: Sandbox) -> None:
        cores, used_s = self._services.scheduler.cores, task.measure_cpu()
        if not used_s and task.memory and not cores.wants_core(sandbox):
            return  # it has been asleep, so nothing about it has changed
        runnable = used_s > TICK_S / 4 or process.is_runnable(sandbox.child.pid)
        total_s = task.cpu_s if task.holds_slot else 0  # a resident does many short jobs, and must never be demoted
        cores.observe(
            sandbox, task.tenant, task.kind.language, task.subtenant, used_s=used_s, total_s=total_s, runnable=runnable
        )
        if sandbox.demoted:
            cores.note_demoted(sandbox)
        task.enforce_memory_limit()

    async def _guard_memory(self) -> float:
        """End the largest task while memory is nearly full, and give the seconds until it could next be.

        Tasks' limits may add up to more than the container has, and the kernel must never be the one to notice:
        Kubernetes answers one out-of-memory event by killing every process of the container.
        """
        paused: set[Sandbox] = set()
        while (room := self._end_largest_if_full()) is None:
            # The others must not use up the rest while the kernel takes the victim's memory back.
            paused |= {task.sandbox for task in self._services.tasks if task.sandbox}
            for sandbox in paused:
                sandbox.pause(Pause.MEMORY)
            await asyncio.sleep(_RECLAIM_S)
        for sandbox in paused:
            sandbox.unpause(Pause.MEMORY)
        return min(max(room / self._fill_rate, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)

    def _end_largest_if_full(self) -> int | None:
        """None if a task was ended, or else the bytes that are left until memory counts as nearly full."""
        rooms = []
        for memory, headroom_share in ((self._container.memory(), 5), (self._memory_of_tasks(), 10)):
            if not memory.limit:
                continue
            free, headroom = memory.limit - memory.used, min(memory.limit // headroom_share, _MOST_HEADROOM)
            rooms.append(free - headroom)
            if free > headroom:
                continue
            self._services.pools.shed()
            # A task that has only just started holds little but the pages that it shares with its fork server.
            began_by = monotonic() - (TICK_S / 2 if free > headroom // 2 else 0)
            older = [task for task in self._services.tasks if task.started_at and task.started_at < began_by]
            sizes = {task: task.sandbox.child.footprint() for task in older if task.sandbox}
            largest = max(sizes, key=sizes.__getitem__, default=None)
            if self._services.pools.sessions.end_largest(larger_than=sizes[largest] if largest else 0):
                return None
            if largest and (sizes[largest] >= _SMALLEST_VICTIM or (free < headroom // 4 and len(sizes) > 1)):
                largest.fail(failures.runner_memory(sizes[largest] // MIB, memory.limit // MIB, memory.setting))
                return None
        return min(rooms, default=_FILL_RATE)

    def _memory_of_tasks(self) -> Memory:
        tasks = self._services.tasks if self.memory_mib else {}
        buffered = sum(tenant.buffered for tenant in {task.tenant for task in tasks})
        used = buffered + self._services.pools.sessions.memory + sum(task.memory for task in tasks)
        return Memory(used, (self.memory_mib or 0) * MIB, "runner.memory_mib (KOVAN_RUNNER_MEMORY_MIB)")
