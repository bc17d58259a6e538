"""The requests that a test describes, and the replies that it has ready for them."""

import re
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, unquote

from kovan.testing.matching import check_matchers, differences, is_matcher
from kovan.testing.places import Place, spelled
from kovan_common import json_text
from kovan_engine.model.values.text import to_text

FAILURES = {
    "ECONNREFUSED": "connect ECONNREFUSED {host}:{port}",
    "ECONNRESET": "socket hang up",
    "ENOTFOUND": "getaddrinfo ENOTFOUND {host}",
    "ECONNABORTED": "timeout of {timeout_ms}ms exceeded",
}
_PARTS = ("query", "headers", "body")
_REQUEST_LINE = re.compile(r"(?:([A-Za-z]+|\*)\s+)?((?:https?://|\*)[^?]*)(?:\?(.*))?", re.DOTALL)
# A request's host is in lower case, and has its port only if that is unusual.
_ORIGIN = re.compile(r"^https?://[^/*]*")
_USUAL_PORT = re.compile(r"(http:.*):80$|(https:.*):443$")


@dataclass(frozen=True)
class Sent:
    """A request as it would have gone on the wire."""

    method: str
    url: str  # without the query
    query: dict[str, Any]
    headers: dict[str, str]
    body: Any
    is_form: bool = False

    def __str__(self) -> str:
        query = "&".join(f"{name}={value}" for name, value in self.query.items())
        return f"{self.method} {self.url}{'?' if query else ''}{query}"


class RequestPattern:
    """`request: POST https://host/path/*`, and any of `query`, `headers` and `body`."""

    def __init__(self, place: Place, *other_keys: str) -> None:
        self.place = place
        self.parts = (
            {"request": place} if isinstance(place.value, str) else place.fields("request", *_PARTS, *other_keys)
        )
        line = self.parts.get("request", place)
        if not (isinstance(line.value, str) and (found := _REQUEST_LINE.fullmatch(line.value.strip()))):
            raise line.must_be("a request, as in `request: GET https://example.com/users/*`")
        self.line, self._method = found[0], (found[1] or "*").upper()
        url = unquote(found[2]) + ("/" if re.fullmatch(r"\w+://[^/]*[^/*]", found[2]) else "")
        self._url = _wildcards(_ORIGIN.sub(lambda origin: _USUAL_PORT.sub(r"\1\2", origin[0].lower()), url))
        self._query = [(name, _wildcards(value)) for name, value in parse_qsl(found[3] or "", keep_blank_values=True)]
        for name in self.parts.keys() & _PARTS:
            check_matchers(self.parts[name])

    def fits_line(self, sent: Sent) -> bool:
        def has(name: str, value: re.Pattern[str]) -> bool:
            given = sent.query.get(name, [])
            return any(map(value.fullmatch, given if isinstance(given, list) else [given]))

        is_there = self._method in ("*", sent.method) and self._url.fullmatch(unquote(sent.url))
        return bool(is_there) and all(has(*each) for each in self._query)

    def wanted(self, sent: Sent) -> dict[str, Any]:
        """What its other parts must be. Queries, headers and forms hold only text, so `page: 2` means "2" there."""
        wanted = {name: self.parts[name].value for name in _PARTS if name in self.parts}
        for name in wanted.keys() & ({"query", "body"} if sent.is_form else {"query"}):
            wanted[name] = as_texts(wanted[name])
        return wanted | ({"headers": some_headers(self.parts["headers"])} if "headers" in wanted else {})

    def mismatch(self, sent: Sent) -> str | None:
        """The first way in which its other parts do not fit. They may have more than the pattern names."""
        found = next(differences(self.wanted(sent), vars(sent), partly=True), None)
        return found and f"{spelled(found.steps)}: {found.message}"

    def fits(self, sent: Sent) -> bool:
        return self.fits_line(sent) and not self.mismatch(sent)


@dataclass(frozen=True)
class MockReply:
    status: int = 200
    headers: dict[str, Any] = field(default_factory=dict)
    content: bytes = b""
    failure: str | None = None  # a key of `FAILURES`

    @property
    def reason(self) -> str:
        return next((each.phrase for each in HTTPStatus if each == self.status), "")


class Mock(RequestPattern):
    def __init__(self, place: Place, *, is_shared: bool) -> None:
        super().__init__(place, "reply", "replies")
        self.is_shared = is_shared  # by all tests of a file, so that not each must use it
        if "reply" in self.parts and "replies" in self.parts:
            raise self.parts["replies"].invalid("A mock has both `reply` and `replies`. Remove one.")
        given = self.parts.get("replies") or self.parts.get("reply")
        # The last answers all later requests too.
        self.replies = [_read_reply(each) for each in (given.one_or_more() if given else ())] or [MockReply()]


def _read_reply(place: Place) -> MockReply:
    parts = place.fields("status", "headers", "body", "file", "error")
    if len(given := parts.keys() & {"body", "file", "error"}) > 1:
        raise place.invalid(f"A reply has {' and '.join(sorted(given))}. Keep one of them.")
    if "error" in parts:
        failure = parts["error"].choice(*FAILURES, "timeout")
        return MockReply(failure="ECONNABORTED" if failure == "timeout" else failure)
    content, kind = b"", None
    if "file" in parts:
        from kovan_engine.model.file_types import describe

        content = parts["file"].file_content()
        kind = describe(content, parts["file"].text(), None)["mimeType"]
    elif "body" in parts and isinstance(text := parts["body"].value, str):
        content, kind = text.encode(), "text/plain; charset=utf-8"
    elif "body" in parts:
        content, kind = json_text.encode(parts["body"].value), "application/json"
    headers: dict[str, Any] = {"content-type": kind} if kind else {}
    for name, value in parts["headers"].named().items() if "headers" in parts else ():
        headers[name.lower()] = [each.text() for each in value.one_or_more()]
    return MockReply(int(parts["status"].number(100, 999)) if "status" in parts else 200, headers, content)


def some_headers(place: Place) -> dict[str, Any]:
    """A matcher for headers that include these, in any letter case."""
    if is_matcher(place.value):
        return dict(place.value)
    return {"$has": {name.lower(): as_texts(value) for name, value in place.mapping().items()}}


def as_texts(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: inner if key == "$count" else as_texts(inner) for key, inner in value.items()}
    return list(map(as_texts, value)) if isinstance(value, list) else "" if value is None else to_text(value)


def _wildcards(text: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, text.split("*"))), re.DOTALL)
