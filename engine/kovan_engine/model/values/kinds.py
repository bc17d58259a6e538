"""The values that JSON lacks and JavaScript has.

Items hold JSON values, plus NaN, the infinities and `ScriptObject`s, all of which JSON can write. `UNDEFINED` is
only ever a whole result: inside an object it is an absent key, and inside a list it is null.
"""

import enum
import math
from collections.abc import Callable
from operator import is_not
from typing import Any, Final, Self
from weakref import WeakValueDictionary


class Undefined(enum.Enum):
    UNDEFINED = None

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "undefined"


UNDEFINED: Final = Undefined.UNDEFINED


class ScriptObject(str):
    """An object, held as the ISO text that JSON writes for it. `text` is its `String()`, `number` its `Number()`."""

    text: str
    number: float

    def __new__(cls, iso: str, text: str = "", number: float = 0) -> Self:
        self = super().__new__(cls, iso)
        self.text, self.number = text, number
        return self


class Date(ScriptObject):
    """A native `Date`. It stays one from node to node, until its run is stored."""

    def __init__(self, iso: str, text: str = "", number: float = 0) -> None:
        _living_dates[id(self)] = self


# Dates are rare, and while there is none, no item needs to be searched for one.
_living_dates: WeakValueDictionary[int, Date] = WeakValueDictionary()


class DateTime(ScriptObject):
    """A Luxon `DateTime`. It becomes plain text as soon as it is part of an object."""

    place: dict[str, Any] | None = None  # its zone's name and its locale, which ISO text lacks


class Duration(ScriptObject):
    """A Luxon `Duration`."""


# `new Date(NaN)`. JSON writes it as null, so `paths.set_key` stores null in its place.
INVALID_DATE: Final = ScriptObject("Invalid Date", "Invalid Date", math.nan)

_TYPES: dict[type, str] = {str: "string", bool: "boolean", int: "number", float: "number", Undefined: "undefined"}


def type_of(value: Any) -> str:
    """JavaScript's `typeof`, so null and lists are objects."""
    return _TYPES.get(type(value), "object")


def is_nullish(value: Any) -> bool:
    return value is None or value is UNDEFINED


def truthy(value: Any) -> bool:
    if value:
        return bool(value == value)  # NaN is true in Python, and false in JavaScript
    return isinstance(value, (dict, list))


def is_index(key: str) -> bool:
    """Whether a key is the one spelling of a list position."""
    return key.isdigit() and key.isascii() and len(key) < 16 and (key[0] != "0" or key == "0")


def comes_first(key: str) -> bool:
    """Whether JavaScript lists this key ahead of all others, whenever it was added."""
    return is_index(key) and int(key) < 2**32 - 1


def keys(fields: dict[str, Any]) -> list[str]:
    """`Object.keys`: whole numbers come first, in rising order."""
    numbers = [key for key in fields if key.isdigit() and comes_first(key)]
    if not numbers:
        return list(fields)
    return list(dict.fromkeys([*sorted(numbers, key=int), *fields]))


def in_key_order(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields in the order of `keys`, which a dict loses when a whole number is added as a key after others."""
    return {key: fields[key] for key in keys(fields)} if any(map(str.isdigit, fields)) else fields


def without_dates(value: Any) -> Any:
    """The value with each `Date` in it as plain text. Parts that hold none are shared, not copied."""
    return replace_dates(value, str)


def replace_dates(value: Any, replace: Callable[[Date], Any]) -> Any:
    if not _living_dates:
        return value
    if isinstance(value, dict):
        changed = {key: new for key, old in value.items() if (new := replace_dates(old, replace)) is not old}
        return value | changed if changed else value
    if isinstance(value, list):
        elements = [replace_dates(element, replace) for element in value]
        return elements if any(map(is_not, elements, value)) else value
    return replace(value) if type(value) is Date else value
