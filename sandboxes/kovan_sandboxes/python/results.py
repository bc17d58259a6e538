"""Writes Python values as n8n's runner does, which is `json.dumps(value, default=str)`, but with null for NaN."""

import gc
import json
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
    level = [value]
    while level:
        if not _PLAIN.issuperset(map(type, level)):
            return False
        level = gc.get_referents(*level)
    return True
