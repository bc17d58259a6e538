"""A response as items."""

from typing import Any

from kovan_engine.http.messages import Response
from kovan_engine.model.sizes import check_depth
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.text import stringify
from kovan_engine.node import UNDEFINED, Call, Item, Items, NodeError
from kovan_engine.nodes.http.plan import Format, Plan

# The types that n8n takes for a file. All others are text to it.
_FILE_TYPES = (
    *("image/", "audio/", "video/"),
    *(f"application/{name}" for name in ("octet-stream", "pdf", "msword", "zip", "gzip", "epub+zip")),
    *(f"application/x-{name}" for name in ("7z-compressed", "bzip", "cdf", "tar")),
    *(f"application/vnd.{name}" for name in ("amazon.ebook", "ms-excel", "ms-fontobject", "rar", "visio")),
    "application/vnd.oasis.opendocument.presentation",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
)


def format_of(response: Response, plan: Plan) -> Format:
    if plan.format != "autodetect":
        return plan.format
    if "application/json" in response.content_type:
        return "json"
    return "file" if any(kind in response.content_type for kind in _FILE_TYPES) else "text"


async def items_of(response: Response, plan: Plan, call: Call, index: int) -> Items:
    match format_of(response, plan):
        case "file":
            return [await _file_item(response, plan, call, index)]
        case "text":
            fields = {plan.field: _text(response, plan)}
            results = [response.in_full(**fields) if plan.full_response else fields if response.content else {}]
        case _:
            body = _json(response, plan)
            results = [response.in_full(body=body)] if plan.full_response else [body]
            results = body if isinstance(body, list) and plan.split_lists and not plan.full_response else results
    return [{"json": {} if result is None else result, "pairedItem": {"item": index}} for result in results]


def _text(response: Response, plan: Plan) -> Any:
    if not response.content:
        return UNDEFINED
    if plan.format == "autodetect":
        return response.text()
    # Asked for text, n8n still parses what happens to be JSON. From version 3 it writes objects out again.
    if not plan.old_version and isinstance(parsed := parse_json(response.text(), exact=True), dict | list):
        return stringify(parsed)
    return response.json_or_text()


def _json(response: Response, plan: Plan) -> Any:
    if (parsed := response.json()) is not UNDEFINED:
        check_depth(parsed)
        return parsed
    if not response.content.strip() or (plan.never_error and plan.format == "autodetect"):
        return {}
    raise NodeError("The response body is not valid JSON", "Set the Response Format to Text.")


async def _file_item(response: Response, plan: Plan, call: Call, index: int) -> Item:
    source = call.received[0][index]
    mime_type = response.content_type.partition(";")[0].strip() or None
    file = await call.services.files.write(response.content, response.file_name, mime_type)
    if response.file_name and plan.request.max_redirects:  # n8n knows the URL only if it may follow redirects
        file["directory"] = response.url
    if not file.get("fileName") and "fileExtension" in file and not plan.old_version:
        file["fileName"] = f"{plan.field}.{file['fileExtension']}"
    return {
        "json": response.in_full() if plan.full_response else source["json"],
        "binary": {**source.get("binary", {}), plan.field: file},
        "pairedItem": {"item": index},
    }
