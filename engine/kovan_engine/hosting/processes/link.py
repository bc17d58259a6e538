"""Calls in both directions between the supervisor and a tenant's process, over a socket pair.

Both ends run kovan's own code from one installation, so messages are pickles. What users' code sends is inside them
only as JSON text. The event loop sends all messages of one of its turns in one system call.
"""

import asyncio
import itertools
import pickle
import struct
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from anyio import CancelScope

from kovan_common import log
from kovan_common.background import TaskPool

_SIZE = struct.Struct("Q")
_RESULT, _FAILURE, _NOTICE, _CALL, _CANCELLABLE_CALL, _CANCEL = range(6)


class LinkClosed(Exception):
    """The process at the other end is gone."""


class ProcessLink(asyncio.Protocol):
    """The other end calls methods of `handler`: coroutines with `call`, and plain ones with `notify`."""

    def __init__(self, handler: object, tasks: TaskPool, on_close: Callable[[], None]) -> None:
        self.closed = False
        self.heard = False  # set by each message, and cleared by whoever wants to know
        self.calls = 0  # likewise, of those that cannot be cancelled
        self._handler = handler
        self._tasks = tasks
        self._on_close = on_close
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._unsent: list[bytes] = []
        self._received = bytearray()
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._cancellable: dict[int, CancelScope] = {}

    @property
    def unsent_bytes(self) -> int:
        return self._transport.get_write_buffer_size() if self._transport and not self.closed else 0

    def notify(self, name: str, *arguments: Any) -> None:
        self._send((_NOTICE, 0, name, arguments))

    async def call(self, name: str, *arguments: Any, cancellable: bool = False) -> Any:
        """If the caller is cancelled, the other end finishes the call all the same, unless it is `cancellable`."""
        if self.closed:
            raise LinkClosed
        number = next(self._numbers)
        self._send((_CANCELLABLE_CALL if cancellable else _CALL, number, name, arguments))
        del arguments  # they may be large, and the answer may take long
        answer = self._asked[number] = self._loop.create_future()
        try:
            return await answer
        finally:
            del answer  # an exception in it refers to this frame
            if self._asked.pop(number, None) and cancellable:
                self._send((_CANCEL, number, "", None))

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        self._unsent, self._received = [], bytearray()
        if self._transport:
            self._transport.abort()
        for scope in self._cancellable.values():
            scope.cancel()
        for answer in self._asked.values():
            if not answer.done():
                answer.set_exception(LinkClosed())
        self._on_close()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        if self.closed:
            transport.abort()
        else:
            transport.writelines(self._unsent)
            self._unsent = []

    def connection_lost(self, _: Exception | None) -> None:
        self.close()

    def data_received(self, data: bytes) -> None:
        self.heard = True
        if self._received:
            self._received += data
        view, start = memoryview(self._received or data), 0
        while len(view) - start >= _SIZE.size and not self.closed:
            end = start + _SIZE.size + _SIZE.unpack_from(view, start)[0]
            if end > len(view):
                break
            self._receive(*pickle.loads(view[start + _SIZE.size : end]))
            start = end
        if start or not self._received:
            self._received = bytearray(view[start:])

    def _send(self, message: tuple[int, int, str, Any]) -> None:
        if self.closed:
            return
        # A pickler hands large `bytes` to its file as they are, so a body is not copied here.
        parts: list[bytes] = [b""]
        pickle.Pickler(SimpleNamespace(write=parts.append), pickle.HIGHEST_PROTOCOL).dump(message)
        parts[0] = _SIZE.pack(sum(map(len, parts)))
        if self._transport is None:
            self._unsent += parts
        elif not self._transport.is_closing():
            self._transport.writelines(parts)

    def _receive(self, kind: int, number: int, name: str, content: Any) -> None:
        if kind <= _FAILURE:
            if (answer := self._asked.pop(number, None)) and not answer.done():
                answer.set_result(content) if kind == _RESULT else answer.set_exception(content)
        elif kind == _CALL:
            self.calls += 1
            self._tasks.start(self._answer(number, getattr(self._handler, name)(*content)))
        elif kind == _CANCELLABLE_CALL:
            self._cancellable[number] = CancelScope()
            self._tasks.start(self._answer_in_scope(number, getattr(self._handler, name)(*content)))
        elif kind == _NOTICE:
            getattr(self._handler, name)(*content)
        elif scope := self._cancellable.get(number):
            scope.cancel()

    async def _answer_in_scope(self, number: int, work: Any) -> None:
        with self._cancellable[number]:
            await self._answer(number, work)
        del self._cancellable[number]

    async def _answer(self, number: int, work: Any) -> None:
        try:
            self._send((_RESULT, number, "", await work))
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as failure:
            self._send((_FAILURE, number, "", _portable(failure)))


def _portable(failure: BaseException) -> BaseException:
    """Not every exception survives a pickle. A bug is logged here, since its traceback stays behind."""
    try:
        copy: BaseException = pickle.loads(pickle.dumps(failure))
    except Exception:
        copy = RuntimeError(type(failure).__name__)
    if type(copy).__module__ == "builtins" and not isinstance(copy, RecursionError):
        log.internal_error(failure)
    return copy
