"""A resident's task (`kovan_common/residents.py`), which lasts for as long as its requester wants the process.

Most of that time it waits, so it holds no slot and has no limit that adds up over its life. It is held to its tenant's
memory limit and share of the cores. The time limit bounds how long its code may run without a break.
"""

import sys
from functools import partial
from time import monotonic
from typing import Any

from msgspec.structs import replace

from kovan_common import json_text, protocol, residents
from kovan_runner.pools.sandbox import Sandbox
from kovan_runner.pools.warm_pool import SandboxKind
from kovan_runner.tasks import failures
from kovan_runner.tasks.calls import Calls
from kovan_runner.tasks.failures import Failure
from kovan_runner.tasks.task import State, Task
from kovan_sandboxes.protocol import frames, network
from kovan_sandboxes.protocol.startup import preload_for_resident

_RESTS_AFTER_S = 0.5
_RESTING_CPU_S = 0.002  # between two measurements: more than its heartbeat takes
_UNANSWERED = (protocol.LOG_CALL, residents.DONE, residents.FAILED, residents.RETIRE)


class ResidentTask(Task):
    holds_slot = False
    _busy_at = 0.0

    def __init__(self, packages: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.packages = tuple(packages.split())
        self.config = replace(self.config, connections=sys.maxsize)

    def receive_settings(self, message: protocol.TaskSettings) -> None:
        message.settings = json_text.encode({"nodeMode": "resident", "code": "", "timeoutS": self._timeout_s})
        super().receive_settings(message)

    def _queue(self) -> None:
        self.kind = SandboxKind("node", preload_for_resident(self.config.policy.memory_mib))
        self.slot_granted()

    def _new_calls(self) -> Calls:
        return _ResidentCalls(self, speaks_n8n=False, may_move=False)

    def retire(self) -> None:
        """Ask the requester to send its next jobs elsewhere, and to end this task after the last."""
        self.connection.ask(protocol.Rpc(self.id, "", residents.RETIRE, b"[]"), 0)

    def enforce_deadline(self, *, now: float) -> None:
        """Its companion watches the heartbeat (`kovan_sandboxes/node/resident.py`)."""

    def measure_cpu(self) -> float:
        if (used_s := super().measure_cpu()) > _RESTING_CPU_S:
            self._busy_at = monotonic()
        return used_s

    def rests(self, *, now: float) -> bool:
        wants_core = self.sandbox and self._services.scheduler.cores.wants_core(self.sandbox)
        return now - self._busy_at > _RESTS_AFTER_S and not wants_core

    def frame_received(self, sandbox: Sandbox, frame: frames.FromSandbox) -> None:
        if isinstance(frame, frames.ResidentEnded):
            self.fail(self._explained(sandbox, frame)._replace(job=frame.job))
        elif isinstance(frame, frames.DataRequest | frames.Done):
            self.fail(failures.misbehaved("a frame out of turn"))
        else:
            super().frame_received(sandbox, frame)

    def fail(self, failure: Failure) -> None:
        if self.state is not State.ENDED and failure == failures.shutting_down():
            failure = failure._replace(job=0)
        super().fail(failure)

    def _explained(self, sandbox: Sandbox, end: frames.ResidentEnded) -> Failure:
        if end.cause == "hang":
            return failures.integration_hung(self.config, self._timeout_s)
        if failure := self._killed_for_scratch(sandbox):
            return failure
        if end.cause == "memory" or sandbox.child.was_nearly_full:
            return failures.memory_limit(self.config, self._peak_memory)
        return failures.integration_crashed(end.last_words)


class _ResidentCalls(Calls):
    def receive(self, frame: frames.Call | frames.DataRequest) -> None:
        assert isinstance(frame, frames.Call)
        task = self._task
        if frame.name.startswith(network.PREFIX):
            self._network_call(frame)
        elif not frame.number and frame.name.endswith(_UNANSWERED):
            notice = protocol.Rpc(task.id, "", frame.name, frame.params)
            task.check(frame.params, b"[", partial(task.send, notice, len(frame.params)))
        else:
            answered = partial(self._answer, frame.number)
            task.check(frame.params, b"[", partial(self._relay, frame.name, frame.params, answered))

    def _announce_effect(self, answered: Any) -> None:
        answered(True, b"null")  # only the sandbox knows which job connects, so it announces that itself
