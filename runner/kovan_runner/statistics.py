"""Counts of what the runner has done, and the snapshot that metrics and the runner page are drawn from."""

from bisect import bisect_left
from collections import Counter

import msgspec

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
BYTES = tuple(mib << 20 for mib in (4, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096))


class Histogram:
    __slots__ = ("bounds", "counts", "total")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)  # the last is for values above every bound
        self.total = 0.0

    def add(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value

    def copy(self) -> "Histogram":
        copied = Histogram(self.bounds)
        copied.counts, copied.total = self.counts.copy(), self.total
        return copied


class Tally(msgspec.Struct):
    """The ended tasks of one tenant in one language."""

    outcomes: Counter[str] = msgspec.field(default_factory=Counter)
    limit_hits: Counter[str] = msgspec.field(default_factory=Counter)
    wait_s: Histogram = msgspec.field(default_factory=lambda: Histogram(SECONDS))
    duration_s: Histogram = msgspec.field(default_factory=lambda: Histogram(SECONDS))
    peak_memory: Histogram = msgspec.field(default_factory=lambda: Histogram(BYTES))
    cpu_s: float = 0.0  # grows while tasks run
    runtimes: Counter[str] = msgspec.field(default_factory=Counter)  # where they ended: wasm, node or cpython
    moves: Counter[str] = msgspec.field(default_factory=Counter)  # from wasm to Node, by reason: long, needed or failed

    def copy(self) -> "Tally":
        histograms = self.wait_s.copy(), self.duration_s.copy(), self.peak_memory.copy()
        return Tally(
            self.outcomes.copy(),
            self.limit_hits.copy(),
            *histograms,
            self.cpu_s,
            self.runtimes.copy(),
            self.moves.copy(),
        )


class Traffic(msgspec.Struct):
    """The connections that the runner has made for one tenant's code."""

    connections: Counter[str] = msgspec.field(default_factory=Counter)  # by outcome: made, refused or failed
    open: int = 0
    sent_bytes: int = 0
    received_bytes: int = 0

    def copy(self) -> "Traffic":
        return msgspec.structs.replace(self, connections=self.connections.copy())


class LimitHit(msgspec.Struct, frozen=True):
    at: float  # Unix time
    tenant: str
    language: str
    limit: str


class TenantStatistics(msgspec.Struct, frozen=True):
    name: str
    weight: float
    slots: int
    running: int
    waiting: int
    idle_workers: int
    buffered_bytes: int
    connected: bool
    tallies: dict[str, Tally]
    traffic: Traffic = msgspec.field(default_factory=Traffic)
    waiting_in_broker: int = 0
    more_may_wait: bool = False  # in n8n, which does not say


class ConnectionStatistics(msgspec.Struct, frozen=True):
    broker: str
    tenants: tuple[str, ...]
    ready: bool
    connections: int
    last_failure: str | None


class ServerStatistics(msgspec.Struct, frozen=True):
    """A fork server, and the verdict of the start-up check on its sandboxes."""

    language: str
    preload: tuple[str, ...]
    spares: int
    seccomp: bool
    landlock: int
    checked: bool
    failure: str | None


class Statistics(msgspec.Struct, frozen=True):
    ready: bool
    stopping: bool
    uptime_s: float
    cores: int
    slots: int
    tenants: list[TenantStatistics]
    connections: list[ConnectionStatistics]
    servers: list[ServerStatistics]
    recent_limit_hits: list[LimitHit]
