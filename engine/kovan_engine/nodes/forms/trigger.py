"""Form Trigger: shows a form, and starts an execution with its answers."""

from collections.abc import Mapping
from typing import Any

from kovan_engine import node as kit
from kovan_engine.node import Call, Node, NodeError, Parameter
from kovan_engine.nodes.forms import rendering
from kovan_engine.nodes.forms.fields import fields_from_editor, text_of, with_filled_html
from kovan_engine.nodes.forms.page import RESPOND_TYPE, Look, Page, ending_of, is_form_page, nodes_below, zone_of
from kovan_engine.nodes.forms.submission import form_refusal, submit
from kovan_engine.nodes.triggers.http_trigger import Accepted, Address, Area, HttpTrigger, Request
from kovan_engine.nodes.triggers.replies import Reply

_LISTENING = ("path", "ignoreBots", "ipWhitelist")


class FormTrigger(HttpTrigger):
    versions = (1, 2, 2.1, 2.2, 2.3, 2.4, 2.5, 2.6)
    known = (
        *("formTitle", "formDescription", "formFields"),
        Parameter("path", before=2.2),
        kit.choice("authentication", "none", "basicAuth", since=2),
        kit.choice("responseMode", "onReceived", "lastNode", "responseNode"),
        *kit.options("ipWhitelist"),
        *kit.options("formSubmittedText", before=2),
        *kit.options("appendAttribution", "buttonLabel", "ignoreBots", "respondWithOptions", since=2),
        *kit.options("showHeaders", "useWorkflowTimezone", since=2),
        *kit.options("customCss", since=2.1),
        *kit.options("path", since=2.2),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        given = self.parameters["options"] | {key: value for key, value in self.parameters.items() if value}
        self.listening = self.compile({name: given[name] for name in _LISTENING if name in given})
        self.compiled = self.compile(self.parameters | {"formFields": with_filled_html(given.get("formFields"))})

    def addresses(self, listening: Mapping[str, Any], workflow_id: str) -> list[Address]:
        path = text_of(listening.get("path")).strip().strip("/") or self.node.webhook_id or workflow_id
        area: Area = "webhook" if self.version == 1 else "form"
        path, authentication = f"{path}/n8n-form" if area == "webhook" else path, self.parameters.get("authentication")
        return [
            Address(area, path, methods, "POST" in methods, authentication or "none", listening)
            for methods in (["GET", "HEAD"], ["POST"])
        ]

    async def serve(self, request: Request, call: Call) -> Reply | Accepted:
        values = (await self.evaluate(call)).get(())
        options = values["options"]
        page = Page(
            node=self.node.name,
            look=(look := Look.of(values.get("formTitle"), options)),
            description=text_of(values.get("formDescription")),
            fields=fields_from_editor(values["formFields"], self.version),
            button=text_of(options.get("buttonLabel")),
            prefill=request.query,
            zone=zone_of(call.timezone, options, self.version),
            mode=self._mode(call),
            ending=ending_of(look, options),
        )
        if request.method != "POST":
            return rendering.form_page(page)
        outcome = await submit(page, request, call.services.files, call.workflow.settings)
        if isinstance(outcome, Accepted) and outcome.item:
            if kit.truthy(options.get("showHeaders")):
                outcome.item["json"]["headers"] = request.headers
            if request.query:
                outcome.item["json"]["formQueryParameters"] = request.query
        return outcome

    def refusal(self, headers: Mapping[str, str], reply: Reply) -> Reply:
        return form_refusal(headers, reply)

    def _mode(self, call: Call) -> str:
        """As in n8n, a form that does not go with the nodes below it is not even shown."""
        mode: str = self.parameters["responseMode"]
        below = nodes_below(call)
        responds = any(node.type == RESPOND_TYPE for node in below)
        if responds and self.version > 2.1:
            raise NodeError("Respond to Webhook cannot answer this version of Form Trigger. Use a Form Ending.")
        if responds != (mode == "responseNode"):
            found = "Unused" if responds else "No"
            raise NodeError(f"{found} Respond to Webhook node found in the workflow. Change the form's 'Respond When'.")
        return "formPage" if any(map(is_form_page, below)) else mode
