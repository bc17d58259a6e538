"""A request as a workflow describes it, and the response that it gets."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.literals import parse_json

BodyKind = Literal["json", "form", "multipart", "raw"]

DEFAULT_REDIRECTS = 21
DEFAULT_TIMEOUT_MS = 300_000
FORM = "application/x-www-form-urlencoded"


class Upload(NamedTuple):
    """A file in a multipart body."""

    content: bytes
    name: str | None = None
    mime_type: str | None = None


@dataclass(slots=True, kw_only=True)
class Request:
    url: str
    method: str = "GET"
    headers: dict[str, Any] = field(default_factory=dict)
    query: dict[str, Any] = field(default_factory=dict)
    array_format: str = "indices"
    # A JSON value, text or bytes. In a multipart body, a field that is a list is repeated.
    body: Any = UNDEFINED
    body_kind: BodyKind = "json"
    max_redirects: int = DEFAULT_REDIRECTS
    timeout_ms: float = DEFAULT_TIMEOUT_MS
    verify_tls: bool = True
    proxy: str | None = None

    def header(self, name: str) -> Any:
        return next((value for key, value in self.headers.items() if key.lower() == name), None)

    def headers_without(self, *names: str) -> dict[str, Any]:
        return {key: value for key, value in self.headers.items() if key.lower() not in names}

    def suggest_header(self, name: str, value: str) -> None:
        if self.header(name) is None:
            self.headers[name] = value


@dataclass(slots=True)
class Response:
    status: int
    reason: str
    headers: dict[str, Any]
    content: bytes
    charset: str = "utf-8"
    file_name: str = ""  # as the server gives it, or else the URL's path
    url: str = ""  # after redirects, and without the login and query, which may hold a credential

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    @property
    def content_type(self) -> str:
        return str(self.headers.get("content-type", ""))

    def text(self) -> str:
        return self.content.decode(self.charset, "replace").removeprefix("\ufeff")

    def json(self) -> Any:
        """The parsed body, or UNDEFINED if it is not JSON."""
        return parse_json(self.text())

    def json_or_text(self) -> Any:
        return self.text() if (parsed := self.json()) is UNDEFINED else parsed

    def in_full(self, **body: Any) -> dict[str, Any]:
        """n8n's full response, with the body under the given key if it has a value."""
        present = {key: value for key, value in body.items() if value is not UNDEFINED}
        return {**present, "headers": self.headers, "statusCode": self.status, "statusMessage": self.reason}
