"""Gives one task to one sandbox and waits for its end."""

import asyncio

import msgspec

from kovan_sandboxes import frames
from kovan_sandboxes.fork_server import Child

_TIMEOUT_S = 30
_MOST_BYTES = 1 << 20


async def receive(child: Child) -> frames.FromSandbox:
    """Raises `EOFError` when the sandbox has ended, and `TimeoutError` when it says nothing."""
    async with asyncio.timeout(_TIMEOUT_S):
        (length,) = frames.LENGTH.unpack(await _read(child, frames.LENGTH.size))
        frame: frames.FromSandbox = msgspec.msgpack.decode(
            await _read(child, min(length, _MOST_BYTES)), type=frames.FromSandbox
        )
    return frame


async def exchange(child: Child, task: frames.Task) -> frames.FromSandbox:
    await asyncio.get_running_loop().sock_sendall(child.socket, frames.pack(task))
    while isinstance(frame := await receive(child), frames.Ready):
        pass
    return frame


async def _read(child: Child, count: int) -> bytes:
    received = b""
    while len(received) < count:
        if not (more := await asyncio.get_running_loop().sock_recv(child.socket, count - len(received))):
            raise EOFError
        received += more
    return received
