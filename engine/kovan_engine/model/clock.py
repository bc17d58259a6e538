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

    stopped_at: float | None = None  # of a clock that stands still, which sandboxes must be told

    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class StoppedClock(Clock):
    """It moves only when the execution pauses, and then at once."""

    stopped_at: float

    def __init__(self, moment: float) -> None:
        self.stopped_at = moment

    def now(self) -> float:
        return self.stopped_at

    async def sleep(self, seconds: float) -> None:
        until = self.stopped_at + seconds
        await asyncio.sleep(0)  # so pauses that run side by side overlap, and do not add up
        self.stopped_at = max(self.stopped_at, until)


_REAL = Clock()
_current = ContextVar[Clock]("clock")


def current() -> Clock:
    return _current.get(_REAL)


def now() -> float:
    return current().now()


async def sleep(seconds: float) -> None:
    await current().sleep(seconds)


@contextmanager
def using(clock: Clock) -> Iterator[None]:
    token = _current.set(clock)
    try:
        yield
    finally:
        _current.reset(token)
