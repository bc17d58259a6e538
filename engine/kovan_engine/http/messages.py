"""A request as a workflow describes it, and the response or the failure that it gets."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from kovan_common.network.redirects import DEFAULT_REDIRECTS
from kovan_engine.errors import NodeError
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.text import charset_codec, stringify

BodyKind = Literal["json", "form", "multipart", "raw"]

DEFAULT_TIMEOUT_MS = 300_000
FORM = "application/x-www-form-urlencoded"

_MAX_QUOTED = 1000
_ERROR_NAMES = {"ECONNABORTED": "AxiosError", "ERR_FR_TOO_MANY_REDIRECTS": "Error [ERR_FR_TOO_MANY_REDIRECTS]"}


class Upload(NamedTuple):
    """A file in a multipart body."""

    content: bytes
    name: str | None = None
    mime_type: str | None = None


@dataclass(frozen=True, repr=False)
class ClientCertificate:
    """As PEM, and each may be empty. An `authority` takes the place of the host's."""

    certificate: bytes
    key: bytes
    passphrase: str
    authority: bytes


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
    digest: tuple[str, str] | None = None
    certificate: ClientCertificate | None = None
    packages: tuple[str, ...] = ()  # the integration packages for which it is made. Each hop must be allowed to them

    def header(self, name: str) -> Any:
        return next((value for key, value in self.headers.items() if key.lower() == name), None)

    def headers_without(self, *names: str) -> dict[str, Any]:
        return {key: value for key, value in self.headers.items() if key.lower() not in names}

    def suggest_header(self, name: str, value: str) -> None:
        if self.header(name) is None:
            self.headers[name] = value


@dataclass(slots=True, repr=False)
class Authentication:
    """What a credential adds to requests. It is added hop by hop, and only while they stay at `origin`."""

    origin: str
    headers: Mapping[str, Any] = field(default_factory=dict)
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Mapping[str, Any] = field(default_factory=dict)
    digest: tuple[str, str] | None = None  # user and password
    certificate: ClientCertificate | None = None
    token: Any = None  # what its maker needs to renew it
    expired_on: Container[float] = ()  # the statuses after which it is renewed
    secrets: tuple[str, ...] = ()
    rewritten: Request | None = None  # takes the place of the first request, at the same origin
    signature: Callable[[Request], str] | None = None  # makes the Authorization header from the rest of the request

    def sign(self, request: Request, *, redirected: bool) -> Request:
        if self.rewritten and not redirected:
            request = self.rewritten
        headers = request.headers_without(*map(str.lower, self.headers)) | dict(self.headers)
        signed = replace(request, headers=headers, digest=self.digest, certificate=self.certificate)
        if not redirected:  # a redirect's own URL says what its query is
            signed.query = request.query | dict(self.query)
        if self.body and (isinstance(request.body, dict) or (request.body is UNDEFINED and not redirected)):
            signed.body = {**(request.body if isinstance(request.body, dict) else {}), **self.body}
        if self.signature:
            signed.headers = signed.headers_without("authorization") | {"Authorization": self.signature(signed)}
        return signed


class Allowance:
    """The bytes of responses, after decompression, that one node run or one helper call may hold."""

    def __init__(self, limit_mib: int) -> None:
        self._limit_mib = limit_mib
        self._held = 0

    def take(self, size: int) -> None:
        if self._held + size > self._limit_mib << 20:
            raise NodeError(
                f"The responses are larger than the limit of {self._limit_mib} MiB",
                "Ask for less at a time, or ask the operator to raise KOVAN_HTTP_RESPONSE_MIB.",
            )
        self._held += size

    def give_back(self, size: int) -> None:
        self._held -= size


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
        try:
            text = self.content.decode(self.charset, "strict" if self.charset == "utf-8" else "replace")
        except UnicodeDecodeError:  # UTF-8 is assumed when no charset is named, and servers also name it wrongly
            from kovan_engine.model.charsets import likeliest_charset

            text = self.content.decode(charset_codec(likeliest_charset(self.content)) or "utf-8", "replace")
        return text.removeprefix("\ufeff")

    def json(self) -> Any:
        """The parsed body, or UNDEFINED if it is not JSON."""
        return parse_json(self.text())

    def json_or_text(self) -> Any:
        return text if (parsed := parse_json(text := self.text())) is UNDEFINED else parsed

    def in_full(self, **body: Any) -> dict[str, Any]:
        """n8n's full response, with the body under the given key if it has a value."""
        present = {key: value for key, value in body.items() if value is not UNDEFINED}
        return {**present, "headers": self.headers, "statusCode": self.status, "statusMessage": self.reason}


class RequestFailed(NodeError):
    """The server gave no answer, or one that is not a success. `code` is Node's, which workflows branch on.

    Its texts never hold the URL's path or query, since a credential may be in them.
    """

    def __init__(self, message: str, description: str | None, *, code: str, response: Response | None = None) -> None:
        status = response.status if response else None
        super().__init__(message, description, name="NodeApiError", httpCode=str(status or code))
        self.code = code
        self.response = response

    def as_json(self) -> dict[str, Any]:
        """The object that stands in `json.error`, or that user code catches."""
        status = {"status": self.response.status} if self.response else {}
        name = "AxiosError" if self.response else _ERROR_NAMES.get(self.code, "Error")
        return {"message": self.message, "name": name, "stack": f"{name}: {self.message}", "code": self.code, **status}


def bad_status(response: Response, message: str) -> RequestFailed:
    code = "ERR_BAD_REQUEST" if 400 <= response.status < 500 else "ERR_BAD_RESPONSE"
    return RequestFailed(message, response.text()[:_MAX_QUOTED] or response.reason, code=code, response=response)


def status_with_body(response: Response, body: Any) -> RequestFailed:
    """Workflows cut the body back out of this message, so it keeps n8n's form."""
    return bad_status(response, f"{response.status} - {stringify(body)}")
