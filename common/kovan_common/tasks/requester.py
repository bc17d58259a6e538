"""The side that wants code run: what it sends, what it must answer meanwhile, and what it gets back."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import msgspec

from kovan_common import json_text
from kovan_common.protocol import Json, ScriptTerms, Usage
from kovan_common.tasks.errors import InvalidResult

Language = Literal["javascript", "python"]


@dataclass(slots=True)
class TaskRequest:
    language: Language
    settings: dict[str, Any]  # n8n's task settings, but without Python's `items`; values may be `msgspec.Raw`
    input: Json = b"[]"  # this task's items; the chunk alone, if the settings name one
    facts: Json = b"{}"
    decode: bool = True  # if not, `TaskResult.result` is the runner's whole answer, for `read_answer`
    script: ScriptTerms | None = None
    resident: str | None = None  # the packages, if the task is a resident (`kovan_common/residents.py`)
    is_job: bool = False  # from an application, which is told when no runner is there, where a workflow would wait


class TaskResult(msgspec.Struct, rename="camel"):
    result: Any = None
    custom_data: dict[str, Any] | None = None
    static_data: dict[str, Any] | None = None
    usage: Usage = Usage()


def read_answer(text: json_text.Bytes, shape: Any = Any) -> Any:
    """A runner's result or error. Raises `InvalidResult`."""
    try:
        return json_text.decode(text, shape)
    except RecursionError:
        raise InvalidResult("The task's result is nested too deeply", "Return flatter data.") from None
    except ValueError as problem:
        raise InvalidResult(f"The task's result cannot be read: {problem}") from None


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
