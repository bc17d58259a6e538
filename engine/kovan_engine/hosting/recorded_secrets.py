"""Finds and hides the secrets of an execution that is written as a test."""

import re
from collections.abc import Iterator
from typing import Any

from kovan_engine.hosting.redaction import Redaction
from kovan_engine.http.redaction import HIDDEN, SHORTEST_SECRET, SHORTEST_WITHIN_DATA, texts_in
from kovan_engine.model.items import Items

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LEAST_SECRET_NUMBER = 100_000  # a smaller one is also many a count or price
_SECRET_NAMES = (
    r"passw(or)?d|passphrase|secret|token|api[-_ ]?key|(private|access|secret)[-_ ]?key|authorization|cookie|signature"
)
_SECRET_FIELD = re.compile(
    rf"({_SECRET_NAMES}|jwt|credentials?|(^|[-_ ])(pwd|pass)|password[-_ ]?(confirm(ation)?|hash|\d))$", re.IGNORECASE
)
# Each form has one group, which is the secret.
_SECRET_IN_TEXT = re.compile(
    "|".join(
        (
            rf"(?<![^?&#;\s])[\w-]{{0,40}}(?:{_SECRET_NAMES})=([^\s&;\"'<>#]+)",
            r"(?:[?&](?:key|sig)=|\bBearer |\bAuthorization: Basic )([^\s&\"'<>#]{8,})",
            rf"\"[\w-]{{0,40}}(?:{_SECRET_NAMES})\": ?\"((?:[^\"\\\n]|\\.)+)",
            r"://[^\s/:@]{0,200}:([^\s/@]{1,200})@",
            r"PRIVATE KEY-----\s*([^-]{4,}?)\s*-----END",
        )
    ),
    re.IGNORECASE,
)


class Secrets:
    """Hides more than a record does, since a test is committed: also what has a telling name, and all its copies."""

    def __init__(self, values: list[Any], known: set[str]) -> None:
        """It looks for further secrets in `values`, and uses up that list."""
        found = {each for each in _secrets_in(values) if len(each) >= SHORTEST_SECRET}
        self._redaction = Redaction(known | found, by_policy=False)
        # `Redaction` leaves these within a text, where they could be part of any word.
        short = sorted((each for each in found if len(each) < SHORTEST_WITHIN_DATA), key=len, reverse=True)
        self._short = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, short)) or '(?!)'})(?![^\W_])")

    def items(self, items: Items) -> Items:
        [hidden] = self._redaction.ports([items])
        return [item | {"json": self._value(item["json"])} for item in hidden or ()]

    def text(self, text: str) -> str:
        return str(self._value(self._redaction.text(text)))

    def _value(self, value: Any) -> Any:
        """What `Redaction` has left: short secrets, and numbers."""
        if isinstance(value, str):
            return self._short.sub(HIDDEN, _SECRET_IN_TEXT.sub(_without_its_secret, value))
        if isinstance(value, list):
            return list(map(self._value, value))
        if isinstance(value, dict):
            return {
                key: HIDDEN
                if inner and type(inner) in (str, int) and _SECRET_FIELD.search(_name_of(key, value))
                else self._value(inner)
                for key, inner in value.items()
            }
        is_secret = type(value) is int and value >= _LEAST_SECRET_NUMBER and str(value) in self._redaction.secrets
        return HIDDEN if is_secret else value


def _secrets_in(due: list[Any]) -> Iterator[str]:
    while due:
        if isinstance(value := due.pop(), str):
            yield from (found[found.lastindex or 0] for found in _SECRET_IN_TEXT.finditer(value))
        elif isinstance(value, list):
            due += value
        elif isinstance(value, dict):
            due += value.values()
            for key, inner in value.items():
                yield from _secrets_named(_name_of(key, value), inner)


def _secrets_named(name: str, value: Any) -> Iterator[str]:
    if _SECRET_FIELD.search(name):
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str) or (type(each) is int and each >= _LEAST_SECRET_NUMBER):
                yield str(each)
    # A plural may be a count, as `total_tokens` is. And a token's object also holds its type and when it expires.
    if isinstance(value, dict | list) and _SECRET_FIELD.search(re.sub("(?<!s)s$", "", name)):
        texts = (each for each in texts_in(value) if len(each) >= SHORTEST_WITHIN_DATA)
        yield from (each for each in texts if not (each.isdecimal() or _DATE.match(each)))


def _name_of(key: str, fields: dict[str, Any]) -> str:
    """Headers and parameters are often listed as `{name: ..., value: ...}`."""
    name = fields.get("name", fields.get("key")) if key == "value" else key
    return name if isinstance(name, str) else key


def _without_its_secret(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return found.string[found.start() : start] + HIDDEN + found.string[end : found.end()]
