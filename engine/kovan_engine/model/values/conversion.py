"""Conversion to the type that a field or a condition declares."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.values.kinds import UNDEFINED, ScriptObject, is_nullish, type_of
from kovan_engine.model.values.literals import parse_json, parse_object_literal
from kovan_engine.model.values.numbers import to_number
from kovan_engine.model.values.text import stringify, to_text, trim


class ConversionError(NodeError):
    """A value does not fit its declared type. The wording is n8n's, since it reaches output data."""

    def __init__(self, name: str, kind: str, value: Any) -> None:
        self.name, self.kind, self.value = name, kind, value
        super().__init__(f"'{name}' expects a {kind} but we got {describe(value)}")


def describe(value: Any) -> str:
    if value is not None and type_of(value) == "object":
        return "array" if isinstance(value, list) else "object"
    return f"'{to_text(value)}'"


def convert(value: Any, kind: str, *, name: str = "", strict: bool = False, zone: tzinfo | None = None) -> Any:
    """Convert to `string`, `number`, `boolean`, `array`, `object` or `dateTime`, or raise `ConversionError`.

    Null and undefined pass, as does anything for another kind. `strict` wants the type itself, except for dates,
    which come back as milliseconds and are read in `zone` if they name none.
    """
    if is_nullish(value):
        return value
    if kind == "dateTime":
        from kovan_engine.model.values.dates import parse_date

        moment = parse_date(value, zone)
        converted = UNDEFINED if moment is None else moment
    elif kind not in _CONVERTERS:
        return value
    elif strict and not (isinstance(value, list) if kind == "array" else type_of(value) == kind):
        converted = UNDEFINED
    else:
        converted = _CONVERTERS[kind](value)
    if converted is UNDEFINED:
        raise ConversionError(name, kind, value)
    return converted


def as_string(value: Any) -> str:
    """Objects, lists and null as JSON; anything else by `String()`."""
    return stringify(value) if type_of(value) == "object" else to_text(value)


def _as_number(value: Any) -> Any:
    number = to_number(value)
    return number if number == number else UNDEFINED


def _as_boolean(value: Any) -> Any:
    if type(value) is str:
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        if not trim(value):
            return UNDEFINED
    number = to_number(value)
    return bool(number) if number in (0, 1) else UNDEFINED


def _as_array(value: Any) -> Any:
    if isinstance(value, list):
        return value
    text = to_text(value)
    parsed = parse_json(text)
    if parsed is UNDEFINED:
        parsed = parse_json(text.replace("'", '"'))
    return parsed if isinstance(parsed, list) else UNDEFINED


def _as_object(value: Any) -> Any:
    if isinstance(value, (dict, ScriptObject)):
        return value
    text = to_text(value)
    parsed = parse_json(text)
    if parsed is UNDEFINED:
        return parse_object_literal(text)
    return parsed if parsed is None or isinstance(parsed, dict) else UNDEFINED


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "string": as_string,
    "number": _as_number,
    "boolean": _as_boolean,
    "array": _as_array,
    "object": _as_object,
}
