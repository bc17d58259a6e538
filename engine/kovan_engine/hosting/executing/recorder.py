"""Decides when a running execution is written, and answers its caller once that is safe.

A write is due before a node with an outside effect and after it, before any reply, at the end, and otherwise within
`CHECKPOINT_AFTER_S` of a node's start. So a quick execution with no effects costs one write, and a kill can repeat
only work that nobody could have seen.
"""

import asyncio
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from kovan_common import json_text, log
from kovan_engine.errors import NodeError
from kovan_engine.execution import Hooks
from kovan_engine.hosting.executing.dispatch import Dispatch
from kovan_engine.hosting.executing.jobs import Job
from kovan_engine.hosting.executing.meter import CpuMeter, Interrupted
from kovan_engine.hosting.executing.policy import ExecutionPolicy
from kovan_engine.hosting.executing.probation import Probation
from kovan_engine.hosting.executing.static_data import StaticData, StaticDataLocks
from kovan_engine.hosting.redaction import Redaction
from kovan_engine.hosting.storage.database import StorageUnavailable, retrying
from kovan_engine.hosting.storage.executions import LeaseLost
from kovan_engine.hosting.storage.quotas import Meter
from kovan_engine.hosting.storage.records import Progress, Submission, column_text, now_ms
from kovan_engine.hosting.storage.runs import RunWriter, without_data
from kovan_engine.hosting.storage.store import Store
from kovan_engine.model.items import Outputs
from kovan_engine.model.run import NodeRun, Run
from kovan_engine.model.sizes import Allowance
from kovan_engine.node import NodeType
from kovan_engine.node.services import Chunk, Services
from kovan_engine.nodes.triggers.replies import Answer, Reply, Responder, chunk

CHECKPOINT_AFTER_S = 0.1
MOST_UNWRITTEN_BYTES = 32 * 2**20
# A dedicated process may write without end, and all tenants' writes wait for each of its own. So it makes small ones.
MOST_UNWRITTEN_BYTES_IF_DEDICATED = 2**19
MOST_UNWRITTEN_RUNS = 200

# A write in a task of its own, which goes on when its caller is cancelled. It returns its failure, if any.
_Checkpoint = anyio.TaskHandle[Exception | None]


class Shared(NamedTuple):
    """What the recorders of one process have in common."""

    store: Store
    dispatch: Dispatch
    policy: ExecutionPolicy
    probation: Probation
    static_data_locks: StaticDataLocks


class Recorder(Hooks):
    """It cancels `scope`, in which the job runs, if a write finds the lease lost. `parent` awaits the job."""

    def __init__(
        self,
        job: Job,
        shared: Shared,
        services: Services,
        scope: anyio.CancelScope,
        parent: "Recorder | None",
        cpu: CpuMeter,
    ) -> None:
        self.job = job
        self.allowance = Allowance(job.run, services.max_node_output_mib, services.max_stored_mib)
        self.responder = job.execution.responder
        self.resumed_node: str | None = None
        self.held_reply: Reply | None = None
        self._shared = shared
        self._dispatch = shared.dispatch
        self._scope = scope
        self._parent = parent
        self._cpu = cpu
        self._most_unwritten = MOST_UNWRITTEN_BYTES_IF_DEDICATED if cpu.dedicated else MOST_UNWRITTEN_BYTES
        self._seen_runs = 0  # the node runs up to the last that has had an effect, or sent a part of a stream
        self._meter: Meter = parent._meter if parent else Meter(shared.store.quotas, job.execution.tenant)
        self._static_data = StaticData(job, shared.static_data_locks)
        self._saves_each_node = shared.policy.saves_each_node(job.deployed.workflow.settings)
        self._timeout_at = math.inf
        self._stored_runs = len(job.run.node_runs) if job.execution.fencing_token else 0
        self._stored_bytes = job.run.stored_bytes
        self._writer = RunWriter(job.run)
        self._effect_node: str | None = None
        self._effect_write: _Checkpoint | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._writing = asyncio.Lock()
        self._closed = False

    @property
    def caller(self) -> Responder | None:
        return _parse_responder(self.responder) if self.responder else None

    @property
    def is_repeatable(self) -> bool:
        return not self._closed and self._stored_runs >= self._seen_runs

    async def workflow_before(self, run: Run) -> None:
        if timeout_s := self.job.deployed.workflow.timeout_s:
            self._timeout_at = anyio.current_time() + timeout_s + 0.05  # just after the loop has noted its timeout
        if run.static_data_changed:  # a run from kovan 0.1 may carry changes that are not in the table yet
            await self._lock_static_data()

    async def node_before(self, run: Run, node: NodeType) -> None:
        if self._effect_node:  # it gave no result, so `node_after` was not called
            self._effect_node = None
            await self.checkpoint()
            self._seen_runs = 0
        name, deployed, static_data = node.node.name, self.job.deployed, self._static_data
        self._cpu.node_starts()
        if self._cpu.is_heavy:
            await self._move_before(name)
        elif self._cpu.dedicated and run.node_runs and name not in run.run_data:
            await self.checkpoint()  # the node may keep the event loop from the timer, until it is killed at a limit
        if name in deployed.wait_nodes:
            self.end_probation()
        if static_data.may_hold and static_data.is_over_at(name):
            await self._unlock_static_data()
        elif name in deployed.static_data_nodes and not static_data.locked:
            await self._lock_static_data()
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(CHECKPOINT_AFTER_S, self._start_checkpoint, False)

    async def before_effect(self, run: Run, node: NodeType) -> None:
        # Code may make several calls at once, and each must wait for the one write.
        if self._effect_write is None or self._effect_node is None:
            self.end_probation()
            self._effect_node, self._seen_runs = node.node.name, len(run.node_runs) + 1
            self._effect_write = self._start_checkpoint(True)
        await _completed(self._effect_write)

    async def after_step(self, run: Run, node: NodeType) -> None:
        self._effect_node, self._seen_runs = None, len(run.node_runs)
        await self.checkpoint()

    async def before_static_data(self, run: Run, to_change: bool) -> None:
        if not self._static_data.locked:
            await (self._lock_static_data() if to_change else self._static_data.read())

    def node_broke(self, error: Exception) -> None:
        if isinstance(error, MemoryError):  # the tenant's limit, past which no setting of the node may continue
            raise error

    def check_outputs(self, run: Run, outputs: Outputs) -> None:
        if run.static_data_changed and not self._static_data.locked:
            run.static_data_changed = False
            raise NodeError(
                "The node's change to static data was not stored, because its code hides that it uses any.",
                "Call $getWorkflowStaticData by that name.",
            )
        if self._meter.refusal:
            raise NodeError(self._meter.refusal, "Look for a loop with no exit, or delete executions to make room.")
        self._writer.encoded[len(run.node_runs)] = self.allowance.spend(outputs)

    async def node_after(self, run: Run, node: NodeType, node_run: NodeRun) -> None:
        self._static_data.take_changes()
        is_due = (
            self._effect_node
            or self._seen_runs > self._stored_runs
            or run.stored_bytes - self._stored_bytes > self._most_unwritten
            or len(run.node_runs) - self._stored_runs > MOST_UNWRITTEN_RUNS
            # A slow node must not be repeated if the next one is cut off as too heavy.
            or (node_run["executionTime"] > 1000 * CHECKPOINT_AFTER_S and run.stack)
            or self._saves_each_node
            or self._shared.probation.suspect is self.job.execution
        )
        # After a failure or a suspension, the last write follows at once.
        if is_due and "data" in node_run and not run.suspension:
            self._effect_node = None
            await self.checkpoint()

    async def workflow_after(self, run: Run) -> None:
        self.close()

    async def respond(self, answer: Answer) -> None:
        """For Respond to Webhook. Only the first whole reply counts."""
        caller, run = self.caller, self.job.run
        if caller is None or caller.mode == "lastNode":
            return
        if caller.mode == "streaming":
            await self.stream(run.stack[-1].node, answer.chunks())
        elif len(run.stack) == 1 and not run.waiting and not self.job.deployed.workflow.deliveries[run.stack[0].node]:
            self.held_reply = answer.reply  # nothing is left to run, so the last write can cover it
        else:
            await self.checkpoint(flush=True)
            self.responder = None
            await self._dispatch.reply(self.job.execution.id, caller, answer.reply)

    async def stream(self, name: str, chunks: Sequence[Chunk]) -> None:
        """Send parts of a node's reply. Only the first of a node run wait for a write."""
        run, node = self.job.run, self.job.deployed.workflow.nodes[name]
        if self._seen_runs <= len(run.node_runs) and not self._effect_node:
            self._seen_runs = len(run.node_runs) + 1
            await self.checkpoint(flush=True)
        about = {"nodeId": node.id, "nodeName": name}
        moment = {"runIndex": len(run.run_data.get(name, ())), "timestamp": now_ms()}
        lines = (chunk(each.kind, about | {"itemIndex": each.item} | moment, each.content) for each in chunks)
        await self._dispatch.reply(self.job.execution.id, self.caller, Reply(b"".join(lines), "chunk"))

    async def checkpoint(self, *, flush: bool = False) -> None:
        await _completed(self._start_checkpoint(flush))

    async def finish(self, follow_ups: Sequence[Submission]) -> None:
        """Write the run, which has ended or waits."""
        self.close()
        execution, run = self.job.execution, self.job.run
        async with self._writing:
            self._static_data.unlock()
            self._effect_node = None
            execution.status = run.status
            execution.error = None
            if run.error:  # lists show the column alone, and a run that is saved without data forgets its secrets
                redaction = Redaction.of(run, self.job.deployed.workflow.settings)
                run.error = Redaction(redaction.secrets, by_policy=False).error(run.error)
                execution.error = column_text(str(redaction.error(run.error).get("message")))
            if waiting := run.suspension:
                execution.wake_at = None if waiting.until is None else min(int(waiting.until * 1000), 2**62)
                execution.awaited_child = int(waiting.child) if waiting.child else None
            else:
                execution.finished_at = now_ms()
            is_saved = bool(waiting) or self._shared.policy.saves(self.job.deployed.workflow.settings, run.status)
            progress = self._progress() if is_saved or execution.parent_id else Progress(b"", self._stored_runs)
            if not is_saved:
                bare = without_data(run)
                bare.secrets = run.secrets if execution.parent_id else []  # to redact the result kept for its parent
                progress.state, progress.drops_node_runs = bare.dump_state(), True
            progress.drops_results_of_children = execution.finished and self.job.deployed.calls_workflows
            await self._write(progress, follow_ups, flush=False)

    def end_probation(self) -> None:
        self._shared.probation.end(self.job.execution)

    def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()

    async def _move_before(self, node: str) -> None:
        """Leave this shared process, unless little is left to do."""
        run = self.job.run
        is_last = not self._parent and len(run.stack) == 1 and not self.job.deployed.workflow.deliveries[node]
        if self._cpu.can_move and not is_last:
            await self.checkpoint()
            self._cpu.halt("heavy")
            raise Interrupted

    async def _lock_static_data(self) -> None:
        ancestor = self._parent
        while ancestor:
            if ancestor._static_data.may_hold:
                await ancestor._unlock_static_data()
            ancestor = ancestor._parent
        if not self.job.execution.fencing_token:
            await self.checkpoint()  # a lock counts only while its holder has a row, and this one has none yet
        # This runs in a hook, which the execution's timeout never interrupts, so the wait needs its own deadline.
        with anyio.CancelScope(deadline=self._timeout_at):
            await self._static_data.lock(on_wait=self.end_probation)
            return
        raise NodeError("The execution timed out while another held the workflow's static data.")

    async def _unlock_static_data(self) -> None:
        self._static_data.unlock()
        await self.checkpoint()

    def _start_checkpoint(self, flush: bool) -> _Checkpoint:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        return self._shared.store.tasks.start_soon(self._checkpoint, flush)

    async def _checkpoint(self, flush: bool) -> Exception | None:
        async with self._writing:
            try:
                if not self._closed:
                    await self._write(self._progress(), (), flush=flush)
                    return None
            except LeaseLost:
                self._scope.cancel()
            except Exception as error:
                return error
        return NodeError("The execution is over.")

    def _progress(self) -> Progress:
        self._stored_bytes = self.job.run.stored_bytes
        return self._writer.progress(self._stored_runs)

    async def _write(self, progress: Progress, follow_ups: Sequence[Submission], *, flush: bool) -> None:
        execution, run = self.job.execution, self.job.run
        execution.responder, execution.effect_node = self.responder, self._effect_node
        execution.last_node = run.suspension.node if run.suspension else run.running or run.last_node
        if progress.node_runs or run.suspension:
            execution.claims_without_progress = 0
        self._static_data.add_to(progress)
        progress.resumed_node, self.resumed_node = self.resumed_node, None
        if execution.fencing_token or execution.parent_id:
            ready = await retrying(self._shared.store.executions.save, execution, progress, follow_ups, flush=flush)
        else:
            try:
                ready = await self._shared.store.executions.save(execution, progress, follow_ups, flush=flush)
            except StorageUnavailable as error:  # no reply went out yet, so it can be refused
                log.error("execution_refused", message=f"It cannot be stored: {error}", execution=execution.id)
                raise LeaseLost from None
        self._stored_runs = progress.first_position + len(progress.node_runs)
        if progress.node_runs:
            self.end_probation()
        if progress.unlocks_static_data:
            self._shared.static_data_locks.announce_unlock(execution)
        if self._meter.count(progress.node_run_bytes) and (self._parent or execution.status == "running"):
            await retrying(self._meter.look)
        if ready:
            await self._dispatch.wake(ready)


async def _completed(checkpoint: _Checkpoint) -> None:
    if failure := await checkpoint:
        await checkpoint_if_cancelled()
        raise failure


@lru_cache(maxsize=1024)
def _parse_responder(text: str) -> Responder:
    responder: Responder = json_text.decode(text.encode(), Responder)
    return responder
