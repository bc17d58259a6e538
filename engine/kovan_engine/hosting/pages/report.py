"""`kovan run --report`: an execution's page as one file, which holds a sample of each node's runs and items."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from kovan_engine.hosting.pages import drawing
from kovan_engine.hosting.pages.history import History, Timing
from kovan_engine.hosting.pages.links import Links
from kovan_engine.hosting.pages.notes import notes_of
from kovan_engine.hosting.pages.panes import pane_of
from kovan_engine.hosting.pages.record import Place, Port, Record
from kovan_engine.hosting.redaction import Redaction
from kovan_engine.model.run import NodeRun, Run
from kovan_engine.workflow import Workflow

RUNS_AT_EACH_END = 5
FILE_CHARACTERS = 8 * 2**20  # of base64, for all files together
_BASE64 = re.compile(r"[A-Za-z0-9+/=]*")


async def report_of(workflow: Workflow, run: Run) -> bytes:
    record = _RecordInMemory(workflow, run)
    chosen = record.opening_place()
    places = list(dict.fromkeys([chosen, *(place for name in workflow.nodes for place in _sample(record, name))]))
    notes = notes_of(record)
    panes = [await pane_of(record, place, notes, {}) for place in places]
    values = await drawing.execution_values(record, _LinksWithin(workflow, places), notes, panes)
    return drawing.draw("execution.html", **values, session=None, execution=None, policy=drawing.POLICY)


def _sample(record: Record, node: str) -> list[Place]:
    runs = range(record.run_count(node))
    ends = [*runs[:RUNS_AT_EACH_END], *runs[-RUNS_AT_EACH_END:]]
    return [record.run_to_show(node), *(Place(node, run) for run in ends)]


class _RecordInMemory(Record):
    def __init__(self, workflow: Workflow, run: Run) -> None:
        history = History()
        for name, node_run in run.node_runs:
            history.add(name, msgspec.convert(node_run, Timing), [len(items or ()) for items in _outputs(node_run)])
        super().__init__(workflow, run, history, Redaction.of(run, workflow.settings))

    async def _node_run(self, position: int) -> NodeRun:
        return self.run.node_runs[position][1]

    async def _outputs(self, position: int) -> Sequence[Port | None]:
        return _outputs(self.run.node_runs[position][1])


def _outputs(node_run: NodeRun) -> Sequence[Port | None]:
    return node_run["data"]["main"] if "data" in node_run else ()


class _LinksWithin(Links):
    def __init__(self, workflow: Workflow, places: list[Place]) -> None:
        super().__init__(workflow)
        self._runs: dict[str, list[int]] = {}
        for place in sorted(places):
            self._runs.setdefault(place.node, []).append(place.run)
        self._room = FILE_CHARACTERS

    def anchor(self, place: Place) -> str:
        return f"node-{self.numbers[place.node]}-run-{place.run + 1}"

    def run(self, place: Place) -> str | None:
        return f"#{self.anchor(place)}" if place.run in self._runs[place.node] else None

    def nearest_run(self, place: Place, step: int) -> str | None:
        onward = (run for run in self._runs[place.node][::step] if (run - place.run) * step >= 0)
        return self.run(Place(place.node, next(onward, place.run)))

    def file(self, place: Place, port: str, item: int, number: int, descriptor: dict[str, Any]) -> str | None:
        data = descriptor.get("data")
        if descriptor.get("id") or not isinstance(data, str) or len(data) > self._room or not _BASE64.fullmatch(data):
            return None
        self._room -= len(data)
        return f"data:application/octet-stream;base64,{data}"
