"""`helpers`: calls that the requester makes on the code's behalf. Bytes cross as JavaScript's Buffers."""

from collections.abc import Awaitable, Callable
from typing import Any

from kovan_sandboxes import json_text
from kovan_sandboxes.frames import HELPERS
from kovan_sandboxes.python.requester import Requester


class HelperError(Exception):
    """A helper failed. `details` holds what the requester said, such as an HTTP `status`."""

    def __init__(self, method: str, arguments: tuple[Any, ...], details: Any) -> None:
        self.details = details if isinstance(details, dict) else {"message": details}
        super().__init__(self.details.get("message") or _unexplained(method, arguments))


def _unexplained(method: str, arguments: tuple[Any, ...]) -> str:
    """n8n sends `{}` for a plain error, such as that of a missing file."""
    match method, arguments:
        case "getBinaryDataBuffer" | "assertBinaryData", (int(index), str(field)):
            return f"helpers.{method} could not read the binary field {field!r} of item {index}"
    return f"helpers.{method} failed"


class Helpers:
    def __init__(self, requester: Requester) -> None:
        self._requester = requester

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        if method not in HELPERS:
            raise AttributeError(f"helpers.{method} is not available in a Code node. There are {', '.join(HELPERS)}")

        async def call(*arguments: Any, **options: Any) -> Any:
            # Pyodide passed keyword arguments as one last object.
            sent = [_to_wire(argument) for argument in arguments] + ([options] if options else [])
            answer = self._requester.call(f"helpers.{method}", sent)
            value = json_text.decode(answer.body) if answer.body else None
            if not answer.succeeded:
                raise HelperError(method, arguments, value)
            return _from_wire(value)

        return call


def _to_wire(value: Any) -> Any:
    return {"type": "Buffer", "data": list(value)} if isinstance(value, bytes | bytearray | memoryview) else value


def _from_wire(value: Any) -> Any:
    is_buffer = isinstance(value, dict) and value.keys() == {"type", "data"} and value["type"] == "Buffer"
    return bytes(value["data"]) if is_buffer else value
