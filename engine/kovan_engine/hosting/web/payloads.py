"""Turns a request's body into a webhook's item, as n8n does."""

import asyncio
import re
import uuid
from typing import Any

import msgspec
from aiohttp import web

from kovan_common import json_text
from kovan_engine.hosting.live.endpoints import Endpoint
from kovan_engine.hosting.web.forms import form_fields, grouped, names_in
from kovan_engine.hosting.web.intake import Intake
from kovan_engine.hosting.web.responses import Refused
from kovan_engine.model.files import FileStore
from kovan_engine.model.items import Item
from kovan_engine.model.values.text import charset_codec
from kovan_engine.nodes.triggers.replies import reply_with

MAX_DEPTH = 200
TOO_DEEP = "The body is nested too deeply. Flatten it."
_WORTH_A_THREAD = 64 * 1024
_PARSED_TYPES = ("application/json", "text/plain", "application/x-www-form-urlencoded")
_ABSENT: Any = object()


async def add_body(item: Item, request: web.BaseRequest, endpoint: Endpoint, files: FileStore, intake: Intake) -> None:
    """Put the body in the item's `json.body`, or in its files."""
    options, fields = endpoint.options, item["json"]
    kind = fields["headers"].get("content-type", "").partition(";")[0].strip().lower()
    as_file, is_old = options.get("binaryData"), endpoint.node.type_version == 1
    if kind == "multipart/form-data" and not as_file:
        await _add_form(item, request, options.get("binaryPropertyName"), files, intake)
        return
    parsed = not as_file and (kind in _PARSED_TYPES or kind.endswith(("/xml", "+xml")))
    if parsed:
        content = await intake.document(request)
        body = await _parse(content, kind, request) if content else _ABSENT
    else:
        content, body = await intake.upload(request), _ABSENT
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


def parse_json(content: bytes) -> Any:
    """Raises `ValueError`, which says why."""
    try:
        return json_text.decode(content if content.isascii() else content.decode("utf-8-sig", "replace").encode())
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None


async def _parse(content: bytes, kind: str, request: web.BaseRequest) -> Any:
    try:
        charset = request.charset if ";" in request.headers["content-type"] else None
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
        return await asyncio.to_thread(_parse_xml, text) if len(text) > _WORTH_A_THREAD else _parse_xml(text)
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


async def _add_form(item: Item, request: web.BaseRequest, prefix: str | None, files: FileStore, intake: Intake) -> None:
    fields, uploads = [], []
    parts = await intake.form(request) if request.body_exists else []
    # A browser fills a field of this name with the charset in which it sends the others (RFC 7578, section 4.6).
    charset = next((part.content[:40].decode("latin1") for part in parts if part.name == "_charset_"), "utf-8")
    codec = charset_codec(charset) or "utf-8"
    for part in parts:
        name, file_name = _in_charset(part.name, codec), _in_charset(part.file_name or "", codec)
        kind, content = part.content_type, part.content
        if part.is_field:
            fields.append((name, content.decode(codec, "replace")))
        elif file_name or content:  # a browser sends an empty part for a file input that was left blank
            uploads.append((name, await files.write(content, file_name or uuid.uuid4().hex, kind)))
    item["json"]["body"] = grouped(fields)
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
