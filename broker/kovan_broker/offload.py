"""Keeps the work on one tenant's large JSON off the loop that all tenants share.

Parsing holds the interpreter's lock, so it takes another process, which runs no user code. A thread talks to that:
pickle moves large `bytes` straight between memory and a pipe, without the lock. anyio's `to_process` would copy them
four times on the loop.
"""

import asyncio
import pickle
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import anyio
from anyio import to_thread

from kovan_common import json_text
from kovan_common.constants import MIB
from kovan_common.host.container import visible_cores
from kovan_common.tasks.errors import BrokerUnavailable

T = TypeVar("T")

# Up to both of these, a text takes about 10 ms at most, which is not worth sending to a worker.
MOST_BYTES_ON_THE_LOOP = MIB
MOST_OBJECTS_ON_THE_LOOP = 10_000
IDLE_LIFE_S = 30


class _Worker:
    def __init__(self) -> None:
        command = (sys.executable, "-P", "-m", __name__)
        # In a session of its own, so that Ctrl-C leaves it to the broker's grace period. It ends with its input.
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)

    def call(self, *work_and_arguments: Any) -> tuple[Any, Exception | None]:
        assert self._process.stdin and self._process.stdout
        pickle.dump(work_and_arguments, self._process.stdin, pickle.HIGHEST_PROTOCOL)
        self._process.stdin.flush()
        outcome: tuple[Any, Exception | None] = pickle.load(self._process.stdout)
        return outcome

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def end(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


class Offload:
    """A tenant uses one worker at a time, so that its backlog cannot take them all."""

    def __init__(self) -> None:
        self._turns: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._cores = anyio.Semaphore(max(visible_cores(), 2))
        self._idle: dict[_Worker, asyncio.TimerHandle] = {}

    async def __call__(self, tenant: str, work: Callable[..., T], text: json_text.Bytes, *more: Any) -> T:
        """`work(text, *more)`. All of it must be fit to pickle, and its result too."""
        if len(text) <= MOST_BYTES_ON_THE_LOOP and bytes(text).count(b"{") <= MOST_OBJECTS_ON_THE_LOOP:
            return work(text, *more)
        try:
            async with self._turns[tenant], self._cores:
                result, failure = await self._in_a_worker(work, pickle.PickleBuffer(text), *more)
        except (OSError, EOFError, pickle.UnpicklingError):
            problem = "The broker's process for large tasks ended, or could not start"
            raise BrokerUnavailable(problem, "Send fewer items at a time, or give the broker more memory.") from None
        if failure:
            raise failure
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        for worker in list(self._idle):
            self._retire(worker)

    async def _in_a_worker(self, *work_and_arguments: Any) -> tuple[Any, Exception | None]:
        for dead in [each for each in self._idle if each.has_ended()]:
            self._retire(dead)
        if self._idle:
            worker, timer = self._idle.popitem()
            timer.cancel()
        else:
            worker = _Worker()
        try:
            outcome = await to_thread.run_sync(worker.call, *work_and_arguments, abandon_on_cancel=True)
        except BaseException:
            worker.end()
            raise
        self._idle[worker] = asyncio.get_running_loop().call_later(IDLE_LIFE_S, self._retire, worker)
        return outcome

    def _retire(self, worker: _Worker) -> None:
        self._idle.pop(worker).cancel()
        worker.end()


def _answer_one_call() -> None:
    work, *arguments = pickle.load(sys.stdin.buffer)
    outcome: tuple[Any, Exception | None]
    try:
        outcome = work(*arguments), None
    except Exception as failure:
        outcome = None, failure
    pickle.dump(outcome, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            _answer_one_call()
