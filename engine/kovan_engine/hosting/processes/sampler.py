"""Charges a shared process's CPU time and growth to its executions, and interrupts one that keeps the event loop.

The kernel sends a signal after each few milliseconds of CPU time, and they are charged to whichever execution is
running then. So an execution that is never sampled pays nothing for being measured.
"""

import asyncio
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from inspect import CO_COROUTINE
from types import FrameType
from typing import Any

from kovan_common.host.process import anonymous_memory, seconds_without_core
from kovan_engine.hosting.executing.meter import Interrupted, current_meter

SAMPLE_S = 0.01
# Their state belongs to all executions, so an exception must not arise at an arbitrary point inside them.
_SHARED_STATE = ("asyncio", "anyio", "aiohttp", "logging", "kovan_engine.http", "kovan_engine.hosting")


class InlineExecutor(ThreadPoolExecutor):
    """Does at once what nodes would hand to a thread, where it could be neither charged nor interrupted."""

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        done: Future[Any] = Future()
        try:
            done.set_result(work(*arguments, **keywords))
        except Exception as error:
            done.set_exception(error)
        return done


class Sampler:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._cpu_s = time.process_time()
        self._without_core_s = seconds_without_core(os.getpid())
        self._memory = anonymous_memory(os.getpid())

    def start(self) -> None:
        signal.signal(signal.SIGPROF, self._sample)
        signal.setitimer(signal.ITIMER_PROF, SAMPLE_S, SAMPLE_S)

    def _sample(self, _: int, frame: FrameType | None) -> None:
        # Python delays a handler until a call into C returns, so the time since the last may be much longer.
        before, self._cpu_s = self._cpu_s, time.process_time()
        waited_before, self._without_core_s = self._without_core_s, seconds_without_core(os.getpid())
        had, self._memory = self._memory, anonymous_memory(os.getpid()) or self._memory
        if not (meter := current_meter.get(None)) or _is_importing(frame):
            return
        meter.charge(self._cpu_s - before, self._without_core_s - waited_before, self._memory - had)
        if reason := meter.overdue():
            if asyncio.current_task(self._loop) in meter.recorders and _may_interrupt(frame):
                meter.halt(reason)
                raise Interrupted
            self._loop.call_soon_threadsafe(meter.halt_if_overdue)


def _is_importing(frame: FrameType | None) -> bool:
    """An import happens once in a process, so its time is not held against the execution that came first."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _may_interrupt(frame: FrameType | None) -> bool:
    """Only the calls since the innermost coroutine matter: those around it expect a cancellation where they are."""
    while frame and not frame.f_globals.get("__name__", "").startswith(_SHARED_STATE):
        if frame.f_code.co_flags & CO_COROUTINE or (frame.f_back and frame.f_back.f_code is _INLINE):
            return True
        frame = frame.f_back
    return False


_INLINE = InlineExecutor.submit.__code__
