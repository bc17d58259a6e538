"""The hosted chat's page.

It is not sandboxed as forms are: its script must send the browser's password and keep a session, which takes an origin.
So nothing of the workflow's author or of a model is ever markup in it, and its policy has the browser enforce that.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kovan_engine.nodes.forms.fields import text_of
from kovan_engine.nodes.triggers.http_trigger import OwnPage

if TYPE_CHECKING:
    import jinja2

_FOLDER = Path(__file__).with_name("templates")
_USUAL_TEXTS = {"title": "Chat", "subtitle": "", "inputPlaceholder": "Type a message", "getStarted": "Start"}


def chat_page(given: Mapping[str, Any], to_root: str, *, streams: bool, has_history: bool) -> OwnPage:
    """`given` are the trigger's evaluated parameters, and its options."""
    template, policy = _template()
    accepted = text_of(given.get("allowedFilesMimeTypes")).strip()
    text = template.render(
        {name: text_of(given.get(name, usual)) for name, usual in _USUAL_TEXTS.items()},
        greetings=[line.strip() for line in text_of(given.get("initialMessages")).splitlines() if line.strip()],
        css=text_of(given.get("customCss")),
        welcomes=given.get("showWelcomeScreen") is True,
        takes_files=given.get("allowFileUploads") is True,
        accepted="" if accepted == "*" else accepted,
        to_root=to_root,
        streams=streams,
        has_history=has_history,
    )
    headers = {"content-security-policy": policy, "x-content-type-options": "nosniff"}
    private = {"cache-control": "no-store", "referrer-policy": "no-referrer"}
    return OwnPage(text.encode(errors="replace"), "text", 200, headers | private)


@cache
def _template() -> "tuple[jinja2.Template, str]":
    """With its content security policy. Jinja2 is loaded for the first page."""
    from kovan_common.page_templates import policy_hash, templates_in
    from kovan_engine.nodes.forms.markup import safe_css

    style, *parts = ((_FOLDER / name).read_text(encoding="utf-8") for name in ("chat.css", "text.js", "chat.js"))
    templates, script = templates_in(_FOLDER), "".join(parts)
    templates.filters["safe_css"] = safe_css
    return templates.get_template("chat.html", globals={"style": style, "script": script}), (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; script-src {policy_hash(script)}; "
        "require-trusted-types-for 'script'; trusted-types 'none'; connect-src 'self'; "
        "style-src 'unsafe-inline' https:; font-src https: data:; img-src https: data:"
    )
