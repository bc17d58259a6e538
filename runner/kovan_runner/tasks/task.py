"""One task, from its settings to its last message. The methods stand in the order of its life.

    FETCHING -> QUEUED -> STARTING -> RUNNING -> FINISHING -> ENDED

A limit, a cancel or a lost connection takes it from any state to ENDED, which it reaches exactly once. Other modules
report events to a task and read its fields. Only this one and its variants write them: `move.py` for JavaScript
that may move to Node, `python.py` for Python, `script.py` for scripts, and `resident.py` for the process of
integration packages.
"""

import asyncio
import socket
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from time import monotonic
from typing import Any, Protocol

import anyio
from anyio.abc import TaskGroup

from kovan_common import log, protocol
from kovan_common.constants import MIB
from kovan_common.protocol import Json
from kovan_runner.payloads import large, untrusted
from kovan_runner.payloads.bytecodes import Bytecodes
from kovan_runner.pools.provider import Pools
from kovan_runner.pools.sandbox import Sandbox
from kovan_runner.pools.warm_pool import SandboxKind
from kovan_runner.scheduling.scheduler import Scheduler
from kovan_runner.statistics import LimitHit
from kovan_runner.tasks import failures
from kovan_runner.tasks.assignment import Assignment
from kovan_runner.tasks.calls import Calls
from kovan_runner.tasks.failures import Failure
from kovan_runner.tenants import TenantState
from kovan_sandboxes.protocol import frames

_FIRST_REQUEST = "first"  # the id of the data request that the runner makes before the code asks
_MOST_MEMORY = 1 << 40  # a sandbox reports its own peak, and may lie
# The kernel limits the descriptors that one user has in transit, and making a sandbox for any tenant needs one.
_MOST_UNTAKEN_STREAMS = 250
_ENVELOPE = 1024  # what a frame may add to its payload
# The kernel holds a sandbox to its task's memory limit. The runner's own check is a second fence, which also counts
# threads and page tables, and must allow for the runtime that was loaded before the task came.
_RUNTIME_MEMORY = 256 * MIB

Outcome = protocol.TaskDone | protocol.TaskError


class State(Enum):
    FETCHING = auto()  # waits for its input from n8n, and has not asked for a slot
    QUEUED = auto()  # waits for a slot
    STARTING = auto()  # has a slot, and waits for a sandbox
    RUNNING = auto()
    FINISHING = auto()  # its code has ended, but the result cannot be sent yet
    ENDED = auto()


class BrokerConnection(Protocol):
    """What a task needs of the connection that it came over."""

    speaks_n8n: bool

    @property
    def congested(self) -> bool: ...
    def when_drained(self, callback: Callable[[], None]) -> None: ...
    def ask(self, question: protocol.Question, size: int) -> None: ...
    def conclude(self, task_id: str, outcome: Outcome, size: int) -> None: ...


@dataclass
class Services:
    """What all the tasks of a runner share."""

    scheduler: Scheduler
    pools: Pools
    background: TaskGroup
    tasks: "dict[Task, None]" = field(default_factory=dict)  # those that have not ended, oldest first
    bytecodes: Bytecodes = field(default_factory=Bytecodes)
    task_began: asyncio.Event = field(default_factory=asyncio.Event)
    recent_limit_hits: deque[LimitHit] = field(default_factory=lambda: deque(maxlen=50))


class Task:
    state = State.FETCHING
    sandbox: Sandbox | None = None
    started_at: float | None = None  # when it got its sandbox
    cpu_s = 0.0
    memory = 0  # bytes, as last measured
    is_script = False
    shares_worker = True
    holds_slot = True
    packages: tuple[str, ...] | None = None
    subtenant: str | None = None

    _assignment: Assignment | None = None
    _calls: Calls | None = None
    _peak_memory = 0
    _buffered = 0  # bytes of the tenant's incoming budget that its data holds
    _early_result: frames.Done | frames.Failed | None = None
    _large_check: anyio.CancelScope | None = None
    _awaits_drain = False
    _may_move = False  # its code may yet be run again in another sandbox

    def __init__(
        self, task_id: str, language: str, tenant: TenantState, connection: BrokerConnection, services: Services
    ) -> None:
        self.id = task_id
        self.language = language
        self.kind = SandboxKind(language)
        self.tenant = tenant
        self.config = config = tenant.config  # a reload changes nothing for a task that has begun
        self.connection = connection
        self.frame_limit = config.policy.output_mib * MIB + _ENVELOPE
        self._timeout_s = config.language_timeout_s.get(language, config.timeout_s)
        self._tally = tenant.tallies[language]
        self._received_at = monotonic()
        self._services = services

    # FETCHING

    def receive_settings(self, message: protocol.TaskSettings) -> None:
        try:
            assignment = self._assignment = Assignment(message, self.language, self.config.policy, self.tenant.preloads)
        except (ValueError, RecursionError):
            self.fail(failures.bad_settings())
            return
        self.kind = assignment.kind
        if assignment.request:
            self.connection.ask(protocol.DataRequest(self.id, _FIRST_REQUEST, assignment.request), 0)
        self._services.tasks[self] = None
        self._services.task_began.set()
        if self._buffer(assignment.size) and not (assignment.request and self._waits_for_input()):
            self._queue()

    def _waits_for_input(self) -> bool:
        """A tenant with nothing else to run starts the task at once, so that its code compiles while n8n answers."""
        return self._services.scheduler.busy(self.tenant)

    def receive_answer(self, key: str, succeeded: bool, body: Json) -> None:
        """The broker's answer to the first data request, which can come in any state, or to one of the code's calls."""
        if key != _FIRST_REQUEST:
            if self._calls and self.sandbox:
                self._calls.receive_answer(key, succeeded, body)
                self.sandbox.resume_reading()
        elif self._assignment and self._assignment.request:
            self._assignment.receive_data(body)
            if self._early_result:
                self._finish(self._early_result)
            elif self.state is State.RUNNING:
                self.answer(frames.FOLLOWING, True, body)
            elif self._buffer(len(body)) and self.state is State.FETCHING:
                self._queue()

    # QUEUED

    def _queue(self) -> None:
        self.state = State.QUEUED
        self._services.scheduler.request_slot(self)

    # STARTING

    def slot_granted(self) -> None:
        self.state = State.STARTING
        self._services.pools.acquire(self)

    def sandbox_unavailable(self, reason: str) -> None:
        self.fail(failures.no_sandbox(reason))

    # RUNNING

    def sandbox_granted(self, sandbox: Sandbox) -> None:
        assert self._assignment
        self.state, self.sandbox = State.RUNNING, sandbox
        sandbox.hand_to(self, self.tenant.outgoing)
        self._set_limits(sandbox)
        if sandbox.send(self._assignment.frame(), self._assignment.size):
            self.all_sent()
        if not self._may_move:
            self._assignment.drop_frame()
        if self.started_at is None:
            self.started_at = monotonic()
            if self.holds_slot:
                self._services.scheduler.slots.started(self, self.tenant, now=self.started_at)

    def _set_limits(self, sandbox: Sandbox) -> None:
        sandbox.child.allow_scratch(self.config.policy.scratch_mib)
        self._services.pools.scratch.watch(sandbox, self.tenant, self.subtenant)
        sandbox.child.limit_growth(self.config.policy.memory_mib)

    def _new_calls(self) -> Calls:
        return Calls(self, speaks_n8n=self.connection.speaks_n8n, may_move=self._may_move)

    @property
    def accepts_frames(self) -> bool:
        """All the reasons to leave the sandbox's frames unread. Its socket then fills, and its code waits."""
        return self.state is State.RUNNING and not (
            self._large_check or self._awaits_drain or (self._calls and self._calls.saturated)
        )

    def frame_received(self, sandbox: Sandbox, frame: frames.FromSandbox) -> None:
        if isinstance(frame, frames.Done | frames.Failed):
            self._finish(frame)
        elif isinstance(frame, frames.Call | frames.DataRequest):
            self._calls = self._calls or self._new_calls()
            self._calls.receive(frame)
            if self._large_check is None:
                self._free_outgoing(sandbox)
        elif type(frame) is not frames.LimitPassed:
            self.fail(failures.misbehaved("a frame out of turn"))
        elif frame.limit == "time":
            self.fail(failures.time_limit(self.config, self._timeout_s))
        elif frame.limit == "scratch":
            self.fail(failures.scratch_limit(self.config, sandbox.child.scratch_limit))
        elif frame.limit == "memory":
            # A wasm worker outlives its tasks, so its process's peak may be another's.
            self._peak_memory = sandbox.child.peak_memory() if self.kind.language == "python" else 0
            self.fail(failures.memory_limit(self.config, self._peak_memory))
        else:
            self.fail(failures.output_limit(self.config))

    def frame_refused(self, sandbox: Sandbox, *, too_large: bool) -> None:
        self.fail(
            failures.output_limit(self.config) if too_large else failures.misbehaved("an oversized or malformed frame")
        )

    def sandbox_ended(self, sandbox: Sandbox) -> None:
        if failure := self._killed_for_scratch(sandbox):
            self.fail(failure)
        elif sandbox.child.was_nearly_full:
            self.fail(failures.memory_limit(self.config, self._peak_memory))
        else:
            self.fail(failures.crashed(self.config))

    def _killed_for_scratch(self, sandbox: Sandbox) -> Failure | None:
        if sandbox.evicted:
            return failures.scratch_budget(sandbox.evicted)
        if sandbox.child.overran_scratch():
            return failures.scratch_limit(self.config, sandbox.child.scratch_limit)
        return None

    def send(self, message: protocol.Question, size: int) -> None:
        """Pass one of the code's calls on to the broker."""
        self.connection.ask(message, size)
        if self.connection.congested and not self._awaits_drain:
            self._awaits_drain = True
            self.connection.when_drained(self._drained)

    def stay(self) -> None:
        """Called before an effect, and at the end: from now on the code must not be run again. See `move.py`."""

    def _drained(self) -> None:
        self._awaits_drain = False
        if self.sandbox:
            self.sandbox.resume_reading()

    def answer(self, number: int, succeeded: bool, body: Json) -> None:
        """Pass an answer on to the code."""
        assert self.sandbox
        if self.sandbox.send(frames.Answer(number, succeeded, body), len(body)):  # type: ignore[arg-type]
            return
        # A sandbox that asks and never reads must not fill the buffer for its tenant's other tasks.
        if self._buffered > self.tenant.incoming.limit // 2:
            self.fail(failures.buffer_limit(self.tenant))
        else:
            self._buffer(len(body) + _ENVELOPE, however_small=True)

    def pass_stream(self, number: int, stream: socket.socket) -> None:
        assert self.sandbox
        if self.sandbox.count_stream() <= _MOST_UNTAKEN_STREAMS:
            self.sandbox.pass_stream(number, stream)
        else:
            stream.close()
            self.fail(failures.misbehaved("requests for connections that it never took"))

    @property
    def background(self) -> TaskGroup:
        return self._services.background

    def enforce_deadline(self, *, now: float) -> None:
        """Waiting for a slot or a sandbox is not the task's own time. Waiting for its input is."""
        waiting = self.state in (State.QUEUED, State.STARTING) and self.started_at is None
        if not waiting and now - (self.started_at or self._received_at) > self._timeout_s:
            self.fail(failures.time_limit(self.config, self._timeout_s))

    def measure_cpu(self) -> float:
        """The CPU seconds that it has used since the last measurement, which are charged to its tenant."""
        used_s = self.sandbox.measure_cpu() if self.sandbox else 0
        self.cpu_s += used_s
        self._tally.cpu_s += used_s
        self._services.scheduler.charge(self.tenant, used_s)
        return used_s

    def rests(self, *, now: float) -> bool:
        """Whether it has long used no CPU, so that it need not be measured often."""
        return False

    def enforce_memory_limit(self) -> None:
        self.memory = self.sandbox.child.footprint() if self.sandbox else 0
        self._peak_memory = max(self._peak_memory, self.memory)
        if self._calls and self._calls.connections:
            self.memory += self._calls.connections.memory
        if self.memory > self.config.policy.memory_mib * MIB + _RUNTIME_MEMORY:
            self.fail(failures.memory_limit(self.config, self._peak_memory))

    # FINISHING

    def _finish(self, frame: frames.Done | frames.Failed) -> None:
        assert self._assignment and self.sandbox
        self.state = State.FINISHING
        self.stay()
        if self._assignment.request:
            # The code never read its input. n8n reports a fault if a task ends before its data request is answered.
            self._early_result = frame
            return
        self._peak_memory = min(max(frame.peak_memory, 0), _MOST_MEMORY)
        text = frame.data if isinstance(frame, frames.Done) else frame.error
        succeeded = isinstance(frame, frames.Done)
        outcome = protocol.TaskDone(self.id, text) if succeeded else protocol.TaskError(self.id, text)
        if not (small := len(text) <= untrusted.INLINE_SIZE):
            # A large result takes a while to check. Meanwhile the code must not run on, nor keep its memory.
            self.measure_cpu()
            self._stop_code(self.sandbox)
        name = "success" if succeeded else "error"
        self.check(text, b"{", partial(self._conclude, outcome, len(text), name, reusable=small))

    def _stop_code(self, sandbox: Sandbox) -> None:
        sandbox.child.kill()

    def check(self, text: bytes | memoryview, opening: bytes, then: Callable[[], None]) -> None:
        """Call `then` if the sandbox's `text` is JSON that is fit to be sent on, and fail the task if not."""
        if len(text) > untrusted.INLINE_SIZE:
            self._large_check = anyio.CancelScope()
            self._services.background.start_soon(self._check_large, self._large_check, text, opening, then)
        elif fault := untrusted.fault_in(text, opening):
            self.fail(failures.misbehaved(fault))
        else:
            then()

    async def _check_large(
        self, scope: anyio.CancelScope, text: bytes | memoryview, opening: bytes, then: Callable[[], None]
    ) -> None:
        assert self.sandbox
        with scope:
            fault = await untrusted.fault_in_large(text, opening)
        if scope.cancel_called:
            return
        self._large_check = None
        if fault:
            self.fail(failures.misbehaved(fault))
            return
        try:
            then()
        except Exception as error:  # it reads what a sandbox sent, so a bug in it must cost no other task
            log.internal_error(error)
            self.fail(failures.misbehaved("a message that could not be handled"))
        self._free_outgoing(self.sandbox)
        self.sandbox.resume_reading()

    # ENDED

    def fail(self, failure: Failure) -> None:
        if self.state is State.ENDED:
            return
        self.stay()
        if self._calls:
            self._calls.send_deposited_log()
        outcome: Outcome
        if self._assignment and (result := self._assignment.result_in_place_of(failure)):
            outcome, size = protocol.TaskDone(self.id, result, limit=failure.limit), len(result)
        else:
            outcome, size = protocol.TaskError(self.id, failure.error(), limit=failure.limit), 0
        self._conclude(outcome, size, "limit" if failure.limit else "failed", reusable=False)
        log.warning("task_stopped", **self._identity(), limit=failure.limit, reason=failure.message)

    def abandon(self, outcome: str) -> None:
        """End a task whose result nobody awaits."""
        self._end(outcome, None, reusable=False)

    def _conclude(self, outcome: Outcome, size: int, name: str, *, reusable: bool) -> None:
        if not self.connection.speaks_n8n:
            self.measure_cpu()
            duration_s = monotonic() - self.started_at if self.started_at else 0
            runtime = self.kind.runtime if self.started_at else ""
            outcome.usage = protocol.Usage(duration_s, self.cpu_s, self._peak_memory, runtime)
        self.connection.conclude(self.id, outcome, size)
        # This is only for the counts, so it comes after the reply.
        if name == "success" and self._assignment and isinstance(outcome, protocol.TaskDone):
            name = "invalid" if self._assignment.will_be_refused(outcome.data) else name
        self._end(name, outcome.limit, reusable=reusable)

    def _end(self, outcome: str, limit: str | None, *, reusable: bool) -> None:
        """Give back all that the task holds."""
        services, state, self.state = self._services, self.state, State.ENDED
        services.tasks.pop(self, None)
        self.measure_cpu()
        if self._calls and self._calls.connections:
            self._calls.connections.end(linger=state is State.FINISHING)
        self._assignment = self._early_result = self._calls = None
        if self._large_check:
            self._large_check.cancel()
        self.all_sent()
        if self.sandbox:
            self._free_outgoing(self.sandbox)
            self._release(self.sandbox, reusable=reusable)
        elif state is State.STARTING:
            services.pools.withdraw(self)
        if self.holds_slot and state is not State.FETCHING:
            services.scheduler.release(self, self.sandbox)
        elif self.sandbox:
            services.scheduler.forget(self.sandbox)
        self._record(outcome, limit)

    def _release(self, sandbox: Sandbox, *, reusable: bool) -> None:
        self._services.pools.release(self, sandbox, reusable=reusable)

    def _record(self, outcome: str, limit: str | None) -> None:
        tally = self._tally
        tally.outcomes[outcome] += 1
        if self.started_at is not None:
            tally.runtimes[self.kind.runtime] += 1
            tally.wait_s.add(self.started_at - self._received_at)
            tally.duration_s.add(monotonic() - self.started_at)
            tally.peak_memory.add(self._peak_memory)
        if limit:
            tally.limit_hits[limit] += 1
            self._services.recent_limit_hits.append(LimitHit(time.time(), self.tenant.name, self.language, limit))
        if log.debugging():
            log.debug("task_ended", **self._identity(), outcome=outcome, cpu_s=round(self.cpu_s, 4))

    def _identity(self) -> dict[str, Any]:
        return {"tenant": self.tenant.name, "language": self.language, "task": self.id[:64]}

    # In any state: large data counts against the tenant's buffer for as long as it waits in the runner.

    def _buffer(self, size: int, *, however_small: bool = False) -> bool:
        """False if there is no room, and the task has failed."""
        if size > large.SIZE or however_small:
            if not self.tenant.incoming.take(size):
                self.fail(failures.buffer_limit(self.tenant))
                return False
            self._buffered += size
        return True

    def all_sent(self) -> None:
        if self._buffered:
            self.tenant.incoming.give_back(self._buffered)
            self._buffered = 0

    def _free_outgoing(self, sandbox: Sandbox) -> None:
        if reserved := sandbox.take_reservation():
            self.connection.when_drained(partial(self.tenant.outgoing.give_back, reserved))
