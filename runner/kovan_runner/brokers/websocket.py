"""A WebSocket client on protocol callbacks, over the sans-I/O layer of `websockets`."""

import asyncio
import logging
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Protocol, cast

from websockets.client import ClientProtocol
from websockets.frames import CONT, DATA_OPCODES, PONG, CloseCode, Frame
from websockets.protocol import CONNECTING, OPEN
from websockets.streams import StreamReader
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from kovan_common.protocol import SUBPROTOCOL, Json
from kovan_runner.payloads import large

# n8n's WebSocket library agrees to whichever comes first, and then speaks JSON.
_SUBPROTOCOLS = [Subprotocol("n8n.json"), Subprotocol(SUBPROTOCOL)]
_FRAGMENT = 1 << 19
_WRITE_BUFFER = 1 << 20
_CLOSE_TIMEOUT_S = 2
_SILENT_LOGGER = logging.Logger("websockets", logging.CRITICAL)  # at lower levels it would quote frames


class Listener(Protocol):
    def bytes_received(self) -> None: ...
    def message_received(self, data: Json) -> None: ...
    def message_too_large(self, head: Json) -> None: ...
    def pong_received(self) -> None: ...
    def connection_lost(self) -> None: ...


class _Head(bytearray):
    """The start of a frame whose rest was not kept."""


class _Reader(StreamReader):
    largest_kept = sys.maxsize

    def read_exact(self, n: int) -> Generator[None, None, bytearray]:
        if n <= large.SIZE:
            return super().read_exact(n)
        return self._hand_over(n) if n <= self.largest_kept else self._keep_head(n)

    def _hand_over(self, n: int) -> Generator[None, None, bytearray]:
        """Give away the buffer itself: copying a large frame would stall every other connection."""
        while len(self.buffer) < n:
            if self.eof:
                raise EOFError("the stream ends inside a frame")
            yield
        frame, self.buffer = self.buffer, self.buffer[n:]
        del frame[n:]
        return frame

    def _keep_head(self, n: int) -> Generator[None, None, bytearray]:
        head = yield from self.read_exact(large.SIZE)
        for start in range(large.SIZE, n, large.SIZE):
            yield from self.read_exact(min(large.SIZE, n - start))
        return _Head(head)


class _Client(ClientProtocol):
    reader: _Reader

    def parse(self) -> Generator[None]:
        self.reader = _Reader()
        return super().parse()


class WebSocket(asyncio.Protocol):
    """`listen` is called once the handshake has succeeded, and before any message is delivered."""

    def __init__(self, url: str, grant: str, max_size: int, listen: Callable[["WebSocket"], Listener]) -> None:
        self._loop = asyncio.get_running_loop()
        self._core = _Client(parse_uri(url), subprotocols=_SUBPROTOCOLS, max_size=max_size, logger=_SILENT_LOGGER)
        self._grant = grant
        self._listen = listen
        self._listener: Listener | None = None
        self._fragments = bytearray()
        self._backlog: deque[Iterator[None]] = deque()  # each step hands one frame to the core
        self._when_drained: list[Callable[[], None]] = []
        self._paused = False
        self._abort_timer: asyncio.TimerHandle | None = None
        self.congested = False
        self.closed = asyncio.Event()

    @property
    def subprotocol(self) -> str | None:
        return self._core.subprotocol

    @property
    def why_closed(self) -> str:
        core = self._core
        if core.close_sent and core.close_sent.code == CloseCode.MESSAGE_TOO_BIG:
            return "the broker sent a message larger than N8N_RUNNERS_MAX_PAYLOAD"
        return str(core.handshake_exc or core.close_rcvd or core.close_sent or "the connection was lost")

    def keep_at_most(self, size: int) -> None:
        """Of a larger message, the listener gets only the head, and the connection goes on."""
        self._core.reader.largest_kept = size

    def send(self, messages: Iterable[Json], *, text: bool) -> None:
        """Send small messages, in one write."""
        if self._backlog:
            self._backlog.extend(self._frames([message], text) for message in messages)
        elif self._core.state is OPEN:
            send = self._core.send_text if text else self._core.send_binary
            for message in messages:
                send(message)
            self._transport.write(b"".join(self._core.data_to_send()))

    def send_large(self, parts: list[Json], *, text: bool) -> None:
        """Send one message in fragments, between which pongs and other connections get their turn."""
        self._backlog.append(self._frames(parts, text))
        if len(self._backlog) == 1:
            self._pump()

    def when_drained(self, callback: Callable[[], None]) -> None:
        """For a caller that found the socket `congested`. The callback also runs if the connection is lost."""
        self._when_drained.append(callback)

    def ping(self) -> None:
        if self._core.state is OPEN:
            self._core.send_ping(b"")
            self._flush()

    def close(self) -> None:
        """Close once all that was given to `send` has gone."""
        if self.congested:
            self.when_drained(self.close)
        elif self._core.state is OPEN:
            self._core.send_close(CloseCode.NORMAL_CLOSURE)
            self._flush()

    def abort(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(_WRITE_BUFFER)
        request = self._core.connect()
        request.headers["Authorization"] = f"Bearer {self._grant}"
        self._core.send_request(request)
        self._flush()

    def data_received(self, data: bytes) -> None:
        core = self._core
        core.receive_data(data)
        if core.writes or core.state is not OPEN:
            self._flush()
        if self._listener is None:
            if core.handshake_exc is not None:
                self.abort()
            if core.state is CONNECTING or core.handshake_exc is not None:
                return
            self._listener = self._listen(self)
        listener = self._listener
        listener.bytes_received()
        for frame in core.events_received():
            if type(frame) is not Frame:
                continue
            if frame.opcode is PONG:
                listener.pong_received()
            elif frame.opcode not in DATA_OPCODES:
                continue
            elif frame.fin and frame.opcode is not CONT and type(frame.data) is not _Head:
                listener.message_received(frame.data)
            else:
                self._receive_fragment(frame, listener)

    def connection_lost(self, exc: Exception | None) -> None:
        self._core.receive_eof()
        if self._abort_timer:
            self._abort_timer.cancel()
        self._backlog.clear()
        self._paused = False
        if self._listener:
            self._listener.connection_lost()
        self._note_congestion()
        self.closed.set()

    def pause_writing(self) -> None:
        self._paused = self.congested = True

    def resume_writing(self) -> None:
        self._paused = False
        self._loop.call_soon(self._pump)

    def _receive_fragment(self, frame: Frame, listener: Listener) -> None:
        if type(self._fragments) is not _Head:
            self._fragments += frame.data
            if type(frame.data) is _Head or len(self._fragments) > self._core.reader.largest_kept:
                self._fragments = _Head(self._fragments[: large.SIZE])
        if frame.fin:
            message, self._fragments = self._fragments, bytearray()
            (listener.message_too_large if type(message) is _Head else listener.message_received)(message)

    def _frames(self, parts: list[Json], text: bool) -> Iterator[None]:
        send: Callable[[Json, bool], None] = self._core.send_text if text else self._core.send_binary
        if (unsent := sum(map(len, parts))) <= _FRAGMENT:
            parts = [b"".join(parts)]
        for part in parts:
            for start in range(0, len(part), _FRAGMENT):
                fragment = memoryview(part)[start : start + _FRAGMENT]
                unsent -= len(fragment)
                send(fragment, unsent == 0)
                send = self._core.send_continuation
                if unsent:
                    yield

    def _pump(self) -> None:
        if self._core.state is not OPEN:
            self._backlog.clear()
        while self._backlog and not self._paused:
            if next(self._backlog[0], self) is not self:
                self._flush()
                self._loop.call_soon(self._pump)
                break
            self._backlog.popleft()
            self._flush()
        self._note_congestion()

    def _note_congestion(self) -> None:
        self.congested = self._paused or bool(self._backlog)
        if not self.congested:
            callbacks, self._when_drained = self._when_drained, []
            for callback in callbacks:
                callback()

    def _flush(self) -> None:
        for data in self._core.data_to_send():
            if data and not self._transport.is_closing():
                self._transport.write(data)
        if self._core.close_expected() and self._abort_timer is None:
            self._abort_timer = self._loop.call_later(_CLOSE_TIMEOUT_S, self.abort)
