"""Gives each task a sandbox. A Python or Node sandbox runs one task. A wasm worker serves one tenant for life."""

from time import monotonic

from anyio.abc import TaskGroup

from kovan_common import log
from kovan_common.host import process
from kovan_runner.pools.sandbox import IdleOwner, Sandbox
from kovan_runner.pools.scratch import ScratchBudgets
from kovan_runner.pools.sessions import Sessions
from kovan_runner.pools.warm_pool import SandboxKind, SandboxUser, StartServer, WarmPool
from kovan_runner.statistics import ServerStatistics
from kovan_runner.tenants import TenantState
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.startup import MORE_STANDARD_MODULES, RESIDENT

# It only saves a little time, so it neither takes nor loses one of the places for preloads.
WITH_MORE_MODULES = SandboxKind("python", frozenset({MORE_STANDARD_MODULES}))

_SMALL_CPU_S = 0.005  # too little to have filled much memory
_MOST_PRELOADS = 4
_OWN_PRELOADS = 2  # a tenant that has so many takes no place from another
_PRELOAD_IDLE_S = 600
_NODE_IDLE_S = 30  # a Node pool that is idle for so long gives up its spares, each of about 15 MiB
_MOST_WARM_TENANTS = 64
# After a task a worker drops its instance and makes the next. It has no other reason to use the CPU.
_IDLE_CPU_S = 0.5


class _IdleWorkers(IdleOwner):
    """One tenant's workers between tasks, which all ran under one policy."""

    def __init__(self, policy: frames.Policy) -> None:
        self.policy = policy
        self.workers: dict[Sandbox, float] = {}  # each with the time since which it is idle, the longest first

    def sandbox_ended(self, sandbox: Sandbox) -> None:
        sandbox.close()
        del self.workers[sandbox]

    def close(self) -> None:
        while self.workers:
            self.workers.popitem()[0].close()


class Pools:
    def __init__(self, start: StartServer, background: TaskGroup, cores: int, *, worker_idle_s: float) -> None:
        self._background = background
        self._closed = False
        self._start = start
        self._cores = cores
        self._worker_idle_s = worker_idle_s
        self._warm: dict[SandboxKind, WarmPool] = {}
        self._idle: dict[TenantState, _IdleWorkers] = {}
        self.scratch = ScratchBudgets()
        self.sessions = Sessions(self._end_session)

    @property
    def working(self) -> bool:
        """False while sandboxes of some language cannot be made."""
        return not any(pool.failure for pool in self._warm.values() if not pool.preload)

    async def warm_up(self, language: str) -> None:
        await self._pool(SandboxKind(language)).warm_up()

    def has_more_modules(self) -> bool:
        """Whether the fork server of `WITH_MORE_MODULES` is running. If not, it is started."""
        return not self._closed and self._pool(WITH_MORE_MODULES).keep_running()

    def acquire(self, task: SandboxUser) -> None:
        """Calls `task.sandbox_granted` or `task.sandbox_unavailable`, now or later, unless the task is withdrawn."""
        idle = self._idle.get(task.tenant) if task.kind.language == "javascript" and task.shares_worker else None
        if idle and idle.workers and idle.policy == task.config.policy:
            task.sandbox_granted(idle.workers.popitem()[0])
        elif not self._closed:
            pool = self._pool(task.kind, task.tenant)
            pool.tenants.add(task.tenant.name)
            pool.take(task)

    def withdraw(self, task: SandboxUser) -> None:
        if pool := self._warm.get(task.kind):
            pool.withdraw(task)

    def release(self, task: SandboxUser, sandbox: Sandbox, *, reusable: bool) -> None:
        if task.kind.language != "javascript":
            # The code could have forged its last frame, and must not go on running.
            self._warm[task.kind].retire(sandbox, small=task.kind.language == "python" and task.cpu_s < _SMALL_CPU_S)
        elif reusable and task.shares_worker and sandbox.reusable and task.config.policy == task.tenant.config.policy:
            self._keep_idle(task.tenant, sandbox)
        else:
            sandbox.close()

    def idle_workers(self, tenant: TenantState) -> int:
        return len(self._idle[tenant].workers) if tenant in self._idle else 0

    def housekeep(self, *, sole_tenant: TenantState | None) -> None:
        """Call about once a second. The last worker of a runner's `sole_tenant` stays warm however long it is idle."""
        now = monotonic()
        self.sessions.expire(now=now)
        for tenant, idle in list(self._idle.items()):
            kept = 1 if tenant is sole_tenant else 0
            for worker, idle_since in list(idle.workers.items()):
                expired = now - idle_since > self._worker_idle_s and len(idle.workers) > kept
                if expired or idle.policy != tenant.config.policy or self._runs_on(tenant, worker):
                    idle.sandbox_ended(worker)
            if not idle.workers:
                del self._idle[tenant]
        for key, pool in list(self._warm.items()):
            if pool.preload and pool.unused and now - pool.used_at > _PRELOAD_IDLE_S:
                self._warm.pop(key).close()
            elif pool.language == "node" and pool.unused and now - pool.used_at > _NODE_IDLE_S:
                pool.rest()
            else:
                pool.housekeep(now)

    def shed(self) -> None:
        """Free the memory that no task is using."""
        for idle in self._idle.values():
            idle.close()
        for pool in self._warm.values():
            pool.shrink()

    def close(self) -> None:
        self._closed = True
        self.sessions.end_all()
        self.shed()
        for pool in self._warm.values():
            pool.close()

    def statistics(self) -> list[ServerStatistics]:
        return [pool.statistics() for pool in self._warm.values()]

    def _end_session(self, kind: SandboxKind, sandbox: Sandbox) -> None:
        if kind.language == "javascript":
            sandbox.close()
        else:
            self._warm[kind].retire(sandbox, small=False)

    def _keep_idle(self, tenant: TenantState, worker: Sandbox) -> None:
        idle = self._idle.get(tenant)
        if idle is None or idle.policy != tenant.config.policy:
            if idle:
                idle.close()
            idle = self._idle[tenant] = _IdleWorkers(tenant.config.policy)
        worker.hand_to(idle)
        idle.workers[worker] = monotonic()
        if len(self._idle) > _MOST_WARM_TENANTS:
            self._idle.pop(next(iter(self._idle))).close()

    def _runs_on(self, tenant: TenantState, worker: Sandbox) -> bool:
        if (process.cpu_seconds(worker.child.pid) or 0) - worker.cpu_s <= _IDLE_CPU_S:
            return False
        log.warning("worker_retired", tenant=tenant.name, reason="it went on running after its task")
        return True

    def _pool(self, kind: SandboxKind, tenant: TenantState | None = None) -> WarmPool:
        if (pool := self._warm.get(kind)) is None:
            if kind != WITH_MORE_MODULES:
                self._close_spare_preloads({tenant.name} if tenant else set())
            for other in self._warm.values():  # a fork server takes about as much memory as a burst's spares
                other.shrink()
            spares = {"javascript": (1, self._cores), "node": (1, 6), "python": (1, 4) if kind.preload else (2, 32)}
            least, most = (0, 0) if RESIDENT in kind.preload else spares[kind.language]
            pool = self._warm[kind] = WarmPool(kind, self._start, self._background, least=least, most=most)
        return pool

    def _close_spare_preloads(self, asking: set[str]) -> None:
        """Code chooses its preload, so it must not be able to make other tenants' packages load again and again."""
        preloaded = [pool for kind, pool in self._warm.items() if pool.preload and kind != WITH_MORE_MODULES]
        own = [pool for pool in preloaded if pool.tenants == asking]
        candidates = own if len(own) >= _OWN_PRELOADS else preloaded
        unused = sorted((pool for pool in candidates if pool.unused), key=lambda pool: pool.used_at)
        for pool in unused[: max(len(preloaded) + 1 - _MOST_PRELOADS, 0)]:
            self._warm.pop(SandboxKind(pool.language, pool.preload)).close()
