"""Form: a further page of the form that started the execution, or its ending."""

from collections.abc import Sequence
from typing import Any

import msgspec

from kovan_engine import node as kit
from kovan_engine.model.values.text import stringify
from kovan_engine.node import Call, Filled, Node, NodeError, NodeType, Outputs, Parameter
from kovan_engine.node.expressions.parameters import compile_parameters
from kovan_engine.node.expressions.templates import parse_template
from kovan_engine.nodes.forms import page as pages
from kovan_engine.nodes.forms.fields import (
    fields_from_editor,
    fields_from_json,
    json_from_parts,
    text_of,
    with_filled_html,
)
from kovan_engine.nodes.forms.page import FORM_TYPE, TRIGGER_TYPE, Ending, Look, Page
from kovan_engine.nodes.wait_limits import LIMIT_PARAMETERS, limit_of

_INHERITED = ("appendAttribution", "buttonLabel", "useWorkflowTimezone")  # of the trigger's options
_WITH_MESSAGE = {"respondWith": ("text", "returnBinary")}


class Form(NodeType):
    versions = (1, 2.3, 2.4, 2.5)
    known = (
        kit.choice("operation", "page", "completion"),
        kit.choice("defineForm", "fields", "json", when={"operation": "page"}),
        Parameter("formFields", when={"defineForm": "fields"}),
        Parameter("jsonOutput", "[]", when={"defineForm": "json"}),
        kit.choice("respondWith", "text", "redirect", "showText", "returnBinary", when={"operation": "completion"}),
        *kit.only("completionTitle", "completionMessage", when=_WITH_MESSAGE),
        Parameter("redirectUrl", required=True, when={"respondWith": "redirect"}),
        Parameter("responseText", when={"respondWith": "showText"}),
        Parameter("inputDataFieldName", "data", when={"respondWith": "returnBinary"}),
        *LIMIT_PARAMETERS,
        *kit.options("formTitle", "customCss"),
        *kit.options("formDescription", "buttonLabel", when={"operation": "page"}),
        *kit.options("appendAttribution", when={"operation": "completion"}),
    )
    reads_once = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        shaped: dict[str, Any] = {"formFields": with_filled_html(self.parameters.get("formFields"))}
        source = self.parameters.get("jsonOutput", "")
        self._json_texts: Sequence[str] = [source if isinstance(source, str) else stringify(source)]
        shaped["jsonOutput"] = []  # the expressions in it, each on its own
        if kit.is_template(source):
            template = parse_template(Filled(source.lstrip("=")))
            self._json_texts = template.texts
            shaped["jsonOutput"] = [Filled("{{" + code + "}}", objects_as_json=True) for code in template.codes]
        self.compiled = self.compile(self.parameters | shaped)

    async def run(self, call: Call) -> Outputs:
        trigger = _trigger_of(call)
        values, inherited = await self.evaluate(call), await _inherited(call, trigger)
        given, until = values.get(()), limit_of(values, call.timezone)
        options = inherited | {name: value for name, value in given["options"].items() if value != ""}
        look = Look.of(options["formTitle"], options)
        if self.parameters["operation"] == "page":
            pages.show(call, self._page(call, given, options, look, trigger), until)
        elif any(node.type == FORM_TYPE for node in pages.nodes_below(call)):
            raise NodeError("Completion has to be the last Form node in the workflow")
        else:
            # It stays in the run, for a browser that reloads it or fetches its files after the wait.
            call.state["ending"] = msgspec.to_builtins(self._ending(call, given, look))
            if call.mode != "manual":  # under `kovan run`, no browser will come for it
                call.suspend(until=until, webhook={"resume": "form"})
        return [call.items]

    def _page(self, call: Call, given: dict[str, Any], options: dict[str, Any], look: Look, trigger: Node) -> Page:
        if self.parameters["defineForm"] == "json":
            fields = fields_from_json(json_from_parts(self._json_texts, given["jsonOutput"]), self.version)
        else:
            fields = fields_from_editor(given["formFields"], self.version)
        first = pages.outputs_of(call, trigger.name)[0][0]["json"]
        query, below = first.get("formQueryParameters"), {node.type for node in pages.nodes_below(call)}
        return Page(
            node=self.node.name,
            look=look,
            description=text_of(options.get("formDescription")),
            fields=fields,
            button=text_of(options.get("buttonLabel")),
            prefill=query if isinstance(query, dict) else {},
            zone=pages.zone_of(call.timezone, options, trigger.type_version),
            mode="formPage" if FORM_TYPE in below else "nextPage",
            ending=Ending(look),
            leads_on=pages.RESPOND_TYPE not in below,
        )

    def _ending(self, call: Call, given: dict[str, Any], look: Look) -> Ending:
        kind, typed = self.parameters["respondWith"], pages.typed_markup(call)
        if kind == "redirect":
            return Ending(look, redirect=pages.web_address(text_of(given["redirectUrl"])))
        if kind == "showText":
            return Ending(look, document=pages.as_typed(text_of(given.get("responseText")), typed))
        ending = Ending(look, message=pages.as_typed(text_of(given.get("completionMessage")), typed))
        ending.heading = text_of(given.get("completionTitle")) or ending.heading
        if kind == "returnBinary":
            ending.files = [_file(call, name) for name in kit.names_in(given["inputDataFieldName"], "Input Data Field")]
        return ending


def _trigger_of(call: Call) -> Node:
    above = (call.workflow.nodes[name] for name in call.workflow.graph.ancestors(call.node.name))
    if not (triggers := [node for node in above if node.type == TRIGGER_TYPE]):
        raise NodeError("Form Trigger node must be set before this node")
    if not (started := next((node for node in triggers if pages.outputs_of(call, node.name)), None)):
        raise NodeError("Form Trigger node was not executed", "Only an execution that a form started can show pages.")
    return started


async def _inherited(call: Call, trigger: Node) -> dict[str, Any]:
    options = trigger.parameters.get("options") or {}
    given = {name: options[name] for name in _INHERITED if name in options}
    compiled = compile_parameters(given | {"formTitle": trigger.parameters.get("formTitle", "")}, True)
    inherited: dict[str, Any] = (await compiled.evaluate(call)).get(())
    return inherited


def _file(call: Call, name: str) -> dict[str, Any]:
    """From the first item of the nearest node above that has it."""
    above = (pages.outputs_of(call, each) for each in call.workflow.graph.ancestors_in_order(call.node.name))
    for items in (call.items, *(outputs[-1] for outputs in above if outputs)):
        if items and isinstance(descriptor := (items[0].get("binary") or {}).get(name), dict):
            return descriptor
    raise NodeError(f"No binary data with field {name} found.", "Name a file of this node's input, or of a node above.")
