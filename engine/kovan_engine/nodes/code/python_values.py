"""n8n holds a Python node's result as JavaScript values, and later nodes see the difference."""

import re
from typing import Any

from kovan_common import json_text
from kovan_engine.model.values.kinds import keys
from kovan_engine.model.values.numbers import whole
from kovan_engine.model.values.text import SAFE_INTEGER, as_double

# A whole float, an integer too long for a double, or a key that is a number. Most results hold none.
_MAY_DIFFER = re.compile(rb'\.0[,\]}]|[0-9](?:[0-9]{15}|":)')


def as_javascript(result: Any) -> Any:
    return _converted(result) if _MAY_DIFFER.search(json_text.encode(result)) else result


def _converted(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: _converted(value[key]) for key in keys(value)}
    if kind is list:
        return [_converted(element) for element in value]
    if kind is float or (kind is int and abs(value) > SAFE_INTEGER):
        return whole(as_double(value))
    return value
