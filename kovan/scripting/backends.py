"""The two ways to a broker's scripts: a call in this process, and HTTP."""

import contextlib
import io
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw

from kovan_broker import script_messages as messages
from kovan_broker.scripts import Caller, Scripts
from kovan_common import json_text
from kovan_common.background import background_tasks
from kovan_common.constants import DEFAULT_TENANT, MIB
from kovan_common.protocol import Usage
from kovan_common.tasks import errors
from kovan_common.tasks.requester import read_answer

if TYPE_CHECKING:
    import aiohttp


class InProcess:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    async def execute(self, script: messages.Script, caller: Caller) -> messages.Result:
        return await self._scripts.execute(DEFAULT_TENANT, script, caller)

    async def open_session(self, terms: messages.NewSession) -> str:
        return self._scripts.open_session(DEFAULT_TENANT, terms)

    async def close_session(self, session: str) -> None:
        self._scripts.close_session(DEFAULT_TENANT, session)


class _Refusal(msgspec.Struct):
    error: dict[str, Any]
    usage: Usage


class OverHttp:
    """No request is ever repeated, so neither a script nor a tool can run twice."""

    def __init__(self, url: str, http: "aiohttp.ClientSession") -> None:
        self._url = url.rstrip("/")
        self._http = http

    async def execute(self, script: messages.Script, caller: Caller) -> messages.Result:
        messages.check_names(script)
        streamed = msgspec.structs.replace(script, stream=True)
        async with self._request("POST", messages.SCRIPTS_PATH, streamed) as response, background_tasks() as tools:
            line: list[bytes] = []
            async for chunk in response.content.iter_any():
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    event, line = read_answer(b"".join([*line, end]), messages.Event), []
                    if isinstance(event, messages.Result):
                        return event
                    if isinstance(event, messages.Failure):
                        raise _error_of(event)
                    if isinstance(event, messages.ToolCall):
                        tools.start_soon(self._answer, event, caller)
                    else:
                        caller.receive(event)
                line.append(rest)
        raise errors.BrokerUnavailable(f"The broker at {self._url} went away while the script ran")

    async def open_session(self, terms: messages.NewSession) -> str:
        async with self._request("POST", messages.SESSIONS_PATH, terms) as response:
            opened: messages.OpenedSession = read_answer(await response.read(), messages.OpenedSession)
            return opened.id

    async def close_session(self, session: str) -> None:
        async with self._request("DELETE", f"{messages.SESSIONS_PATH}/{session}", None):
            pass

    async def _answer(self, call: messages.ToolCall, caller: Caller) -> None:
        try:
            answer = messages.ToolAnswer(Raw(await caller.call_tool(call.name, call.args, call.kwargs)))
        except errors.CallFailed as failure:
            answer = messages.ToolAnswer(error=messages.ToolFailure(**failure.data))
        # 404: the script has ended meanwhile, and its own response says how.
        async with self._request("POST", f"{messages.TOOL_CALLS_PATH}/{call.id}", answer, harmless=404):
            pass

    @contextlib.asynccontextmanager
    async def _request(
        self, method: str, path: str, message: object, *, harmless: int = 0
    ) -> AsyncIterator["aiohttp.ClientResponse"]:
        import aiohttp

        body = json_text.encode(message) if message else b""
        data = body if len(body) < MIB else io.BytesIO(body)
        try:
            async with self._http.request(method, self._url + path, data=data, allow_redirects=False) as response:
                if response.status >= 300 and response.status != harmless:
                    if response.content_type != "application/json":
                        problem = f"{self._url} answered {response.status}, and not as a kovan broker that runs scripts"
                        raise errors.BrokerUnavailable(problem)
                    raise _error_of(read_answer(await response.read(), _Refusal))
                yield response
        except aiohttp.ClientError as problem:
            raise errors.BrokerUnavailable(f"The broker at {self._url} cannot be reached: {problem}") from problem


def _error_of(told: _Refusal | messages.Failure) -> errors.TaskError:
    failure = errors.KINDS.get(str(told.error.pop("kind", "")), errors.TaskError).from_object(told.error)
    failure.usage = told.usage
    return failure
