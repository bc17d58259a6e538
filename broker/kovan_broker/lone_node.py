"""The world that a job's code sees: a Code node after one node, `Source`, which gave the items."""

from collections.abc import Sequence
from typing import Any

import msgspec

from kovan_common import json_text
from kovan_common.protocol import LOG_CALL, VIEW_CALL
from kovan_common.tasks.errors import CallFailed
from kovan_common.view.errors import ViewError
from kovan_common.view.facts import facts_of
from kovan_common.view.queries import TaskView
from kovan_common.view.settings import Chunk

MAX_LOG_CHARACTERS = 1_000_000
MAX_ARGUMENT_BYTES = 4 * MAX_LOG_CHARACTERS

_MODE = "trigger"
_NODE = {"type": "n8n-nodes-base.code", "typeVersion": 2, "position": [0, 0], "parameters": {}}
_SOURCE, _CODE = {**_NODE, "id": "1", "name": "Source"}, {**_NODE, "id": "2", "name": "Code"}
_CONNECTIONS = {"Source": {"main": [[{"node": "Code", "type": "main", "index": 0}]]}}


class _InputWanted(msgspec.Struct):
    include: bool = False
    chunk: Chunk | None = None


class _DataWanted(msgspec.Struct):
    input: _InputWanted
    dataOfNodes: str | list[str]
    prevNode: bool = False


class LoneNode:
    """A `Host`. It collects the log, and has no helpers: a job reaches nothing outside its items."""

    def __init__(self, items: Sequence[Any], variables: Any, timezone: str | None) -> None:
        self._items = items
        self._variables = variables
        self._timezone = timezone
        self._lines: list[str] = []
        self._log_room = MAX_LOG_CHARACTERS

    def settings(self, code: str, *, per_item: bool, continue_on_fail: bool) -> dict[str, Any]:
        return {
            "code": code,
            "nodeMode": "runOnceForEachItem" if per_item else "runOnceForAllItems",
            "workflowMode": _MODE,
            "continueOnFail": continue_on_fail,
        }

    def facts(self) -> bytes:
        return json_text.encode(facts_of(self._whole_data()))

    def logs(self) -> list[str]:
        cut = [f"[the log was cut at {MAX_LOG_CHARACTERS:,} characters]"] if self._log_room < 0 else []
        return self._lines + cut

    async def data(self, params: bytes) -> bytes:
        wanted: _DataWanted = _read(params, _DataWanted)
        items = self._items
        if chunk := wanted.input.chunk:
            items = items[chunk.startIndex : chunk.startIndex + chunk.count]
        data = self._whole_data()
        data["inputData"] = {"main": [items]} if wanted.input.include else {}
        if not (wanted.prevNode or wanted.dataOfNodes == "all" or "Source" in wanted.dataOfNodes):
            data["runExecutionData"]["resultData"]["runData"] = {}
        return json_text.encode(data)

    async def call(self, name: str, params: bytes) -> bytes:
        if name == LOG_CALL:
            self._log(params)
            return b"null"
        if name != VIEW_CALL:
            raise CallFailed(f"{name} works only inside a workflow. Do that in the application, and send the outcome.")
        try:
            return TaskView(self._whole_data()).answer(_read(params, list[Any]))
        except ViewError as problem:
            raise CallFailed(problem.message, description=problem.description) from None

    def _log(self, params: bytes) -> None:
        if self._log_room < 0 or len(params) > MAX_ARGUMENT_BYTES:
            self._log_room = -1
            return
        line = " ".join(map(_as_printed, _read(params, list[Any])))
        self._lines.append(line[: self._log_room])
        self._log_room -= len(line) + 1

    def _whole_data(self) -> dict[str, Any]:
        return data_response(self._items, self._variables, self._timezone)


def data_response(items: Any, variables: Any, timezone: str | None) -> dict[str, Any]:
    """Everything about the node, in the shape of n8n's data response."""
    run = {"startTime": 0, "executionTime": 0, "executionIndex": 0, "source": [], "data": {"main": [items]}}
    return {
        "workflow": {
            "id": "task",
            "name": "task",
            "active": True,
            "nodes": [_SOURCE, _CODE],
            "connections": _CONNECTIONS,
            "settings": {"timezone": timezone} if timezone else {},
            "staticData": {},
        },
        "inputData": {"main": [items]},
        "connectionInputSource": {"main": [{"previousNode": "Source"}]},
        "runExecutionData": {"resultData": {"runData": {"Source": [run]}}},
        "envProviderState": {"env": {}, "isEnvAccessBlocked": True, "isProcessAvailable": True},
        "additionalData": {"executionId": "0", "variables": variables},
        "node": _CODE,
        "activeNodeName": "Code",
        "contextNodeName": "Code",
        "mode": _MODE,
        "itemIndex": 0,
        "runIndex": 0,
        "defaultReturnRunIndex": -1,
    }


def _read(params: bytes, shape: Any) -> Any:
    if len(params) > MAX_ARGUMENT_BYTES:
        raise CallFailed("The call's arguments are too large")
    try:
        return json_text.decode(params, shape)
    except (ValueError, RecursionError):
        raise CallFailed("The call's arguments are malformed") from None


def _as_printed(value: Any) -> str:
    """Runners send each logged value as text, and a string between single quotes."""
    if not isinstance(value, str):
        return json_text.encode(value).decode()
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] == "'" else value
