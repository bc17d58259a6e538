"""Values as text: `String()`, `JSON.stringify` and the length of a string."""

import codecs
import math
import re
from decimal import Decimal
from typing import Any

from msgspec import Raw

from kovan_common import json_text
from kovan_engine.model.values.kinds import INVALID_DATE, UNDEFINED, ScriptObject, keys

WHITESPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))
SAFE_INTEGER = 2**53

# Signs that JavaScript would spell a number or order the keys differently from the fast encoder.
_SPELT_DIFFERENTLY = re.compile(rb'[0-9](?:(?:\.0|e[+-]?[0-9]+|[0-9]{15})[,\]}]|":)')


def to_text(value: Any) -> str:
    """`String(value)`."""
    kind = type(value)
    if kind is str:
        return value  # type: ignore[no-any-return]
    if kind is int or kind is float:
        return number_text(value)
    if kind is bool:
        return "true" if value else "false"
    if isinstance(value, list):
        return join(value, ",")
    if isinstance(value, ScriptObject):
        return value.text
    if kind is Raw:  # from `parse_json(exact=True)`
        return bytes(value).decode()
    return "null" if value is None else "undefined" if value is UNDEFINED else "[object Object]"


def join(values: list[Any], separator: str) -> str:
    """`Array.prototype.join`."""
    return separator.join(["" if value is None or value is UNDEFINED else to_text(value) for value in values])


def number_text(number: float) -> str:
    if -SAFE_INTEGER <= number <= SAFE_INTEGER and number == int(number):
        return str(int(number))
    number = as_double(number)
    if not math.isfinite(number):
        return "NaN" if number != number else "Infinity" if number > 0 else "-Infinity"
    shortest = repr(number)
    if 1e-6 <= abs(number) < 1e21:
        return format(Decimal(shortest), "f").removesuffix(".0")
    digits, exponent = shortest.split("e")
    return f"{digits}e{int(exponent):+}"


def as_double(number: float) -> float:
    """The nearest value that JavaScript can hold."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def stringify(value: Any) -> str:
    """`JSON.stringify(value)`, with null for undefined."""
    if isinstance(value, (dict, list)):
        encoded = json_text.encode(value)
        if not _SPELT_DIFFERENTLY.search(encoded):
            return encoded.decode()
    return _spell(value)


def _spell(value: Any) -> str:
    if value is INVALID_DATE:
        return "null"
    if isinstance(value, str):
        return json_text.encode(str(value)).decode()
    if isinstance(value, dict):
        fields = [f"{_spell(key)}:{_spell(value[key])}" for key in keys(value) if value[key] is not UNDEFINED]
        return f"{{{','.join(fields)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_spell, value))}]"
    text = to_text(value)
    return "null" if text in ("undefined", "NaN", "Infinity", "-Infinity") else text


def charset_codec(name: str) -> str | None:
    """Python's codec for a character set. None also for its other codecs, of which some take quadratic time."""
    try:
        b" ".decode(name, "replace")
    except (LookupError, ValueError):
        return None
    codec = codecs.lookup(name).name
    return None if codec in ("idna", "punycode", "unicode-escape", "raw-unicode-escape") else codec


def trim(text: str) -> str:
    return text.strip(WHITESPACE)


def code_units(text: str) -> str:
    """The text with one character per UTF-16 unit, so that lengths, positions and order are JavaScript's."""
    if text.isascii() or max(text) <= "\uffff":
        return text
    return "".join(map(chr, memoryview(text.encode("utf-16", "surrogatepass")).cast("H")[1:]))


def field_list(text: str) -> list[str]:
    """The names in a comma-separated list, trimmed, without blanks."""
    return [name for part in text.split(",") if (name := trim(part))]
