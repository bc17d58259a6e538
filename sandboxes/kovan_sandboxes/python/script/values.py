"""A script's values as JSON, in which bytes are `{"$bytes": base64}`. The client writes and reads them the same way.

A Code node turns what JSON lacks into its `str()`. A script's caller is a program, which is better told.
"""

import binascii
import dataclasses
import datetime
import decimal
import enum
import uuid
from typing import Any

from kovan_common import json_text
from kovan_sandboxes.python import results

_BYTES = "$bytes"
_AS_TEXT = (decimal.Decimal, uuid.UUID, datetime.timedelta)
_AS_TEXT_IN_PANDAS = ("Period", "Interval")


def encode(value: Any) -> bytes | bytearray:
    """Raises TypeError, which names the type, or ValueError or RecursionError at a cycle."""
    return results.to_json(value, default=lambda part: results.json_value(part, otherwise=_stand_in))


def decode(text: json_text.Bytes) -> Any:
    value = json_text.decode(text)
    return with_bytes(value) if _BYTES.encode() in bytes(text) else value


def with_bytes(value: Any) -> Any:
    if type(value) is list:
        return [with_bytes(part) for part in value]
    if type(value) is not dict:
        return value
    if len(value) == 1 and type(text := value.get(_BYTES)) is str:
        try:
            return binascii.a2b_base64(text, strict_mode=True)
        except ValueError:
            return value
    return {key: with_bytes(part) for key, part in value.items()}


def _stand_in(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return {_BYTES: binascii.b2a_base64(value, newline=False).decode()}
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, _AS_TEXT) or (kind.__module__.startswith("pandas") and kind.__name__ in _AS_TEXT_IN_PANDAS):
        return str(value)
    if isinstance(value, enum.Enum):
        return value.value
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(
        f"JSON cannot hold a value of type {kind.__name__}. Convert it to a dict, a list, text, a number or bytes"
    )
