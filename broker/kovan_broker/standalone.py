"""The broker as a service of its own: the API under `/v1` and `GET /metrics`, beside the endpoints for runners."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from anyio import to_thread

from kovan_broker import openapi
from kovan_broker.broker import Broker
from kovan_broker.config import BrokerConfig
from kovan_broker.jobs import TASKS_PATH, failure_reply, run_job
from kovan_broker.metrics import CONTENT_TYPE, Metrics
from kovan_broker.offload import MOST_BYTES_ON_THE_LOOP, Offload
from kovan_broker.script_api import NotAwaited, ScriptApi
from kovan_broker.script_messages import SCRIPTS_PATH, SESSIONS_PATH, TOOL_CALLS_PATH
from kovan_broker.scripts import Scripts
from kovan_broker.server import BrokerServer
from kovan_common.auth import Guard, Tokens, TooManyGuesses, bearer_token
from kovan_common.constants import MIB
from kovan_common.tasks import errors
from kovan_common.web_server import require_bearer


class _TooLarge(errors.InvalidTask):
    pass


_STATUSES: dict[type[errors.TaskError], int] = {
    errors.InvalidTask: 400,
    errors.Unauthorized: 401,
    NotAwaited: 404,
    errors.SessionLost: 410,
    _TooLarge: 413,
    errors.Overloaded: 429,
    errors.RunnerLost: 502,
    errors.NoRunner: 503,
    errors.BrokerUnavailable: 503,
}
_CODE_IS_AT_FAULT = 422
_CONNECTING_S = 5  # from the start. A runner that has lost its broker tries again at least so often
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


async def _get_openapi(_: web.Request) -> web.Response:
    return web.Response(body=openapi.document(), content_type="application/json")


class StandaloneBroker:
    def __init__(self, config: BrokerConfig) -> None:
        self._metrics = Metrics()
        self.broker = Broker(config.shares(), config.timeouts, self._metrics.observe)
        self.broker.matcher.runners_due_at = asyncio.get_running_loop().time() + _CONNECTING_S
        self.server = BrokerServer(self.broker, config)
        self._offload = Offload()
        scripts = ScriptApi(Scripts(self.broker, self._offload), self._body, self._offload)
        for method, path, handler in (
            ("POST", TASKS_PATH, self._post_task),
            ("POST", SCRIPTS_PATH, scripts.post_script),
            ("POST", TOOL_CALLS_PATH + "/{id}", scripts.post_tool_answer),
            ("POST", SESSIONS_PATH, scripts.post_session),
            ("DELETE", SESSIONS_PATH + "/{id}", scripts.delete_session),
        ):
            self.server.app.router.add_route(method, path, partial(self._for_tenant, handler))
        self.server.app.add_routes([web.get(openapi.PATH, _get_openapi), web.get("/metrics", self._get_metrics)])
        self._held_bytes: Counter[str] = Counter()  # by tenant: the bodies of its jobs that have not ended
        self.server.app.on_cleanup.append(self._end_workers)
        self._tasks_guard, self._metrics_guard = Guard(TASKS_PATH), Guard("/metrics")
        self.configure(config)

    def configure(self, config: BrokerConfig) -> None:
        """Take new tenants, shares and tokens. No task fails for it."""
        self.broker.set_shares(config.shares())
        self.server.configure(config)
        self._config = config
        self._tenants = Tokens((tenant.token, name) for name, tenant in config.tenants.items())
        self._operators = Tokens([(config.runner_token, True)])

    async def _end_workers(self, _: web.Application) -> None:
        self._offload.close()

    async def _for_tenant(
        self, handler: Callable[[str, web.Request], Awaitable[web.StreamResponse]], request: web.Request
    ) -> web.StreamResponse:
        try:
            token = bearer_token(request.headers)
            # The guard may delay the check, and a reload may replace `_tenants` meanwhile: hence the lambda.
            tenant = await self._tasks_guard.check(request.remote, token, lambda given: self._tenants.holder(given))
            if tenant is None:
                raise errors.Unauthorized("The token belongs to no tenant", "Send `Authorization: Bearer TOKEN`.")
            self.server.slow_clients.note_authenticated(request)
            return await handler(tenant, request)
        except TooManyGuesses as refusal:
            body = failure_reply(errors.Unauthorized("The token belongs to no tenant", str(refusal)))
            return web.Response(body=body, status=429, content_type="application/json", headers=refusal.headers)
        except errors.TaskError as failure:
            status = _STATUSES.get(type(failure), _CODE_IS_AT_FAULT)
            body = failure_reply(failure)
            return web.Response(body=body, status=status, content_type="application/json", headers=_HEADERS.get(status))

    async def _post_task(self, tenant: str, request: web.Request) -> web.Response:
        max_output_bytes = self._config.tenants[tenant].max_output_bytes
        async with self._body(tenant, request, True) as body:
            reply = await run_job(self.broker.requester(tenant), body, max_output_bytes, partial(self._offload, tenant))
        return web.Response(body=reply, content_type="application/json")

    @asynccontextmanager
    async def _body(self, tenant: str, request: web.Request, is_task: bool) -> AsyncIterator[bytes]:
        """It counts against the tenant's buffer until the block ends."""
        parts: list[bytes] = []
        held = 0
        try:
            # A declared length is judged before any of the body is read.
            self._admit(tenant, 0, request.content_length or 0, is_task)
            while not request.content.at_eof():
                part = await request.content.readany()
                self._admit(tenant, held, len(part), is_task)
                parts.append(part)
                held += len(part)
                self._held_bytes[tenant] += len(part)
            # `bytes.join` releases the GIL for large inputs, so in a thread it does not hold up the event loop.
            body = await to_thread.run_sync(b"".join, parts) if held > MOST_BYTES_ON_THE_LOOP else b"".join(parts)
            parts.clear()
            yield body
        except web.RequestPayloadError:
            raise errors.InvalidTask("The request's body does not match its Content-Encoding or length") from None
        finally:
            self._held_bytes[tenant] -= held

    def _admit(self, tenant: str, held: int, more: int, is_task: bool) -> None:
        room = self.broker.matcher.queues.tenants[tenant].share.max_waiting_bytes
        if held + more > (limit := min(room, self._config.max_payload_bytes)):
            remedy = "Send fewer items, or ask the operator to raise `buffer_mib` and N8N_RUNNERS_MAX_PAYLOAD."
            raise _TooLarge(f"The task is larger than {limit / MIB:g} MiB", remedy)
        refusal = self.broker.matcher.refusal(tenant, 0) if is_task else None
        if refusal is None and self._held_bytes[tenant] + more > room:
            remedy = "Try again later, or ask the operator to raise `buffer_mib`."
            refusal = errors.Overloaded(f"The tasks of tenant {tenant!r} already fill its {room / MIB:g} MiB", remedy)
        if refusal:
            self._metrics.count_refusal(tenant)
            raise refusal

    async def _get_metrics(self, request: web.Request) -> web.Response:
        # Tenants reach this port too, and must not learn of each other.
        if len(self._config.tenants) > 1:
            remedy = "Send the token of `[broker]` as a bearer token."
            await require_bearer(self._metrics_guard, request, self._operators, remedy)
        return web.Response(body=self._metrics.exposition(self.broker.matcher), headers={"Content-Type": CONTENT_TYPE})
