"""Writes Python values as JSON. As in n8n's runner, one that JSON cannot hold becomes its `str()`.

Unlike there, NaN becomes null, and the values of numpy and pandas become the numbers, lists and nulls that they are.
"""

import gc
import json
import sys
from collections.abc import Callable
from itertools import chain
from typing import Any

import msgspec

_PLAIN = frozenset({dict, list, tuple, str, int, float, bool, type(None)})
_BATCH = 2000  # values that are checked while they are still in the processor's cache

_encoder = msgspec.json.Encoder()


class Pair(msgspec.Struct, gc=False):
    item: int


class PairedItem(msgspec.Struct, gc=False):
    """What per-item code returned for one item. It takes a fifth of the memory of the two dicts that it stands for."""

    json: Any
    pairedItem: Pair


def to_json(value: Any, unchecked: Any = None, default: Callable[[Any], Any] | None = None) -> bytes | bytearray:
    """msgspec is several times faster, but has its own spelling for dates, sets, bytes and more.

    `unchecked` holds the parts of `value` that could be of such types, if the caller knows that the rest are not.
    `default` takes the place of `json_value`.
    """
    encoded = bytearray()
    try:
        # First, because it stops at a cycle, in which the check would not. `encode` crashes at the memory limit.
        _encoder.encode_into(value, encoded)
        if _is_plain(value if unchecked is None else unchecked):
            return encoded
    except (TypeError, ValueError, OverflowError, RecursionError):
        pass
    del encoded
    default = default or json_value
    try:
        text = json.dumps(value, default=default, separators=(",", ":"))
    except TypeError:  # `default` is not asked about keys
        text = json.dumps(_with_json_keys(value), default=default, separators=(",", ":"))
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None), separators=(",", ":"))
    return text.encode()


def json_value(value: Any, otherwise: Callable[[Any], Any] = str) -> Any:
    """What stands in JSON for a value of a type that JSON lacks. It imports nothing that the code has not."""
    if type(value) is PairedItem:
        return {"json": value.json, "pairedItem": {"item": value.pairedItem.item}}
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        if value.dtype.kind in "mM":  # `tolist` would give these as a count of nanoseconds
            return numpy.where(numpy.isnat(value), None, value.astype(str)).tolist()
        if value.dtype.kind == "f" and value.dtype.itemsize != 8:  # a float32's 0.1 is not 0.10000000149011612
            value = value.astype(str).astype(float)
        return value.tolist()
    if pandas:
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
            return list(value)
        if isinstance(value, pandas.Series | pandas.DataFrame):
            return _table_value(value)
    return otherwise(value)


def _table_value(table: Any) -> Any:
    """A series is a list and a frame a list of rows. An index that is more than row numbers is data, and is kept."""
    has_labels = table.index.name is not None or table.index.dtype.kind != "i"
    if table.ndim == 1 and not has_labels:
        return list(table.array)
    if table.ndim == 1 and table.index.is_unique:
        return dict(zip(map(str, table.index), table.array, strict=True))
    rows = table.reset_index(allow_duplicates=True) if has_labels else table
    return rows.set_axis(list(map(str, rows.columns)), axis=1).to_dict("records")


def _with_json_keys(value: Any) -> Any:
    if type(value) is PairedItem:
        value = json_value(value)
    if isinstance(value, dict):
        return {_json_key(key): _with_json_keys(part) for key, part in value.items()}
    return list(map(_with_json_keys, value)) if isinstance(value, list | tuple) else value


def _json_key(key: Any) -> Any:
    return json_value(key) if type(key).__module__.partition(".")[0] in ("numpy", "pandas") else key


def _is_plain(value: Any) -> bool:
    """Check the types a level at a time, in C: the collector lists what containers hold."""
    waiting = [[[value]]]
    while waiting:
        holders = waiting.pop()
        held = gc.get_referents(*holders)
        kinds = set(map(type, held))
        if not kinds <= _PLAIN or (float in kinds and _has_float_key(holders, len(held))):
            return False
        if not kinds.isdisjoint((dict, list, tuple)):
            waiting += [held[start : start + _BATCH] for start in range(0, len(held), _BATCH)]
    return True


def _has_float_key(holders: list[Any], listed: int) -> bool:
    """As a key, a float's spelling is data. The collector lists a dict's keys only if some are not text."""
    dicts = list(filter(dict.__instancecheck__, holders))
    return listed > sum(map(len, dicts)) and float in map(type, chain.from_iterable(dicts))
