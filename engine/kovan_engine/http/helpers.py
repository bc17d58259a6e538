"""`helpers.httpRequest` and the older `helpers.request`. Their options come from user code."""

import re
from typing import Any

import msgspec

from kovan_common.network.redirects import DEFAULT_REDIRECTS
from kovan_engine.errors import NodeError
from kovan_engine.http import messages
from kovan_engine.http.client import HttpClient
from kovan_engine.http.messages import Request, RequestFailed, Response, Upload
from kovan_engine.http.urls import parse_url
from kovan_engine.http.wire import basic
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.text import to_text


class _Proxy(msgspec.Struct):
    host: str
    port: int | None = None
    protocol: str = "http"
    auth: dict[str, str] = {}


class _Options(msgspec.Struct, rename="camel", kw_only=True):
    """What both helpers take."""

    url: str = ""
    base_url: str = msgspec.field(name="baseURL", default="")
    method: str = "GET"
    headers: dict[str, Any] = {}
    qs: dict[str, Any] = {}
    body: Any = UNDEFINED
    json: Any = None
    auth: dict[str, Any] = {}
    timeout: float = 0
    max_redirects: int = DEFAULT_REDIRECTS
    proxy: str | _Proxy = ""


class _Current(_Options):
    encoding: str = "json"
    array_format: str = "indices"
    return_full_response: bool = False
    ignore_http_status_errors: bool | dict[str, Any] = False
    disable_follow_redirect: bool = False
    skip_ssl_certificate_validation: bool = False


class _Old(_Options):
    uri: str = ""
    encoding: str | None = "utf8"
    form: Any = None
    form_data: dict[str, Any] | None = None
    use_querystring: bool = False
    qs_stringify_options: dict[str, str] = {}
    resolve_with_full_response: bool = False
    simple: bool = True
    follow_redirect: bool = True
    follow_all_redirects: bool = False
    reject_unauthorized: bool = True


async def call_http_helper(client: HttpClient, name: str, params: list[Any]) -> Any:
    """Run the helper `name`. A JavaScript Buffer is `bytes` here. Raises `NodeError`."""
    given: dict[str, Any] = {}
    for argument in params[:2]:
        given |= argument if isinstance(argument, dict) else {"uri": argument} if argument else {}
    options = _checked(name, given)
    try:
        if isinstance(options, _Old):
            return _old_result(options, await client.send(_old_request(options)))
        return _current_result(options, await client.send(_current_request(options)))
    except RequestFailed as failure:
        details = failure.as_json()
        raise NodeError(details.pop("message"), failure.description, **details) from None


def request_of(name: str, given: dict[str, Any]) -> Request:
    """What the helper `name` sends for these options."""
    options = _checked(name, given)
    return _old_request(options) if isinstance(options, _Old) else _current_request(options)


def _checked(name: str, given: dict[str, Any]) -> _Old | _Current:
    given = {key: value for key, value in given.items() if value is not None or key == "encoding"}
    try:
        if name == "helpers.request":
            return msgspec.convert(given, _Old, strict=False)
        return msgspec.convert(given | {"encoding": given.get("encoding") or "json"}, _Current, strict=False)
    except msgspec.ValidationError as error:
        raise NodeError(f"An option of {name} is wrong: {error}") from None


def _current_request(options: _Current) -> Request:
    request = _common_request(options, options.url)
    request.array_format = options.array_format
    request.verify_tls = not options.skip_ssl_certificate_validation
    request.max_redirects *= not options.disable_follow_redirect
    request.suggest_header("accept", "application/json" if options.json else "application/json, text/plain, */*")
    if not isinstance(options.body, str | dict | list) or not options.body:
        request.body = UNDEFINED
    return request


def _current_result(options: _Current, response: Response) -> Any:
    ignored = options.ignore_http_status_errors
    if (
        response.status in ignored.get("except", ())
        if isinstance(ignored, dict)
        else not (ignored or response.succeeded)
    ):
        raise messages.bad_status(response, f"Request failed with status code {response.status}")
    body = _body(response, binary=options.encoding in ("arraybuffer", "stream"), parsed=options.encoding == "json")
    return response.in_full(body=_nested(body)) if options.return_full_response else body


def _old_request(options: _Old) -> Request:
    request = _common_request(options, options.url or options.uri)
    request.array_format = options.qs_stringify_options.get("arrayFormat", "indices")
    request.array_format = "repeat" if options.use_querystring else request.array_format
    request.verify_tls = options.reject_unauthorized
    request.max_redirects *= options.follow_all_redirects or (
        options.follow_redirect and request.method in ("GET", "HEAD")
    )
    request.suggest_header("accept", "application/json" if options.json is True else "*/*")
    if options.form_data is not None:
        request.body_kind = "multipart"
        request.body = {name: _form_field(value) for name, value in options.form_data.items()}
    elif isinstance(options.form, dict) and isinstance(options.body, dict):
        request.body = options.body | options.form
        request.suggest_header("content-type", "application/json")
    elif options.form is not None and not (options.body and isinstance(options.body, str | list)):
        request.body_kind, request.body = "form", options.form
    elif options.json is not False and options.body:
        request.suggest_header("content-type", "application/json")
    return request


def _old_result(options: _Old, response: Response) -> Any:
    body = _body(response, binary=options.encoding is None, parsed=bool(options.json))
    if options.simple and not response.succeeded:
        raise messages.status_with_body(response, response.text() if isinstance(body, bytes) else body)
    if options.resolve_with_full_response:
        return response.in_full(body=UNDEFINED if body == "" else _nested(body))
    return None if body == "" else body


def _common_request(options: _Options, url: str) -> Request:
    if options.base_url and not re.match(r"[a-zA-Z][\w+.-]*://", url):
        url = f"{options.base_url.rstrip('/')}/{url.lstrip('/')}" if url else options.base_url
    request = Request(
        url=url,
        method=options.method.upper(),
        headers=dict(options.headers),
        query=options.qs,
        body=options.body,
        max_redirects=max(options.max_redirects, 0),
        timeout_ms=options.timeout if options.timeout > 0 else messages.DEFAULT_TIMEOUT_MS,
        proxy=_proxy_url(options.proxy),
    )
    if auth := options.auth:
        user, password = auth.get("username") or auth.get("user"), auth.get("password") or auth.get("pass")
        if auth.get("sendImmediately") is False:
            request.digest = to_text(user or ""), to_text(password or "")
        else:
            value = f"Bearer {auth['bearer']}" if "bearer" in auth else basic(user, password)
            request.headers = request.headers_without("authorization") | {"Authorization": value}
    return request


def _proxy_url(proxy: str | _Proxy) -> str | None:
    if isinstance(proxy, str):
        return proxy or None
    url = parse_url(f"{proxy.protocol.rstrip(':')}://{proxy.host}{f':{proxy.port}' if proxy.port else ''}")
    if user := proxy.auth.get("username"):
        url = url.with_user(user).with_password(proxy.auth.get("password"))
    return str(url)


def _form_field(value: Any) -> Any:
    if not isinstance(value, dict) or not isinstance(value.get("value"), str):
        return value
    details = value["options"] if isinstance(value.get("options"), dict) else {}
    return Upload(value["value"].encode(errors="replace"), details.get("filename"), details.get("contentType"))


def _body(response: Response, *, binary: bool, parsed: bool) -> Any:
    return response.content if binary else response.json_or_text() if parsed else response.text()


def _nested(body: Any) -> Any:
    """Bytes reach the code as a Buffer only as a whole result. Inside an object they take a Buffer's JSON form."""
    return {"type": "Buffer", "data": list(body)} if isinstance(body, bytes) else body
