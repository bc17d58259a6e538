"""Watches running tasks: their deadlines, their memory and their use of the CPU.

It wakes on a tick only while there are tasks, so a short task sets no timer of its own.
"""

import asyncio
from time import monotonic

from kovan_common.constants import MIB
from kovan_runner.host import process
from kovan_runner.host.container import Container, Memory
from kovan_runner.pools.provider import Pools
from kovan_runner.scheduling.cores import TICK_S, Cores
from kovan_runner.scheduling.scheduler import Scheduler
from kovan_runner.tasks import failures
from kovan_runner.tasks.task import Task

_LONG_CPU_S = {"javascript": 0.05, "python": 0.01}  # demoting costs a JavaScript worker its next tasks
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
        self._cores = Cores(scheduler, container.cpu_quota())
        self._timer: asyncio.TimerHandle | None = None
        self._guard_rests_until = 0.0
        scheduler.on_busy = self._wake

    def _wake(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(TICK_S, self._tick)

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
            elif task.started_at is not None and now - task.started_at > TICK_S / 2 and not task.ended:
                busy |= self._inspect(task)
        if busy and now >= self._guard_rests_until:
            self._guard_memory(now)
        self._cores.divide()

    def _inspect(self, task: Task) -> bool:
        """Measure one task. False if it has been asleep, and so cannot have changed."""
        assert task.sandbox
        used_s = task.recent_cpu_s = task.measure_cpu()
        if not used_s and not task.hungry and task in self._footprints:
            return False
        child, limit = task.sandbox.child, task.config.policy.memory_mib * MIB
        task.hungry = task.paused or used_s > TICK_S / 4 or process.is_runnable(child.pid)
        if task.cpu_s > _LONG_CPU_S[task.language] and not task.demoted:
            self._scheduler.long_tasks.add(task)
        footprint = self._footprints[task] = child.footprint()
        task.peak_memory = max(task.peak_memory, footprint)
        payloads = min(task.bytes_given, limit) + min(task.frame_limit, limit)
        if footprint > limit + 2 * payloads + _RUNTIME_SLACK:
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
