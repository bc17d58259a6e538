"""The `helpers.*` functions of user code. Their arguments are untrusted."""

from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable
from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.files import Descriptor, descriptor_of
from kovan_engine.model.values.text import charset_codec
from kovan_engine.node.frame import Frame

_HTTP_HELPERS = ("helpers.httpRequest", "helpers.request")
_NODE_ENCODINGS = {"binary": "latin-1", "ucs2": "utf-16le", "utf16le": "utf-16le", "utf16be": "utf-16be"}


async def call_helper(frame: Frame, name: str, arguments: Any, *, base64_buffers: bool) -> Any:
    """A Buffer crosses only as a whole argument or result.

    It is `{type: "Buffer", base64}` with kovan's own sandbox, and `{type: "Buffer", data: [byte, ...]}` with n8n's.
    """
    try:
        arguments = list(map(_unpacked, arguments))
        if name in _HTTP_HELPERS:
            result = await _request(frame, name, arguments)
        elif name in _FILE_HELPERS:
            result = await _FILE_HELPERS[name](frame, *arguments)
        else:
            raise NodeError(f"The function {name!r} does not exist.")
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise NodeError(f"{name} was called with arguments of the wrong kind", str(error)) from None
    if not isinstance(result, bytes):
        return result
    return {"type": "Buffer", **({"base64": b64encode(result).decode()} if base64_buffers else {"data": list(result)})}


def _unpacked(argument: Any) -> Any:
    match argument:
        case {"type": "Buffer", "base64": str(text)}:
            return b64decode(text)
        case {"type": "Buffer", "data": list(numbers)}:
            return bytes(numbers)
    return argument


async def _request(frame: Frame, name: str, arguments: list[Any]) -> Any:
    from kovan_engine.http.helpers import call_http_helper

    await frame.before_effect()
    return await call_http_helper(frame.services.http, name, arguments)


async def _prepare(frame: Frame, content: bytes, path: str | None = None, mime_type: str | None = None) -> Descriptor:
    return await frame.services.files.write(_content(content), path, mime_type)


async def _set_buffer(frame: Frame, descriptor: Descriptor, content: bytes) -> Descriptor:
    return await frame.services.files.replace(descriptor, _content(content))


async def _descriptor(frame: Frame, index: int, file: str | Descriptor) -> Descriptor:
    if isinstance(file, dict):
        return file
    if not 0 <= index < len(frame.received[0]):
        raise NodeError(f"There is no input item {index} to read the file '{file}' from")
    return descriptor_of(frame.received[0][index], file, index)


async def _buffer(frame: Frame, index: int, file: str | Descriptor) -> bytes:
    return await frame.services.files.read(await _descriptor(frame, index, file))


async def _to_text(_: Frame, content: bytes, encoding: str | None = None) -> str:
    name = (encoding or "utf-8").lower()
    if name in ("base64", "hex"):
        return b64encode(_content(content)).decode() if name == "base64" else _content(content).hex()
    if not (codec := charset_codec(_NODE_ENCODINGS.get(name, name))):
        raise NodeError(f"Encoding not recognized: '{encoding}'", "Name one such as utf8, utf16le or windows-1252.")
    return _content(content).decode(codec, "replace").removeprefix("\ufeff")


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
