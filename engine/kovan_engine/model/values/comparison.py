"""Equality and order."""

from collections.abc import Hashable
from typing import Any

from kovan_engine.model.values.kinds import ScriptObject
from kovan_engine.model.values.numbers import to_number
from kovan_engine.model.values.text import code_units, to_text


def strict_equal(left: Any, right: Any) -> bool:
    """`===`, for values that come from separate expressions: no two objects are the same one."""
    if isinstance(left, (dict, list, ScriptObject)) or isinstance(right, ScriptObject):
        return False
    return bool(left == right) and (type(left) is bool) == (type(right) is bool)


def deep_equal(left: Any, right: Any) -> bool:
    """lodash's `isEqual`: key order does not count, and NaN equals itself."""
    return equality_key(left) == equality_key(right)


def equality_key(value: Any) -> Hashable:
    """A key that two values share exactly when they are deeply equal, for matching through a dict."""
    kind = type(value)
    if kind is str or kind is int:
        return value  # type: ignore[no-any-return]
    if kind is dict:
        return frozenset([(key, equality_key(inner)) for key, inner in value.items()])
    if kind is list:
        return (list, *map(equality_key, value))
    if kind is float:
        return value if value == value else (float,)
    return kind.__name__, value


def less(left: Any, right: Any) -> bool:
    """`left < right`. For `>`, swap the sides."""
    left, right = _comparable(left, right)
    return bool(left < right)


def less_or_equal(left: Any, right: Any) -> bool:
    """`left <= right`. For `>=`, swap the sides."""
    left, right = _comparable(left, right)
    return bool(left <= right)


def _comparable(left: Any, right: Any) -> tuple[Any, Any]:
    left, right = _primitive(left), _primitive(right)
    if type(left) is str and type(right) is str:
        return code_units(left), code_units(right)
    return to_number(left), to_number(right)


def _primitive(value: Any) -> Any:
    if isinstance(value, ScriptObject):
        return value.number
    return to_text(value) if isinstance(value, (dict, list)) else value
