"""A workflow's reply as HTTP.

Workflows share a host with the API and the pages, so a reply must not be able to act as their origin. Each one is
sandboxed by its content security policy, and the headers that would reach beyond the reply itself are dropped.
"""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress

from aiohttp import web

from kovan_common import json_text
from kovan_engine.hosting.executing.dispatch import Inbox
from kovan_engine.nodes.triggers.http_trigger import OwnPage
from kovan_engine.nodes.triggers.replies import JSON, Reply

# Cookies whose name has this are the pages'. A workflow can neither read nor set them.
OWN_COOKIE_PREFIX = "kovan_"
SANDBOX = (
    "sandbox allow-downloads allow-forms allow-modals allow-orientation-lock allow-pointer-lock allow-popups "
    "allow-popups-to-escape-sandbox allow-presentation allow-scripts allow-top-navigation-by-user-activation "
    "allow-top-navigation-to-custom-protocols"
)
LONGEST_SILENCE_S = 30
_KEEPALIVE = b'{"type":"keepalive"}\n'
_RESERVED = frozenset((
    "content-security-policy", "strict-transport-security", "clear-site-data", "service-worker-allowed", "alt-svc",
    "content-length", "transfer-encoding", "connection", "nel", "report-to",
))  # fmt: skip
_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9a-z]+")
_VALUE = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]*")


def response_of(reply: Reply, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    """`status` and `headers` are the Webhook node's. The reply's own come first."""
    allowed = _allowed({**(headers or {}), **reply.headers}) if headers or reply.headers else {}
    reply.settle_content_type(allowed, status := reply.status or status)
    allowed["content-security-policy"] = SANDBOX
    return web.Response(body=reply.body, status=status, headers=allowed)


def own_response_of(reply: Reply, headers: Mapping[str, str]) -> web.Response:
    """For a node that serves its own pages. Its policy is added, and a browser allows only what all policies allow."""
    response, own = response_of(reply, headers=headers), reply.headers.get("content-security-policy")
    if own and _VALUE.fullmatch(own):
        response.headers["content-security-policy"] = own if isinstance(reply, OwnPage) else f"{own}, {SANDBOX}"
    return response


async def stream(request: web.BaseRequest, inbox: Inbox, headers: Mapping[str, str]) -> web.StreamResponse:
    """Send chunks as they come. The status goes with the first, when the execution is stored."""
    reply = await next_part(inbox, _KEEPALIVE)
    if reply.status:
        return response_of(reply, headers=headers)
    response = streamed_response(JSON, headers)
    with suppress(ConnectionError):
        await response.prepare(request)
        await response.write(reply.body)
        while reply.kind == "chunk":
            reply = await next_part(inbox, _KEEPALIVE)
            await response.write(_as_error_chunk(reply) if reply.status else reply.body)
    return response


def streamed_response(content_type: str, headers: Mapping[str, str]) -> web.StreamResponse:
    """Its headers ask proxies to pass each part on at once."""
    own = {"cache-control": "no-cache", "x-accel-buffering": "no", "content-security-policy": SANDBOX}
    return web.StreamResponse(headers=_allowed(headers) | own | {"content-type": content_type})


async def next_part(inbox: Inbox, filler: bytes) -> Reply:
    """`filler` is sent in a long silence, in which a proxy would close the connection."""
    with suppress(TimeoutError):
        async with asyncio.timeout(LONGEST_SILENCE_S):
            return await inbox.get()
    return Reply(filler, "chunk")


def _as_error_chunk(refusal: Reply) -> bytes:
    """Of the server's own word that an execution was cancelled or lost, once it is too late for a status."""
    told = json_text.decode(refusal.body)
    return json_text.encode({"type": "error", "content": told["message"], **told}) + b"\n"


def _allowed(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in headers.items()
        if name not in _RESERVED
        and _NAME.fullmatch(name)
        and _VALUE.fullmatch(value)
        and not (name == "set-cookie" and OWN_COOKIE_PREFIX in value)
    }
