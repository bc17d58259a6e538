"""A session as the client gives it: a sandbox that keeps its variables and files from one `execute` to the next."""

import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, Self, Unpack

import anyio

from kovan.scripting.call import Backend, Call, ScriptResult, StepOptions
from kovan_broker.script_messages import NewSession
from kovan_common.tasks.errors import BrokerUnavailable

_CLOSE_TIMEOUT_S = 5


class AsyncSession:
    """Use it in `async with`. Its steps run one at a time, in the order asked."""

    def __init__(self, backend: Backend, terms: NewSession) -> None:
        self._backend = backend
        self._terms = terms
        self._id: str | None = None

    async def __aenter__(self) -> Self:
        self._id = await self._backend.open_session(self._terms)
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._id
        # One that cannot be closed expires.
        with anyio.move_on_after(_CLOSE_TIMEOUT_S, shield=True), contextlib.suppress(BrokerUnavailable):
            await self._backend.close_session(self._id)

    async def execute(self, code: str, **options: Unpack[StepOptions]) -> ScriptResult:
        """As the client's `execute`. Raises `SessionLost` once the session has ended."""
        if self._id is None:
            raise RuntimeError("Use the session inside its `with` block")
        return await Call(code, options, session=self._id).run(self._backend)


class Session:
    """`AsyncSession` for code without asyncio. Use it in `with`."""

    def __init__(self, session: AsyncSession, wait: Callable[[Coroutine[Any, Any, Any]], Any]) -> None:
        self._session = session
        self._wait = wait

    def __enter__(self) -> Self:
        self._wait(self._session.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self._wait(self._session.__aexit__())

    def execute(self, code: str, **options: Unpack[StepOptions]) -> ScriptResult:
        result: ScriptResult = self._wait(self._session.execute(code, **options))
        return result
