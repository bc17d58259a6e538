"""The requester's side of a task that runs as a workflow node: what its code may know, and the answers to its calls.

All that it may know is one dict, in the shape of n8n's answer to a data request. kovan's runners read it piece by
piece, through the task view. n8n's runners ask for large parts of it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec

from kovan_common import json_text
from kovan_common.protocol import EFFECT_CALL, LOG_CALL, VIEW_CALL
from kovan_common.tasks.errors import CallFailed
from kovan_common.view.errors import ViewError
from kovan_common.view.facts import sources_of
from kovan_common.view.queries import TaskView
from kovan_common.view.settings import Chunk


def node_data(
    *,
    workflow: Mapping[str, Any],
    node: Mapping[str, Any],
    inputs: Sequence[Any],
    sources: Sequence[Any],
    execution: Mapping[str, Any],
    additional: Mapping[str, Any],
    mode: str,
    environment: Mapping[str, str] | None = None,
    run_index: int = 0,
) -> dict[str, Any]:
    """It holds references and copies nothing. Without `environment`, `$env` is closed."""
    return {
        "workflow": workflow,
        "inputData": {"main": inputs},
        "connectionInputSource": {"main": sources} if sources else None,
        "runExecutionData": execution,
        "envProviderState": {
            "env": environment or {},
            "isEnvAccessBlocked": environment is None,
            "isProcessAvailable": True,
        },
        "additionalData": additional,
        "node": node,
        "activeNodeName": node["name"],
        "contextNodeName": node["name"],
        "mode": mode,
        "runIndex": run_index,
        "itemIndex": 0,
        "defaultReturnRunIndex": -1,
    }


class _InputWanted(msgspec.Struct):
    include: bool = False
    chunk: Chunk | None = None


class _DataWanted(msgspec.Struct):
    input: _InputWanted
    dataOfNodes: str | list[str]  # or "all"
    prevNode: bool = False


class NodeHost(ABC):
    """A `Host` over `whole`, which `node_data` made. A subclass keeps the log and provides the helpers."""

    max_argument_bytes = math.inf

    def __init__(self, whole: dict[str, Any]) -> None:
        self.whole = whole

    @abstractmethod
    def items(self) -> Sequence[Any]:
        """The node's input, each item paired to its position."""

    @abstractmethod
    def log(self, params: bytes) -> None:
        """Take the arguments of one `console.log` or `print`."""

    @abstractmethod
    async def helper(self, name: str, params: bytes) -> bytes:
        """Answer any other call, or raise `CallFailed`."""

    async def before_effect(self) -> None:
        """The code is about to connect to a host. A requester that would repeat the task after a crash stores that."""
        return

    @cached_property
    def view(self) -> TaskView:
        return TaskView(self.whole)

    async def call(self, name: str, params: bytes) -> bytes:
        if name == LOG_CALL:
            self.log(params)
            return b"null"
        if name == EFFECT_CALL:
            await self.before_effect()
            return b"null"
        try:
            if name == VIEW_CALL:
                return self.view.answer(self.arguments(params, list[Any]))
            return await self.helper(name, params)
        except ViewError as problem:
            raise CallFailed(problem.message, description=problem.description) from None

    async def data(self, params: bytes) -> bytes:
        wanted: _DataWanted = self.arguments(params, _DataWanted)
        workflow, execution, items = self.whole["workflow"], self.whole["runExecutionData"], self.items()
        if chunk := wanted.input.chunk:
            items = items[chunk.startIndex : chunk.startIndex + chunk.count]
        runs = execution["resultData"]["runData"]
        if wanted.dataOfNodes != "all":
            previous = [source["previousNode"] for source in sources_of(self.whole) if source and wanted.prevNode]
            runs = {name: runs[name] for name in (*wanted.dataOfNodes, *previous) if name in runs}
        execution = execution | {
            "executionData": {"contextData": dict(execution["executionData"]["contextData"])},
            "resultData": execution["resultData"] | {"runData": runs},
        }
        parts = {
            "workflow": workflow | {"nodes": list(workflow["nodes"].values())},
            "inputData": {"main": [items]} if wanted.input.include else {},
            "runExecutionData": execution,
        }
        return json_text.encode(self.whole | parts)

    def arguments(self, params: bytes, shape: Any) -> Any:
        if len(params) > self.max_argument_bytes:
            raise CallFailed("The call's arguments are too large")
        try:
            return json_text.decode(params, shape)
        except (ValueError, RecursionError):
            raise CallFailed("The call's arguments are malformed") from None
