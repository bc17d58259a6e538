"""The kernel's interface for system calls that a filter holds for another process: see seccomp_unotify(2)."""

import errno
import fcntl
import os
import struct
from typing import NamedTuple

from kovan_sandboxes.confinement import libc

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_CALL = struct.Struct("QIIiIQ6Q")
_ANSWER = struct.Struct("QqiI")
_DESCRIPTOR = struct.Struct("QIIII")
_ID = struct.Struct("Q")


class Call(NamedTuple):
    """A thread waits in this call until it is answered."""

    id: int
    thread: int
    number: int
    arguments: tuple[int, ...]


class Listener:
    """A call ends unanswered if its thread is killed or, before Linux 5.19, gets any signal."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def receive(self) -> Call | None:
        received = bytearray(_CALL.size)
        if not self._request(_RECEIVE, received):
            return None
        call_id, thread, _, number, _, _, *arguments = _CALL.unpack(received)
        return Call(call_id, thread, number, tuple(arguments))

    def is_waiting(self, call: Call) -> bool:
        """If so, whatever was looked up by the id of its thread was that thread's, and not a successor's."""
        return self._request(_IS_VALID, _ID.pack(call.id))

    def answer(self, call: Call, result: int = 0, *, error: int = 0) -> bool:
        return self._request(_SEND, _ANSWER.pack(call.id, result, -error, 0))

    def hand_over(self, call: Call, descriptor: int, *, close_on_exec: bool) -> int:
        """Copy a descriptor into the caller, and give its number there. This waits until the caller gets a core."""
        request = _DESCRIPTOR.pack(call.id, 0, descriptor, 0, os.O_CLOEXEC if close_on_exec else 0)
        return libc.call("ioctl", self.descriptor, _ADD_DESCRIPTOR, request)

    def _request(self, request: int, argument: bytes | bytearray) -> bool:
        try:
            fcntl.ioctl(self.descriptor, request, argument)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EINTR):
                raise
            return False
        return True
