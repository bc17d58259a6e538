"""A JavaScript task under `auto`, which starts in wasm and may *move*: it starts again on Node.

It keeps its slot and its deadline. It may move only until it has had an effect, and then it *stays*. The tenant's
`node_code` remembers which code needs Node or runs long, so that its later tasks start there.

A task in which a package has failed gets a *second try* on Node, since nothing tells a package that rejects its input
from one that misses Node. Its code is remembered only if that try succeeds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from kovan_common.protocol import Json
from kovan_runner.config import Tenant
from kovan_runner.payloads import large
from kovan_runner.pools.sandbox import Sandbox
from kovan_runner.pools.warm_pool import SandboxKind
from kovan_runner.tasks import failures
from kovan_runner.tasks.assignment import node_kind
from kovan_runner.tasks.task import State, Task
from kovan_runner.tenants import TenantState
from kovan_sandboxes.protocol import frames

_LOGS_HELD_S = 0.25
_MOST_PREPARING_FRAMES = 256  # a worker sends two for each kind of host call, and for a task's packages


@dataclass(eq=False)
class _NodeRequest:
    """Asks the pools for a Node sandbox in the name of a task that still has its wasm one."""

    kind: SandboxKind
    tenant: TenantState
    config: Tenant
    granted: Callable[[Sandbox], None]
    unavailable: Callable[[str], None]
    cpu_s: float = 0
    is_script: bool = False
    shares_worker: bool = False

    def sandbox_granted(self, sandbox: Sandbox) -> None:
        self.granted(sandbox)

    def sandbox_unavailable(self, reason: str) -> None:
        self.unavailable(reason)


class MovableTask(Task):
    """It lives as any task does if its assignment has no `code_key`, as under the other runtime settings."""

    _move: _NodeRequest | None = None  # while it waits for Node
    _kept = 0  # bytes of the incoming budget that it holds in case it moves
    _node_failed = _is_preparing = _package_failed = False
    _preparing_frames = 0
    _preparation_s = 0.0  # of its CPU time, which the worker's later tasks will not need
    _wasm_cpu_s = 0.0  # before it moved
    _granted_at = 0.0  # when it got its present sandbox

    def _waits_for_input(self) -> bool:
        """Code that has been on Node waits too, since the size of its input decides where it runs."""
        assert self._assignment
        return super()._waits_for_input() or self._assignment.code_key in self.tenant.node_code

    def receive_answer(self, key: str, succeeded: bool, body: Json) -> None:
        was_running = self.state is State.RUNNING
        super().receive_answer(key, succeeded, body)
        if was_running:  # this may have been its input, which followed the code
            self._keep_data()

    def slot_granted(self) -> None:
        assert self._assignment
        if (key := self._assignment.code_key) is not None:
            known = self.tenant.node_code
            if key in known and (known.needs_node(key) or known.expects_long(key, self._assignment.size)):
                self.kind = node_kind(self.config.policy)
            else:
                self._may_move = True
        super().slot_granted()

    def sandbox_granted(self, sandbox: Sandbox) -> None:
        self._granted_at = monotonic()
        super().sandbox_granted(sandbox)

    def sandbox_unavailable(self, reason: str) -> None:
        assert self._assignment
        key = self._assignment.code_key
        if key is not None and self.kind.language == "node" and not self.tenant.node_code.needs_node(key):
            self.kind, self._package_failed = self._assignment.kind, False  # wasm is slower, but it will do
            self._services.pools.acquire(self)
        else:
            super().sandbox_unavailable(reason)

    def all_sent(self) -> None:
        super().all_sent()
        self._keep_data()

    def frame_received(self, sandbox: Sandbox, frame: frames.FromSandbox) -> None:
        if isinstance(frame, frames.NeedsNode):
            self._needs_node(frame)
        elif isinstance(frame, frames.Preparing) and self._preparing_frames < _MOST_PREPARING_FRAMES:
            self._preparing_frames += 1
            self._is_preparing = frame.spent_s is None
            self._preparation_s += frame.spent_s or 0
        elif isinstance(frame, frames.PackageFailed) and not self._package_failed:
            self._package_failed = True
        elif isinstance(frame, frames.Done | frames.Failed) and self._package_failed and self._may_move:
            self._leave_wasm("failed", reusable=True)
            self._services.pools.acquire(self)
        else:
            super().frame_received(sandbox, frame)

    def review_runtime(self, *, now: float) -> None:
        """Call after measuring it. A long task asks for Node, and goes on in wasm until that is ready."""
        if not (self._may_move and self.state is State.RUNNING and self.started_at) or self._move:
            return
        if not self._node_failed and self._note_if_long():
            self._move = _NodeRequest(
                node_kind(self.config.policy), self.tenant, self.config, self._move_to, self._no_node
            )
            self._services.pools.acquire(self._move)
        elif self._calls and now - self.started_at > _LOGS_HELD_S:
            self._calls.send_held_lines()

    def stay(self) -> None:
        if self._may_move:
            self._stop_moving()
            if self._assignment:
                self._assignment.drop_frame()
            if self._calls:
                self._calls.send_held_lines()

    def _note_if_long(self) -> bool:
        assert self._assignment
        key, size, known = self._assignment.code_key, self._assignment.size, self.tenant.node_code
        wasm_s = self.cpu_s - self._preparation_s
        exchanged = self._calls.exchanged if self._calls else 0
        if key is None or self._is_preparing or not known.is_long(key, size, wasm_s, exchanged):
            return False
        known.note_long(key, size, wasm_s)
        return True

    def _needs_node(self, frame: frames.NeedsNode) -> None:
        assert self._assignment
        if self._assignment.code_key is None or self.kind.language != "javascript":
            self.fail(failures.misbehaved("a frame out of turn"))
            return
        self.tenant.node_code.note_need(self._assignment.code_key)
        if frame.has_stopped and not self._may_move:  # its data was too large to keep
            self.fail(failures.buffer_limit(self.tenant))
        elif frame.has_stopped:
            self._leave_wasm("needed", reusable=True)
            self._services.pools.acquire(self)

    def _move_to(self, sandbox: Sandbox) -> None:
        move, self._move = self._move, None
        assert move
        if self._large_check:  # a long log line is on its way. The next review asks again
            self._services.pools.release(move, sandbox, reusable=False)
            return
        self.measure_cpu()
        self._note_if_long()
        self._leave_wasm("long", reusable=False)
        self.sandbox_granted(sandbox)

    def _no_node(self, reason: str) -> None:
        self._move, self._node_failed = None, True

    def _leave_wasm(self, reason: str, *, reusable: bool) -> None:
        assert self.sandbox
        self._stop_moving()
        self.measure_cpu()
        self._free_outgoing(self.sandbox)
        self._services.pools.release(self, self.sandbox, reusable=reusable)
        self._services.scheduler.forget(self.sandbox)
        self.state, self.sandbox, self.kind = State.STARTING, None, node_kind(self.config.policy)
        self._wasm_cpu_s = self.cpu_s
        self._tally.moves[reason] += 1
        if self._calls:
            self._calls.start_again()

    def _stop_moving(self) -> None:
        self._may_move = False
        if self._move:
            self._services.pools.withdraw(self._move)
            self._move = None
        if self._kept:
            self.tenant.incoming.give_back(self._kept)
            self._kept = 0

    def _keep_data(self) -> None:
        """A move sends the data again, so it stays in the buffer. Half of that is left for tasks that must wait."""
        if not (self._may_move and self._assignment and self._assignment.size > max(large.SIZE, self._kept)):
            return
        budget, more = self.tenant.incoming, self._assignment.size - self._kept
        if budget.used + more <= budget.limit // 2 and budget.take(more):
            self._kept += more
        else:
            self.stay()

    def _end(self, outcome: str, limit: str | None, *, reusable: bool) -> None:
        self._stop_moving()
        if self._assignment and self._assignment.code_key is not None and self.sandbox:
            self.measure_cpu()
            if self.kind.language == "javascript":
                self._note_if_long()
            elif self._package_failed and outcome == "success" and not self._assignment.continues:
                self.tenant.node_code.note_need(self._assignment.code_key)
            elif self.state is State.FINISHING:
                # V8 compiles and collects on other cores, so a task can be over in less than its CPU time.
                node_s = min(self.cpu_s - self._wasm_cpu_s, monotonic() - self._granted_at)
                self.tenant.node_code.note_node_run(self._assignment.code_key, node_s)
        super()._end(outcome, limit, reusable=reusable)
