"""A snapshot of the runner in Prometheus's format. It is imported on the first scrape."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from kovan_runner.statistics import Histogram, Statistics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BY_TASK = ["tenant", "language"]
_TENANT_GAUGES = {
    "connected": ("kovan_connected", "Whether the tenant's broker is connected and tasks are taken from it."),
    "slots": ("kovan_slots", "Tasks that the tenant may run at once."),
    "running": ("kovan_tasks_running", "Tasks that have a slot."),
    "waiting": ("kovan_tasks_waiting", "Tasks that wait in the runner for a slot."),
    "waiting_in_broker": ("kovan_tasks_waiting_in_broker", "Tasks that wait in kovan's broker. n8n does not say."),
    "idle_workers": ("kovan_idle_workers", "The tenant's JavaScript workers that have no task."),
    "buffered_bytes": ("kovan_buffered_bytes", "Large frames that the runner holds."),
}
_HISTOGRAMS = {
    "wait_s": ("kovan_task_wait_seconds", "From a task's settings to its start in a sandbox."),
    "duration_s": ("kovan_task_duration_seconds", "From a task's start in a sandbox to its end."),
    "peak_memory": ("kovan_task_peak_memory_bytes", "The most memory that a task held."),
}


def render(statistics: Statistics) -> bytes:
    return generate_latest(_Snapshot(statistics))


class _Snapshot(Collector):
    def __init__(self, statistics: Statistics) -> None:
        self._statistics = statistics
        self._tallies = [
            ([tenant.name, language], tally)
            for tenant in statistics.tenants
            for language, tally in tenant.tallies.items()
        ]

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("kovan_ready", "Whether the runner takes tasks.", self._statistics.ready)
        yield from self._task_counters()
        yield from self._traffic()
        for field, (name, meaning) in _HISTOGRAMS.items():
            histograms = HistogramMetricFamily(name, meaning, labels=_BY_TASK)
            for labels, tally in self._tallies:
                histogram: Histogram = getattr(tally, field)
                bounds = [*map(str, map(float, histogram.bounds)), "+Inf"]
                histograms.add_metric(
                    labels, list(zip(bounds, accumulate(histogram.counts), strict=True)), histogram.total
                )
            yield histograms
        for field, (name, meaning) in _TENANT_GAUGES.items():
            gauges = GaugeMetricFamily(name, meaning, labels=["tenant"])
            for tenant in self._statistics.tenants:
                gauges.add_metric([tenant.name], getattr(tenant, field))
            yield gauges
        spares = GaugeMetricFamily(
            "kovan_spare_sandboxes", "Sandboxes made ahead of need.", labels=["language", "preload"]
        )
        for server in self._statistics.servers:
            spares.add_metric([server.language, ",".join(server.preload)], server.spares)
        yield spares
        yield from ProcessCollector(registry=None).collect()

    def _traffic(self) -> Iterator[Metric]:
        attempts = CounterMetricFamily(
            "kovan_network_connections", "Connections that code asked for.", labels=["tenant", "outcome"]
        )
        open_now = GaugeMetricFamily("kovan_network_connections_open", "Those that are open.", labels=["tenant"])
        moved = CounterMetricFamily("kovan_network_bytes", "What they carried.", labels=["tenant", "direction"])
        for tenant in self._statistics.tenants:
            for outcome, count in tenant.traffic.connections.items():
                attempts.add_metric([tenant.name, outcome], count)
            open_now.add_metric([tenant.name], tenant.traffic.open)
            moved.add_metric([tenant.name, "sent"], tenant.traffic.sent_bytes)
            moved.add_metric([tenant.name, "received"], tenant.traffic.received_bytes)
        yield from (attempts, open_now, moved)

    def _task_counters(self) -> Iterator[Metric]:
        tasks = CounterMetricFamily("kovan_tasks", "Tasks that have ended.", labels=[*_BY_TASK, "outcome"])
        hits = CounterMetricFamily("kovan_limit_hits", "Tasks that a limit ended.", labels=[*_BY_TASK, "limit"])
        cpu = CounterMetricFamily("kovan_task_cpu_seconds", "CPU time of sandboxes.", labels=_BY_TASK)
        runtimes = CounterMetricFamily("kovan_runtime_tasks", "Where tasks ended.", labels=[*_BY_TASK, "runtime"])
        moves = CounterMetricFamily("kovan_moves_to_node", "Tasks that left wasm.", labels=["tenant", "reason"])
        for labels, tally in self._tallies:
            for runtime, count in tally.runtimes.items():
                runtimes.add_metric([*labels, runtime], count)
            for reason, count in tally.moves.items():
                moves.add_metric([labels[0], reason], count)
            for outcome, count in tally.outcomes.items():
                tasks.add_metric([*labels, outcome], count)
            for limit, count in tally.limit_hits.items():
                hits.add_metric([*labels, limit], count)
            cpu.add_metric(labels, tally.cpu_s)
        yield from (tasks, hits, cpu, runtimes, moves)
