"""The geometry of the page's plots, in the units of their SVG view box."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from kovan_common.page_templates import duration
from kovan_runner.monitoring.page.history import SPAN_S, STEP_S, Sample

WIDTH, HEIGHT = 440, 120
_SHORTEST_SPAN_S = 60


class Plot(NamedTuple):
    title: str
    paths: dict[str, str]  # by the name of the series
    levels: dict[float, str]  # the height and label of each grid line
    span_s: float


def latency_plot(samples: Sequence[Sample]) -> Plot:
    """On a logarithmic scale, so that one slow task does not flatten the rest."""
    values = [value for sample in samples for value in (sample.median_s, sample.p95_s) if value] or [0.001, 0.1]
    lowest = math.floor(math.log10(min(values)))
    decades = max(math.ceil(math.log10(max(values))) - lowest, 1)
    series = {"median": [sample.median_s for sample in samples], "p95": [sample.p95_s for sample in samples]}
    levels = {10.0 ** (lowest + step): duration(10.0 ** (lowest + step)) for step in range(decades + 1)}
    return _plot("Task duration", samples, series, levels, lambda value: (math.log10(value) - lowest) / decades)


def cpu_plot(samples: Sequence[Sample], cores: int) -> Plot:
    levels = {level: f"{level:g}" for level in (0, cores / 2, cores)}
    series = {"cores": [sample.cores_busy for sample in samples]}
    return _plot("CPU of sandboxes", samples, series, levels, lambda value: min(value / cores, 1))


def _plot(
    title: str,
    samples: Sequence[Sample],
    series: Mapping[str, Sequence[float | None]],
    levels: dict[float, str],
    scale: Callable[[float], float],
) -> Plot:
    span_s = min(max(len(samples) * STEP_S, _SHORTEST_SPAN_S), SPAN_S)

    def height(value: float) -> float:
        return round(HEIGHT * (1 - scale(value)), 1)

    def path(values: Iterable[float | None]) -> str:
        steps, joined = [], False
        for sample, value in zip(samples, values, strict=True):
            if value is not None:
                left = WIDTH * max(1 - (samples[-1].uptime_s - sample.uptime_s) / span_s, 0)
                # With round caps, a line of no length is a dot.
                steps.append(f"{'L' if joined else 'M'}{left:.1f} {height(value)}h0")
            joined = value is not None
        return "".join(steps)

    paths = {name: path(values) for name, values in series.items()}
    return Plot(title, paths, {height(level): label for level, label in levels.items()}, span_s)
