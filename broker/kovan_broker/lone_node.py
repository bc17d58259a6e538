"""The world that a job's code sees: a Code node after one node, `Source`, which gave the items."""

from collections.abc import Sequence
from typing import Any

from kovan_common import json_text
from kovan_common.tasks.errors import CallFailed
from kovan_common.tasks.node_host import NodeHost, node_data
from kovan_common.view.facts import facts_of

MAX_LOG_CHARACTERS = 1_000_000
MODE = "trigger"

_NODE = {"type": "n8n-nodes-base.code", "typeVersion": 2, "position": [0, 0], "parameters": {}}
_NODES = {"Source": {**_NODE, "id": "1", "name": "Source"}, "Code": {**_NODE, "id": "2", "name": "Code"}}
_CONNECTIONS = {"Source": {"main": [[{"node": "Code", "type": "main", "index": 0}]]}}
_WORKFLOW = {"id": "task", "name": "task", "active": True, "nodes": _NODES, "connections": _CONNECTIONS}


class LoneNode(NodeHost):
    """It collects the log, and has no helpers: a job reaches nothing outside its items."""

    max_argument_bytes = 4 * MAX_LOG_CHARACTERS

    def __init__(self, items: Sequence[Any], variables: Any, timezone: str | None) -> None:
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
        self._lines: list[str] = []
        self._log_room = MAX_LOG_CHARACTERS

    def items(self) -> Sequence[Any]:
        return self._items

    def facts(self) -> bytes:
        return json_text.encode(facts_of(self.whole))

    def logs(self) -> list[str]:
        cut = [f"[the log was cut at {MAX_LOG_CHARACTERS:,} characters]"] if self._log_room < 0 else []
        return self._lines + cut

    async def helper(self, name: str, params: bytes) -> bytes:
        raise CallFailed(f"{name} works only inside a workflow. Do that in the application, and send the outcome.")

    def log(self, params: bytes) -> None:
        if self._log_room < 0 or len(params) > self.max_argument_bytes:
            self._log_room = -1
            return
        line = " ".join(map(_as_printed, self.arguments(params, list[Any])))
        self._lines.append(line[: self._log_room])
        self._log_room -= len(line) + 1


def _as_printed(value: Any) -> str:
    """Runners send each logged value as text, and a string between single quotes."""
    if not isinstance(value, str):
        return json_text.encode(value).decode()
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] == "'" else value
