"""The runner's end of one sandbox's socket. Nothing that it reads is trusted."""

import asyncio
import io
import mmap
import os
import re
import socket
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from enum import Enum, auto
from typing import Protocol

import msgspec

from kovan_common.host import process
from kovan_common.host.sockets import queued_bytes
from kovan_common.protocol import Json
from kovan_runner.payloads import large, untrusted
from kovan_runner.payloads.budget import Budget
from kovan_runner.pools.output import Output
from kovan_sandboxes.fork_server.client import Child
from kovan_sandboxes.protocol import frames

_FRAMES_PER_TURN = 32  # then other sandboxes and the brokers are served
_BYTES_PER_TURN = 4 << 20
_LEAST_QUEUED = 512  # what the kernel counts for a write to a local socket, however short
_MAP_FROM = 4 << 20  # a mapping costs nothing until it is filled, whatever size a sandbox announces
# The start of a `Done`, or of a `Call` with a short name. Decoding any other huge frame would copy it.
_ONE_PAYLOAD = re.compile(rb"\x93\xa4Done|\x94\xa4Call(?:[\x00-\x7f]|\xcc.|\xcd..|\xce....)[\xa0-\xbf\xd9]", re.DOTALL)
_decode = msgspec.msgpack.Decoder(frames.FromSandbox).decode


class Owner(Protocol):
    """Receives a sandbox's frames: its task while one runs, and its pool while it is idle."""

    frame_limit: int

    @property
    def accepts_frames(self) -> bool:
        """Asked before each frame. After a no, nothing is read until the owner calls `resume_reading`."""

    def frame_received(self, sandbox: "Sandbox", frame: frames.FromSandbox) -> None: ...
    def frame_refused(self, sandbox: "Sandbox", *, too_large: bool) -> None: ...
    def all_sent(self) -> None: ...
    def sandbox_ended(self, sandbox: "Sandbox") -> None: ...


class IdleOwner(ABC):
    """Owns sandboxes that have no task. They have nothing to say, so one that sends a frame is ended."""

    frame_limit = 0
    accepts_frames = True

    def frame_received(self, sandbox: "Sandbox", frame: frames.FromSandbox) -> None:
        self.sandbox_ended(sandbox)

    def frame_refused(self, sandbox: "Sandbox", *, too_large: bool) -> None:
        self.sandbox_ended(sandbox)

    def all_sent(self) -> None:
        return

    @abstractmethod
    def sandbox_ended(self, sandbox: "Sandbox") -> None: ...


class Pause(Enum):
    """Why a sandbox's process is stopped. It runs again when no reason is left."""

    OUT_OF_TURN = auto()
    MEMORY = auto()
    SCRATCH = auto()
    RETIRED = auto()
    IDLE = auto()  # a session, between its steps


class Sandbox:
    def __init__(self, child: Child, owner: Owner) -> None:
        self.child = child
        self.closed = False
        self.cpu_s = 0.0  # of the process's whole life, as last measured
        self._owner = owner
        self._budget: Budget | None = None  # its tenant's, from the first task on
        self.demoted = False
        self.has_files = False  # in its scratch folder, at some time
        self.evicted: str | None = None  # why it was killed to free that folder
        self.output: Output | None = None  # a script's task takes it, since it must be read after the process has ended
        self._pauses: set[Pause] = set()
        self._loop = asyncio.get_running_loop()
        self._descriptor = child.socket.fileno()
        self._unread = b""
        self._frame: memoryview | None = None  # one that is larger than a read, while it arrives
        self._filled = 0
        self._announced = 0
        self._reserved = 0
        self._unsent: deque[memoryview] = deque()
        self._streams: list[socket.socket | io.FileIO] = []  # they go with the next bytes that are written
        self._untaken_streams = 0
        self._widened = False
        self._reading = self._resuming = False
        self._set_reading(True)

    @property
    def reusable(self) -> bool:
        """It runs at full priority, and no part of a frame is on its way in either direction."""
        return not (self.demoted or self._pauses or self._unread or self._unsent or self._announced)

    def count_stream(self) -> int:
        """Count a stream that is about to be passed, and give the most that the sandbox may not have taken yet."""
        in_transit = len(self._streams) + queued_bytes(self.child.socket) // _LEAST_QUEUED
        self._untaken_streams = min(self._untaken_streams, in_transit) + 1
        return self._untaken_streams

    def hand_to(self, owner: Owner, budget: Budget | None = None) -> None:
        """Large frames from the sandbox count against `budget`."""
        self._owner, self._budget = owner, budget
        self.resume_reading()

    def send(self, frame: frames.ToSandbox, payload_size: int) -> bool:
        """False if some of it must wait. The owner's `all_sent` is then called when it has gone."""
        if self._unsent or self._streams or payload_size > large.SIZE:
            return self._send_parts(large.frame_parts(frame))
        packed = frames.pack(frame)
        try:
            written = os.write(self._descriptor, packed)
        except BlockingIOError:
            written = 0
        except OSError:
            return True  # it has died, which reading reports
        return written == len(packed) or self._send_parts([memoryview(packed)[written:]])

    def pass_stream(self, number: int, stream: socket.socket) -> None:
        """Move a socket to the sandbox, for its call with this number. Send the call's answer next."""
        self._streams.append(stream)

    def expect_script(self) -> Output:
        """For a Python sandbox that has had no task. Raises OSError."""
        if self.output is None:
            self.output = Output()
            self._streams += self.output.write_ends
            self._send_parts([frames.pack(frames.ExpectScript())])
        return self.output

    def measure_cpu(self) -> float:
        """The CPU seconds that it has used since this was last called."""
        total_s = process.cpu_seconds(self.child.pid) or 0
        if self.child.companion:
            total_s += process.cpu_seconds(self.child.companion.pid) or 0
        before, self.cpu_s = self.cpu_s, max(total_s, self.cpu_s)
        return self.cpu_s - before

    def demote(self) -> None:
        self.demoted = True
        process.demote(self.child.pid)
        if self.child.companion:
            process.demote(self.child.companion.pid)

    def pause(self, reason: Pause) -> None:
        if not (self._pauses or self.closed):
            process.set_paused(self.child, True)
        self._pauses.add(reason)

    def unpause(self, reason: Pause) -> None:
        self._pauses.discard(reason)
        if not (self._pauses or self.closed):
            process.set_paused(self.child, False)

    def resume_reading(self) -> None:
        """Ask the owner again whether it accepts frames. It is always safe to call."""
        if not (self._reading or self._resuming or self.closed):
            self._resuming = True
            self._loop.call_soon(self._deliver)

    def take_reservation(self) -> int:
        """The bytes of the budget that the frame just delivered holds. The caller must give them back."""
        reserved, self._reserved = self._reserved, 0
        return reserved

    def close(self) -> None:
        """Kill the process. The owner hears nothing more."""
        if self.closed:
            return
        self.closed = True
        self._set_reading(False)
        if self._unsent:
            self._loop.remove_writer(self._descriptor)
            self._unsent.clear()
        self._drop_streams()
        self.child.close()
        if self.output:
            self.output.close()
        self._frame = None
        if self._budget and self._announced:
            self._budget.withdraw(self._granted)
        if self._budget and self._reserved:
            self._budget.give_back(self.take_reservation())

    def _send_parts(self, parts: list[Json]) -> bool:
        waiting = bool(self._unsent)
        if not self._widened:
            self._widened = True
            with suppress(OSError):  # fewer turns for a large frame
                self.child.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BYTES_PER_TURN // 2)
        self._unsent.extend(memoryview(part) for part in parts if part)
        if waiting:
            return False
        if not (sent := self._write()):
            self._loop.add_writer(self._descriptor, self._write_rest)
        return sent

    def _write(self) -> bool:
        unsent = self._unsent
        parts = [unsent[index] for index in range(min(len(unsent), 16))]
        try:
            if self._streams:
                written = socket.send_fds(self.child.socket, parts, [stream.fileno() for stream in self._streams])
                self._drop_streams()
            else:
                written = os.writev(self._descriptor, parts)
        except BlockingIOError:
            return False
        except OSError:
            unsent.clear()
            self._drop_streams()
            return True
        while unsent and written >= len(unsent[0]):
            written -= len(unsent.popleft())
        if written:
            unsent[0] = unsent[0][written:]
        return not unsent

    def _drop_streams(self) -> None:
        while self._streams:
            self._streams.pop().close()

    def _write_rest(self) -> None:
        if self._write():
            self._loop.remove_writer(self._descriptor)
            self._owner.all_sent()

    def _set_reading(self, reading: bool) -> None:
        if reading and not self._reading:
            self._loop.add_reader(self._descriptor, self._read)
        elif self._reading and not reading:
            self._loop.remove_reader(self._descriptor)
        self._reading = reading

    @property
    def _may_deliver(self) -> bool:
        awaits_budget = self._announced and self._frame is None
        return self._owner.accepts_frames and not (self.closed or awaits_budget or Pause.RETIRED in self._pauses)

    def _read(self) -> None:
        if not self._may_deliver:
            self._set_reading(False)
            return
        try:
            if self._frame is not None:
                count = os.readv(self._descriptor, [self._frame[self._filled : self._filled + _BYTES_PER_TURN]])
                self._filled += count
            else:
                data = os.read(self._descriptor, large.SIZE)
                self._unread += data
                count = len(data)
        except BlockingIOError:
            return
        except OSError:
            count = 0
        self._deliver()
        if count == 0 and self._reading and self._may_deliver:
            self.close()
            self._owner.sandbox_ended(self)

    def _deliver(self) -> None:
        """Nothing more is read while whole frames wait here, so a flood of them stays in the sandbox."""
        self._resuming = False
        for _ in range(_FRAMES_PER_TURN):
            if not self._may_deliver or (body := self._next_body()) is None:
                # With nothing left here, `_read` can stop the reading when more comes, which it seldom does.
                if self._may_deliver or self._unread or self._frame is not None:
                    self._set_reading(self._may_deliver)
                return
            try:
                if len(body) > untrusted.INLINE_SIZE and not _ONE_PAYLOAD.match(body):
                    raise ValueError
                frame = _decode(body)
            except (ValueError, RecursionError):
                self._owner.frame_refused(self, too_large=False)
                return
            self._owner.frame_received(self, frame)
        self._set_reading(False)
        self.resume_reading()

    def _next_body(self) -> memoryview | None:
        if (body := self._frame) is not None:
            if self._filled < len(body):
                return None
            self._frame, self._announced = None, 0
            return body
        unread, start = self._unread, frames.LENGTH.size
        if len(unread) < start:
            return None
        (size,) = frames.LENGTH.unpack_from(unread)
        if size > self._owner.frame_limit:
            self._owner.frame_refused(self, too_large=True)
        elif len(unread) >= start + size:
            self._unread = unread[start + size :]
            return memoryview(unread)[start : start + size]
        elif size > large.SIZE and self._budget:
            self._announced = size
            self._budget.take_when_free(size, self._granted)
        return None

    def _granted(self) -> None:
        size = self._reserved = self._announced
        self._frame = memoryview(bytearray(size) if size < _MAP_FROM else mmap.mmap(-1, size, mmap.MAP_PRIVATE))
        self._filled = len(self._unread) - frames.LENGTH.size
        self._frame[: self._filled] = memoryview(self._unread)[frames.LENGTH.size :]
        self._unread = b""
        self.resume_reading()
