"""Fills the page's template. It is imported on the first visit, and Jinja2 with it."""

import time
from collections import Counter
from pathlib import Path

from kovan_common.page_templates import Look
from kovan_runner.monitoring.page import plots
from kovan_runner.monitoring.page.history import STEP_S, Sample, durations_of, quantile
from kovan_runner.statistics import Statistics, TenantStatistics

_look = Look(Path(__file__).parent, "runner.css")
SECURITY_POLICY = f"{_look.policy}; form-action 'none'; frame-ancestors 'none'"
_OUTCOME_NAMES = {
    "success": "Succeeded",
    "error": "The code threw an error",
    "invalid": "The result was not valid items",
    "limit": "Stopped at a limit",
    "failed": "The sandbox failed",
    "cancelled": "Canceled by the broker",
    "disconnected": "The connection was lost",
}


def draw(statistics: Statistics, samples: list[Sample], *, live: bool) -> str:
    return _look.render(
        "runner.html",
        runner=statistics,
        tenants=[(tenant, _totals(tenant)) for tenant in statistics.tenants],
        outcomes=_outcomes(statistics),
        plots=[plots.latency_plot(samples), plots.cpu_plot(samples, statistics.cores)],
        width=plots.WIDTH,
        height=plots.HEIGHT,
        refresh_s=STEP_S if live else None,
        now=time.time(),
    )


def _outcomes(statistics: Statistics) -> dict[str, int]:
    """How many tasks have ended in each way, in the page's words."""
    counts = Counter[str]()
    for tenant in statistics.tenants:
        for tally in tenant.tallies.values():
            counts.update(tally.outcomes)
    return {_OUTCOME_NAMES.get(outcome, outcome): count for outcome, count in counts.most_common()}


def _totals(tenant: TenantStatistics) -> dict[str, float | None]:
    tallies = tenant.tallies.values()
    return {
        "ended": sum(tally.outcomes.total() for tally in tallies),
        "unsuccessful": sum(tally.outcomes.total() - tally.outcomes["success"] for tally in tallies),
        "p95_s": quantile(durations_of(tallies), 0.95),
        "cpu_s": sum(tally.cpu_s for tally in tallies) or None,
    }
