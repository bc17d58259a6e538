"""A WebSocket client: the sans-I/O layer of `websockets`, driven by an asyncio protocol.

The library's own asyncio client holds each frame whole, and closes the connection on one that is too large. That would
fail every task for the sake of one. Here such a message is dropped as it arrives, and only its own task fails.
"""

import asyncio
import logging
import struct
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, cast

from websockets.client import ClientProtocol
from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from kovan_common.protocol import SUBPROTOCOL, Json
from kovan_runner.payloads import large

# n8n's WebSocket library agrees to whichever comes first, and then speaks JSON.
_SUBPROTOCOLS = [Subprotocol("n8n.json"), Subprotocol(SUBPROTOCOL)]
_FRAGMENT = 1 << 19
_WRITE_BUFFER = 1 << 20
_CLOSE_TIMEOUT_S = 2
# The header of a frame from a server (RFC 6455, 5.2): FIN and the opcode, then the length in one of three forms.
_FIN, _LONG_HEADER, _HEADER_SIZES = 0x80, struct.Struct("!BBQ"), {126: 4, 127: 10}
_SILENT_LOGGER = logging.Logger("websockets", logging.CRITICAL)  # at lower levels it would quote frames


class Listener(Protocol):
    def bytes_received(self) -> None: ...
    def message_received(self, data: Json) -> None: ...
    def message_too_large(self, head: Json) -> None: ...
    def pong_received(self) -> None: ...
    def connection_lost(self) -> None: ...


class Fragmenter:
    """Rewrites each large frame of a byte stream as fragments, one for each read, as RFC 6455 (5.4) lets a proxy do.

    n8n sends a message of any size as one frame, and `websockets` shows nothing of a frame until it has all of it.
    """

    def __init__(self) -> None:
        self._header = b""  # if it has come only in part
        self._left = 0  # of the present frame's payload
        self._first_byte: int | None = None  # of the next fragment; None in a frame that passes as it is

    def feed(self, data: bytes) -> bytes:
        data, self._header = self._header + data, b""
        parts, at, end = [], 0, len(data)
        while at < end:
            start = at
            if not self._left:
                header = data[at : at + _LONG_HEADER.size]
                if len(header) < 2 or len(header) < (size := _HEADER_SIZES.get(header[1], 2)):
                    self._header = header
                    break
                at += size
                self._left = int.from_bytes(header[2:size]) if size > 2 else header[1]
                self._first_byte = header[0] if self._left > large.SIZE else None
            count = min(self._left, end - at)
            self._left -= count
            if (first := self._first_byte) is not None:
                parts.append(_LONG_HEADER.pack(first & ~_FIN if self._left else first, 127, count))
                start, self._first_byte = at, first & _FIN  # opcode 0 continues a message
            at += count
            parts.append(data[start:at])
        return b"".join(parts)


class WebSocket(asyncio.Protocol):
    """`listen` is called once the handshake has succeeded, and before any message is delivered."""

    def __init__(self, url: str, grant: str, max_size: int, listen: Callable[["WebSocket"], Listener]) -> None:
        self._loop = asyncio.get_running_loop()
        self._core = ClientProtocol(
            parse_uri(url), subprotocols=_SUBPROTOCOLS, max_size=max_size, logger=_SILENT_LOGGER
        )
        self._grant = grant
        self._listen = listen
        self._listener: Listener | None = None
        self._fragmenter = Fragmenter()
        self._message = bytearray()  # one that arrives in fragments, or only its start if it is too large
        self._message_size = 0
        self._largest_kept = sys.maxsize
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
        self._largest_kept = size

    def send(self, messages: Iterable[Json], *, text: bool) -> None:
        """Send small messages, in one write."""
        if self._backlog:
            self._backlog.extend(self._frames([message], text) for message in messages)
        elif self._core.state is State.OPEN:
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
        """Call back once the socket is not `congested`, which may be now, or the connection is lost."""
        if self.congested:
            self._when_drained.append(callback)
        else:
            callback()

    def ping(self) -> None:
        if self._core.state is State.OPEN:
            self._core.send_ping(b"")
            self._flush()

    def close(self) -> None:
        """Close once all that was given to `send` has gone."""
        if self.congested:
            self.when_drained(self.close)
        elif self._core.state is State.OPEN:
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
        while self._listener is None:
            # Line by line, because the first frames may come in the same read as the handshake's end.
            line, newline, data = data.partition(b"\n")
            core.receive_data(line + newline)
            if core.state is State.OPEN:
                self._listener = self._listen(self)
            elif core.handshake_exc is not None:
                self.abort()
                return
            elif not data:
                return
        core.receive_data(self._fragmenter.feed(data))
        self._flush()
        self._listener.bytes_received()
        for frame in core.events_received():
            if type(frame) is Frame:
                self._receive_frame(frame, self._listener)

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

    def _receive_frame(self, frame: Frame, listener: Listener) -> None:
        if frame.opcode is Opcode.PONG:
            listener.pong_received()
        elif frame.opcode is Opcode.PING or frame.opcode is Opcode.CLOSE:
            return  # the core has answered it
        elif frame.fin and frame.opcode is not Opcode.CONT:
            listener.message_received(frame.data)
        else:
            self._message_size += len(frame.data)
            self._message += frame.data
            if self._message_size > self._largest_kept:
                del self._message[large.SIZE :]
            if frame.fin:
                message, whole = self._message, len(self._message) == self._message_size
                self._message, self._message_size = bytearray(), 0
                (listener.message_received if whole else listener.message_too_large)(message)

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
        if self._core.state is not State.OPEN:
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
