"""The last quarter of an hour, for the page's plots."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from time import monotonic
from typing import NamedTuple

from kovan_runner.statistics import SECONDS, Statistics, Tally

STEP_S = 5
SPAN_S = 900


class Sample(NamedTuple):
    uptime_s: float
    median_s: float | None  # None if no task ended in this step
    p95_s: float | None
    cores_busy: float


class History:
    def __init__(self) -> None:
        self.samples: deque[Sample] = deque(maxlen=SPAN_S // STEP_S)
        self._uptime_s = self._cpu_s = self._sampled_at = 0.0
        self._durations = durations_of([])

    def sample_if_due(self, take_statistics: Callable[[], Statistics]) -> None:
        """Call about once a second."""
        if monotonic() - self._sampled_at < STEP_S - 0.5:
            return
        self._sampled_at, statistics = monotonic(), take_statistics()
        tallies = [tally for tenant in statistics.tenants for tally in tenant.tallies.values()]
        durations, cpu_s = durations_of(tallies), sum(tally.cpu_s for tally in tallies)
        # Totals fall when a reload removes a tenant.
        ended = [max(now - before, 0) for now, before in zip(durations, self._durations, strict=True)]
        cores = max(cpu_s - self._cpu_s, 0) / (statistics.uptime_s - self._uptime_s)
        self.samples.append(Sample(statistics.uptime_s, quantile(ended, 0.5), quantile(ended, 0.95), cores))
        self._uptime_s, self._cpu_s, self._durations = statistics.uptime_s, cpu_s, durations


def durations_of(tallies: Iterable[Tally]) -> list[int]:
    """The tallies' duration histograms, added up."""
    nothing = [0] * (len(SECONDS) + 1)
    return [sum(counts) for counts in zip(nothing, *(tally.duration_s.counts for tally in tallies), strict=True)]


def quantile(counts: Sequence[int], share: float) -> float | None:
    """Estimated as Prometheus does, by interpolating within a bucket."""
    rank = share * sum(counts)
    for lower, upper, count in zip((0, *SECONDS), (*SECONDS, SECONDS[-1]), counts, strict=True):
        if count and rank <= count:
            return lower + (upper - lower) * rank / count
        rank -= count
    return None
