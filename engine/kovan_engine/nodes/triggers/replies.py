"""What an execution says to a webhook's caller. A `Reply` is plain data, so that it can cross processes."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from kovan_common import json_text
from kovan_engine.errors import NodeError
from kovan_engine.model.files import FileStore
from kovan_engine.model.run import Run
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.paths import get_path
from kovan_engine.model.values.text import stringify
from kovan_engine.node.services import Chunk
from kovan_engine.workflow import Workflow

JSON = "application/json; charset=utf-8"
_TYPES = {"json": JSON, "empty": JSON, "text": "text/html; charset=utf-8"}


class Reply(Struct):
    body: bytes = b""
    # Gives the content type, unless a header does. A chunk is one part of a streamed body, and more will follow.
    kind: Literal["json", "text", "bytes", "empty", "chunk"] = "empty"
    status: int | None = None  # None for the one that the Webhook node sets
    headers: dict[str, str] = {}

    def settle_content_type(self, headers: dict[str, str], status: int) -> None:
        """Complete the `headers` with which it is sent."""
        kind = headers.get("content-type")
        if kind is None and self.kind in _TYPES and status not in (204, 304):
            headers["content-type"] = _TYPES[self.kind]
        elif kind and self.kind in ("json", "text") and "charset" not in kind.lower():
            headers["content-type"] = f"{kind}; charset=utf-8"


# For a caller in the mode `nextPage`, which is `responseNode` that also ends when the execution waits for a caller.
AT_NEXT_PAGE = Reply(b"", "bytes", 303)


class Answer(Struct):
    """From Respond to Webhook: a whole reply, and what a caller who is being streamed to gets instead."""

    reply: Reply
    streamed: Sequence[Any] = ()

    def chunks(self) -> list[Chunk]:
        texts = enumerate(each if type(each) is str else stringify(each) for each in self.streamed)
        return [each for at, text in texts for each in (Chunk("begin", at), Chunk("item", at, text), Chunk("end", at))]


class Responder(Struct, frozen=True, omit_defaults=True):
    """How the caller of the Webhook or Wait `node` wants to be answered."""

    node: str
    mode: str
    data: str = "firstEntryJson"
    property_name: str | None = None
    content_type: str | None = None
    file_name: str = "data"
    server: str | None = None  # where the caller waits, if there are several
    any_output: bool = False  # the last node's items are those of its first output that has some


class ResumeCall(Struct):
    item: dict[str, Any] | None  # with None, the waiting node passes its input on
    responder: str | None
    further_items: list[dict[str, Any]] = []


def reply_with(value: Any, status: int | None = None, headers: dict[str, str] | None = None) -> Reply:
    """Text is sent as it is, and any other value as JSON."""
    if value is UNDEFINED:
        return Reply(b"", "empty", status, headers or {})
    if type(value) is str:
        return Reply(value.encode(errors="replace"), "text", status, headers or {})
    return Reply(json_text.encode(value), "json", status, headers or {})


def refusal(status: int, message: str) -> Reply:
    return reply_with({"code": 0 if status == 500 else status, "message": message}, status)


def chunk(kind: str, metadata: dict[str, Any], content: str | None = None) -> bytes:
    said = {} if content is None else {"content": content}
    return json_text.encode({"type": kind, **said, "metadata": metadata}) + b"\n"


def is_reply_due(responder: Responder, run: Run) -> bool:
    """Once the run has ended or waits. A caller who waits for Respond to Webhook goes on waiting with it."""
    if run.status != "waiting" or responder.mode == "lastNode":
        return True
    return responder.mode == "nextPage" and bool(run.suspension and run.suspension.webhook)


async def closing_reply(responder: Responder, workflow: Workflow, run: Run, files: FileStore) -> Reply:
    """The reply when the run has ended or waits, and no Respond to Webhook node has given one."""
    if responder.mode == "streaming":
        node = workflow.nodes[run.last_node or responder.node]
        failed = {"nodeId": node.id, "nodeName": node.name, "runIndex": 0, "itemIndex": 0}
        return Reply(chunk("error", failed) if run.error else b"", "bytes")
    if run.error:
        return reply_with({"message": "Error in workflow"}, 500)
    if responder.mode == "nextPage" and run.suspension:
        return AT_NEXT_PAGE
    if responder.mode != "lastNode" or responder.data == "noData":
        return Reply()
    last = (run.suspension and run.suspension.node_run) or (run.node_runs[-1][1] if run.node_runs else {})
    outputs = last.get("data", {}).get("main", ())
    items: list[dict[str, Any]] = next(filter(None, outputs if responder.any_output else outputs[:1]), [])
    if responder.data == "firstEntryJson":
        if not items:
            return refusal(500, "No item to return was found")
        value = items[0]["json"]
        headers = {"content-type": responder.content_type} if responder.content_type else None
        return reply_with(get_path(value, responder.property_name) if responder.property_name else value, None, headers)
    if responder.data == "firstEntryBinary":
        return await _file_reply(items, responder.file_name, files)
    return reply_with([item["json"] for item in items])


async def _file_reply(items: list[dict[str, Any]], name: str, files: FileStore) -> Reply:
    if not items:
        return refusal(500, "No item was found to return")
    if not items[0].get("binary"):
        return refusal(500, "No binary data was found to return")
    if not isinstance(descriptor := items[0]["binary"].get(name), dict):
        return refusal(500, f"The binary property '{name}' which should be returned does not exist")
    try:
        return Reply(await files.read(descriptor), "bytes", None, file_headers(descriptor))
    except NodeError as error:
        return refusal(500, error.message)


def file_headers(descriptor: dict[str, Any]) -> dict[str, str]:
    return {"content-type": str(descriptor.get("mimeType") or "application/octet-stream")}
