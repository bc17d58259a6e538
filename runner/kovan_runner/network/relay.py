"""Moves one connection's bytes between a sandbox's stream and the host. It reads only as fast as it can write."""

import errno
import os
import select
import socket
import struct
from contextlib import suppress

import anyio
from anyio.abc import ByteStream

from kovan_common.host.sockets import queued_bytes
from kovan_runner.network.dial import SOCKET_BUFFER, Dialed
from kovan_runner.network.streams import SocketStream
from kovan_runner.tenants import TenantState

_PAIR_BUFFER = 64 << 10  # of the socket pair to the sandbox. Linux doubles what is asked for
_CHUNK = 1 << 16
# The most that a connection holds: four buffers in the kernel, and in each direction a read that is not yet written.
MEMORY = 4 * (SOCKET_BUFFER + _PAIR_BUFFER) + 2 * _CHUNK
# A local socket is not writable while over a quarter of its buffer is unread.
_FILLER = bytes(_PAIR_BUFFER * 3 // 4)
_SENDING_POLL_S = 0.2  # the kernel has no event for an empty buffer
_BROKEN = (OSError, anyio.BrokenResourceError)  # the second is from TLS to a proxy


class Relay:
    """Send `sandbox_end` to the sandbox. It is not writable until `run` or `close` is called."""

    def __init__(self, tenant: TenantState) -> None:
        self.failure: OSError | None = None  # why the host's bytes stopped, if they did not come to their end
        self._tenant = tenant
        self._own_end, self.sandbox_end = socket.socketpair()
        self._sandbox = SocketStream(self._own_end)
        for end in (self._own_end, self.sandbox_end):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _PAIR_BUFFER)
            end.setblocking(False)
        self._filled = self.sandbox_end.send(_FILLER)

    async def run(self, host: Dialed) -> None:
        """Returns when the sandbox has closed its stream and the host has all that it wrote. Closes `host`."""
        try:
            with suppress(OSError):
                self._own_end.recv(self._filled)
            async with anyio.create_task_group() as both:
                both.start_soon(self._download, host)
                await self._upload(host.stream)
                await self.until_abandoned()
                both.cancel_scope.cancel()
            while _is_sending(host.socket):
                await anyio.sleep(_SENDING_POLL_S)
        except BaseException:
            # A reset. After an ordinary close, the kernel would keep unsent bytes for minutes, where no limit counts.
            with suppress(OSError):
                host.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", True, 0))
            raise
        finally:
            host.socket.close()

    async def until_abandoned(self) -> None:
        """Wait until the stream is shut in both directions. Reading cannot tell that from a half-close."""
        with select.epoll() as hang_up:
            hang_up.register(self._own_end, 0)
            await anyio.wait_readable(hang_up)

    def cut_off(self) -> None:
        """The sandbox can read and write no more. What it has written is still passed on."""
        self._shut(socket.SHUT_RDWR)

    def close(self) -> None:
        self._own_end.close()

    async def _upload(self, host: ByteStream) -> None:
        try:
            while chunk := await self._read():
                self._tenant.traffic.sent_bytes += len(chunk)
                await self._take_turn()
                await host.send(chunk)
            with suppress(NotImplementedError):  # TLS to a proxy has no half-close
                await host.send_eof()
        except _BROKEN as error:
            if isinstance(error, ConnectionResetError):  # the kernel says so once, and reading will find a plain end
                self._note_reset()
            self._shut(socket.SHUT_RD)  # the other direction goes on: the host may have answered before it hung up

    async def _download(self, host: Dialed) -> None:
        try:
            chunk = host.early
            while await self._write(chunk):
                chunk = await host.stream.receive(_CHUNK)
                self._tenant.traffic.received_bytes += len(chunk)
                await self._take_turn()
        except anyio.EndOfStream:
            self._shut(socket.SHUT_WR)
        except _BROKEN:
            self._note_reset()
            self.cut_off()

    async def _take_turn(self) -> None:
        """Acquiring yields to the loop, so each of its passes moves only a few of a tenant's chunks."""
        await self._tenant.relay_turns.acquire()
        self._tenant.relay_turns.release()

    async def _read(self) -> bytes:
        try:
            return await self._sandbox.receive(_CHUNK)
        except (anyio.EndOfStream, ConnectionResetError):  # the second: it closed its end with something unread
            return b""

    async def _write(self, chunk: bytes) -> bool:
        """False if the sandbox reads no more."""
        try:
            await self._sandbox.send(chunk)
        except OSError:
            return False
        return True

    def _note_reset(self) -> None:
        self.failure = OSError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))

    def _shut(self, how: int) -> None:
        with suppress(OSError):
            self._own_end.shutdown(how)


def _is_sending(connected: socket.socket) -> bool:
    """Whether bytes that the host has not acknowledged are still in the kernel. The end of the stream counts as one."""
    try:
        connected.getpeername()  # fails after a reset
    except OSError:
        return False
    return queued_bytes(connected) > 1
