"""How a Webhook or Wait node wants its caller answered."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from kovan_common import json_text
from kovan_engine.node import UNDEFINED, NodeError, to_text
from kovan_engine.nodes.triggers.replies import Reply, Responder, reply_with
from kovan_engine.nodes.triggers.respond import header_entries, status_of


@dataclass(frozen=True, slots=True)
class Answering:
    status: int
    headers: dict[str, str]
    # Exactly one of these is set: the reply to give once the call is stored, or how the execution is to reply.
    at_once: Reply | None
    responder: str | None

    @classmethod
    def of(cls, node: str, mode: str, parameters: Mapping[str, Any]) -> Self:
        """`parameters` are evaluated. Raises `NodeError`."""
        options = parameters.get("options", {})
        chosen = options.get("responseCode", {})
        if not (isinstance(chosen, dict) and isinstance(chosen := chosen.get("values", {}), dict)):
            raise NodeError(f"The response code of node {node!r} is malformed. Save it again in n8n's editor.")
        status = status_of(
            parameters.get("responseCode") or chosen.get("customCode") or chosen.get("responseCode", 200)
        )
        headers = header_entries(options.get("responseHeaders"))
        if mode == "onReceived":
            usual = UNDEFINED if options.get("noResponseBody") else {"message": "Workflow was started"}
            return cls(status, headers, reply_with(options.get("responseData") or usual), None)
        property_name, content_type = (options.get(name) for name in ("responsePropertyName", "responseContentType"))
        responder = Responder(
            node,
            mode,
            to_text(parameters.get("responseData", "firstEntryJson")),
            to_text(property_name) if property_name else None,
            to_text(content_type) if content_type else None,
            to_text(parameters.get("responseBinaryPropertyName", "data")),
        )
        return cls(status, headers, None, json_text.encode(responder).decode())
