"""The side that wants code run: what it sends, what it must answer meanwhile, and what it gets back."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import msgspec

from kovan_common.protocol import Json, Usage

Language = Literal["javascript", "python"]


@dataclass(slots=True)
class TaskRequest:
    language: Language
    settings: dict[str, Any]  # n8n's task settings, but without Python's `items`; values may be `msgspec.Raw`
    input: Json = b"[]"  # this task's items; the chunk alone, if the settings name one
    facts: Json = b"{}"
    decode: bool = True  # if not, the result's parts stay `msgspec.Raw`


class TaskResult(msgspec.Struct, rename="camel"):
    result: Any = None
    custom_data: dict[str, Any] | None = None
    static_data: dict[str, Any] | None = None
    usage: Usage = Usage()


class Host(Protocol):
    """Answers what a running task asks. Arguments and answers are JSON, and the arguments are untrusted."""

    async def data(self, params: bytes) -> Json:
        """Answer n8n's data request. Only n8n's own runners make one."""

    async def call(self, name: str, params: bytes) -> Json:
        """Answer an RPC, or raise `CallFailed`. Calls start in the order made, and before `run` returns."""


class Requester(Protocol):
    """Runs tasks for one tenant."""

    async def run(self, request: TaskRequest, host: Host) -> TaskResult:
        """Raises a `kovan_common.tasks.errors.TaskError`. Cancelling the caller cancels the task."""
