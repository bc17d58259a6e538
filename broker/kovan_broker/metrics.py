"""The broker's Prometheus metrics."""

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from kovan_broker.matching import Matcher
from kovan_broker.queues import Task
from kovan_common.constants import MIB
from kovan_common.protocol import Usage

CONTENT_TYPE = CONTENT_TYPE_LATEST

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)
_BYTES = tuple(mib * MIB for mib in (8, 32, 128, 512, 2048))
_LIMITS = ("time", "memory", "output")


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        labels = ("tenant", "language")

        def counter(name: str, meaning: str, *names: str) -> Counter:
            return Counter(f"kovan_broker_{name}", meaning, names, registry=registry)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(f"kovan_broker_{name}", meaning, labels, buckets=buckets, registry=registry)

        def gauge(name: str, meaning: str, label: str) -> Gauge:
            return Gauge(f"kovan_broker_{name}", meaning, [label], registry=registry)

        self._tasks = counter("tasks", "Tasks that have ended.", *labels, "outcome")
        self._limit_hits = counter("limit_hits", "Tasks that passed a limit.", *labels, "limit")
        self._cpu = counter("task_cpu_seconds", "CPU time that runners report.", *labels)
        self._refusals = counter("refused_requests", "Requests refused before they became tasks.", "tenant")
        self._wait = histogram("task_wait_seconds", "Time from a task's arrival to its claim.", _SECONDS)
        self._duration = histogram("task_duration_seconds", "Time from a task's claim to its end.", _SECONDS)
        self._memory = histogram("task_peak_memory_bytes", "Peak memory that runners report.", _BYTES)
        self._waiting = gauge("waiting_tasks", "Tasks that wait for a runner.", "tenant")
        self._running = gauge("running_tasks", "Tasks that runners hold.", "tenant")
        self._runners = gauge("runners", "Attached runners.", "language")

    def observe(self, task: Task, outcome: str, limit: str | None, usage: Usage, now: float) -> None:
        labels = task.tenant, task.request.language
        self._tasks.labels(*labels, outcome).inc()
        self._wait.labels(*labels).observe((task.claimed_at or now) - task.submitted_at)
        if task.claimed_at is not None:
            self._duration.labels(*labels).observe(now - task.claimed_at)
        if limit:
            # The runner names the limit, and each new label value costs memory, so unknown ones share a label.
            self._limit_hits.labels(*labels, limit if limit in _LIMITS else "other").inc()
        if usage.cpu_s > 0:
            self._cpu.labels(*labels).inc(usage.cpu_s)
        if usage.peak_memory_bytes > 0:
            self._memory.labels(*labels).observe(usage.peak_memory_bytes)

    def count_refusal(self, tenant: str) -> None:
        self._refusals.labels(tenant).inc()

    def exposition(self, matcher: Matcher) -> bytes:
        for tenant, queue in matcher.queues.tenants.items():
            self._waiting.labels(tenant).set(queue.waiting)
            self._running.labels(tenant).set(queue.running)
        for language in ("javascript", "python"):
            self._runners.labels(language).set(sum(language in r.info.types for r in matcher.runners if r.info))
        return generate_latest(self._registry)
