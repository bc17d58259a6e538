"""What all the routes to workflows share: checking callers and signatures, CORS, and the answers to failures."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from aiohttp import web
from msgspec import Struct

from kovan_common import json_text
from kovan_common.auth import Guard, TooManyGuesses, same_secret
from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.dispatch import Overloaded
from kovan_engine.hosting.live.endpoints import Endpoint
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.processes.limits import LimitReached
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.executions import LARGEST_ID
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.web import guards, payloads
from kovan_engine.hosting.web.access import address_of
from kovan_engine.hosting.web.forms import query_fields
from kovan_engine.hosting.web.headers import headers_of
from kovan_engine.hosting.web.refusals import Refused, Unwanted, refused
from kovan_engine.hosting.web.responses import own_response_of, response_of
from kovan_engine.nodes.triggers.replies import Reply, refusal, reply_with

CONNECTION_BYTES = 256 * 1024
MOST_HELD_OPEN_BYTES = 4096 * CONNECTION_BYTES  # for each tenant


class _Signed(Struct):
    """As much of a run's state as must be decoded to check a resume call."""

    resume_token: str | None = None


class Listener:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._core = server.core
        self._guard = Guard("webhooks")
        self._held_open: Counter[str] = Counter()

    async def answer(
        self,
        request: web.BaseRequest,
        cors: dict[str, str],
        accept: Callable[[], Awaitable[web.StreamResponse]],
        reword: Callable[[Reply], Reply] | None = None,
    ) -> web.StreamResponse:
        """What `accept` gives, or else its refusal, which `reword` may put another way."""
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
        return own_response_of(reword(reply), cors) if reword else response_of(reply, headers=cors)

    async def admit(
        self, request: web.BaseRequest, endpoint: Endpoint | None, segments: tuple[str, ...] = ()
    ) -> tuple[dict[str, Any], Any]:
        """Check the caller. Returns the item's fields without its body, and the claims of a JWT."""
        headers, query, claims = headers_of(request), request.rel_url.raw_query_string, None
        if endpoint and (endpoint.options or endpoint.authentication != "none"):
            address = address_of(request, self._server.config.proxy_hops)
            guards.check_caller(request, address, endpoint)
            if endpoint.authentication != "none":
                credentials = self._core.services_of(endpoint.deployed.stored.tenant).credentials
                claims = await guards.authenticate(self._guard, address, headers, endpoint, credentials)
        path = endpoint.path if endpoint and segments else ""
        parts = zip(path.split("/"), segments, strict=True) if ":" in path else ()
        params = {part[1:]: given for part, given in parts if part[:1] == ":"}
        return {"headers": headers, "params": params, "query": query_fields(query) if query else {}}, claims

    @contextmanager
    def holding_open(self, tenant: str, size: int = CONNECTION_BYTES) -> Iterator[None]:
        """For a connection that lasts as long as its client likes, and may buffer `size` bytes."""
        if self._held_open[tenant] + size > MOST_HELD_OPEN_BYTES:
            raise Overloaded("The tenant has too many open conversations and MCP sessions.")
        self._held_open[tenant] += size
        try:
            yield
        finally:
            self._held_open[tenant] -= size

    async def signed_execution(self, request: web.BaseRequest, prefix: str) -> tuple[tuple[Execution, bytes], str]:
        """The execution that a resume URL names, with its state, and the URL's suffix. Raises `Refused`."""
        found = await self.named_execution(next(iter(segments_of(request, prefix)), ""))
        return found, await self.check_token(request, prefix, found)

    async def execution_for(
        self, request: web.BaseRequest, given_id: str, signature: str, derive: Callable[[str], str]
    ) -> tuple[Execution, bytes]:
        """Raises `Refused`, unless `signature` is what `derive` makes of the execution's resume token."""
        token = json_text.decode((found := await self.named_execution(given_id))[1], _Signed).resume_token
        await self.check_signature(request, signature, token and derive(token))
        return found

    async def named_execution(self, given_id: str) -> tuple[Execution, bytes]:
        is_id = given_id.isdecimal() and len(given_id) < len(str(LARGEST_ID))
        if not (found := await self._core.store.executions.get(int(given_id)) if is_id else None):
            raise refused(404, f'The execution "{given_id}" does not exist.')
        return found

    async def check_token(self, request: web.BaseRequest, prefix: str, found: tuple[Execution, bytes]) -> str:
        """Returns the URL's suffix."""
        # A suffix may be appended to the whole resume URL, and then follows the signature.
        signature, _, appended = request.query.get("signature", "").partition("/")
        await self.check_signature(request, signature, json_text.decode(found[1], _Signed).resume_token)
        return "/".join(segments_of(request, prefix)[1:]) or appended

    async def check_signature(self, request: web.BaseRequest, signature: str, right: str | None) -> None:
        address = address_of(request, self._server.config.proxy_hops)
        if not await self._guard.check(
            address, signature, lambda given: right if same_secret(given, right or "") else None
        ):
            raise Refused(reply_with({"error": "Invalid token"}, 401))


def segments_of(request: web.BaseRequest, prefix: str) -> tuple[str, ...]:
    parts = request.rel_url.parts[2 + prefix.count("/") :]
    return parts[:-1] if parts[-1:] == ("",) else parts


def cors_headers(request: web.BaseRequest, endpoints: Mapping[str, Endpoint] | None) -> dict[str, str]:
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


def unregistered(method: str, path: str, methods: list[str]) -> Refused:
    if not methods:
        return refused(404, f'The requested webhook "{method} {path}" is not registered.')
    listed = " or ".join(filter(None, [", ".join(methods[:-1]), methods[-1]]))
    return refused(
        404, f"This webhook is not registered for {method} requests. Did you mean to make a {listed} request?"
    )
