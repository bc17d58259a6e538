"""Large payloads pass through the runner without being copied or read.

A message is encoded or decoded with a small stand-in where its payload belongs.
"""

import os
import re
import struct
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from kovan_common.protocol import Codec, FromBroker, Json, Message, ProtocolError
from kovan_common.view.settings import Settings
from kovan_runner.payloads import untrusted
from kovan_sandboxes.protocol import frames

SIZE = 1 << 16

_STAND_IN = os.urandom(16).hex().encode()
_PACKED_STAND_IN = msgspec.msgpack.encode(_STAND_IN)
_MSGPACK_BIN32 = struct.Struct(">BI")
_HEAD = re.compile(rb'\{(?:"(?:type|taskId|requestId|callId|status)": ?"[^"\\]{0,200}", ?){2,4}"(settings|data)": ?')
_TASK_ID = re.compile(rb'"taskId": ?"([!#-~]{1,200})"')
_PYTHON_ITEMS = re.compile(rb', ?"items": ?\[')
_DELIMITERS = (b"{}}", b"[]}", b'""}')  # a payload's first and last byte, and the message's last


class _WholeHead(msgspec.Struct):
    """What the runner needs of Python's settings. n8n writes it before the items."""

    code: msgspec.Raw
    nodeMode: str
    continueOnFail: bool


def frame_parts(frame: frames.Frame) -> list[Json]:
    """A frame for a sandbox, as buffers to write in order."""
    payloads: list[Json] = []
    packed = frames.pack(_with_stand_ins(frame, payloads))
    parts = _spliced(bytes(packed[frames.LENGTH.size :]), payloads, text=False)
    return [frames.LENGTH.pack(sum(map(len, parts))), *parts]


def message_parts(codec: "Codec[FromBroker]", message: Message) -> list[Json]:
    """One WebSocket message, as buffers to send in order."""
    payloads: list[Json] = []
    (encoded,) = codec.encode([_with_stand_ins(message, payloads)])
    return _spliced(encoded, payloads, text=codec.text)


def decode_messages(codec: "Codec[FromBroker]", frame: Json) -> list[FromBroker]:
    """n8n writes a message's payload last, so the head is enough. The sandbox parses the rest."""
    if not codec.text:
        return codec.decode(frame)
    if (head := _HEAD.match(frame)) and bytes([*frame[head.end() : head.end() + 1], *frame[-2:]]) in _DELIMITERS:
        with suppress(ProtocolError, TypeError):  # unless the fields come in another order
            (message,) = codec.decode(head[0] + b"{}}")
            return [msgspec.structs.replace(message, **{head[1].decode(): memoryview(frame)[head.end() : -1]})]
    # The codec is slow on lone surrogates and on malformed text, so it is given neither.
    buffer = untrusted.without_surrogates(frame)
    try:
        _decoder(msgspec.Raw).decode(buffer)
    except (ValueError, RecursionError):
        raise ProtocolError("the frame is not JSON") from None
    messages = codec.decode(buffer)
    buffer[:] = frame  # their payloads are views of it
    return messages


def task_id_in(head: Json) -> str:
    found = _TASK_ID.search(head)
    return found[1].decode() if found else ""


def decode_part(text: Json | msgspec.Raw, shape: Any) -> Any:
    """Decode only what `shape` names, and never slowly. In exchange, only `Raw` parts keep lone surrogates."""
    try:
        return _decoder(shape).decode(text)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        buffer = untrusted.without_surrogates(text)
        decoded = _decoder(shape).decode(buffer)
        buffer[:] = memoryview(text)  # the `Raw` parts are views of it
        return decoded


def read_settings(settings: Json) -> Settings:
    """A task's settings, perhaps without its items and what follows them. Raises `msgspec.DecodeError`."""
    if len(settings) > SIZE and (items := _PYTHON_ITEMS.search(settings)):
        head = bytes(settings[: items.start()]) + b"}"
        # The `items` that was found may be a key of an inner object. The head then does not parse, and is not used.
        with suppress(msgspec.DecodeError):
            decode_part(head, _WholeHead)
            settings = head
    decoded: Settings = decode_part(settings, Settings)
    return decoded


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def _with_stand_ins(value: Any, payloads: list[Json]) -> Any:
    if isinstance(value, msgspec.Struct):
        return type(value)(*[_with_stand_ins(field, payloads) for field in msgspec.structs.astuple(value)])
    if isinstance(value, bytes | bytearray | memoryview) and len(value) > SIZE:
        payloads.append(value)
        return _STAND_IN
    return value


def _spliced(encoded: bytes, payloads: list[Json], *, text: bool) -> list[Json]:
    *heads, tail = encoded.split(_STAND_IN if text else _PACKED_STAND_IN)
    parts: list[Json] = []
    for head, payload in zip(heads, payloads, strict=True):
        parts += [head if text else head + _MSGPACK_BIN32.pack(0xC6, len(payload)), payload]
    return [*parts, tail]
