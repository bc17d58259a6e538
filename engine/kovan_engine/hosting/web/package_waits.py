"""`/webhook-waiting/<id>/<node>`: the answer to a package's node that has sent a message and waits."""

from functools import partial
from typing import Any

import anyio
from aiohttp import web
from msgspec import Struct

from kovan_common import json_text
from kovan_engine.hosting.executing.dispatch import Inbox
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.web import package_calls
from kovan_engine.hosting.web.headers import headers_of
from kovan_engine.hosting.web.listener import Listener, segments_of
from kovan_engine.hosting.web.responses import own_response_of
from kovan_engine.hosting.web.served import ServedNodes
from kovan_engine.integrations.hooks import Hook, link_path
from kovan_engine.integrations.waiting import RUN, SIGNATURE, awaited_hooks, signature_of
from kovan_engine.nodes.forms.submission import form_refusal

# An answer can come before the wait is stored, since the message is sent first.
HOLD_S = 30
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 0.5

_Found = tuple[Execution, bytes]


class _Suspension(Struct):
    webhook: dict[str, Any] | None = None


class _State(Struct):
    """As much of a run's state as the listener decodes."""

    link_key: str | None = None
    suspension: _Suspension | None = None


class PackageWaits:
    def __init__(self, server: Server, listener: Listener, served: ServedNodes) -> None:
        self._server = server
        self._executions = server.core.store.executions
        self._listener = listener
        self._served = served

    async def answer(self, request: web.BaseRequest, found: _Found, cors: dict[str, str]) -> web.StreamResponse | None:
        """None if the call is not for a package's node. `found` is the execution that its path names."""
        prefix = self._server.config.waiting_prefix
        if not (nodes := (await self._server.core.catalog.version(found[0].version)).package_waits):
            return None
        linked = {link_path(node): node.name for node in nodes}
        if (suffix := "/".join(segments_of(request, prefix)[1:])) in linked:
            accept = partial(self._follow_link, request, found, suffix, linked[suffix], cors)
            return await self._listener.answer(request, cors, accept, partial(form_refusal, headers_of(request)))
        # A node may also hand out `$execution.resumeUrl`. Its token never stands in for a link's signature.
        if (suffix := await self._listener.check_token(request, prefix, found)) in linked:
            return None
        found = await self._settled(found, set(linked.values()))
        hook = _hook_for(found, request.method, suffix)
        return await self._serve(request, found, hook, cors) if hook else None

    async def _follow_link(
        self, request: web.BaseRequest, found: _Found, path: str, node: str, cors: dict[str, str]
    ) -> web.StreamResponse:
        key = json_text.decode(found[1], _State).link_key
        expected = key and signature_of(key, path, request.query.items())
        await self._listener.check_signature(request, request.query.get(SIGNATURE, ""), expected)
        found = await self._settled(found, {node})
        is_of_this_run = str(_webhook_of(found).get(RUN, 0)) == request.query.get(RUN, "0")
        if is_of_this_run and (hook := _hook_for(found, request.method, path)):
            return await self._serve(request, found, hook, cors)
        return own_response_of(package_calls.no_answer_needed(), cors)

    async def _settled(self, found: _Found, nodes: set[str]) -> _Found:
        """The execution, or its retry, once none of the nodes is running."""
        if found[0].finished:
            found = await self._executions.unfinished_retry(found[0].id) or found
        pause_s, ends_at = _SHORTEST_PAUSE_S, anyio.current_time() + HOLD_S
        while found[0].status == "running" and found[0].last_node in nodes and anyio.current_time() < ends_at:
            await anyio.sleep(pause_s := min(1.5 * pause_s, _LONGEST_PAUSE_S))
            found = await self._executions.get(found[0].id) or found
        return found

    async def _serve(
        self, request: web.BaseRequest, found: _Found, hook: Hook, cors: dict[str, str]
    ) -> web.StreamResponse:
        execution, state = found
        arrival, body = await self._served.receive(
            request, execution.tenant, (await self._listener.admit(request, None))[0]
        )
        with Inbox(self._server.core.callers, execution.id, str(execution.last_node), request.transport) as inbox:
            with body:
                size = body.size + len(state) + execution.node_run_bytes
                outcome = await self._server.supervisor.ask(
                    execution.tenant, package_calls.serve_wait, arrival, execution, state, hook, size=size
                )
            return await self._served.respond(request, execution.tenant, outcome, inbox, cors)


def _webhook_of(found: _Found) -> dict[str, Any]:
    suspension = json_text.decode(found[1], _State).suspension if found[0].status == "waiting" else None
    return (suspension and suspension.webhook) or {}


def _hook_for(found: _Found, method: str, path: str) -> Hook | None:
    hooks = awaited_hooks(_webhook_of(found))
    return next((hook for hook in hooks if method in hook.methods and hook.path == path), None)
