"""Watches running tasks: their deadlines, their memory, and who gets the cores.

It wakes on a tick only while there are tasks, so a short task sets no timer of its own.
"""

import asyncio
from time import monotonic

from kovan_runner import failures, process
from kovan_runner.config import MIB
from kovan_runner.container import Container, Memory
from kovan_runner.pools import Pools
from kovan_runner.scheduler import Scheduler
from kovan_runner.task import Task
from kovan_runner.tenants import TenantState

_TICK_S = 0.02
_LONG_CPU_S = 0.05
_MOST_STARVED_TICKS = 4
# The sandbox enforces a task's memory limit itself. This slack, for the runtime and for copies of frames,
# makes the runner's check a second fence, which counts threads too.
_RUNTIME_SLACK = 256 * MIB
_MOST_HEADROOM = 256 * MIB  # memory is nearly full when less than this, and less than a tenth, is left
_SMALLEST_VICTIM = 32 * MIB  # below it, ending a task would free nothing worth having
_RECLAIM_S = 0.2  # for the kernel to take back a killed task's memory


class Supervisor:
    def __init__(self, scheduler: Scheduler, pools: Pools, container: Container) -> None:
        self.memory_mib: int | None = None
        self._scheduler = scheduler
        self._pools = pools
        self._container = container
        self._footprints: dict[Task, int] = {}
        self._starved_ticks: dict[str, int] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._guard_rests_until = 0.0
        scheduler.on_busy = self._wake

    def _wake(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_TICK_S, self._tick)

    def _tick(self) -> None:
        self._timer = None
        scheduler, now = self._scheduler, monotonic()
        if scheduler.tasks:
            self._wake()
        self._footprints = {task: size for task, size in self._footprints.items() if not task.ended}
        busy = False
        for task in list(scheduler.tasks):
            # Waiting for a slot or a sandbox is not the task's own time. Waiting for its data is.
            since = task.started_at or (now if task.submitted else task.received_at)
            if now - since > task.timeout_s:
                task.fail(failures.time_limit(task.config, task.timeout_s))
            elif task.started_at is not None and now - task.started_at > _TICK_S / 2 and not task.ended:
                busy |= self._inspect(task)
        if busy and now >= self._guard_rests_until:
            self._guard_memory(now)
        self._divide_cores()

    def _inspect(self, task: Task) -> bool:
        """Measure one task. False if it has been asleep, and so cannot have changed."""
        assert task.sandbox
        used_s = task.recent_cpu_s = task.measure_cpu()
        if not used_s and not task.hungry and task in self._footprints:
            return False
        child, policy = task.sandbox.child, task.config.policy
        task.hungry = task.paused or used_s > _TICK_S / 4 or process.is_runnable(child.pid)
        if task.cpu_s > _LONG_CPU_S and not task.demoted:
            self._scheduler.long_tasks.add(task)
        footprint = self._footprints[task] = child.footprint()
        task.peak_memory = max(task.peak_memory, footprint)
        frame_copies = 2 * (
            min(task.bytes_given, policy.memory_mib * MIB) + min(policy.output_mib, policy.memory_mib) * MIB
        )
        if footprint > policy.memory_mib * MIB + frame_copies + _RUNTIME_SLACK:
            task.fail(failures.memory_limit(task.config))
        return True

    def _guard_memory(self, now: float) -> None:
        for memory in (self._container.memory(), self._own_memory()):
            if not memory.limit or memory.limit - memory.used > min(memory.limit // 10, _MOST_HEADROOM):
                continue
            self._guard_rests_until = now + _RECLAIM_S
            self._pools.shed()
            sizes = {task: size for task, size in self._footprints.items() if not task.ended}
            if sizes and sizes[largest := max(sizes, key=sizes.__getitem__)] >= _SMALLEST_VICTIM:
                largest.fail(failures.runner_memory(sizes[largest] // MIB, memory.limit // MIB, memory.setting))
            return

    def _own_memory(self) -> Memory:
        """Against the operator's own figure: what running tasks and their frames hold."""
        buffered = sum(tenant.incoming.used + tenant.outgoing.used for tenant in self._scheduler.active_tenants)
        used = buffered + sum(size for task, size in self._footprints.items() if not task.ended)
        return Memory(used, (self.memory_mib or 0) * MIB, "runner.memory_mib (KOVAN_RUNNER_MEMORY_MIB)")

    def _divide_cores(self) -> None:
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
            # Within a tenant, the task that has had the least goes first.
            for rank, task in enumerate(sorted(tasks, key=lambda task: task.cpu_s)):
                if task.sandbox and task.paused != (paused := rank >= allowed.get(name, len(tasks))):
                    task.paused = paused
                    process.set_paused(task.sandbox.child, paused)
        scheduler.restrict(allowed | dict.fromkeys(self._starving(tenants), 0))

    def _starving(self, tenants: list[TenantState]) -> list[str]:
        """Those whose short tasks must rest for a tick, or their own demoted tasks would never get a core."""
        ticks = {}
        for tenant in tenants:
            demoted = [task for task in tenant.running if task.demoted and task.hungry and not task.paused]
            competing = tenant.waiting or len(demoted) < len(tenant.running)
            if demoted and competing and sum(task.recent_cpu_s for task in demoted) < _TICK_S / 4:
                ticks[tenant.name] = self._starved_ticks.get(tenant.name, 0) + 1
        self._starved_ticks = ticks
        return [name for name, count in ticks.items() if count % _MOST_STARVED_TICKS == 0]
