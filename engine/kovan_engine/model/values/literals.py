"""Reading JSON, and the text of a JavaScript object, without running anything."""

import re
from typing import Any

import msgspec

from kovan_common import json_text
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.numbers import is_number, to_number, whole
from kovan_engine.model.values.text import SAFE_INTEGER, number_text, stringify

_TOKEN = re.compile(
    r"""(?P<blank>\s+|//.*|/\*(?s:.*?)\*/)
      | (?P<string>"(?>[^"\\\n]|\\(?s:.))*+"|'(?>[^'\\\n]|\\(?s:.))*+')
      | (?P<number>[+-]?\.?[0-9](?>[eE][+-]|[\w.])*+)
      | (?P<name>[\w$]++)
      | (?P<mark>[\[\]{}:,])
      | (?P<other>.)""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{(10[0-9a-fA-F]{4}|[0-9a-fA-F]{1,5})\}|(.))", re.S)
_LONG_NUMBER = re.compile(r"[0-9]{16}")
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "0": "\0", "\n": ""}


def parse_json(text: str, *, exact: bool = False) -> Any:
    """`JSON.parse`, giving `UNDEFINED` for text that is not JSON.

    With `exact`, a long integer keeps its digits. The result is then fit to be written out again, and not for an item.
    """
    try:
        value = json_text.decode(text.encode(errors="backslashreplace"))
        return _rounded(value, exact) if _LONG_NUMBER.search(text) else value
    except (msgspec.DecodeError, RecursionError):
        return UNDEFINED


def _rounded(value: Any, exact: bool) -> Any:
    """JavaScript keeps only the first 15 to 17 digits of a number."""
    if isinstance(value, dict):
        return {key: _rounded(inner, exact) for key, inner in value.items()}
    if isinstance(value, list):
        return [_rounded(inner, exact) for inner in value]
    if exact and type(value) is int and abs(value) > SAFE_INTEGER:
        return msgspec.Raw(str(value))
    return whole(value) if is_number(value) else value


def parse_object_literal(text: str) -> Any:
    """Read an object with bare keys, single quotes, comments or trailing commas; `UNDEFINED` if it is none.

    A bare word stands for its own name, as it does in n8n.
    """
    tokens = []
    for found in _TOKEN.finditer(text):
        if found.lastgroup == "other":
            return UNDEFINED
        if found.lastgroup != "blank":
            tokens.append((found.lastgroup, found[0]))
    following = [token for _, token in tokens[1:]] + [""]
    value = parse_json(" ".join(_as_json(kind, token, after) for (kind, token), after in zip(tokens, following)))  # noqa: B905
    return value if isinstance(value, dict) else UNDEFINED


def _as_json(kind: str | None, token: str, following: str) -> str:
    if kind == "string":
        return stringify(_ESCAPE.sub(_unescape, token[1:-1]))
    if kind == "number":
        token = number_text(to_number(token))
        return f'"{token}"' if following == ":" else token
    if kind == "name":
        return token if token in ("true", "false", "null") and following != ":" else stringify(token)
    return "" if token == "," and following in ("]", "}") else token


def _unescape(found: re.Match[str]) -> str:
    if found[4] is None:
        return chr(int(found[1] or found[2] or found[3], 16))
    return _ESCAPED.get(found[4], found[4])
