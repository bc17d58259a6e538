"""Chat Trigger: shows a chat, and starts an execution with each message. Its requests and replies are n8n's."""

import re
from collections.abc import Mapping
from typing import Any

from kovan_engine import node as kit
from kovan_engine.integrations import sub_nodes
from kovan_engine.model.files import FileStore
from kovan_engine.node import Call, Item, Node, NodeType, Outputs, Parameter
from kovan_engine.nodes.chat.highlights import highlight
from kovan_engine.nodes.chat.page import chat_page
from kovan_engine.nodes.triggers.http_trigger import Accepted, Address, HttpTrigger, Request
from kovan_engine.nodes.triggers.replies import Reply, Responder, refusal, reply_with

_FILE_FACTS = ("fileName", "fileSize", "fileType", "mimeType", "fileExtension")


class ChatTrigger(HttpTrigger):
    versions = (1, 1.1, 1.2, 1.3, 1.4, 1.5)
    known = (
        Parameter("public", False),
        *kit.only(
            kit.choice("mode", "hostedChat", "webhook"),
            kit.choice("authentication", "none", "basicAuth"),
            Parameter("initialMessages", "Hi there! How can I help?"),
            when={"public": True},
        ),
        # Only the first has an effect outside n8n's own chat hub: it makes streaming the default.
        *("availableInChat", "agentIcon", "agentName", "agentDescription", "suggestedPrompts"),
        Parameter("options.responseMode", choices=("lastNode", "responseNode", "responseNodes", "streaming")),
        Parameter("options.loadPreviousSession", choices=("notSupported", "memory", "manually")),
        *kit.options("allowedOrigins", "allowFileUploads", "allowedFilesMimeTypes", "autoSaveHighlightedData"),
        *kit.options("title", "subtitle", "inputPlaceholder", "showWelcomeScreen", "getStarted", "customCss"),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        given = self.parameters | self.parameters["options"]
        self.listening = self.compile({name: given.get(name) for name in ("public", "mode", "allowedOrigins")})
        # A message must not pay for the expressions of the page.
        usual = "streaming" if given.get("availableInChat") is True else "lastNode"
        self._answering = self.compile(
            {"mode": given.get("responseMode") or usual, "history": given.get("loadPreviousSession", "notSupported")}
        )

    def addresses(self, listening: Mapping[str, Any], workflow_id: str) -> list[Address]:
        if listening["public"] is not True:
            return []
        path = f"{self.node.webhook_id or f'{workflow_id}/{self.node.name.lower()}'}/chat"
        methods = [["POST"]] if listening["mode"] == "webhook" else [["GET", "HEAD"], ["POST"]]
        authentication = self.parameters["authentication"]
        return [Address("webhook", path, each, "POST" in each, authentication, listening) for each in methods]

    async def serve(self, request: Request, call: Call) -> Reply | Accepted:
        answering = (await self._answering.evaluate(call)).get(())
        mode, history = answering["mode"], answering["history"]
        if request.method != "POST":
            given = (await self.evaluate(call)).get(())
            streams, has_history = mode == "streaming", history != "notSupported"
            return chat_page(given | given["options"], request.to_root, streams=streams, has_history=has_history)
        fields = request.body if request.body or request.content else {}
        if not isinstance(fields, dict):
            return refusal(400, "The body must be a JSON object or a form, with `chatInput` and `sessionId`.")
        if fields.get("action") == "loadPreviousSession" and history != "manually":
            asking = call.for_sub_node(self.node.name, replacing=(0, {"json": fields}))
            return reply_with({"data": await sub_nodes.read_history(asking) if history == "memory" else []})
        item = await _item_of(fields, request, call.services.files)
        if mode != "responseNodes":
            return Accepted(item, Responder(self.node.name, mode, any_output=True))
        started = {"executionStarted": True, "executionId": request.execution_id, "resumeToken": request.chat_token}
        return Accepted(item, reply_with(started))

    async def run(self, call: Call) -> Outputs:
        if call.mode == "webhook":
            highlight(call, "input_{node}", call.fields[0].get("chatInput"))
            highlight(call, "session_id", call.fields[0].get("sessionId"))
        return [call.items]

    def refusal(self, headers: Mapping[str, str], reply: Reply) -> Reply:
        """With a realm for each chat, a browser keeps their passwords apart."""
        if "www-authenticate" not in reply.headers:
            return reply
        realm = " ".join(filter(None, ("Webhook", re.sub(r"[^\w-]", "", self.node.webhook_id or "", flags=re.ASCII))))
        return Reply(reply.body, reply.kind, reply.status, {"www-authenticate": f'Basic realm="{realm}"'})


class ManualChatTrigger(NodeType):
    """It has no address, since only n8n's editor could talk to it."""

    versions = (1, 1.1)
    is_trigger = True


async def _item_of(fields: dict[str, Any], request: Request, files: FileStore) -> Item:
    uploads = [upload for named in request.uploads.values() for upload in named]
    if not uploads:
        return {"json": fields}
    binary = {
        f"data{number}": await files.write(upload.content, upload.file_name, upload.content_type)
        for number, upload in enumerate(uploads)
    }
    facts = [
        {fact: file[fact] for fact in _FILE_FACTS if fact in file} | {"binaryKey": key} for key, file in binary.items()
    ]
    return {"json": fields | {"files": facts}, "binary": binary}
