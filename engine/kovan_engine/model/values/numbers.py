"""Values as numbers."""

import math
import re
from typing import Any

from kovan_engine.model.values.kinds import ScriptObject
from kovan_engine.model.values.text import SAFE_INTEGER, as_double, number_text, to_text, trim

_DECIMAL = re.compile(r"[+-]?(?:Infinity|(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)")
_PREFIXED = re.compile(r"0(?:[xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")


def to_number(value: Any) -> float:
    """`Number(value)`. Whole numbers come back as `int`, so that they are written without a fraction."""
    kind = type(value)
    if kind is int or kind is float:
        return value  # type: ignore[no-any-return]
    if kind is bool or value is None:
        return int(bool(value))
    if isinstance(value, ScriptObject):
        return value.number
    text = trim(to_text(value))
    if _DECIMAL.fullmatch(text):
        return whole(float(text))
    if _PREFIXED.fullmatch(text):
        return whole(as_double(int(text, 0)))
    return math.nan if text else 0


def whole(number: float) -> float:
    """The number as an `int` if JavaScript writes it as one, with the zeros that it puts at the end of a long one."""
    if -SAFE_INTEGER <= number <= SAFE_INTEGER:
        return int(number) if number == int(number) else number
    return int(number_text(number)) if abs(number) < 1e21 else as_double(number)


def is_number(value: Any) -> bool:
    """`typeof value === "number"`. Python's own test would take booleans too."""
    return type(value) is int or type(value) is float
