"""`/webhook/<path>` starts an execution, and `/webhook-waiting/<id>` resumes one."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aiohttp import web

from kovan_common import json_text, log
from kovan_common.auth import Guard, TooManyGuesses, same_secret
from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.dispatch import Inbox, Overloaded
from kovan_engine.hosting.executing.jobs import new_job
from kovan_engine.hosting.executing.node_storage import StoredFiles
from kovan_engine.hosting.live.endpoints import Answering, Endpoint
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.live.workflows import evaluate_outside
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.executions import LARGEST_ID, ResumeRefused
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.storage.runs import load_run, restore_run
from kovan_engine.hosting.web import guards, payloads
from kovan_engine.hosting.web.access import address_of
from kovan_engine.hosting.web.forms import query_fields
from kovan_engine.hosting.web.headers import headers_of
from kovan_engine.hosting.web.intake import Intake
from kovan_engine.hosting.web.responses import Refused, refused, response_of, stream
from kovan_engine.model.items import Item
from kovan_engine.model.values.kinds import truthy
from kovan_engine.node.expressions.parameters import compile_parameters
from kovan_engine.nodes.triggers.replies import Reply, ResumeCall, refusal, reply_with

WAIT_LIMIT = ("limitWaitTime", "limitType", "resumeAmount", "resumeUnit", "maxDateAndTime")


class Webhooks:
    def __init__(self, server: Server, intake: Intake) -> None:
        self._server = server
        self._core = server.core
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
        except Refused as error:
            reply = error.reply
        except TooManyGuesses as error:
            reply = refusal(429, str(error))
            reply.headers = {name.lower(): value for name, value in error.headers.items()}
        except NodeError as error:
            reply = refusal(500, error.message)
        except RecursionError:  # it could just be parsed, and a record is a few levels deeper
            reply = refusal(422, payloads.TOO_DEEP)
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
        deployed, dispatch = endpoint.deployed, self._server.dispatch
        parts = zip(endpoint.path.split("/"), segments, strict=True) if ":" in endpoint.path else ()
        params = {part[1:]: given for part, given in parts if part[:1] == ":"}
        item, claims = await self._admit(request, endpoint, params)
        dispatch.check_room(deployed.stored.tenant)
        execution_id = await self._executions.new_id()
        await self._complete(item, claims, request, endpoint, execution_id)
        answering = endpoint.answering or await self._answering(endpoint, item, execution_id)
        if endpoint.webhook and endpoint.webhook.condition and not await self._is_wanted(endpoint, item):
            return response_of(reply_with({"message": "Webhook call received"}), answering.status, cors)
        output = endpoint.methods.index(request.method)
        job = new_job(execution_id, deployed, endpoint.node.name, [item], "webhook", output)
        job.execution.responder = self._core.callers.addressed(answering.responder)
        dispatch.check_room(deployed.stored.tenant)  # again: many bodies may have been on their way at once
        with Inbox(self._core.callers, execution_id, endpoint.node.name, request.transport) as inbox:
            await dispatch.submit(job)
            del job, item  # a caller may wait for long, and a stored execution should hold no memory
            return await _respond(request, inbox, endpoint.mode, answering, cors)

    async def _resume(self, request: web.BaseRequest, cors: dict[str, str]) -> web.StreamResponse:
        given_id, *rest = _segments(request, self._server.config.waiting_prefix) or ("",)
        # A suffix may be appended to the whole resume URL, and then follows the signature.
        signature, _, appended = request.query.get("signature", "").partition("/")
        is_id = given_id.isdecimal() and len(given_id) < len(str(LARGEST_ID))
        if not (found := await self._executions.get(int(given_id)) if is_id else None):
            raise refused(404, f'The execution "{given_id}" does not exist.')
        execution, token = found[0], restore_run(*found).resume_token
        address = address_of(request, self._server.config.proxy_hops)
        if not await self._guard.check(
            address, signature, lambda given: token if same_secret(given, token or "") else None
        ):
            raise Refused(reply_with({"error": "Invalid token"}, 401))
        if execution.finished:
            raise refused(409, f'The execution "{given_id}" has finished already.')
        endpoint = await self._wait_endpoint(*found, request.method, "/".join(rest) or appended)
        assert endpoint.answering
        item, claims = await self._admit(request, endpoint, {})
        await self._complete(item, claims, request, endpoint, execution.family or execution.id)
        responder = self._core.callers.addressed(endpoint.answering.responder)
        name, call = endpoint.node.name, json_text.encode(ResumeCall(item, responder))
        in_loop = name in endpoint.deployed.workflow.graph.descendants(name)
        with Inbox(self._core.callers, execution.id, name, request.transport) as inbox:
            try:
                ready = await self._executions.offer_resume(execution.id, name, call, repeatable=in_loop)
            except ResumeRefused as why:
                raise refused(409, f'The execution "{given_id}" {why}.') from None
            await self._server.dispatch.wake(ready)
            return await _respond(request, inbox, endpoint.mode, endpoint.answering, cors)

    async def _wait_endpoint(self, execution: Execution, state: bytes, method: str, suffix: str) -> Endpoint:
        """The Wait node that takes this call: the one at which the execution waits, or else one that lies ahead."""
        deployed, services = (
            await self._core.catalog.version(execution.version),
            self._core.services_of(execution.tenant),
        )
        workflow, run = deployed.workflow, restore_run(execution, state)
        if run.suspension and run.suspension.webhook is not None and execution.status == "waiting":
            candidates = [(workflow.nodes[run.suspension.node], run.suspension.webhook)]
        else:
            run, called = (
                await load_run(self._executions, execution, state),
                await self._executions.resume_calls(execution.id),
            )
            due = [entry.node for entry in run.stack]
            ahead = set(due).union(*map(workflow.graph.descendants, due))
            waits = sorted(
                (node for node in deployed.webhook_waits if node.name in ahead or node.name in called),
                key=lambda node: (
                    node.name not in ahead,
                    node.name in called,
                    len(workflow.graph.ancestors(node.name)),
                ),
            )
            candidates = []
            for node in waits:
                # The limit of a wait often reads the node's input, which does not exist yet.
                listening = {name: value for name, value in node.parameters.items() if name not in WAIT_LIMIT}
                candidates.append(
                    (node, await evaluate_outside(compile_parameters(listening), workflow, node, services, run))
                )
        for node, parameters in candidates:
            endpoint = Endpoint.of_wait(deployed, node, parameters, self._server.config.webhook_url)
            if method in endpoint.methods and suffix == endpoint.path:
                return endpoint
        lack = "does not contain a waiting webhook with a matching path/method"
        raise refused(404, f'The workflow for execution "{execution.id}" {lack}.')

    async def _admit(self, request: web.BaseRequest, endpoint: Endpoint, params: dict[str, str]) -> tuple[Item, Any]:
        """Check the caller. Returns the item without its body, and the claims of a JWT."""
        headers, query, claims = headers_of(request), request.rel_url.raw_query_string, None
        if endpoint.options or endpoint.authentication != "none":
            address = address_of(request, self._server.config.proxy_hops)
            guards.check_caller(request, address, endpoint)
            if endpoint.authentication != "none":
                credentials = self._core.services_of(endpoint.deployed.stored.tenant).credentials
                claims = await guards.authenticate(self._guard, address, headers, endpoint, credentials)
        return {"json": {"headers": headers, "params": params, "query": query_fields(query) if query else {}}}, claims

    async def _complete(
        self, item: Item, claims: Any, request: web.BaseRequest, endpoint: Endpoint, family: int
    ) -> None:
        files = StoredFiles(self._core.store.files, endpoint.deployed.stored.tenant, family)
        await payloads.add_body(item, request, endpoint, files, self._intake)
        item["json"] |= {"webhookUrl": endpoint.url, "executionMode": "production"}
        if claims:
            item["json"]["jwtPayload"] = claims

    async def _answering(self, endpoint: Endpoint, item: Item, execution_id: int) -> Answering:
        assert endpoint.webhook
        deployed, compiled = endpoint.deployed, endpoint.webhook.answering
        run = new_job(execution_id, deployed, endpoint.node.name, [item], "webhook").run
        run.resume_token = None  # it would not be the execution's own
        services = self._core.services_of(deployed.stored.tenant)
        parameters = await evaluate_outside(compiled, deployed.workflow, endpoint.node, services, run, item)
        answering = Answering.of(endpoint.node.name, endpoint.mode, parameters)
        if compiled.is_constant():
            endpoint.answering = answering
        return answering

    async def _is_wanted(self, endpoint: Endpoint, item: Item) -> bool:
        """The node's "Only Run If". As in n8n, a condition that fails lets the call through."""
        assert endpoint.webhook and endpoint.webhook.condition
        stored, workflow = endpoint.deployed.stored, endpoint.deployed.workflow
        services = self._core.services_of(stored.tenant)
        try:
            found = await evaluate_outside(endpoint.webhook.condition, workflow, endpoint.node, services, None, item)
        except NodeError as error:
            message = f"onlyRunIf failed, so the call goes through: {error}"
            log.warning("webhook_condition_failed", message=message, workflow=stored.workflow_id)
            return True
        return truthy(found["holds"])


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
