"""`/webhook/<path>` starts an execution, and `/webhook-waiting/<id>` resumes one.

The listener checks the caller and collects the body. The tenant's process makes the item of it, in `calls.py`.
"""

from typing import Any

from aiohttp import web

from kovan_engine.hosting.executing.dispatch import Inbox, addressed
from kovan_engine.hosting.live.endpoints import Endpoint
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.live.workflows import evaluate_outside
from kovan_engine.hosting.processes.assignments import Assignment
from kovan_engine.hosting.web import calls, payloads
from kovan_engine.hosting.web.calls import WebhookCall
from kovan_engine.hosting.web.intake import Body, Intake
from kovan_engine.hosting.web.listener import Listener, cors_headers, segments_of, unregistered
from kovan_engine.hosting.web.package_waits import PackageWaits
from kovan_engine.hosting.web.refusals import refused
from kovan_engine.hosting.web.responses import response_of, stream
from kovan_engine.hosting.web.served import ServedNodes
from kovan_engine.nodes.triggers.answering import Answering


class Webhooks:
    def __init__(self, server: Server, intake: Intake, listener: Listener, served: ServedNodes) -> None:
        self._server = server
        self._core = server.core
        self._supervisor = server.supervisor
        self._intake = intake
        self._executions = server.core.store.executions
        self._listener = listener
        self._served = served
        self._package_waits = PackageWaits(server, listener, served)

    def routes(self) -> list[web.RouteDef]:
        config = self._server.config
        prefixes = ((config.webhook_prefix, self.start), (config.waiting_prefix, self.resume))
        return [web.route("*", f"/{prefix}/{{path:.*}}", handler) for prefix, handler in prefixes]

    async def start(self, request: web.BaseRequest) -> web.StreamResponse:
        segments = segments_of(request, self._server.config.webhook_prefix)
        endpoints = self._server.live.routes.find("webhook", segments)
        cors = cors_headers(request, endpoints) if "origin" in request.headers else {}
        if (endpoint := endpoints.get(request.method)) and endpoint.trigger:
            return await self._served.answer(request, endpoint, segments, cors)
        return await self._listener.answer(request, cors, lambda: self._start(request, segments, endpoints, cors))

    async def resume(self, request: web.BaseRequest) -> web.StreamResponse:
        cors = cors_headers(request, None) if "origin" in request.headers else {}
        return await self._listener.answer(request, cors, lambda: self._resume(request, cors))

    async def _start(
        self, request: web.BaseRequest, segments: tuple[str, ...], endpoints: dict[str, Endpoint], cors: dict[str, str]
    ) -> web.StreamResponse:
        if not (endpoint := endpoints.get(request.method)):
            raise unregistered(request.method, "/".join(segments), sorted(endpoints))
        if endpoint.misconfiguration:
            raise refused(500, endpoint.misconfiguration)
        tenant, dispatch, callers = endpoint.deployed.stored.tenant, self._server.dispatch, self._core.callers
        admitted = await self._listener.admit(request, endpoint, segments)
        dispatch.check_room(tenant)
        self._supervisor.check_room(tenant)
        answering = endpoint.answering or await self._constant_answering(endpoint)
        execution_id = await self._executions.new_id()
        call, body = await self._call(request, endpoint, execution_id, *admitted)
        with Inbox(callers, execution_id, endpoint.node.name, request.transport) as inbox:
            if answering and answering.responder and dispatch.has_free_slot(tenant):
                arguments = call, answering.status, addressed(answering.responder, callers.server)
                assignment = Assignment(tenant, calls.run_call, *arguments, execution_id=execution_id, size=body.size)
                assignment.version, assignment.on_stored = call.version, body.release
                dispatch.occupy_slot(tenant, self._run(assignment, body, inbox))
            else:
                storing = call, endpoint.mode, answering, callers.server
                with body:
                    answering = await self._supervisor.run(
                        Assignment(tenant, calls.store_call, *storing, size=body.size)
                    )
                assert answering
            return await _respond(request, inbox, endpoint.mode, answering, cors)

    async def _run(self, assignment: Assignment, body: Body, inbox: Inbox) -> None:
        """The body is kept until the execution is stored, since that may have to start again in another process."""
        with body:
            try:
                await self._supervisor.run(assignment)
            except Exception as error:
                inbox.put(error)

    async def _resume(self, request: web.BaseRequest, cors: dict[str, str]) -> web.StreamResponse:
        prefix = self._server.config.waiting_prefix
        found = await self._listener.named_execution(next(iter(segments_of(request, prefix)), ""))
        if (response := await self._package_waits.answer(request, found, cors)) is not None:
            return response
        execution, suffix = found[0], await self._listener.check_token(request, prefix, found)
        if execution.finished:
            # The link was sent out before the execution was retried, and nobody has the retry's own.
            if not (retry := await self._executions.unfinished_retry(execution.id)):
                raise refused(409, f'The execution "{execution.id}" has finished already.')
            execution, found = retry[0], retry
            del retry
        wanted = execution.id, request.method, suffix
        # A call that comes early has the whole run loaded, to evaluate the parameters of the Wait nodes ahead.
        name, parameters = await self._supervisor.ask(
            execution.tenant, calls.find_wait, *wanted, size=len(found[1]), heavy=execution.status != "waiting"
        )
        del found  # the caller may wait for long, and the state may be large
        deployed, callers = await self._core.catalog.version(execution.version), self._core.callers
        endpoint = Endpoint.of_wait(
            deployed, deployed.workflow.nodes[name], parameters, self._server.config.webhook_url
        )
        assert endpoint.answering
        call, body = await self._call(request, endpoint, execution.id, *await self._listener.admit(request, endpoint))
        arguments = call, execution.family or execution.id, addressed(endpoint.answering.responder, callers.server)
        with Inbox(callers, execution.id, name, request.transport) as inbox:
            with body:
                await self._supervisor.ask(execution.tenant, calls.offer_resume, *arguments, size=body.size)
            return await _respond(request, inbox, endpoint.mode, endpoint.answering, cors)

    async def _call(
        self, request: web.BaseRequest, endpoint: Endpoint, execution_id: int, fields: dict[str, Any], claims: Any
    ) -> tuple[WebhookCall, Body]:
        intake, stored, options = self._intake, endpoint.deployed.stored, endpoint.options
        limit = intake.document if payloads.is_parsed(fields["headers"], options) else intake.upload
        body = await intake.read(request, stored.tenant, limit)
        return WebhookCall(
            *(execution_id, stored.version, endpoint.node.name, endpoint.methods.index(request.method), endpoint.url),
            *(fields, claims, body.pieces),
            {name: options[name] for name in payloads.BODY_OPTIONS if name in options} if options else {},
            intake.document.size,
        ), body

    async def _constant_answering(self, endpoint: Endpoint) -> Answering | None:
        assert endpoint.webhook
        if (compiled := endpoint.webhook.answering).is_constant():
            deployed = endpoint.deployed
            services = self._core.services_of(deployed.stored.tenant)
            parameters = await evaluate_outside(compiled, deployed.workflow, endpoint.node, services)
            endpoint.answering = Answering.of(endpoint.node.name, endpoint.mode, parameters)
        return endpoint.answering


async def _respond(
    request: web.BaseRequest, inbox: Inbox, mode: str, answering: Answering, cors: dict[str, str]
) -> web.StreamResponse:
    headers = cors | answering.headers
    if mode == "streaming":
        return await stream(request, inbox, headers)
    return response_of(answering.at_once or await inbox.get(), answering.status, headers)
