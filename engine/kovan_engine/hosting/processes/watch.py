"""Looks at tenants' processes many times a second: stops those past a limit, shares the cores, and ends idle ones.

The kernel shares cores between processes, so the tenant with the most would get the most. As in the runner, there are
two means against that which need no privilege. A process that computes while another tenant has work is *demoted*:
every other process then pre-empts it at once. And those of a tenant that is over its share are *paused*.

A demoted process gets only what nobody else wants, which on an overloaded machine is nothing. Demotion cannot be
undone, so the work of one that starves goes on in a new process.
"""

import sys
from collections.abc import Mapping
from time import monotonic

from kovan_common.host import process as kernel
from kovan_common.shares import Shares
from kovan_engine.hosting.executing.meter import HEAVY_AFTER_S
from kovan_engine.hosting.processes.pool import ROOM, SMALLEST_BYTES, Pool, Process

TICK_S = 0.025
IDLE_S = 10  # after which a process ends
# A process ends this soon if its tenant has another, or many tenants have an idle one.
SPARE_IDLE_S = 2
MOST_IDLE_PROCESSES = 8
_ACTIVE_S = 2  # for how long after its last errand a tenant counts as having work
_BUSY = 0.4  # of a core
_BUSY_S = 0.25  # on end, for a shared process to count as heavy. A light tenant has short bursts too
_STARVED = 0.2  # of a core, for `_STARVED_S` on end
_STARVED_S = 1
_NO_DEMOTION_S = 30  # once a demoted process has starved
_TIDY_AFTER_CPU_S = 0.2  # so that giving memory back costs a small part of the time
_FLOOD_PER_S = 800
_NEW_SAMPLE = 0.25  # its weight in a process's utilisation


class Watch:
    """`machine_bytes` is the memory of all tenants together."""

    def __init__(self, pools: Mapping[str, Pool], cores: int, machine_bytes: int) -> None:
        self.active: list[str] = []  # the tenants that have work
        self._pools = pools
        self._cores = cores
        self._machine_bytes = machine_bytes
        self._shares = Shares(cores)
        self._looked_at = self._demotes_from = monotonic()

    def look(self) -> None:
        now = monotonic()
        elapsed_s, self._looked_at = max(now - self._looked_at, TICK_S), now
        pools = [pool for pool in self._pools.values() if pool.shared or pool.dedicated]
        active = [pool for pool in pools if any(_is_active(each, now) for each in pool.processes)]
        self.active = [pool.tenant for pool in active]
        for pool in active:
            used_s = sum(_measure(process, elapsed_s) for process in pool.processes)
            pool.has_rivals = len(active) > 1
            if pool.has_rivals:  # time that nobody else wanted is free
                self._shares.charge(pool.tenant, used_s, pool.limits.weight)
            self._enforce_limits(pool, now)
            self._resize(pool)
            self._rescue_starved(pool, now)
            _share_store(pool, elapsed_s)
            _tidy_grown(pool)
        self._fit_machine(pools)
        self._share_cores(active)
        self._end_idle(pools, now)

    def _enforce_limits(self, pool: Pool, now: float) -> None:
        for process in [each for each in pool.dedicated if each.assignments]:
            if process.sole.cpu_s > pool.limits.cpu_s:
                process.kill("cpu")
            elif process.sole.timed_out(now):
                process.kill("timeout")
        pool.shed_memory(pool.limits.memory_bytes, "memory")

    def _fit_machine(self, pools: list[Pool]) -> None:
        """Tenants' limits may add up to more than there is. Then the one that takes the most gives way."""
        total = sum(pool.memory for pool in pools)
        if total > self._machine_bytes:
            largest = max(pools, key=lambda pool: pool.memory)
            largest.shed_memory(largest.memory - (total - self._machine_bytes), "machine")
        for pool in self._pools.values():
            pool.machine_is_full = total > ROOM * self._machine_bytes
            pool.admit_waiting()

    def _resize(self, pool: Pool) -> None:
        usable = [each for each in pool.shared if not each.retiring]
        if 0 < len(usable) < self._cores and all(each.utilisation > _BUSY and each.load > 1 for each in usable):
            pool.add_shared()
        for process in usable:
            # Demotion cannot be undone, so a process is replaced once its tenant has calmed down.
            process.retiring = process.demoted and process.utilisation < _BUSY / 8 and not process.wants_core

    def _rescue_starved(self, pool: Pool, now: float) -> None:
        for process in [each for each in pool.processes if each.starved_s > _STARVED_S]:
            self._demotes_from = now + _NO_DEMOTION_S
            if not process.dedicated:
                process.retiring = True
            elif process.assignments and process.sole.is_repeatable:
                process.sole.may_be_demoted = False  # or it might never get through a long node
                process.kill("aborted")

    def _share_cores(self, active: list[Pool]) -> None:
        computing = {pool.tenant: [each for each in pool.processes if each.wants_core] for pool in active}
        allowed, demotes = {}, len(active) > 1 and self._looked_at >= self._demotes_from
        if len(active) > 1:
            demand = {tenant: min(len(processes), self._cores) for tenant, processes in computing.items()}
            allowed = self._shares.plan(demand, {pool.tenant: pool.limits.weight for pool in active})
        for tenant, processes in computing.items():
            # Even a sole tenant runs only one dedicated process for each core, or it would starve the supervisor.
            cores, dedicated_cores = allowed.get(tenant, sys.maxsize), self._cores
            for process in sorted(processes, key=lambda each: each.utilisation):
                is_heavy = _is_heavy(process)
                must_yield = (is_heavy and cores <= 0) or (process.dedicated and dedicated_cores <= 0)
                if not process.holds_turn and is_heavy and demotes and process.may_be_demoted:
                    process.demoted = True
                    kernel.demote(process.pid)
                process.set_paused(must_yield and not process.holds_turn)  # others may be waiting for that turn
                if not process.paused:
                    cores, dedicated_cores = cores - 1, dedicated_cores - process.dedicated

    def _end_idle(self, pools: list[Pool], now: float) -> None:
        idle = [(each, pool) for pool in pools for each in pool.processes if not each.assignments]
        for process, pool in idle:
            is_spare = process.dedicated or process is not pool.shared[0] or len(idle) > MOST_IDLE_PROCESSES
            if process.retiring or now - process.used_at > (SPARE_IDLE_S if is_spare else IDLE_S):
                process.kill()
            elif now - process.used_at > TICK_S and process.cpu_s - process.tidied_at_cpu_s > _TIDY_AFTER_CPU_S:
                process.tidied_at_cpu_s = process.cpu_s
                process.link.notify("tidy")


def _share_store(pool: Pool, elapsed_s: float) -> None:
    """The supervisor's time is shared too: a process that floods it with calls gets fewer answered at once."""
    for process in pool.shared:
        calls, process.link.calls = process.link.calls, 0
        process.call_rate += _NEW_SAMPLE * (calls / elapsed_s - process.call_rate)
        floods = pool.has_rivals and process.call_rate > _FLOOD_PER_S / (10 if process.gives_way else 1)
        if floods != process.gives_way:
            process.gives_way = floods
            process.link.notify("give_way", floods)


def _tidy_grown(pool: Pool) -> None:
    """A failed execution's traceback keeps its items in a cycle, and Python's collector counts objects, not bytes.

    So a process that is never idle collects whenever its memory has doubled, which bounds both garbage and cost.
    """
    for process in pool.shared:
        process.tidied_at_memory = min(process.tidied_at_memory, process.memory)
        if process.memory > 2 * max(process.tidied_at_memory, SMALLEST_BYTES):
            process.tidied_at_memory = process.memory
            process.link.notify("tidy")


def _is_active(process: Process, now: float) -> bool:
    has_work = any(not each.mostly_waits for each in process.assignments.values())
    return has_work or now - process.used_at < _ACTIVE_S


def _is_heavy(process: Process) -> bool:
    if process.dedicated:  # one that has run elsewhere has proved it there
        return bool(process.assignments) and (process.sole.cpu_s > HEAVY_AFTER_S or process.sole.ran_s > 0)
    return process.busy_s > _BUSY_S and process.utilisation > _BUSY


def _measure(process: Process, elapsed_s: float) -> float:
    """Returns the CPU time that it has used since the last look."""
    used_s = 0.0 if process.paused and process.utilisation < 0.01 else process.measure_cpu()
    process.utilisation += _NEW_SAMPLE * (used_s / elapsed_s - process.utilisation)
    # Half of `_BUSY`, or a pause, which takes a heavy process just below that, would make it count as light again.
    process.busy_s = process.busy_s + elapsed_s if process.utilisation > _BUSY / 2 else 0
    if used_s:
        process.memory = kernel.anonymous_memory(process.pid)
    process.wants_core = process.paused or (bool(process.assignments) and kernel.is_runnable(process.pid))
    if not process.paused:
        starves = process.demoted and process.wants_core and used_s < _STARVED * elapsed_s
        process.starved_s = process.starved_s + elapsed_s if starves else 0
    if not process.wants_core:
        process.load //= 2  # its errands are waiting for something else
    elif not process.link.heard:
        process.load += 1  # one of them keeps its event loop
    process.link.heard = False
    return used_s
