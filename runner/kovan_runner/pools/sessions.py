"""The sandboxes of sessions, between their steps.

An idle session holds no slot, and its process is stopped, so a thread that a step left behind cannot run unwatched.
It does hold memory. A tenant's idle sessions together may hold as much as its running tasks could: `slots` times
`memory_mib`. Past that, the subtenant that holds the most loses its longest-idle session.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from kovan_common.constants import MIB
from kovan_runner.pools.sandbox import IdleOwner, Pause, Sandbox
from kovan_runner.pools.warm_pool import SandboxKind
from kovan_runner.tenants import TenantState

MOST_IDLE = 256  # of one tenant. Each holds a process and some descriptors
_MOST_REASONS = 4096

Key = tuple[object, str]  # the connection to its broker, and its id there


@dataclass(eq=False)
class IdleSession(IdleOwner):
    sandbox: Sandbox
    kind: SandboxKind
    tenant: TenantState
    subtenant: str | None
    expires_at: float
    memory: int = 0

    accepts_frames = False  # what a thread sent before it was stopped belongs to the next step

    def sandbox_ended(self, sandbox: Sandbox) -> None:
        """Nothing is read meanwhile, so the next step is the one to find out."""


class Sessions:
    def __init__(self, retire: Callable[[SandboxKind, Sandbox], None]) -> None:
        self._retire = retire
        self._idle: dict[Key, IdleSession] = {}  # the longest idle first
        self._counts: Counter[TenantState] = Counter()
        self._held: Counter[TenantState] = Counter()
        self._reasons: OrderedDict[str, str] = OrderedDict()  # why the latest ones ended, by id

    @property
    def memory(self) -> int:
        return self._held.total()

    def keep(self, key: Key, session: IdleSession) -> None:
        tenant, sandbox = session.tenant, session.sandbox
        sandbox.pause(Pause.IDLE)
        sandbox.unpause(Pause.OUT_OF_TURN)
        sandbox.hand_to(session)
        session.memory = sandbox.child.footprint()
        self._idle[key] = session
        self._counts[tenant] += 1
        self._held[tenant] += session.memory
        room = tenant.config.slots * tenant.config.policy.memory_mib * MIB
        while self._counts[tenant] > MOST_IDLE:
            self._end_one_of(tenant, f"Its tenant had more than {MOST_IDLE} idle sessions")
        while self._held[tenant] > room:
            settings = f"{tenant.config.setting('slots')} times {tenant.config.setting('memory_mib')}"
            self._end_one_of(tenant, f"Its tenant's idle sessions held more than {room // MIB} MiB ({settings})")

    def take(self, key: Key, tenant: TenantState) -> IdleSession | str:
        """The session, or why it is gone."""
        if key in self._idle and (cause := self._idle[key].sandbox.evicted):
            self.end(key, f"It was stopped because {cause}")
        if key not in self._idle or self._idle[key].tenant is not tenant:
            return self._reasons.get(key[1], "Its runner no longer has it")
        session = self._remove(key)
        session.sandbox.unpause(Pause.IDLE)
        return session

    def end(self, key: Key, reason: str) -> None:
        if key in self._idle:
            session = self._remove(key)
            self._retire(session.kind, session.sandbox)
            self._reasons[key[1]] = reason
            if len(self._reasons) > _MOST_REASONS:
                self._reasons.popitem(last=False)

    def end_all(self, connection: object = None) -> None:
        for key in [key for key in self._idle if connection in (None, key[0])]:
            self.end(key, "Its runner lost the connection to the broker")

    def end_largest(self, *, larger_than: int) -> bool:
        """For a runner that is short of memory. False if there is no such session."""
        largest = max(self._idle, key=lambda key: self._idle[key].memory, default=None)
        if largest is None or self._idle[largest].memory <= larger_than:
            return False
        self.end(largest, "Its runner neared its memory limit, and this was the largest session")
        return True

    def expire(self, *, now: float) -> None:
        for key in [key for key, session in self._idle.items() if session.expires_at <= now]:
            self.end(key, "It was idle for longer than its `idle_s`")

    def _end_one_of(self, tenant: TenantState, reason: str) -> None:
        own = {key: session for key, session in self._idle.items() if session.tenant is tenant}
        held: Counter[str | None] = Counter()
        for session in own.values():
            held[session.subtenant] += session.memory
        ((largest, _),) = held.most_common(1)
        self.end(next(key for key, session in own.items() if session.subtenant == largest), reason)

    def _remove(self, key: Key) -> IdleSession:
        session = self._idle.pop(key)
        self._counts[session.tenant] -= 1
        self._held[session.tenant] -= session.memory
        if not self._counts[session.tenant]:
            del self._counts[session.tenant], self._held[session.tenant]
        return session
