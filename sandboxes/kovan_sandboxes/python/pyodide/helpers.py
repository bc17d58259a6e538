"""`helpers`: calls that the requester makes on the code's behalf. Bytes cross as JavaScript's Buffers."""

from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from kovan_common import json_text
from kovan_sandboxes.protocol.frames import HELPERS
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
            sent = [self._to_wire(argument) for argument in arguments] + ([options] if options else [])
            answer = self._requester.call(f"helpers.{method}", sent)
            value = json_text.decode(answer.body) if answer.body else None
            if not answer.succeeded:
                raise HelperError(method, arguments, value)
            return self._from_wire(value)

        return call

    @cached_property
    def _takes_base64(self) -> bool:
        """n8n knows a Buffer only as a list of numbers. kovan's engine also takes base64, which is far quicker."""
        return bool(self._requester.ask("facts").get("base64Buffers"))

    def _to_wire(self, value: Any) -> Any:
        if not isinstance(value, bytes | bytearray | memoryview):
            return value
        return {
            "type": "Buffer",
            **({"base64": b64encode(value).decode()} if self._takes_base64 else {"data": list(value)}),
        }

    def _from_wire(self, value: Any) -> Any:
        match value:
            case {"type": "Buffer", "data": list(numbers)} if len(value) == 2:
                return bytes(numbers)
            case {"type": "Buffer", "base64": str(text)} if self._takes_base64:
                return b64decode(text)
        return value
