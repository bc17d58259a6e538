"""The runner's end of a Python script's standard output and error.

They are pipes, so they hold all that the script wrote, by whatever means, even after it has been killed.
"""

import asyncio
import codecs
import io
import mmap
import os
import select
from collections.abc import Callable

_STREAMS = ("stdout", "stderr")
_CAPACITY = 16 * mmap.PAGESIZE  # a pipe's, which a sandbox cannot raise. So one read empties it
# A read costs the runner, the broker and the caller far more than a `print` costs the script, so it lets lines gather.
_GATHER_S = 0.002

_Decoder = codecs.getincrementaldecoder("utf-8")


class Output:
    def __init__(self) -> None:
        """Raises OSError when there are no descriptors left."""
        self.write_ends: list[io.FileIO] = []  # for the sandbox
        self._pipes: dict[int, tuple[str, codecs.IncrementalDecoder]] = {}  # by our end
        self._poll = select.poll()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._is_watching = False
        self._is_flooding = False  # the script writes so fast that letting lines gather would hold it up
        try:
            for stream in _STREAMS:
                ours, theirs = os.pipe()
                self.write_ends.append(io.FileIO(theirs, "w"))
                self._pipes[ours] = stream, _Decoder("replace")
                self._poll.register(ours, select.POLLIN)
        except OSError:
            self.close()
            raise

    def read(self) -> list[tuple[str, str]]:
        """Each stream's name with the text that it has got since the last call."""
        texts, self._is_flooding = [], False
        for descriptor, _ in self._poll.poll(0):
            stream, decoder = self._pipes[descriptor]
            if not (data := os.read(descriptor, _CAPACITY)):
                self._close_pipe(descriptor)
            self._is_flooding |= len(data) >= mmap.PAGESIZE
            if text := decoder.decode(data, final=not data):
                texts.append((stream, text))
        return texts

    def when_readable(self, callback: Callable[[], None]) -> None:
        """Call back once, soon after there is something to read."""
        self.stop_watching()
        # Most scripts end before this, and a timer costs much less than having the loop watch two descriptors.
        self._timer = self._loop.call_later(0 if self._is_flooding else _GATHER_S, self._look, callback)

    def stop_watching(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._is_watching:
            for descriptor in self._pipes:
                self._loop.remove_reader(descriptor)
        self._timer, self._is_watching = None, False

    def close(self) -> None:
        self.stop_watching()
        for end in self.write_ends:
            end.close()
        for descriptor in list(self._pipes):
            self._close_pipe(descriptor)

    def _look(self, callback: Callable[[], None]) -> None:
        if self._poll.poll(0):
            callback()
            return
        self._is_watching = True
        for descriptor in self._pipes:
            self._loop.add_reader(descriptor, self.when_readable, callback)

    def _close_pipe(self, descriptor: int) -> None:
        if self._is_watching:
            self._loop.remove_reader(descriptor)
        self._poll.unregister(descriptor)
        del self._pipes[descriptor]
        os.close(descriptor)
