"""Scripts over HTTP. A script's events go down its response, and its tools' answers come in requests of their own."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from aiohttp import web
from msgspec import Raw

from kovan_broker import script_messages as messages
from kovan_broker.script_messages import Event, Failure, OutputEvent, Result, Script, ToolAnswer, read_request
from kovan_broker.scripts import Caller, Offload, Scripts
from kovan_common import json_text
from kovan_common.background import background_tasks
from kovan_common.protocol import Json
from kovan_common.tasks import errors

# Gives a tenant's request's body, which counts against its buffer inside the block. False: it adds no task.
BodyReader = Callable[[str, web.Request, bool], AbstractAsyncContextManager[bytes]]
_Awaited = dict[tuple[str, str], asyncio.Future[ToolAnswer]]  # tool calls, by tenant and id

_CODE_IS_AT_FAULT = 422
_WRITE_SIZE = 1 << 16
_STREAM_HEADERS = {"Content-Type": messages.EVENTS_TYPE, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class NotAwaited(errors.InvalidTask):
    pass


class ScriptApi:
    """Each handler takes a tenant's request, and raises a `TaskError` for one that gave no output."""

    def __init__(self, scripts: Scripts, body: BodyReader, offload: Offload) -> None:
        self._offload = offload
        self._scripts = scripts
        self._body = body
        self._awaited: _Awaited = {}

    async def post_script(self, tenant: str, request: web.Request) -> web.StreamResponse:
        async with self._body(tenant, request, True) as body:
            script: Script = await self._offload(tenant, read_request, body, Script)
            if script.stream:
                return await self._stream(tenant, script, request)
            if script.tools:
                raise errors.InvalidTask("Tools are called through the response's events", "Set `stream` to true.")
            collector = _Collector()
            ending = await self._ending(tenant, script, collector)
        reply = messages.Reply(**collector.take(), usage=ending.usage)
        if isinstance(ending, Result):
            reply.value = ending.value
        else:
            reply.error = ending.error
        return _json(reply, 200 if reply.error is None else _CODE_IS_AT_FAULT)

    async def post_tool_answer(self, tenant: str, request: web.Request) -> web.Response:
        async with self._body(tenant, request, False) as body:
            answer = await self._offload(tenant, read_request, body, ToolAnswer)
        awaited = self._awaited.pop((tenant, request.match_info["id"]), None)
        if awaited is None or awaited.done():
            raise NotAwaited("No script waits for this tool call", "It has been answered, or its script has ended.")
        awaited.set_result(answer)
        return web.Response(status=204)

    async def post_session(self, tenant: str, request: web.Request) -> web.Response:
        async with self._body(tenant, request, False) as body:
            terms = await self._offload(tenant, read_request, body or b"{}", messages.NewSession)
        return _json(messages.OpenedSession(self._scripts.open_session(tenant, terms)), 201)

    async def delete_session(self, tenant: str, request: web.Request) -> web.Response:
        self._scripts.close_session(tenant, request.match_info["id"])
        return web.Response(status=204)

    async def _ending(self, tenant: str, script: Script, caller: Caller) -> Result | Failure:
        try:
            return await self._scripts.execute(tenant, script, caller)
        except (errors.CodeFailed, errors.InvalidResult) as failure:
            return _failure_event(failure)

    async def _stream(self, tenant: str, script: Script, request: web.Request) -> web.StreamResponse:
        stream, response = _Stream(tenant, self._awaited), web.StreamResponse(headers=_STREAM_HEADERS)

        async def run() -> None:
            try:
                stream.events.put_nowait(await self._ending(tenant, script, stream))
            except errors.TaskError as failure:
                if not (response.prepared or stream.events.qsize()):
                    raise  # it can still have a status of its own
                stream.events.put_nowait(_failure_event(failure))
            finally:
                stream.withdraw_calls()

        try:
            async with background_tasks() as tasks:
                tasks.start_soon(run)
                await stream.write_to(response, request)
        except ConnectionError:  # the caller has gone, and the script with it
            pass
        return response


class _Collector(messages.Output):
    receive = messages.Output.add

    async def call_tool(self, name: str, args: Raw, kwargs: Raw) -> Json:
        raise errors.CallFailed("This script has no tools")


class _Stream:
    """The runner bounds a script's output, and so also what waits here for a slow reader."""

    def __init__(self, tenant: str, awaited: _Awaited) -> None:
        self.events: asyncio.Queue[Event] = asyncio.Queue()
        self._tenant = tenant
        self._awaited = awaited
        self._own: set[asyncio.Future[ToolAnswer]] = set()

    def receive(self, event: OutputEvent) -> None:
        self.events.put_nowait(event)

    async def call_tool(self, name: str, args: Raw, kwargs: Raw) -> Json:
        key = self._tenant, secrets.token_hex(16)
        awaited = self._awaited[key] = asyncio.get_running_loop().create_future()
        self._own.add(awaited)
        self.events.put_nowait(messages.ToolCall(key[1], name, args, kwargs))
        try:
            answer = await awaited
        finally:
            self._own.discard(awaited)
            self._awaited.pop(key, None)
        if answer.error:
            raise errors.CallFailed(answer.error.message, type=answer.error.type)
        return memoryview(answer.value)

    def withdraw_calls(self) -> None:
        for awaited in self._own:
            awaited.cancel()

    async def write_to(self, response: web.StreamResponse, request: web.Request) -> None:
        lines = bytearray()
        while True:
            event = await self.events.get()
            # A sandbox wrote the raw parts, and a line break among their white space would begin a new event.
            lines += json_text.encode(event).replace(b"\n", b" ").replace(b"\r", b" ") + b"\n"
            is_last = isinstance(event, Result | Failure)
            if is_last or self.events.empty() or len(lines) > _WRITE_SIZE:
                await response.prepare(request)
                if is_last:
                    return await response.write_eof(bytes(lines))
                await response.write(bytes(lines))
                lines.clear()


def _failure_event(failure: errors.TaskError) -> Failure:
    return Failure({**failure.error, "kind": failure.kind}, failure.usage)


def _json(value: object, status: int) -> web.Response:
    return web.Response(body=json_text.encode(value), status=status, content_type="application/json")
