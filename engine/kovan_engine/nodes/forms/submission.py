"""What the sender of a form is told. kovan's own page is led on by redirects, and other clients get n8n's replies."""

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from kovan_engine.model.files import FileStore
from kovan_engine.model.values.literals import parse_json
from kovan_engine.nodes.forms import rendering
from kovan_engine.nodes.forms.answers import Answer, answers_in, is_from_own_page, item_of, problem_with
from kovan_engine.nodes.forms.fields import text_of
from kovan_engine.nodes.forms.page import Ending, Look, Page, as_text, as_typed, markup_in, web_address
from kovan_engine.nodes.triggers.http_trigger import Accepted, Request
from kovan_engine.nodes.triggers.replies import AT_NEXT_PAGE, Reply, Responder, refusal, reply_with

_REFUSALS = {
    401: ("Sign-in needed", "This form needs a user name and a password. Reload the page to enter them."),
    403: ("Not allowed", "This form cannot be opened from your network."),
    404: ("No form here", "Check the address. The form may have been moved or withdrawn."),
    409: ("Already sent", "This page has been sent already, or its time has run out."),
    413: ("Too large", "What you sent is too large. Go back, and choose fewer or smaller files."),
    429: ("Too many attempts", "Wait a little, and try again."),
    503: ("Try again soon", "The server is busy or restarting. Wait a little, and reload this page."),
}


async def submit(page: Page, request: Request, files: FileStore, settings: Mapping[str, object]) -> Reply | Accepted:
    """`settings` are the workflow's."""
    if isinstance(answers := checked_answers(page, request), Reply):
        return answers
    is_own = is_from_own_page(request)
    item = await item_of(page, answers, files, files_in_json=settings.get("binaryMode") == "combined")
    waiting_url, onward = request.base_url + request.waiting_path, request.to_root + request.waiting_path
    if page.mode == "formPage" or (is_own and page.leads_on):
        return Accepted(item, rendering.see_other(onward) if is_own else reply_with({"formWaitingUrl": waiting_url}))
    if page.mode == "onReceived":
        return Accepted(item, rendering.ending_page(page.ending) if is_own else reply_with({"status": 200}))
    typed = markup_in([item["json"], request.query])
    present = partial(_as_page, page.ending, onward, typed) if is_own else partial(_as_n8n, waiting_url)
    return Accepted(item, Responder(page.node, page.mode, "noData"), present)


def checked_answers(page: Page, request: Request) -> list[Answer] | Reply:
    """The answers, or the reply that tells their sender what to change."""
    if request.media_type != "multipart/form-data":
        return refusal(415, "Expected multipart/form-data")
    answers = answers_in(request, page.fields)
    found = enumerate(map(problem_with, page.fields, answers))
    if not (problems := {index: problem for index, problem in found if problem}):
        return answers
    if is_from_own_page(request):
        return rendering.form_page(page, answers, problems)
    errors = [{"field": f"field-{at}", "label": page.fields[at].label, "message": why} for at, why in problems.items()]
    return reply_with({"code": 422, "message": "Some answers need to be changed.", "errors": errors}, 422)


def failure_page(look: Look) -> Reply:
    """It names no cause, since an error may quote what only the operator should see."""
    message = "Your answers arrived, but something went wrong with them. Tell the form's owner if it happens again."
    return rendering.problem_page(500, "Something went wrong", message, look)


def form_refusal(headers: Mapping[str, str], reply: Reply) -> Reply:
    """The server's refusal of a request, as a page if a browser asked, and else as n8n words it for a form."""
    if "www-authenticate" in reply.headers:
        reply = Reply(b"", "bytes", 401, {"www-authenticate": 'Basic realm="Enter credentials"'})
    elif reply.status == 403:
        reply = Reply(b"IP is not allowed to access this form!", "bytes", 403)
    if "text/html" not in headers.get("accept", "") or not reply.status or reply.status < 400:
        return reply
    given = parse_json(reply.body.decode(errors="replace"))
    cause = text_of(given.get("message")) if isinstance(given, dict) else ""
    heading, message = _REFUSALS.get(reply.status, ("This form does not work", cause))
    if reply.status == 401 and not reply.headers:
        heading, message = "This link is not valid", "Check that you have the whole address of the form."
    page = rendering.problem_page(reply.status, heading, f"{message}\n{cause}" if reply.status == 413 else message)
    return replace(page, headers=reply.headers | page.headers)


def _redirect_in(reply: Reply) -> str | None:
    return reply.headers.get("location") if 300 <= (reply.status or 0) < 400 else None


def _as_n8n(waiting_url: str, reply: Reply) -> Reply:
    """n8n's page posts by script, which could not follow a redirect to another site."""
    if target := waiting_url if reply == AT_NEXT_PAGE else _redirect_in(reply):
        headers = {name: value for name, value in reply.headers.items() if name != "location"}
        return reply_with({"redirectURL": web_address(target)}, 200, headers)
    return reply


def _as_page(ending: Ending, onward: str, typed: list[str], reply: Reply) -> Reply:
    """What n8n's page would show for the reply of an execution."""
    if reply == AT_NEXT_PAGE:
        return rendering.see_other(onward)
    if target := _redirect_in(reply):
        return rendering.see_other(web_address(target))
    if reply.kind == "bytes":
        return reply
    text = reply.body.decode(errors="replace")
    given = parse_json(text)
    told = given if isinstance(given, dict) else {}
    if told.get("redirectURL"):
        return rendering.see_other(web_address(text_of(told["redirectURL"])))
    if told.get("formSubmittedText"):
        ending = Ending(ending.look, message=as_text(text_of(told["formSubmittedText"])))
    elif (reply.status or 200) >= 400 and reply.kind != "text":
        return failure_page(ending.look)
    elif text and reply.kind == "text":
        ending = Ending(ending.look, document=as_typed(text, typed))
    elif text:
        ending = Ending(ending.look, message=as_text(text))
    return rendering.ending_page(ending)
