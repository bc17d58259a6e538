"""What a form shows, with its expressions evaluated. A waiting execution stores it, so showing it runs no code."""

import html
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from kovan_engine.node import Call, Items, Node, NodeError
from kovan_engine.nodes.forms.fields import Field, text_of

TRIGGER_TYPE, FORM_TYPE, WAIT_TYPE = (f"n8n-nodes-base.{name}" for name in ("formTrigger", "form", "wait"))
RESPOND_TYPE = "n8n-nodes-base.respondToWebhook"
RECORDED = "Your response has been recorded"
_MARKUP = re.compile(r"<[a-zA-Z/!?]|&#?\w+;|\\n")


class Look(Struct, omit_defaults=True):
    title: str = ""
    css: str = ""
    attribution: bool = True

    @classmethod
    def of(cls, title: Any, options: Mapping[str, Any]) -> "Look":
        return cls(text_of(title), text_of(options.get("customCss")), options.get("appendAttribution") is not False)


class Ending(Struct, omit_defaults=True):
    """What follows the last page: a message, with any files, or else a redirect or the author's own document."""

    look: Look
    heading: str = "Form submitted"
    message: str = RECORDED  # HTML
    files: list[dict[str, Any]] = []
    redirect: str = ""
    document: str = ""


class Page(Struct, omit_defaults=True, kw_only=True):
    node: str
    look: Look
    description: str  # HTML
    fields: list[Field]
    button: str
    prefill: dict[str, Any] = {}  # the query with which the form was first opened
    zone: str = "UTC"  # of `submittedAt`
    form_mode: str = "production"
    # How its sender is answered: n8n's `responseMode`, or `formPage` with the address of the next page, or `nextPage`
    # with that address once the execution has got there.
    mode: str
    leads_on: bool = False  # a browser need not wait for a reply: the execution's own address shows what follows
    ending: Ending  # unless the execution has something else to say
    suffix: str = ""  # of a waiting page's path
    # Tells the pages of one execution apart. They share an address, and a browser may post one that it has kept.
    turn: str = "0"


def ending_of(look: Look, options: Mapping[str, Any]) -> Ending:
    """From the options of a Form Trigger or a Wait node."""
    chosen = (options.get("respondWithOptions") or {}).get("values") or options
    if chosen.get("respondWith") == "redirect":
        with suppress(NodeError):  # as in n8n, a bad address must not cost the answers
            return Ending(look, redirect=web_address(text_of(chosen.get("redirectUrl"))))
    return Ending(look, message=as_text(text_of(chosen.get("formSubmittedText", RECORDED))))


def is_form_page(node: Node) -> bool:
    """Whether an execution waits at this node for a browser."""
    is_wait = node.type == WAIT_TYPE and node.parameters.get("resume") in ("form", "=form")
    return (is_wait or node.type == FORM_TYPE) and not node.disabled


def nodes_below(call: Call) -> list[Node]:
    nodes = (call.workflow.nodes[name] for name in call.workflow.graph.descendants(call.node.name))
    return [node for node in nodes if not node.disabled]


def show(call: Call, page: Page, until: float | None) -> None:
    """Make the execution wait for the page's answers."""
    typed = typed_markup(call)
    page.description, page.turn = as_typed(page.description, typed), f"{call.run_index}:{call.node.name}"
    for field in page.fields:
        if field.kind == "html":
            field.default = as_typed(field.default, typed)
    call.suspend(until=until, webhook={"resume": "form", "page": msgspec.to_builtins(page)})


def typed_markup(call: Call) -> list[str]:
    """`markup_in` all the answers that this execution has had."""
    forms = (node for node in call.workflow.nodes.values() if node.type == TRIGGER_TYPE or is_form_page(node))
    answers = [item["json"] for node in forms for items in outputs_of(call, node.name) for item in items]
    return markup_in([each for each in answers if isinstance(each, dict) and "formMode" in each])


def outputs_of(call: Call, name: str) -> list[Items]:
    """What each run of a node has given on its first output."""
    outputs = (node_run.get("data", {}).get("main") for node_run in call.history_of(name).node_runs)
    return [each[0] for each in outputs if each and each[0]]


def markup_in(answers: Any) -> list[str]:
    """The texts that HTML would take for markup, the longest first."""
    return sorted(set(filter(_MARKUP.search, _texts_in(answers))), key=len, reverse=True)


def as_typed(markup: str, typed: Collection[str]) -> str:
    """Keep answers as text where an expression has put them into HTML.

    An expression may also give HTML that is meant as such, so an answer is recognised by its text.
    """
    for text in typed:
        markup = markup.replace(text, as_text(text))
    return markup


def as_text(text: str) -> str:
    r"""HTML that shows the text as it is, also in a message, where `\n` would break the line."""
    return html.escape(text).replace("\\", "&#92;")


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)


def web_address(text: str) -> str:
    """As in n8n, an address with no scheme is an https one."""
    address = text.strip() if "://" in text else f"https://{text.strip()}"
    if not re.match(r"https?://[^/?#\s]", address, re.IGNORECASE):
        raise NodeError(f"The form cannot redirect to {text[:200]!r}", "Give an address that starts with https://.")
    return address


def zone_of(timezone: str, options: Mapping[str, Any], version: float) -> str:
    """Of the times in a form's items. `options` and `version` are its trigger's."""
    return timezone if options.get("useWorkflowTimezone", version > 2) else "UTC"
