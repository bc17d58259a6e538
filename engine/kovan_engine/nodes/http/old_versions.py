"""The parameters of HTTP Request 1 and 2."""

from typing import Any

from kovan_common.network.redirects import DEFAULT_REDIRECTS
from kovan_engine.http.messages import BodyKind, Request
from kovan_engine.model.values.text import field_list
from kovan_engine.node import UNDEFINED, Call, NodeError, only, options, to_text
from kovan_engine.nodes.http.plan import Plan, Read, add_field, amount, checked_url, json_fields, json_parameter, upload

PARAMETERS = only(
    *("requestMethod", "allowUnauthorizedCerts", "responseFormat", "dataPropertyName", "jsonParameters"),
    *("sendBinaryData", "binaryPropertyName"),
    *(f"{part}Parameters{way}" for part in ("body", "header", "query") for way in ("Json", "Ui")),
    *options("batchInterval", "batchSize", "bodyContentType", "bodyContentCustomMimeType", "fullResponse", "proxy"),
    *options("timeout", "followRedirect", "followAllRedirects", "ignoreResponseCode", "splitIntoItems"),
    *options("useQueryString"),
)
_AN_HOUR_MS = 3_600_000
_BODY_KINDS: dict[str, BodyKind] = {"form-urlencoded": "form", "multipart-form-data": "multipart", "raw": "raw"}


async def plan_of(read: Read, version: float, call: Call, index: int) -> Plan:
    method, given = to_text(read("requestMethod", "GET")).upper(), read("options", {})
    follows = given.get("followAllRedirects") or (given.get("followRedirect", True) and method in ("GET", "HEAD"))
    request = Request(
        url=checked_url(read("url", "")),
        method=method,
        headers={name.lower(): value for name, value in _fields(read, "header").items()},
        query=_fields(read, "query"),
        array_format="repeat" if given.get("useQueryString") else "indices",
        max_redirects=DEFAULT_REDIRECTS if follows else 0,
        timeout_ms=amount(given.get("timeout"), _AN_HOUR_MS),
        verify_tls=not read("allowUnauthorizedCerts", False),
        proxy=to_text(given.get("proxy") or "") or None,
    )
    if method in ("PATCH", "POST", "PUT", "DELETE"):
        request.body_kind = _BODY_KINDS.get(given.get("bodyContentType", "json"), "json")
        request.body = await _body(read, request.body_kind, call, index)
        if mime_type := given.get("bodyContentCustomMimeType"):
            request.headers["content-type"] = mime_type
    wanted = read("responseFormat", "json")
    return Plan(
        request=request,
        format="text" if wanted == "string" else wanted,
        field=to_text(read("dataPropertyName", "data")),
        full_response=bool(given.get("fullResponse")),
        never_error=bool(given.get("ignoreResponseCode")),
        split_lists=bool(given.get("splitIntoItems")),
        old_version=True,
        batch_size=int(amount(given.get("batchSize"))),
        batch_interval_ms=amount(given.get("batchInterval")) if "batchSize" in given else 0,
    )


def _fields(read: Read, part: str) -> dict[str, Any]:
    if read("jsonParameters", False):
        return json_fields(read(f"{part}ParametersJson", "") or {}, f"The {part} parameters")
    fields: dict[str, Any] = {}
    for row in read(f"{part}ParametersUi.parameter", []):
        add_field(fields, to_text(row.get("name", "")), row.get("value", ""), repeats=part == "query")
    return fields


async def _body(read: Read, kind: BodyKind, call: Call, index: int) -> Any:
    if not read("jsonParameters", False):
        return _fields(read, "body") or UNDEFINED
    if not read("sendBinaryData", False):
        given = read("bodyParametersJson", "")
        return UNDEFINED if given == "" else given if kind == "raw" else json_parameter(given, "The body parameters")
    names = to_text(read("binaryPropertyName", "data"))
    if kind == "raw":
        return (await upload(call, index, names)).content
    if kind != "multipart":
        raise NodeError(
            "A file cannot be sent with this Body Content Type", "Choose RAW/Custom or Form-Data Multipart."
        )
    entries = [entry.rpartition(":") for entry in field_list(names)]
    if len(entries) > 1 and not all(field for field, _, _ in entries):
        raise NodeError("Several files need a form field each", "Write them as field1:data1,field2:data2.")
    return {field or "file": await upload(call, index, name) for field, _, name in entries}
