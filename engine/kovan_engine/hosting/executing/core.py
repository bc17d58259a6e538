"""What both sides of the dispatch need: the side that accepts executions, and the side that runs them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from kovan_engine.hosting.executing.catalog import Catalog
from kovan_engine.hosting.executing.dispatch import Callers
from kovan_engine.hosting.executing.metrics import Tally
from kovan_engine.hosting.executing.policy import ExecutionPolicy
from kovan_engine.hosting.storage.store import Store
from kovan_engine.node.services import Services


@dataclass
class Core:
    """`services_of(tenant)` gives what all executions of a tenant share."""

    store: Store
    services_of: Callable[[str], Services]
    policy: ExecutionPolicy = field(default_factory=ExecutionPolicy)
    callers: Callers = field(default_factory=Callers)
    tally: Tally = field(default_factory=Tally)
    catalog: Catalog = field(init=False)

    def __post_init__(self) -> None:
        self.catalog = Catalog(self.store.workflows)
