"""What the runner keeps about each tenant while it runs."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

import anyio
from msgspec.structs import replace

from kovan_common.constants import DEFAULT_TENANT, MIB
from kovan_runner.config import Tenant
from kovan_runner.payloads.budget import Budget
from kovan_runner.runtimes import NodeCode
from kovan_runner.statistics import Tally, Traffic
from kovan_sandboxes.python.preload import History

_MOST_ADOPTED = 10_000
_RESOLVER_THREADS = 8
_RELAY_TURNS = 4


class TenantState:
    def __init__(self, config: Tenant, largest_buffer: int) -> None:
        self.name = config.name
        self.config = config
        self.incoming = Budget(0)  # from the broker, until a sandbox has read it
        self.outgoing = Budget(0)  # from a sandbox, until the broker has
        self.tallies: defaultdict[str, Tally] = defaultdict(Tally)  # by language
        self.traffic = Traffic()
        self.open_in_residents = 0  # connections, of those that `traffic` counts
        self.preloads: History = {}
        self.node_code = NodeCode()
        self._largest_buffer = largest_buffer
        self.configure(config)

    def configure(self, config: Tenant) -> None:
        """Tasks that have begun keep the limits that they began with."""
        self.config = config
        self.incoming.limit = self.outgoing.limit = min(config.buffer_mib * MIB, self._largest_buffer)

    @cached_property
    def resolver_threads(self) -> anyio.CapacityLimiter:
        return anyio.CapacityLimiter(_RESOLVER_THREADS)

    @cached_property
    def relay_turns(self) -> anyio.Semaphore:
        return anyio.Semaphore(_RELAY_TURNS)

    @property
    def buffered(self) -> int:
        return self.incoming.used + self.outgoing.used


class Tenants:
    def __init__(self, memory_limit: int) -> None:
        # A sandbox needs several times the size of its input, so more than this could never be used.
        self._largest_buffer = memory_limit // 4 or sys.maxsize
        self._states: dict[str, TenantState] = {}

    def __iter__(self) -> Iterator[TenantState]:
        return iter(self._states.values())

    @property
    def sole(self) -> TenantState | None:
        return next(iter(self)) if len(self._states) == 1 else None

    def configure(self, tenants: Mapping[str, Tenant], *, keep_adopted: bool) -> None:
        # A second state for the same name would not count the tasks that are running.
        if keep_adopted and DEFAULT_TENANT in tenants:
            tenants = {name: replace(tenants[DEFAULT_TENANT], name=name) for name in self._states} | dict(tenants)
        self._states = {name: state for name, state in self._states.items() if name in tenants}
        for name, tenant in tenants.items():
            if name in self._states:
                self._states[name].configure(tenant)
            else:
                self._states[name] = TenantState(tenant, self._largest_buffer)

    def find(self, name: str, *, adopt: bool = False) -> TenantState | None:
        """With `adopt`, a name that is new becomes a tenant with the default tenant's limits."""
        states = self._states
        if name not in states and adopt and DEFAULT_TENANT in states and len(states) < _MOST_ADOPTED:
            states[name] = TenantState(replace(states[DEFAULT_TENANT].config, name=name), self._largest_buffer)
        return states.get(name)
