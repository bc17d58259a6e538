"""Which tasks may run, and which wait: a state machine with no I/O and no clock.

A task needs one of its tenant's *slots* and one of the runner's. Besides, short tasks finish soonest when no more of
them run than there are cores. So a tenant's next task also waits while its newest ones, as many as it may use cores,
are all *fresh*. A task that is no longer fresh is computing or waiting for something, and holds nobody back.
"""

from collections import deque
from itertools import islice
from math import inf
from typing import Generic, NamedTuple, TypeVar

from kovan_runner.tenants import TenantState

FRESH_S = 0.01

T = TypeVar("T")


class Load(NamedTuple):
    running: int = 0
    waiting: int = 0
    cores_awaited: int = 0  # roughly how many its short tasks would keep busy, if cores are all that they wait for


class _Queue(Generic[T]):
    def __init__(self) -> None:
        self.waiting: deque[T] = deque()
        self.running: dict[T, float] = {}  # oldest first, each with the time at which its code started


class Slots(Generic[T]):
    def __init__(self, cores: int, total: int) -> None:
        self.total = total
        self.waiting = 0
        self.active: dict[TenantState, _Queue[T]] = {}  # the tenants with a task that has a slot or waits for one
        self.cores_allowed: dict[str, int] = {}  # of the tenants that have had more than their share of the CPU
        self._cores = cores
        self._running = 0

    def request(self, task: T, tenant: TenantState, *, now: float) -> bool:
        """True if the task has a slot at once. If not, a later `grant` names it."""
        if (queue := self.active.get(tenant)) is None:
            queue = self.active[tenant] = _Queue()
        if queue.waiting or not self._may_start(tenant, now):
            queue.waiting.append(task)
            self.waiting += 1
            return False
        queue.running[task] = inf
        self._running += 1
        return True

    def grant(self, *, now: float) -> T | None:
        """Give a slot to one waiting task, of the tenant that runs the fewest for its weight."""
        ready = [tenant for tenant, queue in self.active.items() if queue.waiting and self._may_start(tenant, now)]
        if not ready:
            return None
        queue = self.active[min(ready, key=lambda tenant: len(self.active[tenant].running) / tenant.config.weight)]
        task = queue.waiting.popleft()
        queue.running[task] = inf
        self.waiting -= 1
        self._running += 1
        return task

    def started(self, task: T, tenant: TenantState, *, now: float) -> None:
        """Note that a task with a slot has got its sandbox. It counts as fresh until a moment after this."""
        self.active[tenant].running[task] = now

    def release(self, task: T, tenant: TenantState) -> None:
        """Take back a task's slot, or its place in the queue."""
        queue = self.active[tenant]
        if queue.running.pop(task, None) is None:
            queue.waiting.remove(task)
            self.waiting -= 1
        else:
            self._running -= 1
        if not queue.running and not queue.waiting:
            del self.active[tenant]
            self.cores_allowed.pop(tenant.name, None)

    def load(self, tenant: TenantState) -> Load:
        if (queue := self.active.get(tenant)) is None:
            return Load()
        waiting = len(queue.waiting)
        cores = min(waiting + 1, self._cores) if waiting and self._has_slot(tenant) else 0
        return Load(len(queue.running), waiting, cores)

    def _has_slot(self, tenant: TenantState) -> bool:
        running = len(self.active[tenant].running)
        # A tenant below its share may pass the runner's total, or others' endless loops would lock it out.
        return running < tenant.config.slots and (self._running < self.total or running < self._share(tenant))

    def _share(self, tenant: TenantState) -> int:
        weights = sum(active.config.weight for active in self.active)
        return max(int(self.total * tenant.config.weight / weights), 1)

    def _may_start(self, tenant: TenantState, now: float) -> bool:
        if not self._has_slot(tenant):
            return False
        running, cores = self.active[tenant].running, self.cores_allowed.get(tenant.name, self._cores)
        return len(running) < cores or any(at < now - FRESH_S for at in islice(reversed(running.values()), cores))
