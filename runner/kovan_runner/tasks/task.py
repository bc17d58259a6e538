"""One task, from its settings to its last message. It ends exactly once, whatever its sandbox or broker does."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from kovan_common import log, protocol
from kovan_common.constants import MIB
from kovan_common.protocol import Json
from kovan_runner.payloads import large, untrusted
from kovan_runner.pools.sandbox import Sandbox
from kovan_runner.tasks import failures
from kovan_runner.tasks.assignment import Assignment
from kovan_runner.tasks.calls import Calls
from kovan_runner.tasks.failures import Failure
from kovan_runner.tasks.tenants import TenantState
from kovan_sandboxes.protocol import frames

if TYPE_CHECKING:
    from kovan_runner.brokers.connection import Session
    from kovan_runner.scheduling.scheduler import Scheduler

_FIRST_REQUEST = "first"
_MOST_MEMORY = 1 << 40  # a sandbox reports its own peak, and may lie
_ENVELOPE = 1024  # what a frame may add to its payload


class Task:
    sandbox: Sandbox | None = None
    preload: frozenset[str] = frozenset()
    ended = False
    cpu_s = 0.0
    recent_cpu_s = 0.0  # in the last tick
    peak_memory = 0
    bytes_given = 0
    submitted = False  # it has asked for a slot
    admitted = False  # it has one
    started_at: float | None = None  # when it was given a sandbox
    demoted = False
    paused = False
    rested_ticks = 0  # since it was paused
    hungry = False  # it wanted a core when last seen

    _assignment: Assignment | None = None
    _held = 0  # of the tenant's incoming budget
    _early_ending: frames.Done | frames.Failed | None = None
    _calls: Calls | None = None
    _checking: asyncio.Task[None] | None = None

    def __init__(self, task_id: str, language: str, tenant: TenantState, session: "Session", scheduler: "Scheduler"):
        self.id = task_id
        self.language = language
        self.tenant = tenant
        self.config = config = tenant.config
        self.session = session
        self.timeout_s = config.language_timeout_s.get(language, config.timeout_s)
        self.frame_limit = config.policy.output_mib * MIB + _ENVELOPE
        self.received_at = monotonic()
        self._scheduler = scheduler

    def receive_settings(self, message: protocol.TaskSettings) -> None:
        try:
            assignment = self._assignment = Assignment(message, self.language, self.config.policy)
        except (ValueError, RecursionError):
            self.fail(failures.bad_settings())
            return
        if assignment.request:
            self.session.send(protocol.DataRequest(self.id, _FIRST_REQUEST, assignment.request))
            self.session.expect_answer()
        self.preload = assignment.preload
        self._scheduler.register(self)
        # With a core to spare, the worker compiles the code while n8n answers.
        if self._hold(assignment.size) and not (assignment.request and self.tenant.running):
            self._submit()

    def receive_answer(self, key: str, succeeded: bool, body: Json) -> None:
        if key != _FIRST_REQUEST:
            if self._calls:
                self._calls.receive_answer(key, succeeded, body)
        elif self._assignment and self._assignment.request:
            self._assignment.receive_data(body)
            if self.sandbox is None:
                if self._hold(len(body)):
                    self._submit()
            elif self._early_ending:
                self.sandbox.release()
                self.frame_received(self.sandbox, self._early_ending)
            else:
                self.answer(frames.FOLLOWING, True, body)

    def start(self, sandbox: Sandbox) -> None:
        assert self._assignment
        self.sandbox, sandbox.owner, sandbox.budget = sandbox, self, self.tenant.outgoing
        if sandbox.send(self._assignment.take_frame(), self.bytes_given):
            self.all_sent()
        self.started_at = monotonic()

    def answer(self, number: int, succeeded: bool, body: Json) -> None:
        assert self.sandbox
        if self.sandbox.send(frames.Answer(number, succeeded, body), len(body)):  # type: ignore[arg-type]
            self.bytes_given += len(body)
        else:
            self._hold_answer(len(body))

    def send(self, message: protocol.Message, size: int) -> None:
        """Pass on a question of the sandbox's, which must then wait if the broker is slow to read."""
        assert self.sandbox
        self.session.send_soon(message, size)
        if self.session.socket.congested:
            self.sandbox.hold()
            self.session.socket.when_drained(self.sandbox.release)

    def check(self, text: bytes | memoryview, opening: bytes, then: Callable[[], None]) -> None:
        """Call `then` if the sandbox's `text` is fit to be sent on, and fail the task if not."""
        if len(text) > untrusted.INLINE_SIZE:
            assert self.sandbox
            self.sandbox.hold()
            self._checking = asyncio.create_task(self._check_large(self.sandbox, text, opening, then))
        elif fault := untrusted.fault_in(text, opening):
            self.fail(failures.misbehaved(fault))
        else:
            then()

    def fail(self, failure: Failure) -> None:
        if self.ended:
            return
        outcome: protocol.TaskDone | protocol.TaskError
        if self._assignment and (result := self._assignment.result_in_place_of(failure)):
            outcome, size = protocol.TaskDone(self.id, result, limit=failure.limit), len(result)
        else:
            outcome, size = protocol.TaskError(self.id, failure.error(), limit=failure.limit), 0
        self._conclude(outcome, size, "limit" if failure.limit else "failed", reusable=False)
        log.warning("task_stopped", **self._identity(), limit=failure.limit, reason=failure.message)

    def abandon(self, outcome: str) -> None:
        """End a task whose result nobody awaits."""
        self._end(outcome, None, reusable=False)

    def measure_cpu(self) -> float:
        assert self.sandbox
        used_s = self.sandbox.measure_cpu()
        self.cpu_s += used_s
        self._scheduler.charge(self, used_s)
        return used_s

    def frame_received(self, sandbox: Sandbox, frame: frames.FromSandbox) -> None:
        if self._assignment and self._assignment.request and isinstance(frame, frames.Done | frames.Failed):
            # n8n treats a task that ends before its data request is answered as a fault of its own.
            self._early_ending = frame
            sandbox.hold()
        elif type(frame) is frames.Done:
            self.peak_memory = min(max(frame.peak_memory, 0), _MOST_MEMORY)
            self._finish(sandbox, protocol.TaskDone(self.id, frame.data), frame.data, "success")
        elif type(frame) is frames.Failed:
            self.peak_memory = min(max(frame.peak_memory, 0), _MOST_MEMORY)
            self._finish(sandbox, protocol.TaskError(self.id, frame.error), frame.error, "error")
        elif isinstance(frame, frames.Call | frames.DataRequest):
            self._calls = self._calls or Calls(self)
            self._calls.receive(frame)
            if self._checking is None:
                self._give_back_when_sent(sandbox.take_reservation())
        elif type(frame) is frames.LimitPassed:
            self.fail(self._limit_failure(frame.limit))
        else:
            self.fail(failures.misbehaved("a frame out of turn"))

    def frame_refused(self, sandbox: Sandbox, *, too_large: bool) -> None:
        self.fail(
            failures.output_limit(self.config) if too_large else failures.misbehaved("an oversized or malformed frame")
        )

    def all_sent(self) -> None:
        if self._held:
            self.tenant.incoming.give_back(self._held)
            self._held = 0

    def sandbox_ended(self, sandbox: Sandbox) -> None:
        self.fail(failures.crashed(self.config))

    def _submit(self) -> None:
        if not self.submitted:
            self.submitted = True
            self._scheduler.submit(self)

    def _limit_failure(self, limit: frames.Limit) -> Failure:
        if limit == "time":
            return failures.time_limit(self.config, self.timeout_s)
        return failures.memory_limit(self.config) if limit == "memory" else failures.output_limit(self.config)

    def _hold(self, size: int, *, however_small: bool = False) -> bool:
        """Count data that waits in the runner against the tenant's buffer."""
        self.bytes_given += size
        if size > large.SIZE or however_small:
            if not self.tenant.incoming.take(size):
                self.fail(self.tenant.buffer_failure())
                return False
            self._held += size
        return True

    def _hold_answer(self, size: int) -> None:
        # A sandbox that asks and never reads must not fill the buffer for its tenant's other tasks.
        if self._held > self.tenant.incoming.limit // 2:
            self.fail(self.tenant.buffer_failure())
        else:
            self._hold(size + _ENVELOPE, however_small=True)

    def _finish(
        self, sandbox: Sandbox, outcome: protocol.TaskDone | protocol.TaskError, text: bytes | memoryview, name: str
    ) -> None:
        if len(text) > untrusted.INLINE_SIZE:
            # Its code must not run on, nor its memory stay taken, while the result is checked.
            self.measure_cpu()
            sandbox.child.kill()
        reusable = len(text) <= untrusted.INLINE_SIZE
        self.check(text, b"{", partial(self._conclude, outcome, len(text), name, reusable=reusable))

    async def _check_large(
        self, sandbox: Sandbox, text: bytes | memoryview, opening: bytes, then: Callable[[], None]
    ) -> None:
        try:
            fault = await untrusted.fault_in_large(text, opening)
        except OSError:
            fault = "a result that could not be checked"
        self._checking = None
        if fault:
            self.fail(failures.misbehaved(fault))
        else:
            then()
            self._give_back_when_sent(sandbox.take_reservation())
            sandbox.release()

    def _conclude(
        self, outcome: protocol.TaskDone | protocol.TaskError, size: int, name: str, *, reusable: bool
    ) -> None:
        if not self.session.speaks_n8n:
            if self.sandbox:
                self.measure_cpu()
            outcome.usage = protocol.Usage(monotonic() - (self.started_at or monotonic()), self.cpu_s, self.peak_memory)
        self.session.conclude(self.id, outcome, size)
        self._end(name, outcome.limit, reusable=reusable)

    def _give_back_when_sent(self, reserved: int) -> None:
        if not reserved:
            return
        if self.session.socket.congested:
            self.session.socket.when_drained(partial(self.tenant.outgoing.give_back, reserved))
        else:
            self.tenant.outgoing.give_back(reserved)

    def _end(self, outcome: str, limit: str | None, *, reusable: bool) -> None:
        self.ended = True
        if self._checking:
            self._checking.cancel()
        if self.sandbox:
            self.measure_cpu()
            self._give_back_when_sent(self.sandbox.take_reservation())
        self.all_sent()
        self._assignment = self._early_ending = self._calls = None
        self._scheduler.finish(self, outcome, limit, reusable=reusable)
        if log.debugging():
            log.debug("task_ended", **self._identity(), outcome=outcome, cpu_s=round(self.cpu_s, 4))

    def _identity(self) -> dict[str, Any]:
        return {"tenant": self.tenant.name, "language": self.language, "task": self.id[:64]}
