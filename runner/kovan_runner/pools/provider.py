"""Gives each task a sandbox. A Python sandbox runs one task. A JavaScript worker serves one tenant for life."""

from collections import deque
from time import monotonic

from kovan_common import log
from kovan_runner.host import process
from kovan_runner.pools.sandbox import Keeper, Sandbox
from kovan_runner.pools.warm_pool import StartServer, Stock
from kovan_runner.statistics import ServerStatistics
from kovan_runner.tasks.task import Task
from kovan_runner.tasks.tenants import TenantState
from kovan_sandboxes.protocol import frames

_NO_PRELOAD: frozenset[str] = frozenset()
_SMALL_CPU_S = 0.005  # too little to have filled much memory
_MOST_PRELOADS = 4
_PRELOAD_IDLE_S = 600
_MOST_WARM_TENANTS = 64
# After a task a worker drops its instance and makes the next. It has no other reason to use the CPU.
_IDLE_CPU_S = 0.5


class _IdleWorkers(Keeper):
    """One tenant's workers between tasks, which all ran under one policy."""

    def __init__(self, policy: frames.Policy) -> None:
        self.policy = policy
        self.workers: deque[Sandbox] = deque()  # the longest idle first

    def sandbox_ended(self, sandbox: Sandbox) -> None:
        sandbox.close()
        self.workers.remove(sandbox)

    def close(self) -> None:
        while self.workers:
            self.workers.pop().close()


class Pools:
    def __init__(self, start: StartServer, cores: int, *, worker_idle_s: float) -> None:
        self._start = start
        self._cores = cores
        self._worker_idle_s = worker_idle_s
        self._stocks: dict[tuple[str, frozenset[str]], Stock] = {}
        self._idle: dict[TenantState, _IdleWorkers] = {}

    @property
    def working(self) -> bool:
        """False while sandboxes of some language cannot be made."""
        return not any(stock.failure for stock in self._stocks.values() if not stock.preload)

    async def warm_up(self, language: str) -> None:
        await self._stock(language, _NO_PRELOAD).warm_up()

    def acquire(self, task: Task) -> None:
        idle = self._idle.get(task.tenant) if task.language == "javascript" else None
        if idle and idle.workers and idle.policy == task.config.policy:
            task.start(idle.workers.pop())
        else:
            self._stock(task.language, task.preload).take(task)

    def release(self, task: Task, *, reusable: bool) -> None:
        stock, sandbox = self._stocks.get((task.language, task.preload)), task.sandbox
        if sandbox is None:
            if stock:
                stock.withdraw(task)
        elif task.language != "javascript":
            # Python code could have forged its last frame, and must not go on running.
            if stock:
                stock.retire(sandbox, small=task.cpu_s < _SMALL_CPU_S)
            else:
                sandbox.close()
        elif reusable and sandbox.settled and task.config.policy == task.tenant.config.policy:
            self._keep(task.tenant, sandbox)
        else:
            sandbox.close()

    def idle_workers(self, tenant: TenantState) -> int:
        return len(self._idle[tenant].workers) if tenant in self._idle else 0

    def tend(self, *, sole_tenant: TenantState | None) -> None:
        """Call about once a second. The last worker of a runner's `sole_tenant` stays warm however long it is idle."""
        now = monotonic()
        for tenant, idle in list(self._idle.items()):
            kept = 1 if tenant is sole_tenant else 0
            for worker in list(idle.workers):
                expired = now - worker.idle_since > self._worker_idle_s and len(idle.workers) > kept
                if expired or idle.policy != tenant.config.policy or self._runs_on(tenant, worker):
                    idle.sandbox_ended(worker)
            if not idle.workers:
                del self._idle[tenant]
        for key, stock in list(self._stocks.items()):
            if stock.preload and stock.unused and now - stock.used_at > _PRELOAD_IDLE_S:
                self._stocks.pop(key).close()
            else:
                stock.tend(now)

    def shed(self) -> None:
        """Free the memory that no task is using."""
        for idle in self._idle.values():
            idle.close()
        for stock in self._stocks.values():
            stock.shrink()

    def close(self) -> None:
        self.shed()
        for stock in self._stocks.values():
            stock.close()

    def statistics(self) -> list[ServerStatistics]:
        return [stock.statistics() for stock in self._stocks.values()]

    def _keep(self, tenant: TenantState, worker: Sandbox) -> None:
        idle = self._idle.get(tenant)
        if idle is None or idle.policy != tenant.config.policy:
            if idle:
                idle.close()
            idle = self._idle[tenant] = _IdleWorkers(tenant.config.policy)
        worker.owner, worker.idle_since = idle, monotonic()
        idle.workers.append(worker)
        if len(self._idle) > _MOST_WARM_TENANTS:
            self._idle.pop(next(iter(self._idle))).close()

    def _runs_on(self, tenant: TenantState, worker: Sandbox) -> bool:
        if (process.cpu_seconds(worker.child.pid) or 0) - worker.cpu_s <= _IDLE_CPU_S:
            return False
        log.warning("worker_retired", tenant=tenant.name, reason="it went on running after its task")
        return True

    def _stock(self, language: str, preload: frozenset[str]) -> Stock:
        if (stock := self._stocks.get((language, preload))) is None:
            self._close_spare_preloads()
            least, most = (1, self._cores) if language == "javascript" else (1, 4) if preload else (2, 32)
            stock = self._stocks[language, preload] = Stock(language, preload, self._start, least=least, most=most)
        return stock

    def _close_spare_preloads(self) -> None:
        preloaded = [stock for stock in self._stocks.values() if stock.preload]
        unused = sorted((stock for stock in preloaded if stock.unused), key=lambda stock: stock.used_at)
        for stock in unused[: max(len(preloaded) + 1 - _MOST_PRELOADS, 0)]:
            self._stocks.pop((stock.language, stock.preload)).close()
