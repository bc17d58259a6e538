"""Turns a request into what a test can compare, and a mock's reply into a response."""

from collections.abc import Callable, Iterable
from email.message import Message
from typing import Any
from urllib.parse import parse_qsl

from yarl import URL

from kovan.testing.mocks import FAILURES, MockReply, Sent
from kovan_common.network.connections import NetworkRules
from kovan_engine.http.messages import FORM, Allowance, Request, RequestFailed, Response, Upload
from kovan_engine.http.transport import Transport
from kovan_engine.http.wire import decode_headers, download_name, encode_request
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.text import charset_codec, to_text


class MockedTransport(Transport):
    def __init__(self, reply_to: Callable[[Sent], MockReply]) -> None:
        super().__init__(NetworkRules())
        self._reply_to = reply_to

    async def exchange(self, request: Request, url: URL, allowance: Allowance) -> Response:
        address = f"{url.origin()}{url.raw_path}"
        lines, content = await encode_request(request)
        sent_headers = _headers(lines)
        body, is_form = _body(request, content, sent_headers.get("content-type", ""))
        reply = self._reply_to(Sent(request.method, address, _fields(url.query.items()), sent_headers, body, is_form))
        if reply.failure:
            message = FAILURES[reply.failure].format(
                host=url.host, port=url.port, timeout_ms=to_text(request.timeout_ms)
            )
            raise RequestFailed(message, "The test's mock says so.", code=reply.failure)
        allowance.take(len(reply.content))
        headers = _headers(
            (name, each)
            for name, value in reply.headers.items()
            for each in (value if isinstance(value, list) else [value])
        )
        parsed = Message()
        parsed["content-type"] = headers.get("content-type", "")
        charset = charset_codec(parsed.get_content_charset("")) or "utf-8"
        file_name = download_name(headers.get("content-disposition", "")) or url.raw_path[1:]
        return Response(reply.status, reply.reason, headers, reply.content, charset, file_name, address)


def _headers(lines: Iterable[tuple[str, str]]) -> dict[str, Any]:
    return decode_headers((name.encode(errors="replace"), value.encode(errors="replace")) for name, value in lines)


def _body(request: Request, content: bytes | None, kind: str) -> tuple[Any, bool]:
    """And whether it is a form."""
    if content is None:
        return None, False
    if kind.startswith("multipart/") and isinstance(request.body, dict):
        return {name: _form_part(value) for name, value in request.body.items()}, True
    text = content.decode(errors="replace")
    if kind.startswith(FORM) and isinstance(request.body, dict):
        return _fields(parse_qsl(text, keep_blank_values=True)), True
    return (parsed if "json" in kind and (parsed := parse_json(text)) is not UNDEFINED else text), False


def _form_part(value: Any) -> Any:
    if isinstance(value, bytes | Upload):
        file = Upload(value) if isinstance(value, bytes) else value
        return {"fileName": file.name, "mimeType": file.mime_type, "text": file.content.decode(errors="replace")}
    return list(map(_form_part, value)) if isinstance(value, list) else to_text(value)


def _fields(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A repeated name has a list."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: texts if texts[1:] else texts[0] for name, texts in values.items()}
