"""The rules of `$execution.customData`."""

import re
from typing import Any

from kovan_common.view.errors import ViewError

_KEY = re.compile(r"[A-Za-z0-9_]+")
_MOST_KEYS = 10
_KEY_LENGTH = 50
_VALUE_LENGTH = 512


def set_custom_data(entries: dict[str, str], key: Any, value: Any, *, strict: bool) -> None:
    """Store one entry. Bad input raises if `strict` (a manual run), and is otherwise ignored, as in n8n."""
    problem = None
    if not isinstance(key, str) or not _KEY.fullmatch(key):
        problem = f"The custom data key {key!r} may hold only letters, digits and _"
    elif isinstance(value, bool) or not isinstance(value, str | int | float):
        problem = f"The custom data value of '{key}' must be a string or a number"
    elif (key := key[:_KEY_LENGTH]) in entries or len(entries) < _MOST_KEYS:
        whole = isinstance(value, float) and value.is_integer()
        entries[key] = str(int(value) if whole else value)[:_VALUE_LENGTH]
    if problem and strict:
        raise ViewError(problem)
