"""Turns a request's body into a webhook's item, as n8n does."""

import base64
import re
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header

from kovan_common import json_text
from kovan_engine.hosting.web.forms import form_fields, grouped, names_in
from kovan_engine.hosting.web.refusals import Refused, SizeLimit, refused
from kovan_engine.model.files import FileStore
from kovan_engine.model.items import Item
from kovan_engine.model.values.text import charset_codec
from kovan_engine.nodes.triggers.http_trigger import Request, Upload
from kovan_engine.nodes.triggers.replies import reply_with

MAX_DEPTH = 200
MAX_PARTS = 2000
TOO_DEEP = "The body is nested too deeply. Flatten it."
DOCUMENT_SETTING = "N8N_PAYLOAD_SIZE_MAX"
BODY_OPTIONS = ("binaryData", "binaryPropertyName", "rawBody")  # those of the node that matter here
_PARSED_TYPES = ("application/json", "text/plain", "application/x-www-form-urlencoded")
_ABSENT: Any = object()


class _Part(NamedTuple):
    name: str
    file_name: str | None
    content_type: str | None
    content: bytes

    @property
    def is_field(self) -> bool:
        return self.file_name is None and self.content_type is None


def is_parsed(headers: Mapping[str, str], options: Mapping[str, Any]) -> bool:
    """Whether the body is a document, and not a file or a multipart form."""
    kind = _media_type(headers)
    return not options.get("binaryData") and (kind in _PARSED_TYPES or kind.endswith(("/xml", "+xml")))


async def add_body(
    item: Item,
    pieces: list[bytes],
    options: Mapping[str, Any],
    files: FileStore,
    *,
    is_old: bool,
    most_field_bytes: int,
) -> None:
    """Put the body in the item's `json.body`, or in its files. `is_old` is for the node's first version."""
    fields, as_file = item["json"], options.get("binaryData")
    kind, content_type = _media_type(fields["headers"]), fields["headers"].get("content-type", "")
    if kind == "multipart/form-data" and not as_file:
        parts = _parts(pieces, content_type, SizeLimit(most_field_bytes, DOCUMENT_SETTING)) if any(pieces) else []
        await _add_form(item, parts, options.get("binaryPropertyName"), files)
        return
    content, parsed = b"".join(pieces), is_parsed(fields["headers"], options)
    pieces.clear()
    body = _parse(content, kind, content_type) if parsed and content else _ABSENT
    if as_file or (not is_old and not options.get("rawBody") and body in (_ABSENT, None, False, "")):
        fields["body"] = {}
        if content and not parsed:
            name = names_in(fields["headers"].get("content-disposition", ""))[1] or str(uuid.uuid4())
            descriptor = await files.write(content, name, kind or "application/octet-stream")
            item["binary"] = {options.get("binaryPropertyName", "data"): descriptor}
        return
    if body is not _ABSENT:
        fields["body"] = body
    if options.get("rawBody"):
        item["binary"] = {"data": await files.keep({"mimeType": kind or "application/json"}, content)}


def fill_request(request: Request, pieces: list[bytes], most_field_bytes: int) -> None:
    """Give a node that answers for itself the body of its request."""
    content_type = request.headers.get("content-type", "")
    if request.media_type == "multipart/form-data":
        parts = _parts(pieces, content_type, SizeLimit(most_field_bytes, DOCUMENT_SETTING)) if any(pieces) else []
        request.body, uploads = _form_in(parts)
        for name, upload in uploads:
            request.uploads.setdefault(name, []).append(upload)
    else:
        request.content = b"".join(pieces)
        if request.content and is_parsed(request.headers, {}):
            request.body = _parse(request.content, request.media_type, content_type)
    pieces.clear()


def parse_json(content: bytes, shape: Any = Any) -> Any:
    """Raises `ValueError`, which says why."""
    try:
        return json_text.decode(
            content if content.isascii() else content.decode("utf-8-sig", "replace").encode(), shape
        )
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None


def _media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def _parse(content: bytes, kind: str, content_type: str) -> Any:
    try:
        charset = parse_options_header(content_type)[1].get("charset") if ";" in content_type else None
        if kind == "application/json" and (charset or "utf-8").lower() in ("utf-8", "utf8"):
            return parse_json(content)
        if not (codec := charset_codec(charset or "utf-8")):
            raise ValueError(f"The charset {charset!r} is not supported. Send UTF-8.")
        text = content.decode(codec, errors="replace")
        if kind == "application/json":
            return parse_json(text.encode())
        if kind == "application/x-www-form-urlencoded":
            return form_fields(text.removeprefix("\ufeff"), codec)
        if kind == "text/plain":
            return text
        return _parse_xml(text)
    except ValueError as error:
        problem = {"code": 422, "message": "Failed to parse request body", "hint": str(error)}
        raise Refused(reply_with(problem, 422)) from None


def _parse_xml(text: str) -> Any:
    from xml.parsers.expat import ExpatError

    import xmltodict

    def as_n8n(path: list[Any], key: str, value: Any) -> tuple[str, Any]:
        if len(path) > MAX_DEPTH:
            raise ValueError(f"It is nested more than {MAX_DEPTH} levels deep.")
        if key.startswith("@"):
            return key, value
        if isinstance(value, dict):
            attributes = {name[1:]: inner for name, inner in value.items() if name.startswith("@")}
            rest = {name: inner for name, inner in value.items() if name != "_" and not name.startswith("@")}
            value = ({"_": value["_"]} if "_" in value else {}) | ({"$": attributes} if attributes else {}) | rest
        return key.lower(), re.sub(r"\s{2,}", " ", value) if isinstance(value, str) else value or ""

    try:
        return xmltodict.parse(text, cdata_key="_", postprocessor=as_n8n, disable_entities=True)
    except ExpatError as error:
        raise ValueError(str(error)) from None


def _parts(pieces: list[bytes], content_type: str, field_limit: SizeLimit) -> list[_Part]:
    boundary = parse_options_header(content_type)[1].get("boundary", "")
    parts, content = list[_Part](), list[bytes]()
    try:
        # Latin-1 refuses no byte, so a file's name in an unexpected charset does not cost the upload.
        with PushMultipartParser(boundary, max_segment_count=MAX_PARTS, header_charset="latin1") as parser:
            for event in (event for piece in pieces if piece for event in parser.parse(piece)):
                if isinstance(event, MultipartSegment):
                    segment, content = event, []
                elif event is not None:
                    content.append(event)
                else:
                    parts.append(_part(segment, b"".join(content)))
    except MultipartError as error:
        raise refused(400, f"The form is malformed, or has over {MAX_PARTS} parts: {error}.") from None
    except ValueError:
        raise refused(400, "A part of the form is not the base64 that it claims to be.") from None
    if sum(len(part.content) for part in parts if part.is_field) > field_limit.size:
        raise field_limit.refusal()
    return parts


def _part(segment: MultipartSegment, content: bytes) -> _Part:
    disposition = segment.header("content-disposition").encode("latin1").decode(errors="surrogateescape")
    if segment.header("content-transfer-encoding", "").strip().lower() == "base64":
        content = base64.b64decode(content + b"==")
    return _Part(*names_in(disposition), segment.header("content-type"), content)


def _form_in(parts: list[_Part]) -> tuple[dict[str, Any], list[tuple[str, Upload]]]:
    fields, uploads = [], []
    # A browser fills a field of this name with the charset in which it sends the others (RFC 7578, section 4.6).
    charset = next((part.content[:40].decode("latin1") for part in parts if part.name == "_charset_"), "utf-8")
    codec = charset_codec(charset) or "utf-8"
    for part in parts:
        name, file_name = _in_charset(part.name, codec), _in_charset(part.file_name or "", codec)
        kind, content = part.content_type, part.content
        if part.is_field:
            fields.append((name, content.decode(codec, "replace")))
        elif file_name or content:  # a browser sends an empty part for a file input that was left blank
            uploads.append((name, Upload(file_name or uuid.uuid4().hex, kind, content)))
    return grouped(fields), uploads


async def _add_form(item: Item, parts: list[_Part], prefix: str | None, files: FileStore) -> None:
    item["json"]["body"], sent = _form_in(parts)
    uploads = [(name, await files.write(each.content, each.file_name, each.content_type)) for name, each in sent]
    binary: dict[str, Any] = {}
    for field, given in grouped(uploads).items():
        for number, descriptor in enumerate(given) if isinstance(given, list) else [("", given)]:
            name = field.removesuffix("[]")
            binary[f"{prefix or 'data'}{len(binary)}" if prefix or not name.strip() else f"{name}{number}"] = descriptor
    if binary:
        item["binary"] = binary


def _in_charset(name: str, codec: str) -> str:
    """A name that is not UTF-8 holds lone surrogates for its bytes. It is in the form's charset, or else in Latin-1."""
    try:
        name.encode()
    except UnicodeError:
        return name.encode(errors="surrogateescape").decode("latin1" if codec == "utf-8" else codec, "replace")
    return name
