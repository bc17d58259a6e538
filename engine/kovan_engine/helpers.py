"""The `helpers.*` functions of user code. Their arguments are untrusted."""

from collections.abc import Awaitable, Callable
from typing import Any

from kovan_engine.call import Call
from kovan_engine.errors import NodeError
from kovan_engine.files import Descriptor, descriptor_of

_HTTP_HELPERS = ("helpers.httpRequest", "helpers.request")


async def call_helper(call: Call, name: str, arguments: Any) -> Any:
    """A Buffer crosses as `{type: "Buffer", data: [byte, ...]}`, and only as a whole argument or result."""
    try:
        arguments = [bytes(list(each["data"])) if _is_buffer(each) else each for each in arguments]
        if name in _HTTP_HELPERS:
            result = await _request(call, name, arguments)
        elif name in _FILE_HELPERS:
            result = await _FILE_HELPERS[name](call, *arguments)
        else:
            raise NodeError(f"The function {name!r} does not exist.")
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise NodeError(f"{name} was called with arguments of the wrong kind", str(error)) from None
    return {"type": "Buffer", "data": list(result)} if isinstance(result, bytes) else result


def _is_buffer(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "Buffer" and isinstance(value.get("data"), list)


async def _request(call: Call, name: str, arguments: list[Any]) -> Any:
    await call.before_effect()
    return await call.services.http.call_helper(name, arguments)


async def _prepare(call: Call, content: bytes, path: str | None = None, mime_type: str | None = None) -> Descriptor:
    return await call.services.files.write(_content(content), path, mime_type)


async def _set_buffer(call: Call, descriptor: Descriptor, content: bytes) -> Descriptor:
    return await call.services.files.replace(descriptor, _content(content))


async def _descriptor(call: Call, index: int, file: str | Descriptor) -> Descriptor:
    if isinstance(file, dict):
        return file
    if not 0 <= index < len(call.received[0]):
        raise NodeError(f"There is no input item {index} to read the file '{file}' from")
    return descriptor_of(call.received[0][index], file, index)


async def _buffer(call: Call, index: int, file: str | Descriptor) -> bytes:
    return await call.services.files.read(await _descriptor(call, index, file))


async def _to_text(_: Call, content: bytes, encoding: str | None = None) -> str:
    return _content(content).decode(encoding or "utf-8", "replace").removeprefix("\ufeff")


def _content(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="replace")
    if not isinstance(value, bytes):
        raise TypeError("The content must be a Buffer.")
    return value


_FILE_HELPERS: dict[str, Callable[..., Awaitable[Any]]] = {
    "helpers.prepareBinaryData": _prepare,
    "helpers.setBinaryDataBuffer": _set_buffer,
    "helpers.assertBinaryData": _descriptor,
    "helpers.getBinaryDataBuffer": _buffer,
    "helpers.binaryToString": _to_text,
}
