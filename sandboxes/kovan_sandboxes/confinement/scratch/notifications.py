"""The kernel's interface for system calls that a filter holds for another process: see seccomp_unotify(2)."""

import ctypes
import errno
import os
import struct
from typing import NamedTuple

from kovan_sandboxes.confinement import libc

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_AS_ANSWER = 2  # since Linux 5.14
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
    """A call ends unanswered if its thread is killed, and on older kernels if it gets any signal."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def receive(self) -> Call | None:
        received = ctypes.create_string_buffer(_CALL.size)
        if not self._request(_RECEIVE, received):
            return None
        call_id, thread, _, number, _, _, *arguments = _CALL.unpack(received.raw)
        return Call(call_id, thread, number, tuple(arguments))

    def is_waiting(self, call: Call) -> bool:
        """If so, whatever was looked up by the id of its thread was that thread's, and not a successor's."""
        return self._request(_IS_VALID, _ID.pack(call.id))

    def answer(self, call: Call, *, error: int = 0) -> bool:
        return self._request(_SEND, _ANSWER.pack(call.id, 0, -error, 0))

    def answer_with(self, call: Call, descriptor: int, *, close_on_exec: bool) -> bool:
        """Copy a descriptor into the caller as the result. This waits until the caller gets a core."""
        request = _DESCRIPTOR.pack(call.id, _AS_ANSWER, descriptor, 0, os.O_CLOEXEC if close_on_exec else 0)
        return self._request(_ADD_DESCRIPTOR, request)

    def _request(self, request: int, argument: object) -> bool:
        try:
            libc.call("ioctl", self.descriptor, request, argument)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESRCH, errno.EINTR):
                raise
            return False
        return True
