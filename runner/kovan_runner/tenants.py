"""What the runner keeps about each tenant while it runs."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kovan_runner.budget import Budget
from kovan_runner.config import DEFAULT_TENANT, MIB, Tenant
from kovan_runner.statistics import Tally

if TYPE_CHECKING:
    from kovan_runner.task import Task

_MOST_ADOPTED = 10_000


class TenantState:
    def __init__(self, config: Tenant) -> None:
        self.name = config.name
        self.config = config
        self.incoming = Budget(0)  # from the broker, until a sandbox has read it
        self.outgoing = Budget(0)  # from a sandbox, until the broker has
        self.waiting: deque[Task] = deque()
        self.running: dict[Task, None] = {}  # oldest first
        self.tallies: defaultdict[str, Tally] = defaultdict(Tally)  # by language
        self.configure(config)

    def configure(self, config: Tenant) -> None:
        """Tasks that have begun keep the limits that they began with."""
        self.config = config
        self.incoming.limit = self.outgoing.limit = config.buffer_mib * MIB


class Tenants:
    def __init__(self) -> None:
        self._states: dict[str, TenantState] = {}

    def __iter__(self) -> Iterator[TenantState]:
        return iter(self._states.values())

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, name: str) -> TenantState:
        return self._states[name]

    def configure(self, tenants: Mapping[str, Tenant]) -> None:
        self._states = {name: self._states.get(name) or TenantState(tenant) for name, tenant in tenants.items()}
        for name, tenant in tenants.items():
            self._states[name].configure(tenant)

    def find(self, name: str, *, adopt: bool) -> TenantState | None:
        """With `adopt`, a name that is new becomes a tenant with the default tenant's limits."""
        states = self._states
        if name not in states and adopt and DEFAULT_TENANT in states and len(states) < _MOST_ADOPTED:
            states[name] = TenantState(replace(states[DEFAULT_TENANT].config, name=name))
        return states.get(name)
