"""`/webhook/<path>` starts an execution, and `/webhook-waiting/<id>` resumes one.

The listener checks the caller and collects the body. The tenant's process makes the item of it, in `calls.py`.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aiohttp import web
from msgspec import Struct

from kovan_common import json_text
from kovan_common.auth import Guard, TooManyGuesses, same_secret
from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.dispatch import Inbox, Overloaded, addressed
from kovan_engine.hosting.live.endpoints import Endpoint
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.live.workflows import evaluate_outside
from kovan_engine.hosting.processes.assignments import Assignment
from kovan_engine.hosting.processes.limits import LimitReached
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.executions import LARGEST_ID
from kovan_engine.hosting.web import calls, guards, payloads
from kovan_engine.hosting.web.access import address_of
from kovan_engine.hosting.web.calls import WebhookCall
from kovan_engine.hosting.web.forms import query_fields
from kovan_engine.hosting.web.headers import headers_of
from kovan_engine.hosting.web.intake import Body, Intake
from kovan_engine.hosting.web.refusals import Refused, Unwanted, refused
from kovan_engine.hosting.web.responses import response_of, stream
from kovan_engine.nodes.triggers.answering import Answering
from kovan_engine.nodes.triggers.replies import Reply, refusal, reply_with


class _Signed(Struct):
    """As much of a run's state as must be decoded to check a resume call."""

    resume_token: str | None = None


class Webhooks:
    def __init__(self, server: Server, intake: Intake) -> None:
        self._server = server
        self._core = server.core
        self._supervisor = server.supervisor
        self._intake = intake
        self._executions = server.core.store.executions
        self._guard = Guard("webhooks")

    def routes(self) -> list[web.RouteDef]:
        config = self._server.config
        prefixes = ((config.webhook_prefix, self.start), (config.waiting_prefix, self.resume))
        return [web.route("*", f"/{prefix}/{{path:.*}}", handler) for prefix, handler in prefixes]

    async def start(self, request: web.BaseRequest) -> web.StreamResponse:
        segments = _segments(request, self._server.config.webhook_prefix)
        endpoints = self._server.live.routes.find(segments)
        cors = _cors(request, endpoints) if "origin" in request.headers else {}
        return await self._answer(request, cors, lambda: self._start(request, segments, endpoints, cors))

    async def resume(self, request: web.BaseRequest) -> web.StreamResponse:
        cors = _cors(request, None) if "origin" in request.headers else {}
        return await self._answer(request, cors, lambda: self._resume(request, cors))

    async def _answer(
        self, request: web.BaseRequest, cors: dict[str, str], accept: Callable[[], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if request.method == "OPTIONS":
            return response_of(Reply(), 204, cors)
        try:
            return await accept()
        except Unwanted as passed_over:
            return response_of(passed_over.reply, headers=cors)
        except Refused as error:
            reply = error.reply
        except TooManyGuesses as error:
            reply = refusal(429, str(error))
            reply.headers = {name.lower(): value for name, value in error.headers.items()}
        except NodeError as error:
            reply = refusal(500, error.message)
        except RecursionError:  # it could just be parsed, and a record is a few levels deeper
            reply = refusal(422, payloads.TOO_DEEP)
        except LimitReached as error:
            reply = refusal(413, str(error))
        except (Overloaded, StorageUnavailable) as error:
            reply = refusal(503, f"The call was not accepted. {error}")
            reply.headers = {"retry-after": "5"}
        self._core.tally.refused[str(reply.status)] += 1
        return response_of(reply, headers=cors)

    async def _start(
        self, request: web.BaseRequest, segments: tuple[str, ...], endpoints: dict[str, Endpoint], cors: dict[str, str]
    ) -> web.StreamResponse:
        if not (endpoint := endpoints.get(request.method)):
            raise _unregistered(request.method, "/".join(segments), sorted(endpoints))
        if endpoint.misconfiguration:
            raise refused(500, endpoint.misconfiguration)
        tenant, dispatch, callers = endpoint.deployed.stored.tenant, self._server.dispatch, self._core.callers
        parts = zip(endpoint.path.split("/"), segments, strict=True) if ":" in endpoint.path else ()
        params = {part[1:]: given for part, given in parts if part[:1] == ":"}
        admitted = await self._admit(request, endpoint, params)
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
        given_id, *rest = _segments(request, self._server.config.waiting_prefix) or ("",)
        # A suffix may be appended to the whole resume URL, and then follows the signature.
        signature, _, appended = request.query.get("signature", "").partition("/")
        is_id = given_id.isdecimal() and len(given_id) < len(str(LARGEST_ID))
        if not (found := await self._executions.get(int(given_id)) if is_id else None):
            raise refused(404, f'The execution "{given_id}" does not exist.')
        execution, token = found[0], json_text.decode(found[1], _Signed).resume_token
        address = address_of(request, self._server.config.proxy_hops)
        if not await self._guard.check(
            address, signature, lambda given: token if same_secret(given, token or "") else None
        ):
            raise Refused(reply_with({"error": "Invalid token"}, 401))
        if execution.finished:
            # The link was sent out before the execution was retried, and nobody has the retry's own.
            if not (found := await self._executions.unfinished_retry(execution.id)):
                raise refused(409, f'The execution "{given_id}" has finished already.')
            execution = found[0]
        wanted = execution.id, request.method, "/".join(rest) or appended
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
        call, body = await self._call(request, endpoint, execution.id, *await self._admit(request, endpoint, {}))
        arguments = call, execution.family or execution.id, addressed(endpoint.answering.responder, callers.server)
        with Inbox(callers, execution.id, name, request.transport) as inbox:
            with body:
                await self._supervisor.ask(execution.tenant, calls.offer_resume, *arguments, size=body.size)
            return await _respond(request, inbox, endpoint.mode, endpoint.answering, cors)

    async def _admit(
        self, request: web.BaseRequest, endpoint: Endpoint, params: dict[str, str]
    ) -> tuple[dict[str, Any], Any]:
        """Check the caller. Returns the item's fields without its body, and the claims of a JWT."""
        headers, query, claims = headers_of(request), request.rel_url.raw_query_string, None
        if endpoint.options or endpoint.authentication != "none":
            address = address_of(request, self._server.config.proxy_hops)
            guards.check_caller(request, address, endpoint)
            if endpoint.authentication != "none":
                credentials = self._core.services_of(endpoint.deployed.stored.tenant).credentials
                claims = await guards.authenticate(self._guard, address, headers, endpoint, credentials)
        return {"headers": headers, "params": params, "query": query_fields(query) if query else {}}, claims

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


def _segments(request: web.BaseRequest, prefix: str) -> tuple[str, ...]:
    parts = request.rel_url.parts[2 + prefix.count("/") :]
    return parts[:-1] if parts[-1:] == ("",) else parts


def _cors(request: web.BaseRequest, endpoints: Mapping[str, Endpoint] | None) -> dict[str, str]:
    origin, is_preflight = request.headers["origin"], request.method == "OPTIONS"
    method = request.headers.get("access-control-request-method", "") if is_preflight else request.method
    endpoint = (endpoints or {}).get(method)
    listed = [each.strip() for each in str((endpoint and endpoint.options.get("allowedOrigins")) or "*").split(",")]
    headers = {
        "access-control-allow-methods": ", ".join(["OPTIONS", *([method] if endpoints is None else sorted(endpoints))]),
        "access-control-allow-origin": origin if listed == ["*"] or origin in listed else listed[0],
    }
    if is_preflight:
        headers["access-control-max-age"] = "300"
        if wanted := request.headers.get("access-control-request-headers"):
            headers["access-control-allow-headers"] = wanted
    return headers


def _unregistered(method: str, path: str, methods: list[str]) -> Refused:
    if not methods:
        return refused(404, f'The requested webhook "{method} {path}" is not registered.')
    listed = " or ".join(filter(None, [", ".join(methods[:-1]), methods[-1]]))
    return refused(
        404, f"This webhook is not registered for {method} requests. Did you mean to make a {listed} request?"
    )
