"""Dot access to plain dicts and lists. Rewritten code calls these in place of `value.name`."""

from functools import partial
from typing import Any

_DICT_ATTRIBUTES = frozenset(dir(dict))
_NO_DEFAULT: Any = object()


def read_field(value: Any, name: str) -> Any:
    """As under Pyodide, a method beats a key: `row.items` is the method, and `row["items"]` the field."""
    kind = type(value)
    if kind is dict and name in value and name not in _DICT_ATTRIBUTES:
        return value[name]
    if kind is list and name == "length":
        return len(value)
    if name == "to_py" and kind in (dict, list):
        return partial(_copied, value)
    return getattr(value, name)


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copied(part) for key, part in value.items()}
    return [_copied(part) for part in value] if type(value) is list else value


def writable_fields(value: Any) -> Any:
    return _Fields(value) if type(value) is dict else value


def write_field(new: Any, value: Any, name: str) -> None:
    """`value.name = new`, with the arguments in the order in which Python evaluates them."""
    if type(value) is dict:
        value[name] = new
    else:
        setattr(value, name, new)


class _Fields:
    __slots__ = ("_dict",)

    def __init__(self, entries: dict[str, Any]) -> None:
        _set_entries(self, entries)

    def __getattribute__(self, name: str) -> Any:
        return read_field(_get_entries(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        _get_entries(self)[name] = value

    # The restricted dialect writes items through the same guard as attributes.
    __setitem__ = __setattr__

    def __getitem__(self, key: Any) -> Any:
        return _get_entries(self)[key]

    def __delitem__(self, key: Any) -> None:
        del _get_entries(self)[key]

    def __delattr__(self, name: str) -> None:
        if _get_entries(self).pop(name, _NO_DEFAULT) is _NO_DEFAULT:
            raise AttributeError(name)


_get_entries, _set_entries = vars(_Fields)["_dict"].__get__, vars(_Fields)["_dict"].__set__


def _getattr(value: Any, name: str, default: Any = _NO_DEFAULT, /) -> Any:
    try:
        return read_field(value, name)
    except AttributeError:
        if default is _NO_DEFAULT:
            raise
        return default


def _hasattr(value: Any, name: str, /) -> bool:
    missing = object()
    return _getattr(value, name, missing) is not missing


# For code of the Pyodide era alone. In other code, `hasattr({"a": 1}, "a")` stays false.
ATTRIBUTE_BUILTINS = {
    "getattr": _getattr,
    "hasattr": _hasattr,
    "setattr": lambda value, name, new: setattr(writable_fields(value), name, new),
    "delattr": lambda value, name: delattr(writable_fields(value), name),
}
