"""The world that a job's code sees: a Code node after one node, `Source`, which gave the items."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec import Raw

from kovan_common import json_text
from kovan_common.bounded_log import BoundedLog, shortened
from kovan_common.tasks.errors import CallFailed
from kovan_common.tasks.node_host import NodeHost, node_data
from kovan_common.view.facts import facts_of
from kovan_common.view.queries import TaskView

_FIRST_LOG_CHARACTERS, _LAST_LOG_CHARACTERS = 800_000, 200_000
_LOG_LINE_CHARACTERS = 190_000  # so that one long line does not push out all of the last
MODE = "trigger"

_NODE = {"type": "n8n-nodes-base.code", "typeVersion": 2, "position": [0, 0], "parameters": {}}
_NODES = {"Source": {**_NODE, "id": "1", "name": "Source"}, "Code": {**_NODE, "id": "2", "name": "Code"}}
_CONNECTIONS = {"Source": {"main": [[{"node": "Code", "type": "main", "index": 0}]]}}
_WORKFLOW = {"id": "task", "name": "task", "active": True, "nodes": _NODES, "connections": _CONNECTIONS}


class LoneNode(NodeHost):
    """It collects the log, and has no helpers: a job reaches nothing outside its items."""

    max_argument_bytes = 4_000_000

    def __init__(self, parts: Sequence[bytes], variables: Any, timezone: str | None) -> None:
        """`parts` are JSON lists that together hold the items. Few jobs ask about `Source`, so they are split late."""
        items: list[Raw] = []
        run = {"startTime": 0, "executionTime": 0, "executionIndex": 0, "source": [], "data": {"main": [items]}}
        whole = node_data(
            workflow=_WORKFLOW | {"settings": {"timezone": timezone} if timezone else {}, "staticData": {}},
            node=_NODES["Code"],
            inputs=[items],
            sources=[{"previousNode": "Source"}],
            execution={"executionData": {"contextData": {}}, "resultData": {"runData": {"Source": [run]}}},
            additional={"executionId": "0", "variables": variables},
            mode=MODE,
        )
        super().__init__(whole)
        self._items = items
        self._parts = parts
        self._log: BoundedLog[str] = BoundedLog(_FIRST_LOG_CHARACTERS, _LAST_LOG_CHARACTERS)

    def items(self) -> Sequence[Any]:
        if not self._items:
            self._items += (item for part in self._parts for item in json_text.decode(part, list[Raw]))
        return self._items

    @cached_property
    def view(self) -> TaskView:
        self.items()
        return TaskView(self.whole)

    def facts(self) -> bytes:
        return json_text.encode(facts_of(self.whole))

    def logs(self) -> list[str]:
        return self._log.lines()

    async def helper(self, name: str, params: bytes) -> bytes:
        raise CallFailed(f"{name} works only inside a workflow. Do that in the application, and send the outcome.")

    def log(self, params: bytes) -> None:
        if len(params) > self.max_argument_bytes:
            line = f"… (a line of {len(params):,} bytes left out)"
        else:
            line = shortened(" ".join(map(_as_printed, self.arguments(params, list[Any]))), _LOG_LINE_CHARACTERS)
        self._log.add(line, len(line) + 1)


def _as_printed(value: Any) -> str:
    """Runners send each logged value as text, and a string between single quotes."""
    if not isinstance(value, str):
        return json_text.encode(value).decode()
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] == "'" else value
