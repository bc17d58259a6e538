"""The pages under `/executions/`. Each goes through a tenant's `Control`, as the API does."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web

from kovan_common.auth import TooManyGuesses, same_secret
from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.errors import NodeError, UnknownFormat, WorkflowRefused
from kovan_engine.hosting.executing.control import Conflict, Control, NotFound, RetriedAlready
from kovan_engine.hosting.executing.dispatch import Overloaded
from kovan_engine.hosting.live.overview import overview_of
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.pages import outcomes, sessions, views
from kovan_engine.hosting.pages.responses import download, drawn_page, list_url, page, redirect
from kovan_engine.hosting.pages.sessions import Session
from kovan_engine.hosting.processes.tenant import Errand
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.records import STATUSES
from kovan_engine.hosting.web.access import Access
from kovan_engine.hosting.web.api import ListQuery

SignedInHandler = Callable[[web.Request, Session], Awaitable[web.Response]]

_OWN_PAGE = re.compile(r"(workflows|[0-9]*)(\?[-\w=&%+.~]*)?", re.ASCII)
_AN_ID = re.compile(r"(?P<sign>#)?(?P<id>[0-9]{1,19})")
_FOREIGN_FORM = "This form did not come from kovan's own page, or that page is too old. Load it again, and repeat."
_STATUS_CODES: dict[type[Exception], int] = {
    msgspec.ValidationError: 400,
    NotFound: 404,
    NodeError: 404,  # a file that cannot be read
    Conflict: 409,
    WorkflowRefused: 409,  # the execution's workflow uses a node type that has since been removed
    UnknownFormat: 409,
    Overloaded: 503,
    StorageUnavailable: 503,
}


class Pages:
    def __init__(self, server: Server, access: Access) -> None:
        self._server = server
        self._access = access
        self._sessions = server.core.store.page_sessions

    def routes(self) -> list[web.RouteDef]:
        one = "/executions/{id:[0-9]{1,19}}"
        return [
            web.get("/", _to_list),
            web.get("/executions", _to_list),
            web.post("/executions/sign-in", self._sign_in),
            web.post("/executions/sign-out", self._guarded(self._sign_out)),
            web.get("/executions/", self._guarded(self._list)),
            web.get("/executions/workflows", self._guarded(self._workflows)),
            web.get(one, self._guarded(self._show)),
            web.get(f"{one}/items", self._guarded(self._download_items)),
            web.get(f"{one}/file", self._guarded(self._download_file)),
            web.get(f"{one}/test", self._guarded(self._download_test)),
            web.post(f"{one}/cancel", self._guarded(self._cancel)),
            web.post(f"{one}/delete", self._guarded(self._delete)),
            web.post(f"{one}/retry", self._guarded(self._retry)),
        ]

    def _guarded(self, handle: SignedInHandler) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def guarded(request: web.Request) -> web.Response:
            # A cookie is signed with a token, so a made-up one is a guess at that token, and is limited as one.
            cookie = request.cookies.get(sessions.COOKIE, "")
            verify = partial(sessions.session_of, self._server.config.tokens)
            wanted = request.path.split("/")[2] + _query_suffix(request)  # signing in checks that it is a page
            try:
                session = await self._access.check(request, cookie, verify)
                if not (session and await self._sessions.is_open(session.id)):
                    return await _sign_in_page(request, wanted)
            except TooManyGuesses as refusal:
                return await _sign_in_page(request, wanted, refusal)
            except StorageUnavailable as error:
                return await page(request, "problem.html", 503, session=None, message=str(error))
            if request.method == "POST" and not (
                sessions.is_from_own_page(request) and same_secret(await _field(request, "key"), session.form_key)
            ):
                return await page(request, "problem.html", 403, session=session, message=_FOREIGN_FORM)
            try:
                return await handle(request, session)
            except tuple(_STATUS_CODES) as error:
                status = next(code for kind, code in _STATUS_CODES.items() if isinstance(error, kind))
                message = f"The address is not valid: {error}" if status == 400 else str(error)
                return await page(request, "problem.html", status, session=session, message=message)

        return guarded

    async def _sign_in(self, request: web.Request) -> web.Response:
        if not sessions.is_from_own_page(request):
            return await page(request, "problem.html", 403, session=None, message=_FOREIGN_FORM)
        token, wanted = (await _field(request, "token")).strip(), await _field(request, "next")
        try:
            if not (holder := await self._access.check(request, token, self._access.tokens.holder)):
                return await _sign_in_page(request, wanted, "This server has no such token.")
            if replaced := sessions.session_of(self._server.config.tokens, request.cookies.get(sessions.COOKIE, "")):
                await self._sessions.end(replaced.id)
            cookie = await sessions.begin(self._sessions, token, holder.tenant, request)
        except TooManyGuesses as refusal:
            return await _sign_in_page(request, wanted, refusal)
        except StorageUnavailable as error:
            return await page(request, "problem.html", 503, session=None, message=str(error))
        return redirect(f"./{wanted if _OWN_PAGE.fullmatch(wanted) else ''}", cookie)

    async def _sign_out(self, request: web.Request, session: Session) -> web.Response:
        await self._sessions.end(session.id)
        return redirect("./", sessions.cookie_that_ends(request))

    async def _list(self, request: web.Request, session: Session) -> web.Response:
        query = views.read_query(request.query, ListQuery)
        control, wanted = self._server.control(session.tenant), query.as_filter()
        if (named := _AN_ID.fullmatch(query.q.strip())) and named["sign"]:
            return redirect(f"./{named['id']}")
        found, cursor = await control.search(wanted)
        overview = overview_of(self._server, session.tenant)
        succeeded = [int(each["id"]) for each in found if each["status"] == "success"]
        return await page(
            request,
            "list.html",
            session=session,
            query=query,
            wanted=wanted,
            executions=found,
            named_id=named and await _if_it_exists(control, int(named["id"])),
            older=request.rel_url.update_query(cursor=cursor) if cursor else None,
            newest=request.rel_url.without_query_params("cursor") if query.cursor else None,
            statuses=STATUSES,
            workflows={each.id: each.name for each in overview.workflows},
            overview=overview,
            not_ready=self._server.why_not_ready(),
            with_failures=await outcomes.with_failures(self._server.core.store.executions, succeeded),
            tenants={} if session.tenant else {name: name for name in (DEFAULT_TENANT, *self._server.config.tenants)},
        )

    async def _workflows(self, request: web.Request, session: Session) -> web.Response:
        overview = overview_of(self._server, session.tenant)
        # What needs attention goes first.
        workflows = sorted(
            overview.workflows, key=lambda each: (not each.is_failing, bool(each.held_back), each.name.casefold())
        )
        keys = [(each.tenant, each.id) for each in workflows]
        records = await outcomes.track_records(self._server.core.store.executions, keys)
        return await page(
            request,
            "workflows.html",
            session=session,
            rows=list(zip(workflows, records, strict=True)),
            problems=overview.problems,
            not_ready=self._server.why_not_ready(),
            has_tenants=not session.tenant and any(each.tenant != DEFAULT_TENANT for each in workflows),
        )

    async def _show(self, request: web.Request, session: Session) -> web.Response:
        frame = {"home": list_url(request), "session": session._asdict()}
        return drawn_page(await self._view(request, session, views.execution_page, frame))

    async def _download_items(self, request: web.Request, session: Session) -> web.Response:
        return download(*await self._view(request, session, views.items))

    async def _download_test(self, request: web.Request, session: Session) -> web.Response:
        return download(*await self._view(request, session, views.as_test))

    async def _download_file(self, request: web.Request, session: Session) -> web.Response:
        return download(*await self._view(request, session, views.file))

    async def _cancel(self, request: web.Request, session: Session) -> web.Response:
        control, tree = self._server.control(session.tenant), bool(await _field(request, "tree"))
        await control.cancel(execution_id := int(request.match_info["id"]), tree=tree)
        return redirect(f"{list_url(request)}{execution_id}")

    async def _delete(self, request: web.Request, session: Session) -> web.Response:
        control, tree = self._server.control(session.tenant), bool(await _field(request, "tree"))
        await control.delete(int(request.match_info["id"]), tree=tree)
        return redirect(list_url(request))

    async def _retry(self, request: web.Request, session: Session) -> web.Response:
        control, execution_id = self._server.control(session.tenant), int(request.match_info["id"])
        force, version = bool(await _field(request, "force")), await _field(request, "version")
        execution, _ = await control.get(execution_id)
        ask = partial(page, request, "retry.html", 409, session=session, execution=execution)
        # The page may have been drawn before the workflow was edited. An edit that was refused is not live at all.
        file, _ = self._server.live.workflows.get((execution.tenant, execution.workflow_id), ("", None))
        problems, has_changed = self._server.live.problems.get(file), await control.workflow_has_changed(execution)
        if not version and (has_changed or problems):
            return await ask(refusal=None, has_changed=has_changed, file=file, problems=problems)
        try:
            new_id = await self._server.retry(control, execution_id, force=force, current=version == "current")
        except RetriedAlready as refusal:
            return await ask(refusal=str(refusal), version=version or "original")
        return redirect(f"{list_url(request)}{new_id}")

    async def _view(self, request: web.Request, session: Session, view: Errand, *arguments: Any) -> Any:
        control, execution_id = self._server.control(session.tenant), int(request.match_info["id"])
        return await self._server.ask_about(control, execution_id, view, dict(request.query), *arguments)


async def _if_it_exists(control: Control, execution_id: int) -> int | None:
    try:
        return (await control.get(execution_id))[0].id
    except NotFound:
        return None


async def _to_list(request: web.Request) -> web.Response:
    return redirect(f"executions/{_query_suffix(request)}")


def _query_suffix(request: web.Request) -> str:
    return f"?{request.rel_url.raw_query_string}" if request.query else ""


async def _sign_in_page(request: web.Request, wanted: str, refusal: str | TooManyGuesses = "") -> web.Response:
    response = await page(request, "sign_in.html", 403, session=None, wanted=wanted, refusal=str(refusal))
    if isinstance(refusal, TooManyGuesses):
        response.set_status(429)
        response.headers.update(refusal.headers)
    return response


async def _field(request: web.Request, name: str) -> str:
    """The pages' forms are short, and URL-encoded. Anyone may send this, so nothing costlier is parsed."""
    try:
        return dict(parse_qsl((await request.read()).decode(), max_num_fields=10)).get(name, "")
    except (ValueError, web.RequestPayloadError):
        return ""
