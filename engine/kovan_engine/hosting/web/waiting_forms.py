"""`/form-waiting/<id>`: the further pages of a form. They are all in the store, so any server can show them."""

from functools import partial

import anyio
from aiohttp import web

from kovan_engine.hosting.executing.dispatch import Inbox
from kovan_engine.hosting.live.endpoints import Endpoint
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.web import served_calls
from kovan_engine.hosting.web.headers import headers_of
from kovan_engine.hosting.web.listener import Listener, cors_headers
from kovan_engine.hosting.web.refusals import Refused, refused
from kovan_engine.hosting.web.responses import response_of
from kovan_engine.hosting.web.served import ServedNodes
from kovan_engine.nodes.forms.submission import form_refusal
from kovan_engine.nodes.forms.waiting import FILE, PATIENT
from kovan_engine.nodes.triggers.replies import reply_with

STATUS_SUFFIX = "n8n-execution-status"
# How long a request for the next page is held while the workflow is at work. A browser with no JavaScript then reloads
# its "one moment" page, which a screen reader reads out each time, so those requests are held for longer.
FIRST_HOLD_S, LATER_HOLD_S = 1.5, 20
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 1


class WaitingForms:
    def __init__(self, server: Server, listener: Listener, served: ServedNodes) -> None:
        self._server = server
        self._core = server.core
        self._listener = listener
        self._served = served

    def routes(self) -> list[web.RouteDef]:
        return [web.route("*", f"/{self._server.config.form_waiting_prefix}/{{path:.*}}", self._answer)]

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        cors = cors_headers(request, None) if "origin" in request.headers else {}
        reword = partial(form_refusal, headers_of(request))
        return await self._listener.answer(request, cors, lambda: self._serve(request, cors), reword)

    async def _serve(self, request: web.BaseRequest, cors: dict[str, str]) -> web.StreamResponse:
        if request.method not in ("GET", "HEAD", "POST"):
            raise refused(404, f"A form takes no {request.method} requests.")
        try:
            found, suffix = await self._listener.signed_execution(request, self._server.config.form_waiting_prefix)
        except Refused as error:
            if error.reply.status == 404 and request.path.endswith(STATUS_SUFFIX):
                return response_of(reply_with("null"), headers=cors)
            raise
        if found[0].finished:  # the link may have been sent out before the execution was retried
            found = await self._core.store.executions.unfinished_retry(found[0].id) or found
        deployed = await self._core.catalog.version(found[0].version)
        if suffix == STATUS_SUFFIX:
            status = "form-waiting" if _is_at(found[0], deployed.form_pages) else found[0].status
            return response_of(reply_with(status, headers={"cache-control": "no-store"}), headers=cors)
        if request.method == "GET" and FILE not in request.query:
            found = await self._settled(
                found, deployed.form_pages, LATER_HOLD_S if PATIENT in request.query else FIRST_HOLD_S
            )
        execution, state = found
        is_at_page = _is_at(execution, deployed.form_pages)
        endpoint = Endpoint.of_form_page(deployed, str(execution.last_node)) if is_at_page else None
        admitted, _ = await self._listener.admit(request, endpoint)
        arrival, body = await self._served.receive(request, execution.tenant, admitted)
        with Inbox(self._core.callers, execution.id, execution.last_node or "", request.transport) as inbox:
            with body:
                arguments = arrival, execution, state, suffix
                outcome = await self._server.supervisor.ask(
                    execution.tenant, served_calls.serve_waiting_form, *arguments, size=body.size + len(state)
                )
            del found, state, arguments  # the caller may wait for long, and the state may be large
            return await self._served.respond(request, execution.tenant, outcome, inbox, cors)

    async def _settled(self, found: tuple[Execution, bytes], pages: set[str], hold_s: float) -> tuple[Execution, bytes]:
        """The execution once it has a page to show, or as it is after `hold_s`."""
        pause_s, ends_at = _SHORTEST_PAUSE_S, anyio.current_time() + hold_s
        while not (found[0].finished or _is_at(found[0], pages)) and anyio.current_time() < ends_at:
            await anyio.sleep(pause_s)
            pause_s = min(pause_s * 1.5, _LONGEST_PAUSE_S)
            found = await self._core.store.executions.get(found[0].id) or found
        return found


def _is_at(execution: Execution, pages: set[str]) -> bool:
    return execution.status == "waiting" and execution.last_node in pages
