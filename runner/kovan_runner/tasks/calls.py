"""What a running task asks of its requester: data, helper calls and log lines. It also routes its network calls.

The runner writes every id in these messages itself, so a sandbox cannot speak for another task.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Literal, Protocol

import msgspec

from kovan_common import json_text, protocol
from kovan_common.constants import MIB
from kovan_common.protocol import Json
from kovan_common.view.settings import Chunk
from kovan_runner.helpers import egress
from kovan_runner.network.owner import Owner
from kovan_runner.tasks import failures
from kovan_sandboxes.protocol import frames, network

if TYPE_CHECKING:
    from kovan_runner.network.connections import Connections

_MOST_UNANSWERED = 1024  # then the sandbox waits
_LARGEST_DATA_REQUEST = 1 << 16
_LARGEST_DEPOSIT, _MOST_DEPOSITED_LINES = 1 << 18, 100
_MOST_HELD_LINES, _MOST_HELD_BYTES = 100, 1 << 16

Answered = Callable[[bool, Json], None]


class _WantedInput(msgspec.Struct, omit_defaults=True):
    include: bool
    chunk: Chunk | None = None


class _Wanted(msgspec.Struct):
    """n8n trusts the shape of a data request, so it is sent only as rebuilt from this."""

    dataOfNodes: list[str] | Literal["all"]
    env: bool
    prevNode: bool
    input: _WantedInput


class Caller(Owner, Protocol):
    """What calls need of their task."""

    id: str

    def send(self, message: protocol.Question, size: int) -> None: ...
    def check(self, text: bytes | memoryview, opening: bytes, then: Callable[[], None]) -> None: ...
    def stay(self) -> None: ...
    def fail(self, failure: failures.Failure) -> None: ...


class Calls:
    def __init__(self, task: Caller, *, speaks_n8n: bool, may_move: bool) -> None:
        self._speaks_n8n = speaks_n8n
        self._querying = False
        self._task = task
        self._made = 0
        self._logged_bytes = 0
        self._deposit: bytes | None = None
        # A task that moves to Node starts again, and would log its first lines twice. So they are held for a moment,
        # and dropped if it moves. If they had to be sent, as many of Node's are dropped instead.
        self._held_lines: list[frames.Call] | None = [] if may_move else None
        self._sent_lines = self._repeated_lines = 0
        self._keys = count(1)
        self._unanswered: dict[str, Answered] = {}
        self.connections: Connections | None = None
        self.exchanged = 0  # bytes of relayed calls and of answers

    @property
    def saturated(self) -> bool:
        return len(self._unanswered) >= _MOST_UNANSWERED

    def receive(self, frame: frames.Call | frames.DataRequest) -> None:
        task = self._task
        self._made += 1
        if self._made > task.config.calls:
            task.fail(failures.call_limit(task.config))
        elif isinstance(frame, frames.DataRequest):
            self._request_data(frame)
        elif frame.name == frames.LOG_DEPOSIT:
            self._deposit = bytes(frame.params) if len(frame.params) <= _LARGEST_DEPOSIT else None
        elif frame.name == protocol.LOG_CALL:
            self._deposit = None
            self._logged_bytes += len(frame.params)
            if self._logged_bytes > task.config.policy.output_mib * MIB:
                task.fail(failures.output_limit(task.config))
            else:
                if self._logged_bytes > _MOST_HELD_BYTES or self._made > _MOST_HELD_LINES:
                    self.send_held_lines()
                task.check(frame.params, b"[", partial(self._log, frame))
        elif frame.name.startswith(network.PREFIX):
            task.stay()
            self._network_call(frame)
        else:
            if frame.name not in frames.CALLS_WITHOUT_EFFECT:
                task.stay()
            task.check(frame.params, b"[", partial(self._call, frame))

    def receive_answer(self, key: str, succeeded: bool, body: Json) -> None:
        if answered := self._unanswered.pop(key, None):
            answered(succeeded, body)

    def send_deposited_log(self) -> None:
        """The last log lines of a task that is being stopped. A malformed deposit is dropped."""
        deposit, self._deposit = self._deposit, None
        with suppress(ValueError, RecursionError):
            for line in json_text.decode(deposit or b"[]", list[list[str]])[:_MOST_DEPOSITED_LINES]:
                self._log(frames.Call(0, protocol.LOG_CALL, memoryview(json_text.encode(line))))

    def send_held_lines(self) -> None:
        held, self._held_lines = self._held_lines, None
        for frame in held or ():
            self._log(frame)

    def start_again(self) -> None:
        """The task has moved to another sandbox. What the first one asked for is of no use to it."""
        self._unanswered.clear()
        self._querying, self._held_lines = False, None
        self._made = self._logged_bytes = 0
        self._repeated_lines = self._sent_lines

    def _request_data(self, frame: frames.DataRequest) -> None:
        try:
            params = json_text.encode(json_text.decode(frame.params[:_LARGEST_DATA_REQUEST], _Wanted))
        except (ValueError, RecursionError):
            self._task.fail(failures.misbehaved("a malformed data request"))
            return
        if self._begin_query():
            key = self._await(partial(self._answer_query, frame.number))
            self._task.send(protocol.DataRequest(self._task.id, key, params), len(params))

    def _begin_query(self) -> bool:
        """A sandbox waits for each query. Many at once would cost the requester a copy of the execution for each."""
        if self._querying:
            self._task.fail(failures.misbehaved("a request for data before its last was answered"))
            return False
        self._querying = True
        return True

    def _answer_query(self, number: int, succeeded: bool, body: Json) -> None:
        self._querying = False
        self._answer(number, succeeded, body)

    def _log(self, frame: frames.Call) -> None:
        if frame.number:
            self._relay(frame.name, frame.params, partial(self._answer, frame.number))
        elif self._held_lines is not None:
            self._held_lines.append(frame)
        elif self._repeated_lines:
            self._repeated_lines -= 1
        else:
            self._sent_lines += 1
            key = "log" if self._speaks_n8n else ""
            self._task.send(protocol.Rpc(self._task.id, key, frame.name, frame.params), len(frame.params))

    def _call(self, frame: frames.Call) -> None:
        task, answered = self._task, partial(self._answer, frame.number)
        if frame.name == protocol.VIEW_CALL and not self._speaks_n8n:
            if self._begin_query():
                self._relay(frame.name, frame.params, partial(self._answer_query, frame.number))
        elif refusal := egress.helper_refusal(frame.name, task.config):
            answered(False, refusal)
        elif egress.needs_host_checks(frame.name, task.config):
            from kovan_runner.helpers.http_relay import CheckedRequest

            CheckedRequest(task.config, frame.name, self._relay, answered).start(frame.params)
        else:
            self._relay(frame.name, frame.params, answered)

    def _network_call(self, frame: frames.Call) -> None:
        if self.connections is None:
            from kovan_runner.network.connections import Connections

            self.connections = Connections(self._task, self._announce_effect)
        self.connections.receive(frame)

    def _announce_effect(self, answered: Answered) -> None:
        if self._speaks_n8n:  # n8n has no such call, so there is nothing to wait for
            answered(True, b"null")
        else:
            self._relay(protocol.EFFECT_CALL, b"[]", answered)

    def _relay(self, name: str, params: Json, answered: Answered) -> None:
        self.exchanged += len(params)
        self._task.send(protocol.Rpc(self._task.id, self._await(answered), name, params), len(params))

    def _await(self, answered: Answered) -> str:
        key = str(next(self._keys))
        self._unanswered[key] = answered
        return key

    def _answer(self, number: int, succeeded: bool, body: Json) -> None:
        if number:
            self.exchanged += len(body)
            self._task.answer(number, succeeded, body)
