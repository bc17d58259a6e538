"""The parameters of HTTP Request 3 and 4."""

from typing import Any
from urllib.parse import parse_qsl

from kovan_common.network.redirects import DEFAULT_REDIRECTS
from kovan_engine.http.messages import DEFAULT_TIMEOUT_MS, Request
from kovan_engine.model.values.paths import set_path
from kovan_engine.node import Call, only, options, to_text
from kovan_engine.nodes.http.plan import Plan, Read, add_field, amount, checked_url, json_fields, json_parameter, upload

PARAMETERS = only(
    *("method", "curlImport", "provideSslCertificates", "sendQuery", "sendHeaders", "sendBody"),
    *only("specifyQuery", "queryParameters", "jsonQuery", when={"sendQuery": True}),
    *only("specifyHeaders", "headerParameters", "jsonHeaders", when={"sendHeaders": True}),
    *only("contentType", "specifyBody", "bodyParameters", "jsonBody", "body", when={"sendBody": True}),
    *only("inputDataFieldName", "rawContentType", when={"sendBody": True}),
    *options("batching", "redirect", "response", "pagination", "allowUnauthorizedCerts", "proxy", "timeout"),
    *options("queryParameterArrays", "lowercaseHeaders", "webdavMethods", "sendCredentialsOnCrossOriginRedirect"),
)
_ONE_BLANK_ROW = [{"name": "", "value": ""}]


async def plan_of(read: Read, version: float, call: Call, index: int) -> Plan:
    request = Request(
        url=checked_url(read("url", "")),
        method=to_text(read("method", "") or "GET").upper(),
        array_format=read("options.queryParameterArrays", "indices"),
        max_redirects=_max_redirects(read("options.redirect.redirect", None), version),
        timeout_ms=amount(read("options.timeout", 0), DEFAULT_TIMEOUT_MS),
        verify_tls=not read("options.allowUnauthorizedCerts", False),
        proxy=to_text(read("options.proxy", "") or "") or None,
    )
    if read("sendQuery", False):
        request.query = _fields(read, "Query", version)
    if read("sendHeaders", False):
        spell = str.lower if read("options.lowercaseHeaders", True) else str
        request.headers = {spell(name): value for name, value in _fields(read, "Headers", version).items() if name}
    if read("sendBody", False):
        await _add_body(request, read, version, call, index)
    response = read("options.response.response", {})
    batch = read("options.batching.batch", None)
    return Plan(
        request=request,
        format=response.get("responseFormat", "autodetect"),
        field=to_text(response.get("outputPropertyName", "data")),
        full_response=bool(response.get("fullResponse")),
        never_error=bool(response.get("neverError")),
        batch_size=int(amount((batch or {}).get("batchSize", 50))),
        batch_interval_ms=0 if batch is None else amount(batch.get("batchInterval", 1000)),
    )


def _max_redirects(option: dict[str, Any] | None, version: float) -> int:
    follows = (option or {}).get("followRedirects", version >= 4)
    return int(amount((option or {}).get("maxRedirects"), DEFAULT_REDIRECTS)) if follows else 0


def _fields(read: Read, part: str, version: float) -> dict[str, Any]:
    if read(f"specify{part}", "keypair") == "json":
        return json_fields(read(f"json{part}", ""), f"JSON {part}")
    return _named(read(f"{part.lower().removesuffix('s')}Parameters.parameters", _ONE_BLANK_ROW), version)


def _named(rows: list[dict[str, Any]], version: float) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for row in rows:
        add_field(fields, to_text(row.get("name", "")), row.get("value", ""), repeats=version >= 4.3)
    return fields


async def _add_body(request: Request, read: Read, version: float, call: Call, index: int) -> None:
    kind, way = read("contentType", "json"), read("specifyBody", "keypair")
    if kind == "raw":
        request.body = read("body", "")
        request.headers = request.headers_without("content-type") | {"content-type": read("rawContentType", "")}
    elif kind == "binaryData":
        file = await upload(call, index, to_text(read("inputDataFieldName", "")))
        request.body = file.content
        request.suggest_header("content-type", file.mime_type or "application/octet-stream")
    elif kind == "multipart-form-data":
        request.body_kind, request.body = "multipart", {}
        for row in read("bodyParameters.parameters", _ONE_BLANK_ROW):
            value = row.get("value", "")
            if row.get("parameterType") == "formBinaryData":
                file = await upload(call, index, to_text(row.get("inputDataFieldName", "")))
                value = file._replace(name=file.name or "file")
            add_field(request.body, to_text(row.get("name", "")), value, repeats=version >= 4.2)
    elif way == "json":
        request.body = json_parameter(read("jsonBody", ""), "JSON Body")
    elif way == "string":
        request.body = dict(parse_qsl(to_text(read("body", "")).removeprefix("?"), keep_blank_values=True))
    elif kind == "json" and version >= 4:
        request.body = {}
        for row in read("bodyParameters.parameters", _ONE_BLANK_ROW):
            set_path(request.body, to_text(row.get("name", "")), row.get("value", ""))
    else:
        request.body = _named(read("bodyParameters.parameters", _ONE_BLANK_ROW), version)
    if kind == "form-urlencoded":
        request.body_kind = "form"
