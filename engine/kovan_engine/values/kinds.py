"""The values that JSON lacks and JavaScript has.

Items hold JSON values, plus NaN, the infinities and `ScriptObject`s, all of which JSON can write. `UNDEFINED` is
only ever a whole result: inside an object it is an absent key, and inside a list it is null.
"""

import enum
from typing import Any, Final, Self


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


class DateTime(ScriptObject):
    """A Luxon `DateTime`. It becomes plain text as soon as it is part of an object."""


class Duration(ScriptObject):
    """A Luxon `Duration`."""


_TYPES: dict[type, str] = {str: "string", bool: "boolean", int: "number", float: "number", Undefined: "undefined"}


def type_of(value: Any) -> str:
    """JavaScript's `typeof`, so null and lists are objects."""
    return _TYPES.get(type(value), "object")


def is_nullish(value: Any) -> bool:
    return value is None or value is UNDEFINED


def truthy(value: Any) -> bool:
    if value:
        return bool(value == value)  # NaN
    return isinstance(value, (dict, list))


def is_index(key: str) -> bool:
    """Whether a key is the one spelling of a list position."""
    return key.isdigit() and key.isascii() and len(key) < 16 and (key[0] != "0" or key == "0")


def keys(fields: dict[str, Any]) -> list[str]:
    """`Object.keys`: whole numbers come first, in rising order."""
    numbers = [key for key in fields if is_index(key) and int(key) < 2**32 - 1]
    if not numbers:
        return list(fields)
    return list(dict.fromkeys([*sorted(numbers, key=int), *fields]))


def without_objects(value: Any) -> Any:
    """The value with each `ScriptObject` in it as plain text. Parts that hold none are shared, not copied."""
    if isinstance(value, dict):
        changed = {key: new for key, old in value.items() if (new := without_objects(old)) is not old}
        return value | changed if changed else value
    if isinstance(value, list):
        elements = [without_objects(element) for element in value]
        return elements if any(new is not old for new, old in zip(elements, value, strict=True)) else value
    return str(value) if isinstance(value, ScriptObject) else value
