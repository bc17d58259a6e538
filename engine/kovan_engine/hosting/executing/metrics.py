"""Counts for Prometheus. They are plain numbers until a scrape, which is also when its client library is loaded."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate
from types import SimpleNamespace

from kovan_engine.hosting.storage.executions import ExecutionStore
from kovan_engine.hosting.storage.records import Execution, now_ms

BUCKETS_S = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600, 3600)
OVERDUE_AFTER_MS = 5_000


class Tally:
    """What this process has done since it started."""

    def __init__(self) -> None:
        self.finished: Counter[tuple[str, str]] = Counter()
        self.refused: Counter[str] = Counter()
        self.buckets: defaultdict[str, list[int]] = defaultdict(lambda: [0] * (len(BUCKETS_S) + 1))
        self.total_s: defaultdict[str, float] = defaultdict(float)
        self.workflows = 0
        self.bad_files = 0

    def count_finished(self, execution: Execution) -> None:
        seconds = ((execution.finished_at or 0) - execution.created_at) / 1000
        self.finished[execution.tenant, execution.status] += 1
        self.buckets[execution.tenant][bisect_left(BUCKETS_S, seconds)] += 1
        self.total_s[execution.tenant] += seconds


async def exposition(
    tally: Tally, store: ExecutionStore | None, failing_triggers: Sequence[Sequence[str]] = ()
) -> bytes:
    """A worker gives no store: what is counted there is the same everywhere, and servers report it."""
    from prometheus_client import generate_latest
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

    finished = CounterMetricFamily("kovan_executions_finished", "Executions ended here", labels=["tenant", "status"])
    for labels, count in tally.finished.items():
        finished.add_metric(labels, count)
    refused = CounterMetricFamily("kovan_requests_refused", "Requests refused, by HTTP status", labels=["code"])
    for code, count in tally.refused.items():
        refused.add_metric([code], count)
    durations = HistogramMetricFamily("kovan_execution_seconds", "From acceptance to the end", labels=["tenant"])
    for tenant, counts in tally.buckets.items():
        buckets = list(zip([*map(str, BUCKETS_S), "+Inf"], accumulate(counts), strict=True))
        durations.add_metric([tenant], buckets, tally.total_s[tenant])
    if store is None:
        return generate_latest(SimpleNamespace(collect=lambda: [finished, durations]))
    unfinished = GaugeMetricFamily("kovan_executions", "Stored and not finished", labels=["tenant", "status"])
    oldest = GaugeMetricFamily("kovan_backlog_oldest_seconds", "The longest wait for a slot", labels=["tenant"])
    depth = 0
    for tenant, status, count, ready_at in await store.count_unfinished():
        unfinished.add_metric([tenant, status], count)
        if status == "new":
            depth += count
            oldest.add_metric([tenant], max(now_ms() - ready_at, 0) / 1000)
    overdue = await store.count_overdue(now_ms() - OVERDUE_AFTER_MS)
    failing = GaugeMetricFamily("kovan_trigger_failing", "1 for each that is", labels=["tenant", "workflow", "node"])
    for trigger in failing_triggers:
        failing.add_metric(trigger, 1)
    families = [
        *(finished, refused, durations, unfinished, oldest, failing),
        GaugeMetricFamily("kovan_triggers_failing", "Triggers that cannot start executions", len(failing_triggers)),
        GaugeMetricFamily("kovan_queue_depth", "Executions of all tenants that wait for a slot", depth),
        GaugeMetricFamily("kovan_waits_overdue", "Waits that ended over 5 s ago and have not gone on", overdue),
        GaugeMetricFamily("kovan_workflows", "Live workflows", tally.workflows),
        GaugeMetricFamily("kovan_workflow_files_refused", "Workflow files with a problem", tally.bad_files),
    ]
    return generate_latest(SimpleNamespace(collect=lambda: families))
