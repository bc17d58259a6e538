"""Where a page's links lead. A served page asks the server again, and a report points within itself."""

from abc import ABC, abstractmethod
from typing import Any
from urllib.parse import urlencode

from kovan_engine.hosting.pages.record import Place
from kovan_engine.workflow import Workflow


class Links(ABC):
    """None means that the target cannot be reached from this kind of page. A port is named like `in0` or `out1`."""

    def __init__(self, workflow: Workflow) -> None:
        # Nodes go by number: a name can be of any length, and hold what no URL can.
        self.numbers = {name: number for number, name in enumerate(workflow.nodes)}

    @abstractmethod
    def run(self, place: Place) -> str | None: ...

    @abstractmethod
    def file(self, place: Place, port: str, item: int, number: int, descriptor: dict[str, Any]) -> str | None: ...

    def nearest_run(self, place: Place, step: int) -> str | None:
        """The first run from `place` on, in the direction `step`, that can be reached."""
        return self.run(place)

    def items(self, place: Place, port: str, start: int) -> str | None:
        return None

    def all_items(self, place: Place, port: str) -> str | None:
        return None

    def anchor(self, place: Place) -> str:
        return "chosen"


class ServedLinks(Links):
    """Relative to `/executions/ID`, so that they hold behind a proxy that adds a prefix."""

    def __init__(self, workflow: Workflow, execution_id: int, starts: dict[str, int]) -> None:
        super().__init__(workflow)
        self._id = execution_id
        self._starts = starts

    def run(self, place: Place) -> str:
        return f"?node={self.numbers[place.node]}&run={place.run + 1}"

    def items(self, place: Place, port: str, start: int) -> str:
        return f"?{urlencode(self.item_fields(place, port) | {port: start})}"

    def item_fields(self, place: Place, port: str) -> dict[str, int]:
        """What the address keeps when another page of this port's items is asked for."""
        others = {name: start for name, start in self._starts.items() if name != port}
        return {"node": self.numbers[place.node], "run": place.run + 1} | others

    def all_items(self, place: Place, port: str) -> str:
        return f"{self._id}/items{self.run(place)}&port={port}"

    def file(self, place: Place, port: str, item: int, number: int, descriptor: dict[str, Any]) -> str:
        return f"{self._id}/file{self.run(place)}&port={port}&item={item}&file={number}"
