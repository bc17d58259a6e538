"""The companion's end of Node's host calls. `guest/js/real-node/host-link.js` is the other, and is not trusted.

A request is a head, a JSON list of a name and arguments, and the bytes that belong at one position in that list.
Node blocks until the reply. When answers from the runner wait for it, it is told by a byte on a second socket.
"""

import _socket
import contextlib
import os
import select
import struct
from collections.abc import Mapping

from kovan_sandboxes.confinement.program import Links
from kovan_sandboxes.javascript.host import HostCall, OutOfMemory, reply_to
from kovan_sandboxes.javascript.task_calls import OutputTooLarge

_REQUEST = struct.Struct("<III")  # the list's length, the position of the bytes or 0, and their length
_REPLY = struct.Struct("<II")  # its kind and its length
_HANDLE = b'{"cmd":"NODE_HANDLE","type":"net.Native","msg":%d}\n'  # what Node's IPC channel expects with a descriptor
_KEPT_ERRORS = 1 << 14


Request = tuple[bytearray, list[tuple[int, memoryview]]]


class NodeEnded(Exception):
    """Its text is the end of what Node wrote to standard error."""


class Link:
    def __init__(self, links: Links) -> None:
        self.longest_list = self.longest_bytes = 1 << 16
        self._links = links
        self._errors = b""
        self._open_errors = [links.errors]
        os.set_blocking(links.errors, False)

    def wait(self, *others: int) -> bool:
        """Until Node makes a request or ends, which gives True, or one of `others` can be read."""
        while (ready := self.ready(*others, timeout_s=None)) == [self._links.errors]:
            pass
        return set(ready).isdisjoint(others)

    def ready(self, *others: int, timeout_s: float | None) -> list[int]:
        """Those of `others` and of the descriptor of Node's requests that can be read. It may give none early."""
        ready = select.select([self._links.calls, *others, *self._open_errors], [], [], timeout_s)[0]
        if self._links.errors in ready and not self._read_errors():
            self._open_errors.clear()
        return ready

    def receive(self) -> Request:
        length, position, attached = _REQUEST.unpack(self._read(_REQUEST.size))
        if length > self.longest_list:
            raise OutOfMemory
        if attached > self.longest_bytes:
            raise OutputTooLarge
        encoded = self._read(length)
        return encoded, [(position, memoryview(self._read(attached)))] if position else []

    def answer(self, calls: Mapping[str, HostCall], request: Request) -> None:
        kind, reply = reply_to(calls, *request)
        unsent = [memoryview(_REPLY.pack(kind, len(reply))), memoryview(reply)]
        with contextlib.suppress(ConnectionError):  # the next read says why
            while unsent:
                count = os.writev(self._links.calls, unsent)
                while unsent and count >= len(unsent[0]):
                    count -= len(unsent.pop(0))
                unsent[:1] = [part[count:] for part in unsent[:1]]

    def ring(self) -> None:
        with contextlib.suppress(ConnectionError):
            os.write(self._links.events, b"!")

    def pass_stream(self, number: int, stream: int) -> None:
        """Move a descriptor to Node. One that does not read its streams gets no more."""
        streams = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, self._links.streams)
        try:
            with contextlib.suppress(BlockingIOError):
                streams.recv(1 << 16, _socket.MSG_DONTWAIT)  # Node acknowledges each one
            passed = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", stream))]
            streams.sendmsg([_HANDLE % number], passed, _socket.MSG_DONTWAIT)
        finally:
            streams.detach()
            os.close(stream)

    def _read(self, length: int) -> bytearray:
        received, filled = bytearray(length), 0
        while filled < length:
            count = 0
            with contextlib.suppress(ConnectionError):
                count = os.readv(self._links.calls, [memoryview(received)[filled:]])
            if not count:
                self._read_errors()
                raise NodeEnded(self._errors.decode(errors="replace").strip())
            filled += count
        return received

    def _read_errors(self) -> bool:
        """False at their end. Packages write here too, and would block if nobody read."""
        with contextlib.suppress(BlockingIOError):
            more = os.read(self._links.errors, 1 << 16)
            self._errors = (self._errors + more)[-_KEPT_ERRORS:]
            return bool(more)
        return True
