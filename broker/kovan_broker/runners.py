"""What the broker knows of one runner's connection: whom it may serve, and what it has offered."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field

from kovan_broker.queues import Task
from kovan_common.protocol import Info, TaskOffer


@dataclass(eq=False, slots=True)
class Runner:
    id: str
    is_kovan: bool  # it speaks msgpack; any other is taken for one of n8n's
    tenants: frozenset[str] | None  # those that its token allows; None is all
    info: Info | None = None
    tasks: dict[str, Task] = field(default_factory=dict)
    slots_held: Counter[str] = field(default_factory=Counter)  # by tenant
    silent_since: float | None = None  # it missed a claim then, and has said nothing since
    retired: bool = False
    sessions: set[str] = field(default_factory=set)  # those whose sandboxes it has
    offer_count: int = 0
    backlog: dict[str, int] = field(default_factory=dict)  # as it was last told
    _chosen: frozenset[str] | None = None  # the tenants that it asked for
    _offers: dict[tuple[str, str | None], deque[tuple[str, float]]] = field(default_factory=dict)

    def register(self, info: Info) -> None:
        self.info = info
        self._chosen = None if info.tenants is None else frozenset(info.tenants)

    def serves(self, tenant: str) -> bool:
        return (self.tenants is None or tenant in self.tenants) and (self._chosen is None or tenant in self._chosen)

    def can_run(self, task: Task) -> bool:
        script = task.request.script
        if script and not (
            self.info and self.info.runs_scripts and (not script.resumes or script.session in self.sessions)
        ):
            return False
        return self.serves(task.tenant) and (self.is_kovan or not task.is_program) and not self.retired

    def add_offer(self, offer: TaskOffer, now: float) -> None:
        key = offer.task_type, offer.tenant
        self._drop_expired(offer.task_type, offer.tenant, now)
        # The runner may send any integer, and one that is too large for a float would raise.
        until = math.inf if offer.valid_for < 0 else now + min(offer.valid_for, 2**53) / 1000
        self._offers.setdefault(key, deque()).append((offer.offer_id, until))
        self.offer_count += 1

    def take_offer(self, task: Task, now: float) -> str | None:
        """Spend the oldest live offer that suits the task. One made for its tenant goes first."""
        if self.silent_since is None and self.can_run(task):
            for tenant in (task.tenant, None):
                if offers := self._drop_expired(task.request.language, tenant, now):
                    self.offer_count -= 1
                    return offers.popleft()[0]
        return None

    def _drop_expired(self, task_type: str, tenant: str | None, now: float) -> deque[tuple[str, float]] | None:
        offers = self._offers.get((task_type, tenant))
        while offers and offers[0][1] <= now:
            offers.popleft()
            self.offer_count -= 1
        return offers
