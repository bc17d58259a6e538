"""The pages of forms, as replies.

They share a host with the operator's pages. Each is sandboxed, which gives it an origin of its own, and may run one
script: ours, which no page needs in order to work.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from kovan_engine.nodes.forms.answers import TURN_FIELD, selection_rule
from kovan_engine.nodes.forms.fields import Field, text_of
from kovan_engine.nodes.forms.page import Ending, Look, Page
from kovan_engine.nodes.triggers.replies import Reply

if TYPE_CHECKING:
    import jinja2

_FOLDER = Path(__file__).with_name("templates")
_INPUT_TYPES = ("number", "email", "password", "date", "url", "tel", "time")  # any other is shown as text
_PRIVATE = {"cache-control": "no-store", "referrer-policy": "no-referrer"}  # a waiting page's address is its key


def form_page(page: Page, answers: Sequence[Any] | None = None, problems: Mapping[int, str] | None = None) -> Reply:
    """With its defaults, or again with the `answers` that had `problems`."""
    values = [_initial(field, page.prefill) for field in page.fields] if answers is None else answers
    return _render("form.html", 422 if problems else 200, page.look, page=page, values=values, problems=problems or {})


def ending_page(ending: Ending, file_link: str = "") -> Reply:
    """The number of a file, after `file_link`, is its address."""
    if ending.redirect:
        return see_other(ending.redirect)
    if ending.document:
        return _render("document.html", 200, ending.look, document=ending.document)
    return _render("ending.html", 200, ending.look, ending=ending, file_link=file_link)


def working_page(look: Look, again: str) -> Reply:
    return _render("working.html", 202, look, again=again)


def problem_page(status: int, heading: str, message: str, look: Look | None = None, onward: str = "") -> Reply:
    return _render(
        "problem.html", status, look or Look(attribution=False), heading=heading, message=message, onward=onward
    )


def see_other(address: str) -> Reply:
    location = quote(address, safe="%/:?#[]@!$&'()*+,;=", errors="replace")
    return Reply(b"", "bytes", 303, {"location": location, **_PRIVATE})


def _initial(field: Field, query: Mapping[str, Any]) -> str | list[str]:
    given = field.default if field.kind == "html" else query.get(field.name, field.default)
    if field.kind == "hiddenField":
        return text_of(given) or field.default
    if not field.is_ticked:
        return text_of(given)[:10] if field.kind == "date" else text_of(given)  # the editor saves a time with a date
    parts = given if isinstance(given, list) else [given, *(text_of(given).split(",") if field.multiple else ())]
    return [text_of(each).strip() for each in parts]


def _render(template: str, status: int, look: Look, **values: Any) -> Reply:
    templates, policy = _templates()
    text = templates.get_template(template).render(values, look=look)
    headers = {"content-security-policy": policy, "x-content-type-options": "nosniff", **_PRIVATE}
    return Reply(text.encode(errors="replace"), "text", status, headers)


@cache
def _templates() -> "tuple[jinja2.Environment, str]":
    """With their content security policy. Jinja2 and the sanitiser are loaded for the first page."""
    from kovan_common.page_templates import policy_hash, templates_in
    from kovan_engine.nodes.forms import markup

    templates = templates_in(_FOLDER)
    style, script = ((_FOLDER / name).read_text(encoding="utf-8") for name in ("form.css", "form.js"))
    templates.globals |= {"style": style, "script": script, "turn_field": TURN_FIELD, "input_types": _INPUT_TYPES}
    cleaners = markup.safe_fragment, markup.safe_message, markup.safe_document, markup.safe_css
    templates.filters |= {each.__name__: each for each in (*cleaners, selection_rule)}
    return templates, (
        "sandbox allow-downloads allow-forms allow-popups allow-popups-to-escape-sandbox allow-scripts; "
        f"default-src 'none'; base-uri 'none'; script-src {policy_hash(script)}; connect-src 'self'; "
        "style-src 'unsafe-inline' https:; font-src https: data:; img-src https: http: data:; "
        "media-src https: http: data:; frame-src https: http:"
    )
