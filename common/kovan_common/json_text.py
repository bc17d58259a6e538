"""JSON as JavaScript reads and writes it, at msgspec's speed.

JavaScript's strings may hold a lone surrogate (`"\\ud83d"`, as from cutting an emoji), which msgspec refuses. Such text
takes a slower path: each is swapped for a noncharacter and its code, msgspec does its usual work, and the swap is
undone. So typed decoding and `msgspec.Raw` work on every document.
"""

import gc
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw

Bytes = bytes | bytearray | memoryview | Raw

_LARGE = 1 << 16
_MARK = "\ufdd0"
_MARK_BYTES = _MARK.encode()
# Escaped backslashes and whole pairs are matched too, so that neither is mistaken for a lone surrogate.
_UNMASKED_JSON = re.compile(
    rb"\\(?:\\|u(?i:d[89ab][\da-f]{2})\\u(?i:d[c-f][\da-f]{2})|u(?i:(d[89a-f][\da-f]{2}|fdd0)))|(%b)" % _MARK_BYTES
)
_MASKED_JSON = re.compile(_MARK_BYTES + rb"(....)")
_UNMASKED_TEXT = re.compile(f"[\ud800-\udfff{_MARK}]")
_MASKED_TEXT = re.compile(f"{_MARK}(....)")


def _plain_text(value: object) -> str:
    # The engine holds a JavaScript date as a subclass of `str`, which msgspec does not know.
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


_encoder = msgspec.json.Encoder(enc_hook=_plain_text)


def decode(text: Bytes, shape: Any = Any) -> Any:
    """Read JSON as `shape`, a type that msgspec knows. Raises `msgspec.DecodeError`."""
    decoder = _decoder(shape)
    # The collector would walk a large value again and again while it grows, and JSON holds no cycle.
    if pauses := len(text) > _LARGE and gc.isenabled():
        gc.disable()
    try:
        return decoder.decode(text)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return _map_text(decoder.decode(_mask_json(text)), _unmask_text, _unmask_json)
    finally:
        if pauses:
            gc.enable()


def encode(value: Any, encoder: msgspec.json.Encoder = _encoder) -> bytes:
    """Write JSON. `msgspec.Raw` parts are copied as they are; NaN and the infinities become null."""
    try:
        return encoder.encode(value)
    except UnicodeEncodeError:
        return _unmask_json(encoder.encode(_map_text(value, _mask_text, _mask_json)))


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def _mask_json(text: Bytes) -> bytes:
    return _UNMASKED_JSON.sub(_mask_escape, bytes(text))


def _mask_escape(found: re.Match[bytes]) -> bytes:
    return _MARK_BYTES + (found[1] or b"fdd0") if found.lastindex else found[0]


def _unmask_json(text: Bytes) -> bytes:
    return _MASKED_JSON.sub(rb"\\u\1", bytes(text))


def _mask_text(text: str) -> str:
    return _UNMASKED_TEXT.sub(lambda found: f"{_MARK}{ord(found[0]):x}", text)


def _unmask_text(text: str) -> str:
    return _MASKED_TEXT.sub(lambda found: chr(int(found[1], 16)), text) if _MARK in text else text


def _map_text(value: Any, on_text: Callable[[str], str], on_json: Callable[[Bytes], bytes]) -> Any:
    def walk(part: Any) -> Any:
        if isinstance(part, str):
            return on_text(part)
        if isinstance(part, dict):
            return {walk(key): walk(inner) for key, inner in part.items()}
        if isinstance(part, list):
            return [walk(inner) for inner in part]
        if isinstance(part, tuple):
            return tuple(walk(inner) for inner in part)
        if isinstance(part, Raw):
            return Raw(on_json(part))
        if isinstance(part, msgspec.Struct):
            fields = {name: walk(getattr(part, name)) for name in part.__struct_fields__}
            return msgspec.structs.replace(part, **fields)
        return part

    return walk(value)
