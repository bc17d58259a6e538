"""Writes Python values as n8n's runner does, which is `json.dumps(value, default=str)`, but with null for NaN."""

import gc
import json
from itertools import chain
from typing import Any

from kovan_sandboxes import json_text

_PLAIN = frozenset({dict, list, tuple, str, int, float, bool, type(None)})


def to_json(value: Any) -> bytes:
    """msgspec is several times faster, but has its own spelling for dates, sets, bytes and more."""
    try:
        # First, because it stops at a cycle, in which the check would not.
        encoded = json_text.encode(value)
        if _is_plain(value):
            return encoded
    except (TypeError, ValueError, OverflowError, RecursionError):
        pass
    text = json.dumps(value, default=str, separators=(",", ":"))
    if "NaN" in text or "Infinity" in text:
        return json_text.encode(json.loads(text, parse_constant=lambda _: None))
    return text.encode()


def _is_plain(value: Any) -> bool:
    """Check the types level by level, in C: the collector lists what a container holds."""
    above: list[Any] = []
    level = [value]
    while level:
        kinds = set(map(type, level))
        if not kinds <= _PLAIN or (float in kinds and _has_float_key(above, len(level))):
            return False
        above, level = level, gc.get_referents(*level)
    return True


def _has_float_key(containers: list[Any], listed: int) -> bool:
    """As a key, a float's spelling is data. The collector lists a dict's keys only if some are not text."""
    dicts = list(filter(dict.__instancecheck__, containers))
    return listed > sum(map(len, dicts)) and float in map(type, chain.from_iterable(dicts))
