"""Tasks that wait for a runner: one bounded queue per tenant, served by weight."""

import math
from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from kovan_common.constants import MIB
from kovan_common.tasks.requester import TaskRequest


@dataclass(frozen=True, slots=True)
class Share:
    """What the broker grants one tenant."""

    weight: float = 1
    slots: float = math.inf  # on each runner
    max_waiting: float = 1000
    max_waiting_bytes: float = 256 * MIB
    timeout_s: float = 300  # a backstop: the runner's own limit should come first


@dataclass(eq=False, slots=True)
class Task:
    """A request on its way through the broker. It gets a new `id` with each claim."""

    tenant: str
    request: TaskRequest
    settings: bytes
    submitted_at: float = 0.0
    claimed_at: float | None = None
    wait_until: float = 0.0
    deadline: float = 0.0  # of the claim, then of the run
    id: str = ""
    accepted: bool = False
    deferrals: int = 0
    lost_runners: int = 0

    @property
    def is_program(self) -> bool:
        """Programs and residents are the engine's own JavaScript, which only kovan's runners have."""
        return self.request.settings.get("nodeMode") == "program" or self.is_resident

    @property
    def is_resident(self) -> bool:
        """It needs a free slot to start, but holds none, and has no deadline."""
        return self.request.resident is not None

    @property
    def subtenant(self) -> str | None:
        return self.request.script.subtenant if self.request.script else None

    @property
    def size(self) -> int:
        return len(self.settings) + len(self.request.input)


@dataclass(eq=False, slots=True)
class TenantQueue:
    share: Share
    # Tasks that need different runners wait in different lanes, so that none blocks another. So do subtenants.
    lanes: dict[tuple[object, ...], OrderedDict[Task, None]] = field(default_factory=dict)
    waiting: int = 0
    waiting_bytes: int = 0
    running: int = 0
    turn: float = 0.0  # virtual time: each start adds 1 / weight, and among equals the lowest goes first
    subtenants: Counter[str | None] = field(default_factory=Counter)  # the running tasks of those that have any

    def rank(self, task: Task) -> tuple[int, float]:
        return self.subtenants[task.subtenant], task.submitted_at

    def has_room(self, size: int) -> bool:
        """An empty queue takes a task of any size."""
        fits = self.waiting_bytes + size <= self.share.max_waiting_bytes
        return self.waiting < self.share.max_waiting and (fits or not self.waiting)


class FairQueues:
    """The next slot goes to the tenant that holds fewest for its weight. Equals take turns, again by weight.

    Within a tenant, it goes to the subtenant that holds fewest. The tenant's own tasks count as one more subtenant.
    """

    def __init__(self) -> None:
        self.tenants: dict[str, TenantQueue] = {}
        self._backlogged: dict[str, TenantQueue] = {}
        self._turn = 0.0

    def set_share(self, tenant: str, share: Share) -> None:
        self.tenants.setdefault(tenant, TenantQueue(share)).share = share

    def add(self, task: Task, *, first: bool = False) -> None:
        queue = self.tenants[task.tenant]
        if not queue.waiting:
            # An idle tenant's `turn` falls behind. Without catching up, it would go first until it had made that up.
            queue.turn = max(queue.turn, self._turn)
            self._backlogged[task.tenant] = queue
        lane = queue.lanes.setdefault(_lane_of(task), OrderedDict())
        lane[task] = None
        if first:
            lane.move_to_end(task, last=False)
        queue.waiting += 1
        queue.waiting_bytes += task.size

    def discard(self, task: Task) -> None:
        queue = self.tenants[task.tenant]
        lane = queue.lanes.get(_lane_of(task))
        if lane is None or task not in lane:
            return
        del lane[task]
        if not lane and task.request.script:
            del queue.lanes[_lane_of(task)]
        queue.waiting -= 1
        queue.waiting_bytes -= task.size
        if not queue.waiting:
            del self._backlogged[task.tenant]

    def start(self, task: Task) -> None:
        self.discard(task)
        queue = self.tenants[task.tenant]
        self._turn = queue.turn
        queue.turn += 1 / queue.share.weight
        queue.running += 1
        queue.subtenants[task.subtenant] += 1

    def stop(self, task: Task) -> None:
        queue, subtenant = self.tenants[task.tenant], task.subtenant
        queue.running -= 1
        queue.subtenants[subtenant] -= 1
        if subtenant and not queue.subtenants[subtenant]:
            del queue.subtenants[subtenant]

    def candidates(self, tenant: str | None = None) -> Iterator[Task]:
        """The first task of every lane, of one tenant or of all, the most deserving first."""
        if tenant is None:
            queues = sorted(self._backlogged.values(), key=lambda each: (each.running / each.share.weight, each.turn))
        else:
            queues = [self._backlogged[tenant]] if tenant in self._backlogged else []
        for queue in queues:
            yield from sorted((next(iter(lane)) for lane in queue.lanes.values() if lane), key=queue.rank)

    def backlog(self) -> dict[str, int]:
        return {tenant: queue.waiting for tenant, queue in self._backlogged.items()}

    @property
    def has_waiting(self) -> bool:
        return bool(self._backlogged)

    def waiting(self) -> list[Task]:
        return [task for queue in self._backlogged.values() for lane in queue.lanes.values() for task in lane]


def _lane_of(task: Task) -> tuple[object, ...]:
    if script := task.request.script:
        return task.request.language, script.subtenant, script.resumes and script.session
    return task.request.language, task.is_program
