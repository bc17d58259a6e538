"""A conversation: an execution that says several things to a chat's visitor, and may wait for answers.

It waits at each *turn*, so the message is in the store until some server has delivered it over a WebSocket.
"""

import hashlib
from typing import Any

import msgspec

from kovan_engine.model import clock
from kovan_engine.model.definition import Definition
from kovan_engine.model.packages import AI
from kovan_engine.model.run import Run
from kovan_engine.node import Call, Node

CHAT_TRIGGER_TYPE = f"{AI}.chatTrigger"
DELIVERY_WAIT_S = 60  # then an execution whose visitor has left goes on without them
FROM_VISITOR = "fromVisitor"  # marks the item with which a waiting node is resumed: "message" or "button"


class Button(msgspec.Struct):
    text: str
    style: str
    approves: bool


class Turn(msgspec.Struct, omit_defaults=True):
    name: str  # no other turn of the execution has it
    text: str
    takes_text: bool = False
    buttons: list[Button] = []

    @property
    def awaits_answer(self) -> bool:
        return self.takes_text or bool(self.buttons)


def conversing_trigger(workflow: Definition) -> Node | None:
    """The workflow's Chat Trigger, if that responds "Using Response Nodes"."""
    triggers = (node for node in workflow.nodes.values() if node.type == CHAT_TRIGGER_TYPE and not node.disabled)
    modes = ((node, (node.parameters.get("options") or {}).get("responseMode")) for node in triggers)
    return next((node for node, mode in modes if mode == "responseNodes"), None)


def has_visitor(call: Call) -> bool:
    trigger = conversing_trigger(call.workflow) if call.mode == "webhook" else None
    return bool(trigger and call.history_of(trigger.name).node_runs)


def say(call: Call, text: str) -> None:
    if has_visitor(call):
        _wait(call, Turn(_turn_name(call), text), clock.now() + DELIVERY_WAIT_S)


def ask(call: Call, text: str, buttons: list[Button], *, takes_text: bool, until: float | None) -> None:
    _wait(call, Turn(_turn_name(call), text, takes_text, buttons), until)


def turn_of(run: Run) -> Turn | None:
    waits_for: dict[str, Any] = (run.suspension and run.suspension.webhook) or {}
    return msgspec.convert(waits_for["turn"], Turn) if waits_for.get("resume") == "chat" else None


def chat_token(resume_token: str) -> str:
    """The visitor must not get the resume token itself, with which they could answer the execution's Wait nodes."""
    return hashlib.sha256(f"chat {resume_token}".encode()).hexdigest()


def _turn_name(call: Call) -> str:
    return hashlib.sha256(ascii((call.node.name, call.run_index)).encode()).hexdigest()[:16]


def _wait(call: Call, turn: Turn, until: float | None) -> None:
    call.suspend(until=until, webhook={"resume": "chat", "turn": msgspec.to_builtins(turn)})
