"""Chat, once called Respond to Chat: says something to the visitor, and may wait for their answer."""

from typing import Any

from kovan_engine import node as kit
from kovan_engine.integrations import sub_nodes
from kovan_engine.model import clock
from kovan_engine.model.values.dates import iso_text
from kovan_engine.node import Call, Fields, Node, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.nodes.chat.highlights import highlight
from kovan_engine.nodes.triggers import conversation
from kovan_engine.nodes.triggers.conversation import FROM_VISITOR, Button
from kovan_engine.nodes.wait_limits import limit_of

_USUAL_LIMIT = {"limitWaitTime": True, "resumeAmount": 45, "resumeUnit": "minutes"}


class Chat(NodeType):
    versions = (1, 1.1, 1.2, 1.3)
    known = (
        Parameter("message", required=True),
        Parameter("waitUserReply", True, before=1.1),
        kit.choice("operation", "send", "sendAndWait", since=1.1),
        kit.choice("responseType", "freeTextChat", "approval", when={"operation": "sendAndWait"}),
        *kit.only("blockUserInput", "approvalOptions", when={"responseType": "approval"}),
        *kit.options("memoryConnection", "limitWaitTime", "autoSaveHighlightedData"),
    )
    reads_once = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        given = self.parameters
        self._asks = given.get("waitUserReply", False) is not False or given.get("operation") == "sendAndWait"
        self._wants_approval = given.get("responseType") == "approval"
        self._remembers = given["options"].get("memoryConnection") is True and not self._wants_approval
        if (limit := (given["options"].get("limitWaitTime") or {}).get("values")) is not None:
            self.compiled = self.compile(given | _USUAL_LIMIT | limit)

    async def run(self, call: Call) -> Outputs:
        if not (trigger := conversation.conversing_trigger(call.workflow)):
            raise NodeError(
                "The Chat node needs a Chat Trigger whose Response Mode is 'Using Response Nodes'",
                "Choose that mode, or answer with the last node's `output`.",
            )
        values = await self.evaluate(call)
        highlight(call, "response_{node}", text := values.text("message"))
        if self._remembers and sub_nodes.has_any(call):
            await sub_nodes.add_to_history(call, text, is_from_user=False)
        if self._asks:
            buttons = _buttons(values) if self._wants_approval else []
            takes_text = values.get("blockUserInput") is not True
            conversation.ask(call, text, buttons, takes_text=takes_text, until=limit_of(values, call.timezone))
        else:
            conversation.say(call, text)
            if self.version >= 1.3:
                started = call.history_of(trigger.name).node_runs
                session = started[0]["data"]["main"][0][0]["json"].get("sessionId") if started else None
                call.state["sent"] = {"sessionId": session, "action": "sendMessage", "chatInput": text}
        return self._passed_on(call)

    async def resume(self, call: Call) -> Outputs:
        answer = call.received[0][0] if call.count else {}
        if not (self._asks and FROM_VISITOR in answer):  # it has only been delivered, or its time has run out
            return self._passed_on(call)
        fields = answer["json"]
        if answer[FROM_VISITOR] == "message":
            highlight(call, "input_{node}", fields["chatInput"])
            if self._remembers and fields["chatInput"] and sub_nodes.has_any(call):
                await sub_nodes.add_to_history(call, fields["chatInput"], is_from_user=True)
            fields = self._shaped(fields)
        else:
            fields = {"data": fields | {"respondedAt": iso_text(int(clock.now() * 1000))}}
        return [[kit.paired(0, fields) | ({"binary": answer["binary"]} if "binary" in answer else {})]]

    def _passed_on(self, call: Call) -> Outputs:
        return [[kit.paired(0, call.state["sent"])] if self.version >= 1.3 and not self._asks else call.items]

    def _shaped(self, message: Fields) -> Fields:
        """Typing instead of choosing a button declines."""
        verdict = {"approved": False} if self._wants_approval else {}
        if self.version == 1.1:
            return {"data": message | verdict}
        return message | {"data": verdict} if verdict else message


def _buttons(values: Values) -> list[Button]:
    given: dict[str, Any] = values.get("approvalOptions.values") or {}

    def text(name: str, usual: str) -> str:
        return kit.to_text(given.get(name) or usual)

    approve = Button(text("approveLabel", "Approve"), text("buttonApprovalStyle", "primary"), approves=True)
    decline = Button(text("disapproveLabel", "Decline"), text("buttonDisapprovalStyle", "secondary"), approves=False)
    return [approve, decline] if given.get("approvalType") == "double" else [approve]
