"""Run untrusted JavaScript and Python from an application, on a `kovan broker` or on a runner of its own.

with Client() as client:
    result = client.run("return [{'n': len(_items)}]", [{"id": 1}], language="python")
    answer = client.execute("6 * n", language="python", inputs={"n": 7}).value
"""

import asyncio
import contextlib
import io
import ssl
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, Self, TypedDict, TypeVar, Unpack

import msgspec
import uvloop

from kovan.embedded import Embedded
from kovan.scripting.backends import InProcess, OverHttp
from kovan.scripting.call import Backend, Call, ScriptResult, SessionOptions, StepOptions, checked
from kovan.scripting.sessions import AsyncSession, Session
from kovan_broker.jobs import TASKS_PATH, encode_job, run_own_job
from kovan_broker.script_messages import NewSession
from kovan_broker.scripts import Scripts
from kovan_common import json_text
from kovan_common.constants import MIB
from kovan_common.protocol import Usage
from kovan_common.scripts import ScriptLanguage
from kovan_common.tasks import errors
from kovan_common.tasks.requester import Language

CONNECT_TIMEOUT_S = 10

T = TypeVar("T")


class Result(msgspec.Struct, frozen=True):
    items: list[dict[str, Any]]  # each has `json`, and may have `binary` and `pairedItem`
    logs: list[str]
    usage: Usage

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The `json` of each item."""
        return [item["json"] for item in self.items]


_Submit = Callable[[dict[str, Any], list[Any]], Awaitable[Result]]  # a job's items, after its other fields


class Options(TypedDict, total=False):
    per_item: bool  # run the code once for each item
    continue_on_fail: bool  # give a failure as an item, `{"error": message}`
    variables: Mapping[str, Any]  # `$vars`, or `_vars` in Python
    timezone: str  # of `$now` and luxon


class _Failure(msgspec.Struct):
    error: dict[str, Any]
    logs: list[str]
    usage: Usage


class AsyncClient:
    """Use it in `async with`. Tasks may run concurrently, and cancelling `run` cancels its task.

    With `url` and `token` it talks to a `kovan broker`; `tls` replaces the system's trust for an https URL.
    Without, it starts a runner as a child process, configured by this process's variables and by `environment`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        tls: ssl.SSLContext | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        if url is None and (token is not None or tls):
            raise ValueError("`token` and `tls` are for a broker: give its `url` too")
        if url is not None and not (url.startswith(("http://", "https://")) and token and not environment):
            raise ValueError("A broker needs an http:// or https:// `url` and a `token`, and takes no `environment`")
        self._connect = partial(_remote, url, token, tls) if url and token else partial(_embedded, environment)
        self._exits = contextlib.AsyncExitStack()
        self._submit: _Submit | None = None
        self._scripts: Backend | None = None

    async def __aenter__(self) -> Self:
        self._submit, self._scripts = await self._exits.enter_async_context(self._connect())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._submit = self._scripts = None
        await self._exits.aclose()

    async def run(
        self,
        code: str,
        items: Iterable[Mapping[str, Any]] = ({},),
        *,
        language: Language = "javascript",
        **options: Unpack[Options],
    ) -> Result:
        """Run `code` as a Code node would on `items`: plain objects, or n8n's `{"json": ...}`. Raises TaskError."""
        if self._submit is None:
            raise RuntimeError("Use the client inside its `async with` block")
        return await self._submit({"language": language, "code": code, **options}, list(items))

    async def execute(
        self,
        code: str,
        *,
        language: ScriptLanguage = "javascript",
        subtenant: str | None = None,
        **options: Unpack[StepOptions],
    ) -> ScriptResult:
        """Run `code` as an ordinary script, whose last expression is its value. Raises TaskError."""
        return await Call(code, options, language=language, subtenant=subtenant).run(self._backend())

    def session(self, *, language: ScriptLanguage = "javascript", **options: Unpack[SessionOptions]) -> AsyncSession:
        """For `async with`: scripts that share their variables and files."""
        return AsyncSession(self._backend(), checked({"language": language, **options}, NewSession))

    def _backend(self) -> Backend:
        if self._scripts is None:
            raise RuntimeError("Use the client inside its `with` block")
        return self._scripts


class Client:
    """`AsyncClient` for code without asyncio. Use it in `with`. Threads may share one."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        tls: ssl.SSLContext | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._client = AsyncClient(url, token, tls=tls, environment=environment)
        self._loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> Self:
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=_run_loop, args=[self._loop], name="kovan-client", daemon=True)
        self._thread.start()
        try:
            self._wait(self._client.__aenter__())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        assert self._loop
        try:
            self._wait(self._client.__aexit__())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._loop = None
            self._thread.join()

    def run(
        self,
        code: str,
        items: Iterable[Mapping[str, Any]] = ({},),
        *,
        language: Language = "javascript",
        **options: Unpack[Options],
    ) -> Result:
        """As `AsyncClient.run`. An interrupt cancels the task."""
        self._check_usable()
        # A generator or a database cursor has to be read in the caller's thread.
        return self._wait(self._client.run(code, list(items), language=language, **options))

    def execute(
        self,
        code: str,
        *,
        language: ScriptLanguage = "javascript",
        subtenant: str | None = None,
        **options: Unpack[StepOptions],
    ) -> ScriptResult:
        """As `AsyncClient.execute`. An interrupt cancels the script."""
        return self._checked_wait(self._client.execute(code, language=language, subtenant=subtenant, **options))

    def session(self, *, language: ScriptLanguage = "javascript", **options: Unpack[SessionOptions]) -> Session:
        """For `with`: scripts that share their variables and files."""
        return Session(self._client.session(language=language, **options), self._checked_wait)

    def _check_usable(self) -> None:
        if self._loop is None:
            raise RuntimeError("Use the client inside its `with` block")
        if not self._thread.is_alive():
            raise RuntimeError("A client does not survive a fork. Open one in each process")
        if threading.current_thread() is self._thread:
            raise RuntimeError("An async tool or `on_output` cannot wait for its own client. Use a plain tool")

    def _checked_wait(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            self._check_usable()
        except RuntimeError:
            work.close()
            raise
        return self._wait(work)

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        assert self._loop
        outcome: Future[T] = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return outcome.result()
        finally:
            outcome.cancel()


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    # Leaving the runner cancels what other threads still wait for, and closes the loop.
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()


@contextlib.asynccontextmanager
async def _embedded(environment: Mapping[str, str] | None) -> AsyncIterator[tuple[_Submit, Backend]]:
    hosted = Embedded(environment={"N8N_RUNNERS_MODE": "internal", **(environment or {})})
    hosted.start_runner()

    async def submit(fields: dict[str, Any], items: list[Any]) -> Result:
        outcome = await run_own_job(requester, fields, items)
        return Result(outcome.items, outcome.logs, outcome.usage)

    async with hosted as requester:
        yield submit, InProcess(Scripts(hosted.broker))


@contextlib.asynccontextmanager
async def _remote(url: str, token: str, tls: ssl.SSLContext | None) -> AsyncIterator[tuple[_Submit, Backend]]:
    import aiohttp
    import yarl

    endpoint = yarl.URL(url.rstrip("/") + TASKS_PATH)

    async def submit(fields: dict[str, Any], items: list[Any]) -> Result:
        body = encode_job(fields | {"items": items})
        try:
            async with session.post(
                endpoint, data=body if len(body) < MIB else io.BytesIO(body), allow_redirects=False
            ) as response:
                if response.content_type != "application/json":
                    raise errors.BrokerUnavailable(f"{url} answered {response.status}, and not as a kovan broker")
                return _read_reply(await response.read())
        except (aiohttp.ClientError, TimeoutError) as problem:
            raise errors.BrokerUnavailable(f"The broker at {url} cannot be reached: {problem}") from problem

    async with aiohttp.ClientSession(
        # The broker bounds a tenant's tasks and their time, and says so. A bound here would hide that.
        connector=aiohttp.TCPConnector(limit=0, ssl=tls or True),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S),
        headers={"Authorization": f"Bearer {token.strip()}", "Content-Type": "application/json"},
        skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield submit, OverHttp(url, session)


def _read_reply(reply: bytes) -> Result:
    try:
        with contextlib.suppress(msgspec.ValidationError):
            result: Result = json_text.decode(reply, Result)
            return result
        told: _Failure = json_text.decode(reply, _Failure)
    except (ValueError, RecursionError) as problem:
        raise errors.InvalidResult(f"The reply cannot be read: {problem}") from None
    failure = errors.KINDS.get(str(told.error.pop("kind", "")), errors.TaskError).from_object(told.error)
    failure.logs, failure.usage = told.logs, told.usage
    raise failure
