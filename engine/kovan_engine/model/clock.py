"""The time as workflows see it, and their pauses. A test puts a clock of its own in place of the real one.

The clock is a context variable, so it holds for one execution's tasks and sub-workflows, and for no other execution.
What measures the engine itself, such as a time-out, always uses the real time.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Clock:
    """The real one."""

    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class ImpatientClock(Clock):
    """It tells the real time, which real requests need, but every pause ends at once."""

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(0)


class StoppedClock(Clock):
    """It moves only when the execution pauses, and then at once."""

    def __init__(self, moment: float) -> None:
        self._moment = moment

    def now(self) -> float:
        return self._moment

    async def sleep(self, seconds: float) -> None:
        until = self._moment + seconds
        await asyncio.sleep(0)  # so pauses that run side by side overlap, and do not add up
        self._moment = max(self._moment, until)


_REAL = Clock()
_current = ContextVar[Clock]("clock")


def current() -> Clock:
    return _current.get(_REAL)


def now() -> float:
    return current().now()


async def sleep(seconds: float) -> None:
    await current().sleep(seconds)


def for_sandbox() -> dict[str, int]:
    """What a task must be told beside its settings. A sandbox reads the real time by itself."""
    return {"stoppedClock": round(now() * 1000)} if isinstance(current(), StoppedClock) else {}


@contextmanager
def using(clock: Clock) -> Iterator[None]:
    token = _current.set(clock)
    try:
        yield
    finally:
        _current.reset(token)
