"""The owner of tasks that run beside a block of code, for as long as it lasts."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup


@asynccontextmanager
async def background_tasks() -> AsyncIterator[TaskGroup]:
    """Its tasks are cancelled when the block ends. A sole failure comes out as itself, and not in a group."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        failure = group.exceptions[0] if len(group.exceptions) == 1 else group
        raise failure from failure.__cause__


class TaskPool:
    """Runs short coroutines in a group. Starting a task there costs more than many of them, so tasks are reused."""

    MOST_IDLE = 64

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._scopes: set[anyio.CancelScope] = set()
        self._idle: list[asyncio.Future[Awaitable[object]]] = []

    def start(self, work: Awaitable[object]) -> None:
        while self._idle:
            if not (idle := self._idle.pop()).done():
                idle.set_result(work)
                return
        self._scopes.add(scope := anyio.CancelScope())
        self._tasks.start_soon(self._serve, work, scope)

    def cancel(self) -> None:
        """All that has been started so far."""
        self._idle.clear()
        for scope in self._scopes:
            scope.cancel()

    async def _serve(self, work: Awaitable[object], scope: anyio.CancelScope) -> None:
        with scope:
            await work
            while len(self._idle) < self.MOST_IDLE and not scope.cancel_called:
                self._idle.append(given := asyncio.Future[Awaitable[object]]())
                await (await given)
        self._scopes.remove(scope)
