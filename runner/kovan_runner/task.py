"""One task, from its settings to its last message. It ends exactly once, whatever its sandbox or broker does."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

import msgspec

from kovan_broker import protocol
from kovan_broker.protocol import Json
from kovan_runner import failures, large, log, untrusted
from kovan_runner.calls import Calls
from kovan_runner.config import MIB
from kovan_runner.failures import Failure
from kovan_runner.sandbox import Sandbox
from kovan_runner.tenants import TenantState
from kovan_sandboxes import frames
from kovan_sandboxes.python.preload import preload_for
from kovan_sandboxes.view.needs import first_request

if TYPE_CHECKING:
    from kovan_runner.scheduler import Scheduler
    from kovan_runner.session import Session

_ALL_ITEMS, _EACH_ITEM = "runOnceForAllItems", "runOnceForEachItem"
_FIRST_REQUEST = "first"
_ENVELOPE = 1024  # what a frame may add to its payload


class _Input(msgspec.Struct):
    main: list[list[msgspec.Raw] | None] = []


class _Items(msgspec.Struct):
    """Where items stand in Python's settings and in a data response."""

    items: list[msgspec.Raw] = []
    inputData: _Input = msgspec.field(default_factory=_Input)


class Task:
    sandbox: Sandbox | None = None
    preload: frozenset[str] = frozenset()
    ended = False
    cpu_s = 0.0
    peak_memory = 0
    bytes_given = 0
    admitted_at: float | None = None  # when it was given a slot
    started_at: float | None = None  # when it was given a sandbox
    demoted = False
    paused = False
    hungry = False  # it wanted a core when last seen

    _frame: frames.Task | None = None  # until the sandbox has it
    _first_params = b""
    _held = 0  # of the tenant's incoming budget
    _continues = False
    _item_indexes: Callable[[], range] | None = None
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
            settings = large.skim_settings(message.settings)
        except (ValueError, RecursionError):
            self.fail(failures.bad_settings())
            return
        frame = self._frame = frames.Task(message.settings, self.config.policy)  # type: ignore[arg-type]
        per_item, chunk = settings.nodeMode == _EACH_ITEM, settings.chunk
        reads_items = per_item or settings.nodeMode == _ALL_ITEMS
        size = len(message.settings)
        if message.facts is not None and message.input is not None:
            frame.supplied = frames.Supplied(message.facts, message.input)  # type: ignore[arg-type]
            size += len(message.facts) + len(message.input)
        elif (
            self.language == "javascript" and reads_items and (params := first_request(settings.code, per_item, chunk))
        ):
            self._first_params = params
            self.session.send(protocol.DataRequest(self.id, _FIRST_REQUEST, params))
            self.session.expect_answer()
        if self.language == "python":
            self.preload = preload_for(settings.code, frame.policy)
        self._continues = settings.continueOnFail and reads_items
        if self._continues and per_item and chunk:
            self._item_indexes = partial(range, chunk.startIndex, chunk.startIndex + chunk.count)
        elif self._continues and per_item:
            self._item_indexes = partial(_input_indexes, frame)
        self._scheduler.register(self)
        if self._hold(size) and not self._first_params:
            self._scheduler.submit(self)

    def receive_answer(self, key: str, succeeded: bool, body: Json) -> None:
        if key == _FIRST_REQUEST and self._frame and self._first_params:
            self._frame.fetched = frames.Fetched(self._first_params, body)  # type: ignore[arg-type]
            self._first_params = b""
            if self._hold(len(body)):
                self._scheduler.submit(self)
        elif self._calls:
            self._calls.receive_answer(key, succeeded, body)

    def start(self, sandbox: Sandbox) -> None:
        assert self._frame
        frame, self._frame = self._frame, None
        self.sandbox, sandbox.owner, sandbox.budget = sandbox, self, self.tenant.outgoing
        if sandbox.send(frame, self.bytes_given):
            self.all_sent()
        self.started_at = monotonic()

    def answer(self, number: int, succeeded: bool, body: Json) -> None:
        assert self.sandbox
        if self.sandbox.send(frames.Answer(number, succeeded, body), len(body)):  # type: ignore[arg-type]
            self.bytes_given += len(body)
        else:
            self._hold(len(body), always=True)

    def send(self, message: protocol.Message, size: int) -> None:
        """Pass on a question of the sandbox's, which must then wait if the broker is slow to read."""
        assert self.sandbox
        self.session.send_payload(message, size)
        self._give_back_when_sent(self.sandbox.take_reservation())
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
        if failure.continuable and self._continues:
            result = failure.result(self._item_indexes() if self._item_indexes else None)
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
        if type(frame) is frames.Done:
            self.peak_memory = frame.peak_memory
            self._finish(sandbox, protocol.TaskDone(self.id, frame.data), frame.data, "success")
        elif type(frame) is frames.Failed:
            self.peak_memory = frame.peak_memory
            self._finish(sandbox, protocol.TaskError(self.id, frame.error), frame.error, "error")
        elif isinstance(frame, frames.Call | frames.DataRequest):
            self._calls = self._calls or Calls(self)
            self._calls.receive(frame)
            self._give_back_when_sent(sandbox.take_reservation())
        elif type(frame) is frames.LimitPassed:
            self.fail(self._limit_failure(frame.limit))
        else:
            self.fail(failures.misbehaved("a frame out of turn"))

    def frame_refused(self, sandbox: Sandbox, *, too_large: bool) -> None:
        self.fail(failures.output_limit(self.config) if too_large else failures.misbehaved("a malformed frame"))

    def all_sent(self) -> None:
        if self._held:
            self.tenant.incoming.give_back(self._held)
            self._held = 0

    def sandbox_ended(self, sandbox: Sandbox) -> None:
        self.fail(failures.crashed(self.config))

    def _limit_failure(self, limit: frames.Limit) -> Failure:
        if limit == "time":
            return failures.time_limit(self.config, self.timeout_s)
        return failures.memory_limit(self.config) if limit == "memory" else failures.output_limit(self.config)

    def _hold(self, size: int, *, always: bool = False) -> bool:
        """Count data that waits in the runner against the tenant's buffer."""
        self.bytes_given += size
        if size > large.SIZE or always:
            if not self.tenant.incoming.take(size):
                self.fail(failures.buffer_limit(self.config))
                return False
            self._held += size
        return True

    def _finish(
        self, sandbox: Sandbox, outcome: protocol.TaskDone | protocol.TaskError, text: bytes | memoryview, name: str
    ) -> None:
        if len(text) > untrusted.INLINE_SIZE:
            # Its code must not run on, nor its memory stay taken, while the result is checked.
            self.measure_cpu()
            sandbox.child.kill()
            self.demoted = True
        self.check(text, b"{", partial(self._conclude, outcome, len(text), name, reusable=True))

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
        if self.sandbox and size > large.SIZE:
            self._give_back_when_sent(self.sandbox.take_reservation())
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
        reusable = reusable and not self.demoted
        self._frame = self._item_indexes = self._calls = None
        self._scheduler.finish(self, outcome, limit, reusable=reusable)
        if log.debugging():
            log.debug("task_ended", **self._identity(), outcome=outcome, cpu_s=round(self.cpu_s, 4))

    def _identity(self) -> dict[str, Any]:
        return {"tenant": self.tenant.name, "language": self.language, "task": self.id[:64]}


def _input_indexes(frame: frames.Task) -> range:
    try:
        if frame.supplied:
            return range(len(large.skim(frame.supplied.input, list[msgspec.Raw])))
        found: _Items = large.skim(frame.fetched.data if frame.fetched else frame.settings, _Items)
    except (ValueError, RecursionError):
        return range(1)
    return range(len(found.items or next(iter(found.inputData.main), None) or ()))
