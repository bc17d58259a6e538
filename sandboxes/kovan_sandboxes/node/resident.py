"""What a companion adds for a resident (`kovan_common/residents.py`): blocking RPCs, and a watch on its event loop.

Node cannot say why it has hung or died. So it reports ahead: a heartbeat while its loop turns, and the number of each
job whose code is about to run. The latter it writes to the bell's socket, without waiting for a reply.
"""

import contextlib
import os
import struct
from time import monotonic
from typing import Any, Literal

from msgspec import Raw

from kovan_common import json_text
from kovan_sandboxes.confinement import program
from kovan_sandboxes.javascript.host import HostCall
from kovan_sandboxes.node.link import Link
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel

_JOB = struct.Struct("<Q")
_LONGEST_BEAT_S = 1


class Hung(Exception):
    pass


class Resident:
    def __init__(
        self, calls: dict[str, HostCall], task: frames.Task, channel: Channel, link: Link, folder: str | None
    ) -> None:
        self._calls = calls
        self._channel = channel
        self._link = link
        self._timeout_s: float = json_text.decode(task.settings)["timeoutS"]
        self._beat_s = min(self._timeout_s / 4, _LONGEST_BEAT_S)
        self._silent_s = 0.0
        self._job: int | None = None
        limits = {"memoryMib": task.policy.memory_mib, "outputMib": task.policy.output_mib}
        terms = {"folder": folder, "beatMs": self._beat_s * 1000, **limits}
        calls["resident.terms"] = lambda: terms
        calls["resident.beat"] = self._beat
        calls["resident.await"] = self._await

    def wait(self, runner: int) -> bool:
        """As `Link.wait`, but it may give False for no reason. Raises `Hung`."""
        began = monotonic()
        ready = self._link.ready(runner, program.links.events, timeout_s=self._beat_s)
        # Only Node's own time counts: not its waits for an answer, nor a pause by the runner, which stops us too.
        self._silent_s += min(monotonic() - began, self._beat_s)
        if program.links.events in ready:
            self._note_job()
        if self._silent_s > self._timeout_s + self._beat_s:
            raise Hung
        return program.links.calls in ready

    def ended(self, cause: Literal["hang", "memory", "crash"], last_words: str = "") -> frames.ResidentEnded:
        os.set_blocking(program.links.events, False)
        self._note_job()
        return frames.ResidentEnded(cause, self._job, last_words)

    def _note_job(self) -> None:
        with contextlib.suppress(ConnectionError, BlockingIOError):
            if len(written := os.read(program.links.events, 1 << 14)) >= _JOB.size:
                (self._job,) = _JOB.unpack(written[-_JOB.size :])

    def _beat(self) -> None:
        self._silent_s = 0

    def _await(self, name: str, params: memoryview) -> Any:
        answer = self._channel.answer_to(self._calls["rpc"](name, params, True))
        return [answer.succeeded, Raw(answer.body or b"null")]
