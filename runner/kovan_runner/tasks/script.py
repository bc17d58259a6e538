"""A script's task. It lives as any task does, but under the caller's own limits and with calls of its own.

A session's step differs at both ends: it takes its sandbox from the idle sessions, and gives it back to them.
"""

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from msgspec.structs import replace

from kovan_common import json_text, protocol, scripts
from kovan_common.constants import MIB
from kovan_runner.config import Tenant
from kovan_runner.pools.output import Output
from kovan_runner.pools.sandbox import Sandbox
from kovan_runner.pools.sessions import IdleSession
from kovan_runner.tasks import failures
from kovan_runner.tasks.calls import Caller, Calls
from kovan_runner.tasks.failures import Failure
from kovan_runner.tasks.move import MovableTask
from kovan_runner.tasks.task import Outcome, State
from kovan_sandboxes.protocol import frames, network

_FAILED = b'{"error"'
_SETTINGS = {"time": "timeout_s", "memory": "memory_mib", "output": "output_mib", "scratch": "scratch_mib"}
_REMEDIES = {
    "time": "Look for an endless loop",
    "memory": "Hold less data at a time",
    "output": "Print, return and save less",
    "scratch": "Write less, delete files that it no longer needs",
    "calls": "Print fewer lines",
}


class ScriptTask(MovableTask):
    is_script = True
    _has_result = False
    _output: Output | None = None  # Python's. JavaScript prints through calls

    def __init__(self, terms: protocol.ScriptTerms, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._terms = terms
        self.subtenant = terms.subtenant
        self._session = (self.connection, terms.session) if terms.session else None
        self.shares_worker = not (terms.subtenant or terms.session)
        self._lowered = _lowered(terms.limits, self.config, self._timeout_s)
        self._timeout_s = self._lowered.get("timeout_s", self._timeout_s)
        changes: dict[str, Any] = {name: mib for name, mib in self._lowered.items() if name != "timeout_s"}
        if self.config.policy.javascript_runtime == "auto" and (terms.has_files or terms.session):
            changes["javascript_runtime"] = "node"  # a session could not move there later
        if changes:
            self.config = replace(self.config, policy=replace(self.config.policy, **changes))
            self.frame_limit -= (self.tenant.config.policy.output_mib - self.config.policy.output_mib) * MIB

    def receive_settings(self, message: protocol.TaskSettings) -> None:
        if refusal := _refusal(self.language, self.config, has_files=self._terms.has_files):
            self.fail(Failure(refusal))
        else:
            super().receive_settings(message)

    def slot_granted(self) -> None:
        if not (self._session and self._terms.resumes):
            super().slot_granted()
            return
        self.state = State.STARTING
        if isinstance(session := self._services.pools.sessions.take(self._session, self.tenant), str):
            self.fail(Failure(session))
        else:
            self.kind = session.kind
            self.sandbox_granted(session.sandbox)

    def sandbox_granted(self, sandbox: Sandbox) -> None:
        if self.language == "python":
            try:
                self._output, sandbox.output = sandbox.expect_script(), None
            except OSError as error:
                self.sandbox = sandbox
                self.sandbox_unavailable(f"No pipe could be made for the script's output: {error.strerror}")
                return
        super().sandbox_granted(sandbox)
        self._watch_output()

    def _watch_output(self) -> None:
        if self._output and self.state is State.RUNNING and not self._awaits_drain:
            self._output.when_readable(self._output_waits)

    def _output_waits(self) -> None:
        self._forward_output()
        self._watch_output()

    def _drained(self) -> None:
        super()._drained()
        self._watch_output()

    def _forward_output(self) -> None:
        for stream, text in self._output.read() if self._output and self.state is State.RUNNING else ():
            if self.state is State.RUNNING:
                self._calls = calls = self._calls or self._new_calls()
                assert isinstance(calls, _ScriptCalls)
                calls.print(stream, text)

    def frame_received(self, sandbox: Sandbox, frame: frames.FromSandbox) -> None:
        self._forward_output()  # the script wrote that first
        if self.state is not State.ENDED:
            super().frame_received(sandbox, frame)

    def _set_limits(self, sandbox: Sandbox) -> None:
        if not self._terms.resumes:  # those of the first step hold for the whole session
            super()._set_limits(sandbox)

    def _new_calls(self) -> Calls:
        return _ScriptCalls(self, self._terms.limits.tool_calls, may_move=self._may_move)

    def _finish(self, frame: frames.Done | frames.Failed) -> None:
        self._has_result = isinstance(frame, frames.Done)
        super()._finish(frame)

    def _stop_code(self, sandbox: Sandbox) -> None:
        if not self._session:
            super()._stop_code(sandbox)

    def fail(self, failure: Failure) -> None:
        self._has_result = False
        if failure.limit not in ("output", "calls", "tool_calls"):  # more output would pass these again
            self._forward_output()
        super().fail(self._reworded(failure))

    def abandon(self, outcome: str) -> None:
        self._has_result = False
        super().abandon(outcome)

    def _conclude(self, outcome: Outcome, size: int, name: str, *, reusable: bool) -> None:
        has_raised = isinstance(outcome, protocol.TaskDone) and outcome.data[: len(_FAILED)] == _FAILED
        super()._conclude(outcome, size, "error" if has_raised else name, reusable=reusable)

    def _release(self, sandbox: Sandbox, *, reusable: bool) -> None:
        output, self._output = self._output, None
        if not (self._session and self._has_result) or sandbox.closed:
            super()._release(sandbox, reusable=reusable)
            if output:
                output.close()
            return
        if output:
            output.stop_watching()
        sandbox.output = output
        idle = IdleSession(sandbox, self.kind, self.tenant, self._terms.subtenant, monotonic() + self._terms.idle_s)
        self._services.pools.sessions.keep(self._session, idle)

    def _reworded(self, failure: Failure) -> Failure:
        """A Code node's remedy speaks of items, and its limit is always the operator's."""
        if failure.limit not in _REMEDIES or (self.sandbox and self.sandbox.evicted):
            return failure
        what, _, advice = failure.message.partition(". ")
        name = _SETTINGS.get(failure.limit)
        raising = f", or raise {name} in `limits`." if name in self._lowered else advice[advice.rfind(", or ask") :]
        return failure._replace(message=f"{what}. {_REMEDIES[failure.limit]}{raising}")


class _ScriptCalls(Calls):
    def __init__(self, task: Caller, most_tool_calls: int | None, *, may_move: bool) -> None:
        super().__init__(task, speaks_n8n=False, may_move=may_move)
        self._most_tool_calls = most_tool_calls
        self._tool_calls = 0

    def receive(self, frame: frames.Call | frames.DataRequest) -> None:
        task = self._task
        if isinstance(frame, frames.DataRequest):
            task.fail(failures.misbehaved("a frame out of turn"))
            return
        if frame.name.startswith(network.PREFIX):
            super().receive(frame)
            return
        self._tool_calls += frame.name == scripts.TOOL
        if self._count(len(frame.params)):
            task.stay()
            task.check(frame.params, b"[", self._sender(frame))

    def print(self, stream: str, text: str) -> None:
        if self._count(len(params := json_text.encode([stream, text]))):
            self._emit(params)

    def _count(self, size: int) -> bool:
        """False if this call passes a limit, and the task has failed."""
        task = self._task
        self._made += 1
        # Arguments count too, since a caller that reads slowly has them all waiting in the broker.
        self._logged_bytes += size
        if self._made > task.config.calls:
            task.fail(failures.call_limit(task.config))
        elif self._most_tool_calls is not None and self._tool_calls > self._most_tool_calls:
            what = f"The task was stopped at its limit of {self._most_tool_calls} tool calls"
            task.fail(Failure(f"{what}. Make fewer, or raise tool_calls in `limits`.", None, "tool_calls"))
        elif self._logged_bytes > task.config.policy.output_mib * MIB:
            task.fail(failures.output_limit(task.config))
        else:
            return True
        return False

    def _emit(self, params: protocol.Json) -> None:
        self._task.send(protocol.Rpc(self._task.id, "", scripts.EMIT, params), len(params))

    def _sender(self, frame: frames.Call) -> Callable[[], None]:
        if frame.name == scripts.EMIT:
            return partial(self._emit, frame.params)
        return partial(self._relay, frame.name, frame.params, partial(self._answer, frame.number))


def _lowered(limits: protocol.ScriptLimits, config: Tenant, timeout_s: float) -> dict[str, Any]:
    """Those of the caller's limits that are below the tenant's."""
    own = {name: timeout_s if name == "timeout_s" else getattr(config.policy, name) for name in _SETTINGS.values()}
    return {name: asked for name in own if (asked := getattr(limits, name)) is not None and asked < own[name]}


def _refusal(language: str, config: Tenant, *, has_files: bool) -> str | None:
    if language == "python" and config.policy.python_dialect == "restricted":
        return f"Python scripts need the full dialect. Ask the operator to change {config.setting('python_dialect')}."
    if has_files and language == "javascript" and config.policy.javascript_runtime == "wasm":
        setting = config.setting("javascript_runtime")
        return f"JavaScript has files only on Node. Ask the operator to set {setting} to auto, or use `inputs`."
    return None
