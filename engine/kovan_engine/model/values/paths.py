"""Paths such as `a.b[0]`, read and written as lodash does. A key that is literally the whole path wins.

Recorded items are shared, so a write changes only the object that it is given, which the caller must own, and copies
whatever it passes through on its way down.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.values.kinds import INVALID_DATE, UNDEFINED, ScriptObject, comes_first, in_key_order, is_index
from kovan_engine.model.values.text import code_units

# A path such as `ids.5551234567` asks for a list with that many gaps.
MAX_LIST_GAP = 10_000
MAX_STEPS = 200

_BRACKETS = re.compile(r"\[[^\[\]]*\]")
_STEP = re.compile(
    r"""\[(?P<number>-?[0-9]+(?:\.[0-9]+)?)\]
      | \["(?P<double>(?:[^"\\]|\\.)*)"\]
      | \['(?P<single>(?:[^'\\]|\\.)*)'\]
      | (?P<name>[^.\[\]]+)
      | (?P<blank>)(?=(?:\.|\[\])(?:\.|\[\]|\Z))""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(\\?)")
_UNWRITABLE = frozenset({"__proto__", "constructor", "prototype"})


@lru_cache(maxsize=4096)
def split_path(path: str) -> tuple[str, ...]:
    if "." not in path and not _BRACKETS.search(path):
        return (path,)
    steps = [""] if path.startswith(".") else []
    for found in _STEP.finditer(path):
        step = found[found.lastgroup or 0]
        steps.append(_ESCAPE.sub(r"\1", step) if found.lastgroup in ("double", "single") else step)
    return tuple(steps)


def is_plain_key(path: str) -> bool:
    """Whether writing this path is no more than setting one key, which goes last if it is new."""
    return split_path(path) == (path,) and path not in _UNWRITABLE and not is_index(path)


def member(value: Any, key: str) -> Any:
    """`value?.[key]`, for data alone: methods are not found."""
    if isinstance(value, dict):
        return value.get(key, UNDEFINED)
    if isinstance(value, str) and not isinstance(value, ScriptObject):
        value = code_units(value)
    elif not isinstance(value, list):
        return UNDEFINED
    if key == "length":
        return len(value)
    return value[int(key)] if is_index(key) and int(key) < len(value) else UNDEFINED


def get_path(fields: Any, path: str) -> Any:
    """The value at `path`, or `UNDEFINED`."""
    if isinstance(fields, dict) and path in fields:
        return fields[path]
    for step in split_path(path):
        fields = member(fields, step)
    return fields


def get_column(rows: Sequence[dict[str, Any]], path: str, *, literal: bool = False) -> list[Any]:
    """The value at `path` in each row. With `literal`, the path is one key, dots and all."""
    steps = (path,) if literal else split_path(path)
    column: Any = rows
    for step in steps:
        try:
            column = [value.get(step, UNDEFINED) for value in column]
        except AttributeError:
            column = [member(value, step) for value in column]
    if steps != (path,):
        return [
            row[path] if type(row) is dict and path in row else value for row, value in zip(rows, column, strict=True)
        ]
    return list(column)


def set_path(fields: dict[str, Any], path: str, value: Any) -> None:
    """Write `value`, making lists for numeric steps and replacing scalars in the way."""
    steps = (path,) if path in fields else split_path(path)
    if len(steps) > MAX_STEPS:
        raise NodeError(f"A field's name has over {MAX_STEPS} steps", "Turn dot notation off to use it as one key.")
    holder: Any = fields
    for position, step in enumerate(steps):
        if step in _UNWRITABLE:
            return
        if position + 1 == len(steps):
            set_key(holder, step, value)
            return
        inner = member(holder, step)
        inner = inner.copy() if isinstance(inner, (dict, list)) else [] if is_index(steps[position + 1]) else {}
        set_key(holder, step, inner)
        holder = inner


def set_key(holder: dict[str, Any] | list[Any], key: str, value: Any) -> None:
    """`holder[key] = value`, as JSON would show it. A new key that `comes_first` costs a pass over the others."""
    if value is INVALID_DATE:
        value = None
    if isinstance(holder, dict):
        if value is UNDEFINED:
            holder.pop(key, None)
        elif key.isdigit() and key not in holder and comes_first(key):
            fields = in_key_order(holder | {key: value})
            holder.clear()
            holder.update(fields)
        else:
            holder[key] = value
    elif is_index(key):
        gap = int(key) + 1 - len(holder)
        if gap > MAX_LIST_GAP:
            raise NodeError(
                f"The step {key} in a field's name would make a list of over {MAX_LIST_GAP:,} empty places. "
                "Put a letter before the number, or turn dot notation off."
            )
        holder.extend([None] * gap)
        holder[int(key)] = None if value is UNDEFINED else value


def unset_path(fields: dict[str, Any], path: str) -> None:
    """Remove what is at `path`, if anything is. In a list that leaves null."""
    if path in fields:
        del fields[path]
    elif get_path(fields, path) is not UNDEFINED:
        *parents, last = split_path(path)
        holder: Any = fields
        for step in parents:
            inner = member(holder, step)
            if not isinstance(inner, (dict, list)):
                return
            set_key(holder, step, inner := inner.copy())
            holder = inner
        set_key(holder, last, UNDEFINED)


def reader(*, literal: bool) -> Callable[[Any, str], Any]:
    """How a node reads its fields, given whether dot notation is off."""
    return member if literal else get_path


def writer(*, literal: bool) -> Callable[[dict[str, Any], str, Any], None]:
    return set_key if literal else set_path


def remove(fields: dict[str, Any], name: str, *, literal: bool) -> None:
    if literal:
        fields.pop(name, None)
    else:
        unset_path(fields, name)
