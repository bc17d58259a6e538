"""Wait: holds the whole execution for a time, until a date, until its resume URL is called, or for a form."""

from typing import Any

from kovan_engine import node as kit
from kovan_engine.model import clock
from kovan_engine.model.values.conversion import convert
from kovan_engine.model.values.numbers import is_number
from kovan_engine.node import UNDEFINED, Call, Node, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.nodes.forms import page as pages
from kovan_engine.nodes.forms.fields import fields_from_editor, text_of, with_filled_html
from kovan_engine.nodes.forms.page import Look, Page
from kovan_engine.nodes.wait_limits import LATEST, LIMIT_PARAMETERS, SECONDS, limit_of, moment_of

LONGEST_SLEEP_S = 65  # a longer wait is stored, and holds no memory


class Wait(NodeType):
    versions = (1, 1.1)
    known = (
        kit.choice("resume", "timeInterval", "specificTime", "webhook", "form"),
        *kit.only(Parameter("amount", 1), Parameter("unit", "hours"), when={"resume": "timeInterval"}, before=1.1),
        *kit.only(Parameter("amount", 5), Parameter("unit", "seconds"), when={"resume": "timeInterval"}),
        Parameter("dateTime", required=True, when={"resume": "specificTime"}),
        *kit.only(
            *("incomingAuthentication", "httpMethod", "responseCode", "responseMode", "responseData"),
            "responseBinaryPropertyName",
            *kit.options("binaryData", "binaryPropertyName", "ignoreBots", "ipWhitelist", "noResponseBody", "rawBody"),
            *kit.options(
                "responseData", "responseContentType", "responseHeaders", "responsePropertyName", "webhookSuffix"
            ),
            when={"resume": "webhook"},
        ),
        *kit.only(
            *("formTitle", "formDescription", "formFields"),
            kit.choice("incomingAuthentication", "none", "basicAuth"),
            kit.choice("responseMode", "onReceived", "lastNode", "responseNode"),
            *kit.options("appendAttribution", "respondWithOptions", "webhookSuffix"),
            when={"resume": "form"},
        ),
        *kit.only(*LIMIT_PARAMETERS, when={"resume": ("webhook", "form")}),
    )
    reads_once = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if self.parameters["resume"] == "form":
            fields = with_filled_html(self.parameters.get("formFields"))
            self.compiled = self.compile(self.parameters | {"formFields": fields})

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        if self.parameters["resume"] == "form":
            pages.show(call, _form(call, values.get(())), limit_of(values, call.timezone))
            return [call.items]
        if self.parameters["resume"] == "webhook":
            given = {name: values.get(name) for name in self.parameters}
            webhook = {name: value for name, value in given.items() if value is not UNDEFINED}
            call.suspend(until=limit_of(values, call.timezone), webhook=webhook)
            return [call.items]
        # The end is kept in the run, so that an execution which is recovered during the sleep does not start it over.
        if call.state.get("run") != call.run_index:
            is_interval = self.parameters["resume"] == "timeInterval"
            until = _after_interval(values) if is_interval else moment_of(values.get("dateTime"), call.timezone)
            call.state.update(run=call.run_index, until=until)
        remaining = call.state["until"] - clock.now()
        if remaining < LONGEST_SLEEP_S:
            await clock.sleep(remaining)
        else:
            call.suspend(until=call.state["until"])
        return [call.items]


def _after_interval(values: Values) -> float:
    unit, amount = values.get("unit"), convert(values.get("amount"), "number", name="amount")
    if not isinstance(unit, str) or unit not in SECONDS:
        raise NodeError(f"Invalid wait unit {unit!r}. Use one of: {', '.join(SECONDS)}.")
    if not (is_number(amount) and amount >= 0):
        raise NodeError("Invalid wait amount. Give a number that is 0 or greater.")
    return float(min(clock.now() + amount * SECONDS[unit], LATEST))


def _form(call: Call, given: dict[str, Any]) -> Page:
    options, below = given["options"], pages.nodes_below(call)
    has_next = any(map(pages.is_form_page, below))
    return Page(
        node=call.node.name,
        look=(look := Look.of(given.get("formTitle"), options)),
        description=text_of(given.get("formDescription")),
        fields=fields_from_editor(given["formFields"], call.node.type_version),
        button="",
        mode="nextPage" if has_next else given["responseMode"],
        leads_on=has_next and not any(node.type == pages.RESPOND_TYPE for node in below),
        ending=pages.ending_of(look, options),
        suffix=text_of(options.get("webhookSuffix")).strip("/"),
    )
