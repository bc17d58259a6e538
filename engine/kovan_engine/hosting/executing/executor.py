"""Runs stored executions, in a tenant's process: the same under `kovan serve` and under a queue's worker."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext, suppress
from functools import partial

from anyio import CancelScope
from msgspec import Struct

from kovan_common import json_text, log
from kovan_engine.errors import NodeError, UnknownFormat, WorkflowRefused
from kovan_engine.execution.loop import execute
from kovan_engine.hosting.executing.children import StoredChildren
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.data_tables import StoredTables
from kovan_engine.hosting.executing.dispatch import CRASHED, RunningDispatch, call_not_taken
from kovan_engine.hosting.executing.error_workflows import handler_of
from kovan_engine.hosting.executing.jobs import Job, new_job
from kovan_engine.hosting.executing.meter import HEAVY_BYTES, CpuMeter, Interrupted, Verdict, current_meter
from kovan_engine.hosting.executing.node_storage import RetryingFiles, StoredAiMemories, StoredMemory
from kovan_engine.hosting.executing.probation import MOST_DEATHS, Probation, deaths_on_probation
from kovan_engine.hosting.executing.recorder import Recorder, Shared
from kovan_engine.hosting.executing.static_data import StaticDataLocks
from kovan_engine.hosting.redaction import Redaction, secrets_in
from kovan_engine.hosting.storage.database import StorageUnavailable, retrying
from kovan_engine.hosting.storage.executions import LeaseLost
from kovan_engine.hosting.storage.records import Execution, Progress, Submission, now_ms
from kovan_engine.hosting.storage.runs import load_run, restore_run
from kovan_engine.model.run import FORMAT, Run
from kovan_engine.node.services import Services
from kovan_engine.nodes.triggers.error import failure_item
from kovan_engine.nodes.triggers.replies import Reply, ResumeCall, closing_reply, is_reply_due, refusal

TAKES_PROCESS_DOWN = (
    f"kovan stopped {MOST_DEATHS} times when it ran this execution's next node apart from others that were cut off. "
    "The execution may need too much memory."
)


class _Extent(Struct):
    """As much of a run's state as tells how large its node runs are."""

    stored_bytes: int = 0


class Executor:
    """The supervisor renews the leases. Running an execution raises nothing but a cancellation."""

    def __init__(self, core: Core, dispatch: RunningDispatch, lease_ms: int = 30_000) -> None:
        self._store = core.store
        self._catalog = core.catalog
        self._services_of = core.services_of
        self._dispatch = dispatch
        self._lease_ms = lease_ms
        self._policy = core.policy
        self._probation = Probation(core.store.executions)
        locks = StaticDataLocks(core.store.workflows, dispatch.run_at_once)
        self._shared = Shared(core.store, dispatch, core.policy, self._probation, locks)
        self._held: dict[int, CancelScope] = {}

    async def run_stored(self, execution_id: int, parent: Recorder | None = None) -> None:
        """Claim an execution that is `new`, and run it until it ends or waits. Any other is left alone."""
        if claimed := await self._claim(execution_id):
            await self._hold(claimed[0], partial(self._load_and_run, *claimed, parent))

    async def condemn(self, execution_id: int, verdict: Verdict) -> None:
        """End an execution that was stopped at a limit. Its items are not loaded, since they may be the cause."""

        async def conclude(execution: Execution, state: bytes, scope: CancelScope) -> None:
            deployed, run = await retrying(self._catalog.version, execution.version), restore_run(execution, state)
            place = {"node": {"name": execution.last_node}} if execution.last_node else {}
            if execution.last_node:  # it stands in for all node runs that are stored, and is not written
                run.add(execution.last_node, {"data": {"main": []}})
            run.stop(verdict.status, verdict.error | place)
            await self._run(Job(execution, deployed, run), None, scope, is_over=True)

        if claimed := await self._claim(execution_id):
            await self._hold(claimed[0], partial(conclude, *claimed))

    async def run(self, job: Job, parent: Recorder | None = None) -> bool:
        """Run a job that is not stored yet. False if it was taken away, or could not be stored."""
        execution = job.execution
        execution.status, execution.started_at = "running", now_ms()
        execution.lease_until = execution.started_at + self._lease_ms
        try:
            return await self._hold(execution, partial(self._run, job, parent))
        finally:
            if not execution.fencing_token and not _meter().halted:
                message = "The execution could not be stored, and has had no effect. Try again later."
                await self._dispatch.reply(execution.id, None, refusal(503, message))

    def abort(self, execution_ids: Iterable[int]) -> None:
        for execution_id in execution_ids:
            if scope := self._held.get(execution_id):
                scope.cancel()

    async def _claim(self, execution_id: int) -> tuple[Execution, bytes] | None:
        try:
            return await self._store.executions.claim(execution_id, now_ms() + self._lease_ms)
        except StorageUnavailable:
            pass  # it stays `new`, and is offered again
        except Exception as error:
            log.internal_error(error, message="An execution could not be claimed", execution=execution_id)
        return None

    async def _hold(self, execution: Execution, work: Callable[[CancelScope], Awaitable[None]]) -> bool:
        """Do the work until it is aborted. False if it did not get to its end."""
        self._held[execution.id] = scope = CancelScope()
        try:
            with scope:
                await work(scope)
                return True
        except* (LeaseLost, Interrupted):
            pass
        except* MemoryError:
            _meter().halt("memory" if _meter().dedicated or execution.effect_node else "heavy")
        except* Exception as failures:
            log.internal_error(error := failures.exceptions[0], execution=execution.id)
            await self.give_up(execution, f"The execution could not be handled: {error!r}")
        finally:
            self._probation.end(execution)
            # An execution that began to wait may have woken at once, and the entry is then its new task's.
            if self._held.get(execution.id) is scope:
                del self._held[execution.id]
        return False

    async def _load_and_run(
        self, execution: Execution, state: bytes, parent: Recorder | None, scope: CancelScope
    ) -> None:
        deaths, meter = deaths_on_probation(execution), _meter()
        if not meter.dedicated and _is_large(execution, state):
            meter.halt("heavy")
            return
        if deaths > MOST_DEATHS:  # even loading it, to end it in good order, stopped the process
            await self.give_up(execution, TAKES_PROCESS_DOWN)
            return
        if deaths >= 0:
            await self._probation.begin(execution)
        try:
            deployed = await retrying(self._catalog.version, execution.version)
            run = await retrying(load_run, self._store.executions, execution, state)
        except (WorkflowRefused, UnknownFormat, RecursionError, ValueError) as error:
            await self.give_up(execution, f"This kovan cannot go on with the execution. {error}")
            return
        await self._run(Job(execution, deployed, run), parent, scope)

    async def _run(self, job: Job, parent: Recorder | None, scope: CancelScope, *, is_over: bool = False) -> None:
        execution, workflow, run = job.execution, job.deployed.workflow, job.run
        services = copy.copy(self._services_of(execution.tenant))
        meter, task = _meter(), asyncio.current_task()
        recorder = meter.recorders[task] = Recorder(job, self._shared, services, scope, parent, meter)
        services.files = RetryingFiles(self._store.files, execution.tenant, execution.family or execution.id)
        services.children = StoredChildren(recorder, self._store, self._catalog, self._dispatch, self)
        services.memory = StoredMemory(execution, self._store.workflows)
        services.ai_memories = StoredAiMemories(self._store.ai_memories, execution.tenant)
        services.open_tables = lambda: nullcontext(StoredTables(self._store.tables, execution.tenant))
        services.respond = recorder.respond
        workflow.timeout_s = self._policy.timeout_of(workflow.settings)
        if workflow.timeout_s and meter.dedicated and not is_over:
            self._dispatch.enforce_timeout(execution.id, workflow.timeout_s)
        try:
            if run.status == "waiting":
                await self._resume(recorder)
            if recorder.caller and recorder.caller.mode == "streaming":
                services.stream = recorder.stream
            if not is_over and (cause := _cause_of_crash(execution)):
                node = execution.effect_node or run.running
                run.stop("crashed", NodeError(cause, name="NodeCrashedError").record(node))
            elif run.status in ("new", "running"):
                await execute(workflow, run, services, recorder)
            await self._conclude(recorder, services)
        finally:
            recorder.close()
            del meter.recorders[task]

    async def _resume(self, recorder: Recorder) -> None:
        execution, run = recorder.job.execution, recorder.job.run
        execution.awaited_child, waiting, call = None, run.suspension, None
        if waiting and waiting.webhook is not None:
            recorder.resumed_node = waiting.node
            stored = (await retrying(self._store.executions.resume_calls, execution.id)).get(waiting.node)
            call = json_text.decode(stored, ResumeCall) if stored else None
        if call and call.responder:
            if earlier := recorder.caller:
                await self._dispatch.reply(execution.id, earlier, Reply())
            recorder.responder = call.responder
        items = [call.item, *call.further_items] if call and call.item else None
        run.secrets = sorted(secrets_in(items or ()).union(run.secrets))
        run.resume(items)

    async def _conclude(self, recorder: Recorder, services: Services) -> None:
        job = recorder.job
        execution, run, caller, reply = job.execution, job.run, recorder.caller, None
        if caller and is_reply_due(caller, run):
            reply = recorder.held_reply or await closing_reply(caller, job.deployed.workflow, run, services.files)
            recorder.responder = None
        failed = run.status in ("error", "crashed")
        follow_ups = await self._error_workflow(job, services.base_url) if failed else []
        if caller and reply:
            self._dispatch.reply_once_saved(execution.id, caller, reply)
        await recorder.finish(follow_ups)
        if execution.finished:
            self._report_end(execution, run)
            if job.deployed.is_resumable:
                await self._dispatch.reply(execution.id, None, call_not_taken(execution.id))
            await self._drop_unsaved_files(job)

    async def _drop_unsaved_files(self, job: Job) -> None:
        """Delete the files of an execution that keeps no items. Those that its family may share are left to pruning."""
        execution, deployed = job.execution, job.deployed
        if (
            execution.family
            or deployed.calls_workflows
            or self._policy.saves(deployed.workflow.settings, job.run.status)
        ):
            return
        outputs = (items for _, node_run in job.run.node_runs for items in node_run.get("data", {}).get("main", ()))
        if any("binary" in item for items in outputs for item in items or ()):
            await retrying(self._store.files.remove, [(execution.tenant, execution.id)])

    async def _error_workflow(self, job: Job, base_url: str) -> list[Submission]:
        execution = job.execution
        if not (found := await handler_of(job.deployed, self._catalog, execution=execution.id)):
            return []
        handler, trigger = found
        if execution.mode == "error" and handler.stored.workflow_id == execution.workflow_id:
            return []
        # Two error workflows that name each other must not fail in turn for ever.
        if execution.mode == "error" and job.run.depth:
            return []
        item = failure_item(job.deployed.workflow, job.run, base_url)
        handling = new_job(await retrying(self._store.executions.new_id), handler, trigger, [item], "error")
        handling.execution.family = execution.family or execution.id
        handling.run.depth = job.run.depth + (execution.mode == "error")
        Redaction.of(job.run, job.deployed.workflow.settings).pass_on(handling.run)
        return [handling.submission()]

    async def give_up(self, execution: Execution, message: str) -> None:
        """End an execution whose run cannot be read or written. The node runs that are stored stay."""
        run = Run(format=FORMAT, id=str(execution.id), mode=execution.mode)
        run.stop("crashed", NodeError(message).record())
        execution.status, execution.finished_at, execution.error = "crashed", now_ms(), ascii(message)[1:-1]
        execution.wake_at = execution.last_node = None
        self._dispatch.reply_once_saved(execution.id, None, CRASHED)
        try:
            await self._dispatch.wake(
                await retrying(self._store.executions.save, execution, Progress(run.dump_state()))
            )
            self._report_end(execution, run)
            return
        except LeaseLost:
            pass
        except Exception as error:
            log.internal_error(error, execution=execution.id)
        await self._dispatch.reply(execution.id, None, CRASHED)

    def _report_end(self, execution: Execution, run: Run) -> None:
        if execution.status != "success":
            # The error's text stays in the record: it may quote items or secrets.
            node = (run.error or {}).get("node", {}).get("name", execution.last_node)
            about = {"tenant": execution.tenant, "workflow": execution.workflow_id, "node": node}
            log.warning("execution_failed", execution=execution.id, status=execution.status, **about)


def _meter() -> CpuMeter:
    return current_meter.get()


def _is_large(execution: Execution, state: bytes) -> bool:
    if execution.untouched or len(state) > HEAVY_BYTES:
        return len(state) > HEAVY_BYTES
    with suppress(ValueError, RecursionError):  # loading it will say what is wrong
        return bool(json_text.decode(state, _Extent).stored_bytes > HEAVY_BYTES)
    return False


def _cause_of_crash(execution: Execution) -> str | None:
    if execution.effect_node:
        return (
            f"kovan stopped while node {execution.effect_node!r} was running. It may have had an outside effect, "
            "so it was not run again. Check, and then retry the execution."
        )
    return TAKES_PROCESS_DOWN if deaths_on_probation(execution) > MOST_DEATHS else None
