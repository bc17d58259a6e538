"""Offers and claims on one connection: a state machine with no I/O.

Every free slot has one standing offer. Each method returns the messages that the caller must send, in order.
"""

from collections import deque
from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

from kovan_common.protocol import NEVER_EXPIRES, Claim, Message, TaskAccepted, TaskOffer, TaskRejected


class OfferKind(NamedTuple):
    """What an offer is for."""

    language: str
    tenant: str | None = None  # None: the connection or the claim decides


class _Capacity:
    def __init__(self, kind: OfferKind, name: str) -> None:
        self.kind = kind
        self.name = name  # begins each offer's id, so that even a forgotten offer tells its kind
        self.capacity = 0
        self.taken = 0
        self.standing: set[str] = set()


class Offers:
    def __init__(self) -> None:
        self._by_kind: dict[OfferKind, _Capacity] = {}
        self._by_name: dict[str, _Capacity] = {}
        self._tasks: dict[str, _Capacity] = {}
        self._awaiting_settings: dict[str, tuple[Claim, float]] = {}  # with the time of acceptance
        self._rejected: deque[str] = deque(maxlen=256)
        self._serial = count()
        self.open = True

    def __len__(self) -> int:
        """How many slots are taken."""
        return len(self._tasks)

    @property
    def is_exhausted(self) -> bool:
        """Whether some kind of task has no slot left to offer."""
        return any(0 < slots.capacity <= slots.taken for slots in self._by_kind.values())

    def set_capacity(self, capacity: Mapping[OfferKind, int]) -> list[Message]:
        for kind in capacity:
            if kind not in self._by_kind:
                name = str(len(self._by_kind))
                self._by_kind[kind] = self._by_name[name] = _Capacity(kind, name)
        for kind, slots in self._by_kind.items():
            slots.capacity = capacity.get(kind, 0)
        return self._offer_all()

    def stop(self) -> None:
        """Take no more tasks. Offers cannot be withdrawn, so their claims are rejected."""
        self.open = False

    def receive_claim(self, claim: Claim, *, now: float) -> list[Message]:
        slots = self._by_name.get(claim.offer_id.partition("-")[0])
        if slots is not None:
            slots.standing.discard(claim.offer_id)
        if claim.task_id in self._tasks:
            return self._offer_all()
        # Capacity decides, not whether the offer is remembered: refusing a late claim
        # while a slot is free would only send the task round the broker again.
        if slots is None or not self.open or slots.taken >= slots.capacity:
            self._rejected.append(claim.task_id)
            return [TaskRejected(claim.task_id, "no slot is free" if self.open else "the runner is stopping")]
        slots.taken += 1
        self._tasks[claim.task_id] = slots
        self._awaiting_settings[claim.task_id] = claim, now
        return [TaskAccepted(claim.task_id)]

    def receive_settings(self, task_id: str) -> OfferKind | None:
        """What the task was claimed for, or None if it awaits no settings. It keeps its slot until `finish`."""
        if (awaited := self._awaiting_settings.pop(task_id, None)) is None:
            return None
        kind = self._tasks[task_id].kind
        return kind if kind.tenant or not awaited[0].tenant else OfferKind(kind.language, awaited[0].tenant)

    def receive_cancel(self, task_id: str) -> list[Message]:
        if task_id in self._rejected:
            self._rejected.remove(task_id)
        elif task_id not in self._awaiting_settings:
            return self.finish(task_id)
        # When a claim is answered late, n8n after 2.32 discards all of this runner's offers. This is the only sign.
        for slots in self._by_kind.values():
            slots.standing.clear()
        return self.finish(task_id) + self._offer_all()

    def finish(self, task_id: str) -> list[Message]:
        if (slots := self._tasks.pop(task_id, None)) is None:
            return []
        self._awaiting_settings.pop(task_id, None)
        slots.taken -= 1
        return self._offer(slots)

    def without_settings(self, *, accepted_before: float) -> list[str]:
        """Up to 2.32, n8n answers a late acceptance with neither settings nor a cancel."""
        return [task_id for task_id, (_, at) in self._awaiting_settings.items() if at < accepted_before]

    def _offer_all(self) -> list[Message]:
        return [offer for slots in self._by_kind.values() for offer in self._offer(slots)]

    def _offer(self, slots: _Capacity) -> list[Message]:
        offers: list[Message] = []
        while self.open and slots.taken + len(slots.standing) < slots.capacity:
            offer_id = f"{slots.name}-{next(self._serial)}"
            slots.standing.add(offer_id)
            offers.append(TaskOffer(offer_id, slots.kind.language, NEVER_EXPIRES, slots.kind.tenant))
        return offers
