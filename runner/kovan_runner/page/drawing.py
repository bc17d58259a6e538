"""Fills the page's template. It is imported on the first visit, and Jinja2 with it."""

import base64
import hashlib
import time
from pathlib import Path

import jinja2

from kovan_runner.page import plots
from kovan_runner.page.history import STEP_S, Sample, durations_of, quantile
from kovan_runner.statistics import Statistics, TenantStatistics

_STYLE = Path(__file__).with_name("runner.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
SECURITY_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters["duration"] = plots.duration


def draw(statistics: Statistics, samples: list[Sample], *, live: bool) -> str:
    return _environment.get_template("runner.html").render(
        runner=statistics,
        tenants=[(tenant, _totals(tenant)) for tenant in statistics.tenants],
        plots=[plots.latency_plot(samples), plots.cpu_plot(samples, statistics.cores)],
        width=plots.WIDTH,
        height=plots.HEIGHT,
        style=_STYLE,
        refresh_s=STEP_S if live else None,
        now=time.time(),
    )


def _totals(tenant: TenantStatistics) -> dict[str, float | None]:
    tallies = tenant.tallies.values()
    return {
        "ended": sum(tally.outcomes.total() for tally in tallies),
        "unsuccessful": sum(tally.outcomes.total() - tally.outcomes["success"] for tally in tallies),
        "p95_s": quantile(durations_of(tallies), 0.95),
        "cpu_s": sum(tally.cpu_s for tally in tallies) or None,
    }
