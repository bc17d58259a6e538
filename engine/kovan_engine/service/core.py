"""What both sides of the dispatch need: the side that accepts executions, and the side that runs them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from kovan_engine.service.catalog import Catalog
from kovan_engine.service.dispatch import Callers
from kovan_engine.service.metrics import Tally
from kovan_engine.services import Services
from kovan_engine.storage.store import Store


@dataclass
class Core:
    """`services_of(tenant)` gives what all executions of a tenant share."""

    store: Store
    services_of: Callable[[str], Services]
    callers: Callers = field(default_factory=Callers)
    tally: Tally = field(default_factory=Tally)
    catalog: Catalog = field(init=False)

    def __post_init__(self) -> None:
        self.catalog = Catalog(self.store.workflows)
