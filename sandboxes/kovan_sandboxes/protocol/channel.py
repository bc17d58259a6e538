"""A sandbox's end of its socket pair. It blocks, because a sandbox runs one task at a time."""

import _socket
import os
import select
import time
from collections import deque
from functools import cached_property
from typing import cast

import msgspec

from kovan_sandboxes.protocol import frames

_READ_AHEAD = 1 << 14  # one read brings a small frame whole, and touches few fresh pages
_TWO_DESCRIPTORS = _socket.CMSG_LEN(8)
_decoder: msgspec.msgpack.Decoder[frames.ToSandbox] = msgspec.msgpack.Decoder(frames.ToSandbox)


class _Following:
    """Stands for `frames.Fetched` while the data is on its way. Reading `data` waits for it."""

    def __init__(self, params: bytes, channel: "Channel") -> None:
        self.params = params
        self._channel = channel

    @cached_property
    def data(self) -> memoryview:
        return self._channel.answer_to(frames.FOLLOWING).body


class Channel:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._unread = b""
        self._last_number = 0
        self._descriptors: list[int] | None = None  # those that have come, while one is expected
        self._early_answers: deque[frames.Answer] = deque()

    def send(self, frame: frames.Frame) -> None:
        unsent = memoryview(frames.pack(frame))
        while unsent:
            unsent = unsent[os.write(self.descriptor, unsent) :]

    def next_task(self) -> frames.Task:
        """Wait for a task, dropping answers that the last one never awaited. Raises EOFError when the runner goes."""
        self._early_answers.clear()
        while not isinstance(frame := self._receive(), frames.Task):
            pass
        if frame.fetching is not None:
            frame.fetched = cast(frames.Fetched, _Following(frame.fetching, self))
        return frame

    def output_pipes(self) -> list[int]:
        """Wait for the first frame. If that is `ExpectScript`, take it and give the pipes that came with it."""
        reader = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, self.descriptor)
        self._unread, passed, _, _ = reader.recvmsg(_READ_AHEAD, _TWO_DESCRIPTORS)
        reader.detach()
        if not passed:
            return []
        self._receive()
        return memoryview(passed[0][2]).cast("i").tolist()

    def new_number(self) -> int:
        self._last_number += 1
        return self._last_number

    def answer_to(self, number: int) -> frames.Answer:
        """Wait for one answer. Others that come first are kept for `next_answer`."""
        for answer in self._early_answers:
            if answer.number == number:
                self._early_answers.remove(answer)
                return answer
        while (answer := self._receive_answer()).number != number:
            self._early_answers.append(answer)
        return answer

    def answer_with_descriptors(self, number: int) -> tuple[frames.Answer, list[int]]:
        descriptors = self._descriptors = []
        try:
            return self.answer_to(number), descriptors
        finally:
            self._descriptors = None

    def next_answer(self, timeout_s: float | None) -> frames.Answer | None:
        """Wait for any answer, or give None when the time is up."""
        for answer in self._early_answers:
            if answer.number != frames.FOLLOWING:
                self._early_answers.remove(answer)
                return answer
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        while self._unread or select.select([self.descriptor], [], [], timeout_s)[0]:
            if (answer := self._receive_answer()).number != frames.FOLLOWING:
                return answer
            self._early_answers.append(answer)
            timeout_s = None if deadline is None else max(deadline - time.monotonic(), 0)
        return None

    def _receive_answer(self) -> frames.Answer:
        frame = self._receive()
        assert isinstance(frame, frames.Answer), "the runner sends no task while one runs"
        return frame

    def next_size(self) -> int:
        """Wait for a frame, and give its size before most of it is read."""
        while len(self._unread) < frames.LENGTH.size:
            if not (more := self._read(_READ_AHEAD)):
                raise EOFError
            self._unread += more
        return frames.LENGTH.size + int(frames.LENGTH.unpack_from(self._unread)[0])

    def _receive(self) -> frames.ToSandbox:
        end = self.next_size()
        frame, self._unread = memoryview(self._unread)[:end], self._unread[end:]
        if (filled := len(frame)) < end:
            start, frame = frame, memoryview(bytearray(end))
            frame[:filled] = start
            while filled < end:
                if not (count := self._read_into(frame[filled:])):
                    raise EOFError
                filled += count
        return _decoder.decode(frame[frames.LENGTH.size :])

    def _read(self, size: int) -> bytes:
        if self._descriptors is None:
            return os.read(self.descriptor, size)
        buffer = memoryview(bytearray(size))
        return bytes(buffer[: self._read_into(buffer)])

    def _read_into(self, buffer: memoryview) -> int:
        if self._descriptors is None:
            return os.readv(self.descriptor, [buffer])
        # A plain read would drop a descriptor that came with the bytes.
        reader = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, self.descriptor)
        try:
            reader.setblocking(True)  # or it would take the code's `setdefaulttimeout`
            count, passed, _, _ = reader.recvmsg_into([buffer], _socket.CMSG_LEN(4))
        finally:
            reader.detach()
        self._descriptors += (descriptor for *_, data in passed for descriptor in memoryview(data).cast("i"))
        return count
