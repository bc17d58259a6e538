"""Requests to triggers that answer for themselves, such as `/form/<path>`. `nodes/triggers/http_trigger.py` says how.

The listener checks the caller and collects the body. The node gets them in the tenant's process, in `served_calls.py`.
"""

from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from aiohttp import web

from kovan_common import log
from kovan_engine.hosting.executing.dispatch import Inbox, Overloaded
from kovan_engine.hosting.live.endpoints import Endpoint
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.processes.assignments import Assignment
from kovan_engine.hosting.processes.tenant import Errand
from kovan_engine.hosting.web import package_calls, payloads, served_calls
from kovan_engine.hosting.web.access import address_of
from kovan_engine.hosting.web.headers import headers_of
from kovan_engine.hosting.web.intake import Body, Intake
from kovan_engine.hosting.web.listener import Listener, cors_headers, segments_of, unregistered
from kovan_engine.hosting.web.mcp_sessions import McpSessions
from kovan_engine.hosting.web.refusals import refused
from kovan_engine.hosting.web.responses import own_response_of, stream
from kovan_engine.hosting.web.served_calls import Arrival
from kovan_engine.nodes.forms.submission import form_refusal
from kovan_engine.nodes.triggers.http_trigger import Accepted, Area, Request
from kovan_engine.nodes.triggers.replies import Reply, Responder


class ServedNodes:
    def __init__(self, server: Server, intake: Intake, listener: Listener) -> None:
        self._server = server
        self._intake = intake
        self._listener = listener
        self._sessions = McpSessions(server, listener)

    def routes(self) -> list[web.RouteDef]:
        """Addresses in the area `webhook` come through `Webhooks`."""
        config = self._server.config
        areas: dict[Area, str] = {"form": config.form_prefix, "mcp": config.mcp_prefix}
        return [
            web.route("*", f"/{prefix}/{{path:.*}}", partial(self._route, area, prefix))
            for area, prefix in areas.items()
        ]

    async def answer(
        self, request: web.BaseRequest, endpoint: Endpoint, segments: tuple[str, ...], cors: dict[str, str]
    ) -> web.StreamResponse:
        assert endpoint.trigger
        reword = partial(endpoint.trigger.refusal, headers_of(request))
        return await self._listener.answer(
            request, cors, lambda: self._serve(request, endpoint, segments, cors), reword
        )

    async def receive(self, request: web.BaseRequest, tenant: str, admitted: dict[str, Any]) -> tuple[Arrival, Body]:
        """Read the body, which the caller releases. `admitted` is from `Listener.admit`."""
        intake, config = self._intake, self._server.config
        limit = intake.document if payloads.is_parsed(admitted["headers"], {}) else intake.upload
        body = await intake.read(request, tenant, limit)
        to_root = "../" * (request.rel_url.raw_path.count("/") - 1)
        given = Request(method=request.method, to_root=to_root, base_url=config.base_url, **admitted)
        given.target, given.address = request.raw_path, address_of(request, config.proxy_hops)
        return Arrival(given, body.pieces, intake.document.size, self._server.core.callers.server), body

    async def respond(
        self, request: web.BaseRequest, tenant: str, outcome: Reply | Accepted, inbox: Inbox, cors: dict[str, str]
    ) -> web.StreamResponse:
        """Send the node's reply, or wait for its execution's."""
        answer = outcome.answer if isinstance(outcome, Accepted) else outcome
        if isinstance(answer, Responder) and answer.mode == "streaming":
            return await stream(request, inbox, cors)
        return own_response_of(await self._reply(tenant, outcome, inbox), cors)

    async def _reply(self, tenant: str, outcome: Reply | Accepted, inbox: Inbox) -> Reply:
        if isinstance(outcome, Reply):
            return outcome
        if isinstance(outcome.answer, Reply):
            return outcome.answer
        reply = await inbox.get()
        if outcome.present:
            with suppress(Overloaded):  # the execution has run, so the caller must not be told to try again
                assignment = Assignment(tenant, served_calls.present, outcome.present, reply, size=len(reply.body))
                reply = await self._server.supervisor.run(assignment)
        return reply

    async def _route(self, area: Area, prefix: str, request: web.BaseRequest) -> web.StreamResponse:
        segments = segments_of(request, prefix)
        endpoints = self._server.live.routes.find(area, segments)
        cors = cors_headers(request, endpoints) if "origin" in request.headers else {}
        if endpoint := endpoints.get(request.method):
            return await self.answer(request, endpoint, segments, cors)

        async def refuse() -> web.StreamResponse:
            if area != "form":
                raise unregistered(request.method, "/".join(segments), sorted(endpoints))
            raise refused(404, f'The requested form "{request.method} {"/".join(segments)}" is not registered.')

        reword = partial(form_refusal, headers_of(request)) if area == "form" else None
        return await self._listener.answer(request, cors, refuse, reword)

    async def _serve(
        self, request: web.BaseRequest, endpoint: Endpoint, segments: tuple[str, ...], cors: dict[str, str]
    ) -> web.StreamResponse:
        tenant = endpoint.deployed.stored.tenant
        admitted, _ = await self._listener.admit(request, endpoint, segments)
        if endpoint.mcp_messages is not None and request.method == "GET":
            return await self._sessions.hold_open(request, endpoint, cors)
        session = self._sessions.named_by(request, endpoint)
        with ExitStack() as waiting:
            outcome, inbox = await self._consult(request, endpoint, admitted, waiting)
            if not session or (isinstance(outcome, Reply) and outcome.status != 200):
                return await self.respond(request, tenant, outcome, inbox, cors)
            inbox.outlives_request = True
            self._server.core.store.tasks.start_soon(self._forward, session, tenant, outcome, inbox, waiting.pop_all())
            return own_response_of(Reply(b"Accepted", "bytes", 202), cors)

    async def _consult(
        self, request: web.BaseRequest, endpoint: Endpoint, admitted: dict[str, Any], waiting: ExitStack
    ) -> tuple[Reply | Accepted, Inbox]:
        """What the node makes of the request. The inbox takes its execution's replies until `waiting` is closed."""
        server, stored, node = self._server, endpoint.deployed.stored, endpoint.node.name
        server.supervisor.check_room(stored.tenant)
        execution_id = 0
        if endpoint.starts:
            server.dispatch.check_room(stored.tenant)
            execution_id = await server.core.store.executions.new_id()
        arrival, body = await self.receive(request, stored.tenant, admitted)
        errand: Errand = served_calls.serve_trigger
        if endpoint.hook:
            errand = partial(package_calls.serve_trigger, hook=endpoint.hook, urls=endpoint.urls)
        inbox = waiting.enter_context(Inbox(server.core.callers, execution_id, node, request.transport))
        with body:
            arguments = arrival, execution_id, stored.version, node
            assignment = Assignment(stored.tenant, errand, *arguments, size=body.size)
            return await server.supervisor.run(assignment), inbox

    async def _forward(
        self, session: Responder, tenant: str, outcome: Reply | Accepted, inbox: Inbox, waiting: ExitStack
    ) -> None:
        try:
            with waiting:
                await self._sessions.send(session, await self._reply(tenant, outcome, inbox))
        except Exception as error:  # no request is left to fail with it
            log.internal_error(error)
