"""Between a workflow's values and the wire: a request's headers and body, and a response's headers."""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from aiohttp import MultipartWriter
from aiohttp.payload import BytesPayload

from kovan_engine.errors import NodeError
from kovan_engine.http.messages import FORM, Request, Upload
from kovan_engine.http.urls import query_string
from kovan_engine.model.values.kinds import UNDEFINED, is_nullish
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.text import charset_codec, stringify, to_text

_JSON = "application/json"
# These are set from the body, whatever the workflow says: a wrong length could smuggle in a second request.
_OWN_HEADERS = ("content-type", "content-length", "transfer-encoding")
# What comes along unseen with a pasted value: control characters but the tab, and spaces of no width.
_INVISIBLE = re.compile("[\x00-\x08\x0a-\x1f\x7f\u200b\u2060\ufeff]")
_FILE_NAME = re.compile(r'(?:^|;)\s*filename(\*?)\s*=\s*(?:"((?>[^"\\]|\\.)*+)"|([^;]*))', re.IGNORECASE)


async def encode_request(request: Request) -> tuple[list[tuple[str, str]], bytes | None]:
    body, content_type = await _body(request)
    headers = [
        (name.strip(), _INVISIBLE.sub("", to_text(value)).strip())
        for name, given in {**request.headers_without(*_OWN_HEADERS), "Content-Type": content_type}.items()
        for value in (given if isinstance(given, list) else [given])
        if not is_nullish(value)
    ]
    return headers, body


def basic(user: Any, password: Any) -> str:
    return "Basic " + b64encode(f"{to_text(user or '')}:{to_text(password or '')}".encode(errors="replace")).decode()


def decode_headers(lines: Iterable[tuple[bytes, bytes]]) -> dict[str, Any]:
    """As Node gives them: names in lower case, and a repeated header joined, except for the list of cookies."""
    values: dict[str, list[str]] = {}
    for name, value in lines:
        try:
            text = value.decode()
        except UnicodeDecodeError:
            text = value.decode("latin-1")
        values.setdefault(name.decode("latin-1").lower(), []).append(text)
    values.pop("content-encoding", None)  # the body has been decompressed
    return {name: texts if name == "set-cookie" else ", ".join(texts) for name, texts in values.items()}


def download_name(disposition: str) -> str:
    """The name in a Content-Disposition. Servers often leave out the quotes or the type, which strict parsers need."""
    names = {
        star: re.sub(r'\\([\\"])', r"\1", quoted) or bare for star, quoted, bare in _FILE_NAME.findall(disposition)
    }
    name, charset = names.get("", ""), "utf-8"
    if extended := names.get("*"):  # charset'language'name
        name, charset = extended.split("'", 2)[-1], charset_codec(extended.partition("'")[0]) or charset
    with suppress(UnicodeError):
        name = unquote(name, charset, "strict")
    return name.strip()


async def _body(request: Request) -> tuple[bytes | None, str | None]:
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
