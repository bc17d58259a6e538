"""Applies the tenants' shares to the cores, by pausing and demoting long tasks and holding back short ones."""

import sys

from kovan_runner.host import process
from kovan_runner.scheduling.scheduler import Scheduler
from kovan_runner.tasks.task import Task
from kovan_runner.tasks.tenants import TenantState

TICK_S = 0.02

_MOST_STARVED_TICKS = 4
_TICKS_A_TURN = 10


class Cores:
    def __init__(self, scheduler: Scheduler, cpu_quota: float | None) -> None:
        # Once a quota is spent the kernel stops the whole container, whatever its priorities.
        # So no more long tasks run at once than the quota pays for.
        self._most_computing = max(int(cpu_quota), 1) if cpu_quota else sys.maxsize
        self._scheduler = scheduler
        self._ticks = 0
        self._starved_ticks: dict[str, int] = {}

    def divide(self) -> None:
        """Call on each tick, after the running tasks have been measured."""
        self._ticks += 1
        scheduler = self._scheduler
        tenants = scheduler.active_tenants
        hungry = {tenant.name: [task for task in tenant.running if task.hungry] for tenant in tenants}
        allowed = {}
        if len(tenants) > 1:
            demand = {
                tenant.name: len(hungry[tenant.name]) + scheduler.waiting_for_a_core(tenant) for tenant in tenants
            }
            allowed = scheduler.shares.plan(demand, {tenant.name: tenant.config.weight for tenant in tenants})
        if sum(map(len, hungry.values())) > scheduler.cores:
            scheduler.demote_long_tasks(tenants[0] if len(tenants) == 1 else None)
        for name, tasks in hungry.items():
            running = min(allowed.get(name, len(tasks)), self._most_computing)
            # Within a tenant, the task that has had the least goes first.
            tasks.sort(key=lambda task: task.cpu_s)
            resting = {*tasks[running:], *self._out_of_turn(tasks[:running])}
            for task in tasks:
                if task.sandbox and task.paused != (paused := task in resting):
                    task.paused = paused
                    process.set_paused(task.sandbox.child, paused)
                task.rested_ticks = task.rested_ticks + 1 if task.paused else 0
        scheduler.restrict(allowed | dict.fromkeys(self._starving(tenants), 0))

    def _out_of_turn(self, tasks: list[Task]) -> list[Task]:
        """Demoted tasks take turns on the cores. Each one that the kernel kept waiting would delay a short task."""
        demoted = sorted((task for task in tasks if task.demoted), key=lambda task: -task.rested_ticks)
        if self._ticks % _TICKS_A_TURN:
            demoted.sort(key=lambda task: task.paused)
        return demoted[self._scheduler.cores :]

    def _starving(self, tenants: list[TenantState]) -> list[str]:
        """Those whose short tasks must rest for a tick, or their own demoted tasks would never get a core."""
        ticks = {}
        for tenant in tenants:
            demoted = [task for task in tenant.running if task.demoted and task.hungry and not task.paused]
            competing = tenant.waiting or len(demoted) < len(tenant.running)
            if demoted and competing and sum(task.recent_cpu_s for task in demoted) < TICK_S / 4:
                ticks[tenant.name] = self._starved_ticks.get(tenant.name, 0) + 1
        self._starved_ticks = ticks
        return [name for name, count in ticks.items() if count % _MOST_STARVED_TICKS == 0]
