"""Respond to Webhook."""

import json
from typing import Any

import msgspec

from kovan_common import json_text
from kovan_engine import node as kit
from kovan_engine.model import clock
from kovan_engine.model.files import descriptor_of
from kovan_engine.model.values.paths import set_path
from kovan_engine.model.values.text import stringify
from kovan_engine.node import UNDEFINED, Call, Node, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.nodes.triggers.conversation import CHAT_TRIGGER_TYPE, has_visitor, say
from kovan_engine.nodes.triggers.replies import Answer, Reply, file_headers, reply_with

CALLED_TYPES = ("n8n-nodes-base.webhook", "n8n-nodes-base.wait", "n8n-nodes-base.formTrigger", CHAT_TRIGGER_TYPE)
EXAMPLE_JSON = '{"myField": "value"}'


class RespondToWebhook(NodeType):
    versions = (1, 1.1, 1.2, 1.3, 1.4, 1.5)
    known = (
        kit.choice(
            "respondWith",
            "firstIncomingItem",
            "allIncomingItems",
            "json",
            "text",
            "binary",
            "redirect",
            "noData",
            "jwt",
        ),
        Parameter("responseBody", EXAMPLE_JSON, when={"respondWith": "json"}),
        Parameter("responseBody", "", when={"respondWith": "text"}),
        Parameter("redirectURL", required=True, when={"respondWith": "redirect"}),
        Parameter("payload", EXAMPLE_JSON, when={"respondWith": "jwt"}),
        *kit.only("responseDataSource", Parameter("inputFieldName", "data"), when={"respondWith": "binary"}),
        Parameter("enableResponseOutput", since=1.4),
        *kit.options("responseCode", "responseHeaders", "responseKey", "enableStreaming"),
    )
    reads_once = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._kind = self.parameters["respondWith"]
        if self.version == 1.3 or self.parameters.get("enableResponseOutput"):
            self.outputs = 2

    async def run(self, call: Call) -> Outputs:
        try:
            response = await self._respond(call)
        except NodeError as error:
            if not call.continue_on_fail:
                raise
            return [[{"json": {"error": error.message}, "pairedItem": kit.pairs(call.count)}]]
        return [call.items, [{"json": {"response": response}}]][: self.outputs]

    async def _respond(self, call: Call) -> dict[str, Any]:
        workflow = call.workflow
        above = (workflow.nodes[name].type for name in workflow.graph.ancestors(self.node.name))
        if self.version >= 1.1 and not any(kind in CALLED_TYPES for kind in above):
            raise NodeError("No Webhook node found in the workflow", "Add one that responds through this node.")
        values = await self.compiled.evaluate(call, indexes=range(1))
        headers = header_entries(values.get("options.responseHeaders"))
        status = status_of(values.get("options.responseCode") or (307 if self._kind == "redirect" else 200))
        if self._kind == "redirect":
            headers["location"] = values.text("redirectURL")
        body: Any = UNDEFINED
        if self._kind == "binary":
            descriptor = self._file(call, values)
            headers = file_headers(descriptor) | headers
            reply = Reply(await call.services.files.read(descriptor), "bytes", status, headers)
        else:
            body = self._body(call, values)
            reply = reply_with(body, status, headers)
        if has_visitor(call):
            say(call, _chat_message(body))
        elif call.services.respond:
            await call.services.respond(Answer(reply, self._streamed(call, values, body)))
        return ({} if body is UNDEFINED else {"body": body}) | {"headers": headers, "statusCode": status}

    def _body(self, call: Call, values: Values) -> Any:
        if self._kind == "text":
            return values.get("responseBody")
        if self._kind == "json":
            given = values.get("responseBody")
            return _as_json(given, "Response Body") if kit.truthy(given) else UNDEFINED
        if self._kind == "jwt":
            return {"token": _sign(call, _as_json(values.get("payload"), "Payload"))}
        if self._kind in ("redirect", "noData"):
            return UNDEFINED
        items = call.received[0]
        body = items[0]["json"] if self._kind == "firstIncomingItem" else [item["json"] for item in items]
        if not (key := values.get("options.responseKey")):
            return body
        wrapped: dict[str, Any] = {}
        set_path(wrapped, kit.to_text(key), body)
        return wrapped

    def _streamed(self, call: Call, values: Values, body: Any) -> list[Any]:
        if self._kind == "allIncomingItems":
            return [item["json"] for item in call.received[0]]
        if self.version < 1.5 or values.get("options.enableStreaming") is False or body is UNDEFINED:
            return []
        return [call.received[0][0]["json"] if self._kind == "firstIncomingItem" else body]

    def _file(self, call: Call, values: Values) -> dict[str, Any]:
        item = call.received[0][0]
        if not item.get("binary"):
            raise NodeError("No binary data exists on the first item!")
        named = values.get("responseDataSource") == "set"
        return descriptor_of(item, values.get("inputFieldName") if named else next(iter(item["binary"])), 0)


def header_entries(parameter: Any) -> dict[str, str]:
    entries = parameter.get("entries", []) if isinstance(parameter, dict) else []
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise NodeError("The response headers must be a list of entries, each with a name and a value")
    return {kit.to_text(entry.get("name", "")).lower(): kit.to_text(entry.get("value", "")) for entry in entries}


def status_of(value: Any) -> int:
    text = kit.to_text(value)
    if not (text.isdecimal() and len(text) == 3 and int(text) >= 200):
        raise NodeError(f"The response code must be a number from 200 to 999, not {text[:50]!r}")
    return int(text)


def _chat_message(body: Any) -> str:
    """n8n says nothing at all for a body that is no object."""
    named = (body.get(key) for key in ("output", "text", "message")) if isinstance(body, dict) else ()
    message = next(filter(None, named), "" if body is UNDEFINED else body)
    return (
        message
        if isinstance(message, str)
        else json.dumps(json.loads(stringify(message)), indent=2, ensure_ascii=False)
    )


def _as_json(value: Any, field: str) -> Any:
    try:
        return json_text.decode(value.encode(errors="replace")) if type(value) is str else value
    except msgspec.DecodeError:
        raise NodeError(f"Invalid JSON in '{field}' field", f"Check the syntax of the '{field}' parameter.") from None


def _sign(call: Call, claims: Any) -> str:
    import jwt

    key = call.credential("jwtAuth").data
    secret = key.get("secret" if key.get("keyType", "passphrase") == "passphrase" else "privateKey", "")
    try:
        return jwt.encode(claims | {"iat": claims.get("iat", int(clock.now()))}, secret, key.get("algorithm", "HS256"))
    except (jwt.PyJWTError, ValueError, TypeError, NotImplementedError):
        raise NodeError("Error signing JWT token", "Check the payload, the key and its algorithm.") from None
