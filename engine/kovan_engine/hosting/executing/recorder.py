"""Decides when a running execution is written, and answers its caller once that is safe.

A write is due before a node with an outside effect and after it, before any reply, at the end, and otherwise within
`CHECKPOINT_AFTER_S` of a node's start. So a quick execution with no effects costs one write, and a kill can repeat
only work that nobody could have seen.
"""

import asyncio
from collections.abc import Sequence
from functools import lru_cache

from kovan_common import json_text, log
from kovan_engine.hosting.executing.dispatch import Dispatch
from kovan_engine.hosting.executing.jobs import Job
from kovan_engine.hosting.executing.patience import patiently
from kovan_engine.hosting.redaction import Redaction
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.executions import ExecutionStore, LeaseLost
from kovan_engine.hosting.storage.records import Progress, Submission, now_ms
from kovan_engine.hosting.storage.runs import progress_of
from kovan_engine.model.items import Outputs
from kovan_engine.model.run import NodeRun, Run
from kovan_engine.model.sizes import Allowance
from kovan_engine.model.values.text import stringify
from kovan_engine.node import NodeType
from kovan_engine.node.services import Hooks, Services
from kovan_engine.nodes.triggers.replies import Answer, Reply, Responder, chunk

CHECKPOINT_AFTER_S = 0.1
MOST_UNWRITTEN_BYTES = 32 * 2**20
ERROR_CHARACTERS = 500


class Recorder(Hooks):
    """Made in the task that runs the job, which it cancels if a write in the background finds the lease lost."""

    def __init__(self, job: Job, store: ExecutionStore, dispatch: Dispatch, services: Services) -> None:
        self.job = job
        self.allowance = Allowance(job.run, services.max_node_output_mib, services.max_stored_mib)
        self.responder = job.execution.responder
        self.resumed_node: str | None = None
        self.held_reply: Reply | None = None
        self._store = store
        self._dispatch = dispatch
        self._stored_runs = len(job.run.node_runs) if job.execution.fence else 0
        self._stored_bytes = job.run.stored_bytes
        self._encoded: dict[int, bytes] = {}  # outputs that are not written yet, by position
        self._effect_node: str | None = None
        self._effect_write: asyncio.Task[bool] | None = None
        self._task = asyncio.current_task()
        self._timer: asyncio.TimerHandle | None = None
        self._writing = asyncio.Lock()
        self._checkpoints: set[asyncio.Task[bool]] = set()
        self._closed = False

    @property
    def caller(self) -> Responder | None:
        return _parse_responder(self.responder) if self.responder else None

    async def node_before(self, run: Run, node: NodeType) -> None:
        if self._effect_node:  # it gave no result, so `node_after` was not called
            self._effect_node = None
            await self.checkpoint()
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(CHECKPOINT_AFTER_S, self._start_checkpoint, False)

    async def before_effect(self, run: Run, node: NodeType) -> None:
        # Code may make several calls at once, and each must wait for the one write.
        if self._effect_write is None or self._effect_node is None:
            self._effect_node = node.node.name
            self._effect_write = self._start_checkpoint(True)
        await _completed(self._effect_write)

    def check_outputs(self, run: Run, outputs: Outputs) -> None:
        self._encoded[len(run.node_runs)] = self.allowance.spend(outputs)

    async def node_after(self, run: Run, node: NodeType, node_run: NodeRun) -> None:
        # After a failure or a suspension, the last write follows at once.
        is_due = self._effect_node or run.stored_bytes - self._stored_bytes > MOST_UNWRITTEN_BYTES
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
            await self.checkpoint(flush=True)
            await self._dispatch.reply(self.job.execution.id, caller, self._chunks(answer))
        elif len(run.stack) == 1 and not run.waiting and not self.job.deployed.workflow.deliveries[run.stack[0].node]:
            self.held_reply = answer.reply  # nothing is left to run, so the last write can cover it
        else:
            await self.checkpoint(flush=True)
            self.responder = None
            await self._dispatch.reply(self.job.execution.id, caller, answer.reply)

    async def checkpoint(self, *, flush: bool = False) -> None:
        await _completed(self._start_checkpoint(flush))

    async def finish(self, follow_ups: Sequence[Submission], *, keep_data: bool) -> None:
        """Write the run, which has ended or waits."""
        self.close()
        execution, run = self.job.execution, self.job.run
        async with self._writing:
            static_data = json_text.encode(run.static_data) if run.static_data_changed else None
            run.static_data, run.static_data_changed, self._effect_node = {}, False, None
            execution.status = run.status
            execution.error = None
            if run.error:  # lists show the column alone, and a run that is saved without data forgets its secrets
                redaction = Redaction.of(run, self.job.deployed.workflow.settings)
                run.error = Redaction(redaction.secrets, by_policy=False).error(run.error)
                execution.error = _column_text(str(redaction.error(run.error).get("message")))
            if waiting := run.suspension:
                execution.wake_at = None if waiting.until is None else min(int(waiting.until * 1000), 2**62)
                execution.awaited_child = int(waiting.child) if waiting.child else None
            else:
                execution.finished_at = now_ms()
            progress = self._progress() if keep_data else progress_of(_without_data(run))
            progress.static_data, progress.drops_node_runs = static_data, not keep_data
            await self._write(progress, follow_ups, flush=False)

    def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()

    def _start_checkpoint(self, flush: bool) -> asyncio.Task[bool]:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        task = asyncio.create_task(self._checkpoint(flush))
        self._checkpoints.add(task)
        task.add_done_callback(self._checkpoints.discard)
        return task

    async def _checkpoint(self, flush: bool) -> bool:
        async with self._writing:
            try:
                if self._closed:
                    return False
                await self._write(self._progress(), (), flush=flush)
            except LeaseLost:
                if self._task and not self._closed:
                    self._task.cancel()
                return False
        return True

    def _progress(self) -> Progress:
        self._stored_bytes = self.job.run.stored_bytes
        return progress_of(self.job.run, self._stored_runs, self._encoded)

    async def _write(self, progress: Progress, follow_ups: Sequence[Submission], *, flush: bool) -> None:
        execution, run = self.job.execution, self.job.run
        execution.responder, execution.effect_node = self.responder, self._effect_node
        execution.last_node = run.suspension.node if run.suspension else run.running or run.last_node
        if progress.node_runs or run.suspension:
            execution.claims_without_progress = 0
        progress.resumed_node, self.resumed_node = self.resumed_node, None
        if execution.fence or execution.parent_id:
            ready = await patiently(self._store.save, execution, progress, follow_ups, flush=flush)
        else:
            try:
                ready = await self._store.save(execution, progress, follow_ups, flush=flush)
            except StorageUnavailable as error:  # nobody has been promised anything yet
                log.error("execution_refused", message=f"It cannot be stored: {error}", execution=execution.id)
                raise LeaseLost from None
        self._stored_runs = progress.first_position + len(progress.node_runs)
        if ready:
            await self._dispatch.wake(ready)

    def _chunks(self, answer: Answer) -> Reply:
        run = self.job.run
        node = self.job.deployed.workflow.nodes[run.stack[-1].node]
        lines = []
        for index, content in enumerate(answer.streamed):
            place = {"itemIndex": index, "runIndex": len(run.run_data.get(node.name, ())), "timestamp": now_ms()}
            about = {"nodeId": node.id, "nodeName": node.name} | place
            text = content if type(content) is str else stringify(content)
            lines += [chunk("begin", about), chunk("item", about, content=text), chunk("end", about)]
        return Reply(b"".join(lines), "chunk")


async def _completed(checkpoint: asyncio.Task[bool]) -> None:
    # Shielded: a write that is cut off may commit all the same, and its outcome must be known.
    if not await asyncio.shield(checkpoint):
        raise asyncio.CancelledError


@lru_cache(maxsize=1024)
def _parse_responder(text: str) -> Responder:
    responder: Responder = json_text.decode(text.encode(), Responder)
    return responder


def _without_data(run: Run) -> Run:
    bare = Run(format=run.format, id=run.id, mode=run.mode, status=run.status, error=run.error, redacted=run.redacted)
    bare.started_at, bare.stopped_at = run.started_at, run.stopped_at
    return bare


def _column_text(text: str) -> str:
    """Neither database takes half an emoji in a text column, and PostgreSQL takes no NUL."""
    return text[:ERROR_CHARACTERS].encode(errors="replace").decode().replace("\0", "")
