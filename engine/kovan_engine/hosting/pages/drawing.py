"""Fills the templates. It is imported on the first visit, and Jinja2 with it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kovan_common.bounded_log import shortened
from kovan_common.page_templates import Look
from kovan_engine.hosting.pages import canvas, layout, panes, symbols, timeline
from kovan_engine.hosting.pages.links import Links
from kovan_engine.hosting.pages.record import Place, Record
from kovan_engine.hosting.storage.records import FINAL_STATUSES
from kovan_engine.model.run import Reason

LAST_MOMENT_S = 253_402_300_799  # of the year 9999. A Wait node may name a later one.
STATUS_NAMES = {
    "new": "Queued",
    "running": "Running",
    "waiting": "Waiting",
    "success": "Succeeded",
    "continued": "Went on after errors",
    "error": "Failed",
    "canceled": "Canceled",
    "crashed": "Crashed",
    "idle": "Not run",
    "disabled": "Disabled",
}


def _moment(value: float | str) -> datetime:
    if isinstance(value, str):
        return datetime.fromisoformat(value)
    return datetime.fromtimestamp(min(value, LAST_MOMENT_S), UTC)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _clipped(value: object, most: int) -> str:
    text = str(value)
    return text if len(text) <= most else f"{text[:most]}…"


_look = Look(Path(__file__).with_name("templates"), "pages.css", "pages.js")
_look.templates.filters.update(
    moment=_moment,
    counted=_counted,
    clipped=_clipped,
    shortened=shortened,
    number="{:,}".format,
    type_title=symbols.title_of,
)
_look.templates.globals.update(
    Place=Place,
    STATUS_NAMES=STATUS_NAMES,
    FINAL_STATUSES=FINAL_STATUSES,
    NODE_SIZE=layout.SIZE,
    LANE_WIDTH=timeline.WIDTH,
    PAGE_SIZE=panes.PAGE_SIZE,
    MOST_CHILDREN=panes.MOST_CHILDREN,
)
POLICY = f"{_look.policy}; img-src data:"  # the only image is the tab's icon


def draw(template: str, **values: Any) -> bytes:
    # A lone surrogate has no UTF-8 form, so it is shown as its escape.
    return _look.render(template, **values).encode(errors="backslashreplace")


async def execution_values(
    record: Record, links: Links, notes: list[Reason], shown: list[panes.Pane]
) -> dict[str, Any]:
    """For `execution.html`. The first pane is the chosen one."""
    return {
        "record": record,
        "run": record.run,
        "links": links,
        "notes": notes,
        "panes": shown,
        "tokens_used": record.history.tokens_of(record.history.tokens),
        "fatal_item": await panes.fatal_item(record, shown[0]),
        "canvas": canvas.canvas_of(record, {note.node for note in notes}),
        "timeline": timeline.timeline_of(record),
    }
