"""A request's body as bytes."""

from collections.abc import Mapping
from typing import Any

from aiohttp import MultipartWriter
from aiohttp.payload import BytesPayload

from kovan_engine.errors import NodeError
from kovan_engine.http.messages import FORM, Request, Upload
from kovan_engine.http.urls import query_string
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.text import stringify, to_text

_JSON = "application/json"


async def encode_body(request: Request) -> tuple[bytes | None, str | None]:
    """The body and its content type. A type that the workflow sets decides how an object is written."""
    body, declared = request.body, request.header("content-type")
    declared = None if declared is None else to_text(declared)
    if body is UNDEFINED or body is None:
        return None, declared
    if isinstance(body, dict):
        if request.body_kind == "multipart" or "multipart/form-data" in (declared or ""):
            return await _multipart(body)
        if request.body_kind == "form" or declared == FORM:
            return query_string(body, "repeat" if request.array_format == "repeat" else "indices").encode(), FORM
    if isinstance(body, bytes):
        return body, declared or FORM
    if not isinstance(body, str):
        return _utf8(stringify(body)), declared or _JSON
    if body and _JSON in (declared or ""):
        body = stringify(body) if parse_json(body) is UNDEFINED else body.strip()
    return _utf8(body), FORM if declared is None else declared


async def _multipart(fields: Mapping[str, Any]) -> tuple[bytes, str]:
    writer = MultipartWriter("form-data")
    for name, given in fields.items():
        for value in given if isinstance(given, list) else [given]:
            if value is None or value is UNDEFINED or isinstance(value, dict | list):
                raise NodeError(f"The form field '{name}' is not text", "Give it text, a number or a file.")
            upload = Upload(value) if isinstance(value, bytes) else value
            is_file = isinstance(upload, Upload)
            part = BytesPayload(upload.content if is_file else _utf8(to_text(value)), content_type=_type_of(upload))
            if not is_file:
                del part.headers["Content-Type"]
            file_name = {"filename": _one_line(upload.name)} if is_file and upload.name else {}
            part.set_content_disposition("form-data", quote_fields=False, name=_one_line(name), **file_name)
            writer.append_payload(part)
    return await writer.as_bytes(), writer.content_type


def _type_of(value: Any) -> str:
    return _one_line((isinstance(value, Upload) and value.mime_type) or "application/octet-stream")


def _one_line(text: str) -> str:
    return text.replace("\r", "%0D").replace("\n", "%0A")


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")
