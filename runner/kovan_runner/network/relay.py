"""Moves one connection's bytes between a sandbox's stream and the host. It reads only as fast as it can write."""

import errno
import fcntl
import os
import select
import socket
import struct
import termios
from contextlib import suppress

import anyio
from anyio.abc import ByteStream

from kovan_runner.network.dial import SOCKET_BUFFER, Dialed
from kovan_runner.statistics import Traffic

_PAIR_BUFFER = 64 << 10  # Linux doubles this too
_CHUNK = 1 << 16
# The most that a connection holds: four buffers in the kernel, and in each direction a read that is not yet written.
MEMORY = 4 * (SOCKET_BUFFER + _PAIR_BUFFER) + (256 << 10) + _CHUNK
# A local socket is not writable while over a quarter of its buffer is unread.
_FILLER = bytes(_PAIR_BUFFER * 3 // 4)
_POLL_S = 0.05  # for the two things that the loop has no event for
_BROKEN = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError)


class Relay:
    """Send `sandbox_end` to the sandbox. It is not writable until `run` or `close` is called."""

    def __init__(self, traffic: Traffic) -> None:
        self.failure: OSError | None = None  # why the host's bytes stopped, if they did not come to their end
        self._traffic = traffic
        self._own_end, self.sandbox_end = socket.socketpair()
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
                delivered = await self._upload(host.stream)
                await self.until_abandoned()
                both.cancel_scope.cancel()
            while delivered and not self.failure and _is_sending(host.socket):
                await anyio.sleep(_POLL_S)
        except BaseException:
            # A reset. After an ordinary close, the kernel would keep unsent bytes for minutes, where no limit counts.
            with suppress(OSError):
                host.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", True, 0))
            raise
        finally:
            await anyio.aclose_forcefully(host.stream)

    async def until_abandoned(self) -> None:
        """Wait until the stream is shut in both directions. Reading cannot tell that from a half-close."""
        while not _has_hung_up(self._own_end):
            await anyio.sleep(_POLL_S)

    def cut_off(self) -> None:
        """The sandbox can read and write no more. What it has written is still passed on."""
        self._shut(socket.SHUT_RDWR)

    def close(self) -> None:
        self._own_end.close()

    async def _upload(self, host: ByteStream) -> bool:
        try:
            while chunk := await self._read():
                self._traffic.sent_bytes += len(chunk)
                await host.send(chunk)
            with suppress(NotImplementedError):  # TLS to a proxy has no half-close
                await host.send_eof()
        except _BROKEN:
            # The host may have answered before it hung up, so the other direction goes on.
            self._shut(socket.SHUT_RD)
            return False
        return True

    async def _download(self, host: Dialed) -> None:
        try:
            chunk = host.early
            while await self._write(chunk):
                chunk = await host.stream.receive(_CHUNK)
                self._traffic.received_bytes += len(chunk)
        except anyio.EndOfStream:
            self._shut(socket.SHUT_WR)
        except _BROKEN:
            self.failure = OSError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))
            self.cut_off()

    async def _read(self) -> bytes:
        await anyio.wait_readable(self._own_end)
        try:
            return self._own_end.recv(_CHUNK)
        except ConnectionResetError:  # it closed its end, and left something unread
            return b""

    async def _write(self, chunk: bytes) -> bool:
        """False if the sandbox reads no more."""
        unsent = memoryview(chunk)
        while unsent:
            try:
                unsent = unsent[self._own_end.send(unsent) :]
            except BlockingIOError:
                await anyio.wait_writable(self._own_end)
            except OSError:
                return False
        return True

    def _shut(self, how: int) -> None:
        with suppress(OSError):
            self._own_end.shutdown(how)


def _has_hung_up(end: socket.socket) -> bool:
    poller = select.poll()
    poller.register(end, 0)
    return bool(poller.poll(0))


def _is_sending(connected: socket.socket) -> bool:
    """Whether bytes that the host has not acknowledged are still in the kernel. The end of the stream counts as one."""
    try:
        connected.getpeername()  # fails after a reset
        unsent: int = struct.unpack("i", fcntl.ioctl(connected, termios.TIOCOUTQ, bytes(4)))[0]
    except OSError:
        return False
    return unsent > 1
