"""A sandbox's end of its socket pair. It blocks, because a sandbox runs one task at a time."""

import os
import select
from collections import deque

import msgspec

from kovan_sandboxes import frames

_READ_AHEAD = 1 << 14  # one read brings a small frame whole, and touches few fresh pages
_decoder: msgspec.msgpack.Decoder[frames.ToSandbox] = msgspec.msgpack.Decoder(frames.ToSandbox)


class Channel:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._unread = b""
        self._last_number = 0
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
        return frame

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

    def next_answer(self, timeout_s: float | None) -> frames.Answer | None:
        """Wait for any answer, or give None when the time is up."""
        if self._early_answers:
            return self._early_answers.popleft()
        if self._unread or select.select([self.descriptor], [], [], timeout_s)[0]:
            return self._receive_answer()
        return None

    def _receive_answer(self) -> frames.Answer:
        frame = self._receive()
        assert isinstance(frame, frames.Answer), "the runner sends no task while one runs"
        return frame

    def _receive(self) -> frames.ToSandbox:
        while len(self._unread) < frames.LENGTH.size:
            if not (more := os.read(self.descriptor, _READ_AHEAD)):
                raise EOFError
            self._unread += more
        end = frames.LENGTH.size + frames.LENGTH.unpack_from(self._unread)[0]
        frame, self._unread = memoryview(self._unread)[:end], self._unread[end:]
        if (filled := len(frame)) < end:
            start, frame = frame, memoryview(bytearray(end))
            frame[:filled] = start
            while filled < end:
                if not (count := os.readv(self.descriptor, [frame[filled:]])):
                    raise EOFError
                filled += count
        return _decoder.decode(frame[frames.LENGTH.size :])
