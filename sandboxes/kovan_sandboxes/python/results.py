"""Writes Python values as n8n's runner does, which is `json.dumps(value, default=str)`, but with null for NaN."""

import gc
import json
from itertools import chain
from typing import Any

import msgspec

_PLAIN = frozenset({dict, list, tuple, str, int, float, bool, type(None)})
_BATCH = 2000  # values that are checked while they are still in the processor's cache

_encoder = msgspec.json.Encoder()


def to_json(value: Any) -> bytes | bytearray:
    """msgspec is several times faster, but has its own spelling for dates, sets, bytes and more."""
    encoded = bytearray()
    try:
        # First, because it stops at a cycle, in which the check would not. `encode` crashes at the memory limit.
        _encoder.encode_into(value, encoded)
        if _is_plain(value):
            return encoded
    except (TypeError, ValueError, OverflowError, RecursionError):
        pass
    del encoded
    text = json.dumps(value, default=str, separators=(",", ":"))
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None), separators=(",", ":"))
    return text.encode()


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
