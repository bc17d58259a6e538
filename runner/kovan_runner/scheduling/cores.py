"""How running tasks share the cores: a state machine with no I/O and no clock.

The kernel shares cores between processes, so a tenant with many endless loops would get the most. With no privilege,
the runner has two means against that. It *demotes* a long task, which from then on runs only on a core that is
otherwise idle. And it *pauses* tasks: those of a tenant that is over its share, and demoted ones that are out of turn.

Inside a tenant, every subtenant gets one core before any gets a second. The tenant's own tasks count as one more.
"""

import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from math import inf
from typing import Generic, TypeVar

from kovan_common.shares import Shares
from kovan_runner.scheduling.slots import Load
from kovan_runner.tenants import TenantState

TICK_S = 0.02  # between two calls of `plan`
TURN_S = 0.2
STARVED_S = 0.05

# The CPU seconds after which a task is demoted for another tenant's task, and for one of its own tenant's.
# Demotion cannot be undone, so it costs a JavaScript worker its later tasks.
_LONG_S = {"javascript": (0.05, 0.25), "node": (0.05, 0.25), "python": (0.01, 0.05)}

T = TypeVar("T")


class Action(Enum):
    DEMOTE = auto()
    PAUSE = auto()
    RESUME = auto()


@dataclass(eq=False)
class _Usage(Generic[T]):
    task: T
    tenant: TenantState
    language: str
    subtenant: str | None
    total_s: float = 0
    recent_s: float = 0  # in the last tick
    wants_core: bool = False
    demoted: bool = False
    paused_at: float = inf

    @property
    def paused(self) -> bool:
        return self.paused_at != inf


class Cores(Generic[T]):
    def __init__(self, count: int, cpu_quota: float | None = None) -> None:
        self.count = count
        self.shares = Shares(count)
        # Once a quota is spent the kernel stops the whole container, whatever its priorities.
        # So no more long tasks run at once than the quota pays for.
        self._most_computing = max(int(cpu_quota), 1) if cpu_quota else sys.maxsize
        self._usage: dict[T, _Usage[T]] = {}  # of the tasks that have lasted long enough to be measured
        self._turn_ends_at = -inf
        self._starved_since: dict[TenantState, float] = {}
        self._clocks: dict[TenantState, dict[str | None, float]] = {}  # the CPU seconds of subtenants that compute

    def observe(
        self,
        task: T,
        tenant: TenantState,
        language: str,
        subtenant: str | None = None,
        *,
        used_s: float,
        total_s: float,
        runnable: bool,
    ) -> None:
        usage = self._usage.setdefault(task, _Usage(task, tenant, language, subtenant))
        usage.recent_s, usage.total_s, usage.wants_core = used_s, total_s, runnable or usage.paused

    def note_demoted(self, task: T) -> None:
        """For an observed task whose process may have been demoted in an earlier one, as a session's can be."""
        self._usage[task].demoted = True

    def wants_core(self, task: T) -> bool:
        return task in self._usage and self._usage[task].wants_core

    def computing_tenants(self) -> list[TenantState]:
        return [usage.tenant for usage in self._usage.values() if usage.wants_core]

    def make_way_for(self, tenant: TenantState | None) -> list[tuple[T, Action]]:
        """Demote the long tasks, because a task of this tenant wants a core."""
        actions = []
        for usage in self._usage.values():
            if not usage.demoted and usage.total_s > _LONG_S[usage.language][usage.tenant is tenant]:
                usage.demoted = True
                actions.append((usage.task, Action.DEMOTE))
        return actions

    def forget(self, task: T) -> list[tuple[T, Action]]:
        """A task has ended. If it had a turn, the next gets it now, or the core would be idle until the next tick."""
        if (ended := self._usage.pop(task, None)) is None or ended.paused or not ended.demoted:
            return []
        paused = [usage for usage in self._usage.values() if usage.paused and usage.tenant is ended.tenant]
        if not paused:
            return []
        longest = min(paused, key=lambda usage: usage.paused_at)
        longest.paused_at = inf
        return [(longest.task, Action.RESUME)]

    def plan(self, loads: Mapping[TenantState, Load], *, now: float) -> tuple[list[tuple[T, Action]], dict[str, int]]:
        """What to do to running tasks, and on how many cores the tenants that must yield may start short ones."""
        computing: dict[TenantState, list[_Usage[T]]] = {tenant: [] for tenant in loads}
        for usage in self._usage.values():
            if usage.wants_core:
                computing[usage.tenant].append(usage)
        allowed, actions = {}, []
        if len(loads) > 1:
            demand = {tenant.name: len(computing[tenant]) + load.cores_awaited for tenant, load in loads.items()}
            allowed = self.shares.plan(demand, {tenant.name: tenant.config.weight for tenant in loads})
        if sum(map(len, computing.values())) > self.count:
            actions += self.make_way_for(next(iter(loads)) if len(loads) == 1 else None)
        if new_turn := now >= self._turn_ends_at:
            self._turn_ends_at = now + TURN_S
        self._clocks = {tenant: self._advanced_clocks(tenant, tasks) for tenant, tasks in computing.items()}
        for tenant, tasks in computing.items():
            running = min(allowed.get(tenant.name, len(tasks)), self._most_computing)
            tasks.sort(key=lambda usage: usage.total_s)  # within a tenant, the task that has had the least goes first
            tasks = self._by_subtenant(tasks)
            to_pause = {*tasks[running:], *self._out_of_turn(tasks[:running], new_turn)}
            for usage in tasks:
                if usage.paused != (usage in to_pause):
                    usage.paused_at = inf if usage.paused else now
                    actions.append((usage.task, Action.PAUSE if usage.paused else Action.RESUME))
        starving = [tenant.name for tenant in loads if self._starves(tenant, computing[tenant], loads[tenant], now)]
        return actions, allowed | dict.fromkeys(starving, 0)

    def _out_of_turn(self, tasks: list[_Usage[T]], new_turn: bool) -> list[_Usage[T]]:
        """Demoted tasks take turns, one to a core: each that the kernel kept waiting would delay a short task."""
        demoted = sorted((usage for usage in tasks if usage.demoted), key=lambda usage: usage.paused_at)
        if not new_turn:
            demoted.sort(key=lambda usage: usage.paused)
        return self._by_subtenant(demoted, keep_running=not new_turn)[self.count :]

    def _by_subtenant(self, tasks: list[_Usage[T]], *, keep_running: bool = False) -> list[_Usage[T]]:
        """Each subtenant's first task, then each one's second, and so on. The one that has had least goes first."""
        seen: Counter[str | None] = Counter()
        ranks = {}
        for usage in tasks:
            seen[usage.subtenant] += 1
            clock = self._clocks[usage.tenant][usage.subtenant]
            ranks[usage] = seen[usage.subtenant], keep_running and usage.paused, clock
        return sorted(tasks, key=ranks.__getitem__)

    def _advanced_clocks(self, tenant: TenantState, computing: list[_Usage[T]]) -> dict[str | None, float]:
        """A subtenant that begins to compute starts level with the slowest, and one that stops is forgotten."""
        before = self._clocks.get(tenant, {})
        slowest = min(before.values(), default=0)
        clocks = {usage.subtenant: before.get(usage.subtenant, slowest) for usage in computing}
        for usage in computing:
            clocks[usage.subtenant] += usage.recent_s
        return clocks

    def _starves(self, tenant: TenantState, computing: list[_Usage[T]], load: Load, now: float) -> bool:
        """Whether the tenant must start no task for one tick.

        Demoted tasks run only on an idle core, so a steady stream of their own tenant's short tasks would starve them.
        """
        since = self._starved_since.pop(tenant, now)
        demoted = [usage for usage in computing if usage.demoted and not usage.paused]
        competing = load.waiting or len(demoted) < load.running
        if not (demoted and competing and sum(usage.recent_s for usage in demoted) < TICK_S / 4):
            return False
        if now - since < STARVED_S:
            self._starved_since[tenant] = since
        return now - since >= STARVED_S
