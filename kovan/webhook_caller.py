"""Works out what the caller of a webhook would get, for an execution that no HTTP request started."""

from typing import Any

from msgspec.structs import replace

from kovan_common import json_text
from kovan_engine.errors import NodeError
from kovan_engine.model.items import Item
from kovan_engine.model.run import Run
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.literals import parse_json
from kovan_engine.node import Call, Parameters
from kovan_engine.node.services import Services
from kovan_engine.nodes.triggers.answering import Answering
from kovan_engine.nodes.triggers.replies import Answer, Reply, Responder, closing_reply, refusal, reply_with
from kovan_engine.nodes.triggers.webhook import Webhook
from kovan_engine.workflow import Workflow


class WebhookCaller:
    """Give it `hear` as `Services.respond`, and call `note_stop` whenever the execution waits or has ended."""

    def __init__(self, workflow: Workflow, webhook: Webhook, services: Services) -> None:
        self._workflow = workflow
        self.webhook = webhook
        self._services = services
        self._mode = webhook.parameters["responseMode"]
        self._answers: list[Answer] = []
        # `{status, headers, body}`. A JSON body is decoded, and that of a stream is the list of its parts.
        self.response: dict[str, Any] | None = None

    async def hear(self, answer: Answer) -> None:
        self._answers.append(answer)

    async def evaluate(self, parameters: Parameters, run: Run, item: Item) -> dict[str, Any]:
        """Some of the Webhook node's parameters, as they are for a call with this item."""
        call = Call.outside(self._workflow, run, self._services, self.webhook.node.name, [item])
        return dict((await parameters.evaluate(call)).get(()))

    async def note_stop(self, run: Run) -> None:
        # A caller who waits for a stream, or for Respond to Webhook, goes on waiting while the execution does.
        awaits_more = self._mode == "streaming" or (self._mode == "responseNode" and not self._answers)
        if self.response or (awaits_more and run.status == "waiting"):
            return
        outputs = run.node_runs[0][1].get("data", {}).get("main", ()) if run.node_runs else ()
        item: Item = next((items[0] for items in outputs if items), {"json": {}})
        try:
            parameters = await self.evaluate(self.webhook.answering, run, item)
            answering = Answering.of(self.webhook.node.name, self._mode, parameters)
        except NodeError as error:
            self.response = described(refusal(500, error.message))
            return
        reply = answering.at_once or await self._reply(run, str(answering.responder))
        status, headers = reply.status or answering.status, answering.headers | reply.headers
        self.response = described(replace(reply, status=status, headers=headers))

    async def _reply(self, run: Run, responder: str) -> Reply:
        if self._mode == "streaming":
            return reply_with([part for answer in self._answers for part in answer.streamed], 200)
        if self._answers and self._mode == "responseNode":
            return self._answers[0].reply
        return await closing_reply(
            json_text.decode(responder.encode(), Responder), self._workflow, run, self._services.files
        )


def caller_of(workflow: Workflow, trigger: str, services: Services) -> WebhookCaller | None:
    """If the trigger is a Webhook node. The caller then hears the Respond to Webhook nodes that run on `services`."""
    if not isinstance(webhook := workflow.types[trigger], Webhook):
        return None
    caller = WebhookCaller(workflow, webhook, services)
    services.respond = caller.hear
    return caller


def described(reply: Reply) -> dict[str, Any]:
    status, headers, text = reply.status or 200, dict(reply.headers), reply.body.decode(errors="replace")
    reply.settle_content_type(headers, status)
    parsed = parse_json(text) if reply.kind == "json" or "json" in headers.get("content-type", "") else UNDEFINED
    return {"status": status, "headers": headers, "body": text if parsed is UNDEFINED else parsed}
