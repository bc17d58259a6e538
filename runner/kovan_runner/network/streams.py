"""A socket as a stream that holds no bytes of its own. An asyncio transport reads ahead, by several MiB at worst."""

import socket

import anyio
from anyio.abc import ByteStream


class SocketStream(ByteStream):
    """The socket must not block. Its errors are raised as they are."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected

    async def receive(self, max_bytes: int = 1 << 16) -> bytes:
        while True:
            try:
                received = self._socket.recv(max_bytes)
            except BlockingIOError:
                await anyio.wait_readable(self._socket)
            else:
                if not received:
                    raise anyio.EndOfStream
                return received

    async def send(self, item: bytes) -> None:
        unsent = memoryview(item)
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent) :]
            except BlockingIOError:
                await anyio.wait_writable(self._socket)

    async def send_eof(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        self._socket.close()
