"""How the cores are divided between tenants: a state machine with no I/O.

Each tenant has a clock that advances by the CPU time of its tasks over its weight. The slowest clock goes first.
"""

from collections.abc import Mapping

_CREDIT_S = 0.2  # the most that a clock may lag, so that an idle tenant cannot save up a long claim on the cores
_SLACK_S = 0.02  # a clock that leads by less counts as level


class Shares:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._clocks: dict[str, float] = {}
        self._front = 0.0  # the fastest clock among the active tenants

    def charge(self, tenant: str, cpu_s: float, weight: float) -> None:
        self._clocks[tenant] = self._clock(tenant) + cpu_s / weight

    def plan(self, demand: Mapping[str, int], weights: Mapping[str, float]) -> dict[str, int]:
        """Given how many cores each active tenant could keep busy, say how many those that must yield may use.

        A tenant with only short tasks has a demand of 0. It yields only when it has had more than its share.
        """
        # Credit is counted in CPU time of the lightest tenant, so that the scale of the weights does not matter.
        scale = 1 / min(weights.values(), default=1)
        self._front = max(map(self._clock, demand), default=self._front)
        floor = self._front - _CREDIT_S * scale
        self._clocks = {tenant: clock for tenant, clock in self._clocks.items() if clock > floor or tenant in demand}
        for tenant in demand:
            self._clocks[tenant] = max(self._clock(tenant), floor)
        order = sorted(demand, key=self._clock)
        free, allowed, first_busy = self._cores, {}, None
        for tenant in order:
            if first_busy is not None and (demand[tenant] or self._clock(tenant) > first_busy + _SLACK_S * scale):
                allowed[tenant] = free
            if demand[tenant] and first_busy is None:
                first_busy = self._clock(tenant)
            free = max(free - demand[tenant], 0)
        return allowed

    def _clock(self, tenant: str) -> float:
        return self._clocks.get(tenant, self._front - _CREDIT_S)
