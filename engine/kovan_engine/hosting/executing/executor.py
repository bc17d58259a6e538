"""Runs stored executions: the same in `kovan serve` and in a queue's worker."""

import asyncio
import copy
from collections.abc import Iterable
from contextlib import suppress

from kovan_common import json_text, log
from kovan_engine.errors import NodeError, UnknownFormat, WorkflowRefused
from kovan_engine.execution.loop import execute
from kovan_engine.hosting.executing.children import StoredChildren
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.dispatch import CRASHED, Dispatch, call_not_taken
from kovan_engine.hosting.executing.files import PatientFiles
from kovan_engine.hosting.executing.jobs import Job, new_job
from kovan_engine.hosting.executing.memory import StoredMemory
from kovan_engine.hosting.executing.patience import patiently
from kovan_engine.hosting.executing.recorder import Recorder
from kovan_engine.hosting.redaction import Redaction, secrets_in
from kovan_engine.hosting.storage.executions import LeaseLost
from kovan_engine.hosting.storage.records import Execution, Progress, Submission, now_ms
from kovan_engine.hosting.storage.runs import load_run
from kovan_engine.model.run import FORMAT, Run
from kovan_engine.node.services import Services
from kovan_engine.nodes.triggers.error import error_trigger_of, failure_item
from kovan_engine.nodes.triggers.replies import Reply, ResumeCall, closing_reply, refusal

# An execution that takes its process down would otherwise do so for ever.
MAX_CLAIMS_WITHOUT_PROGRESS = 10


class Executor:
    """Call `renew_leases` well within `lease_ms`."""

    def __init__(self, core: Core, dispatch: Dispatch, lease_ms: int = 30_000) -> None:
        self._store = core.store
        self._catalog = core.catalog
        self._services_of = core.services_of
        self._tally = core.tally
        self._dispatch = dispatch
        self._lease_ms = lease_ms
        self._held: dict[int, tuple[Recorder, asyncio.Task[object]]] = {}

    async def run_stored(self, execution_id: int) -> None:
        """Claim an execution that is `new`, and run it until it ends or waits. Any other is left alone."""
        if not (claimed := await self._store.executions.claim(execution_id, now_ms() + self._lease_ms)):
            return
        execution, state = claimed
        try:
            deployed = await patiently(self._catalog.version, execution.version)
            run = await patiently(load_run, self._store.executions, execution, state)
        except (WorkflowRefused, UnknownFormat, RecursionError, ValueError) as error:
            await self._give_up(execution, f"This kovan cannot go on with the execution. {error}")
            return
        await self.run(Job(execution, deployed, run))

    async def run(self, job: Job) -> bool:
        """Run a job that is claimed, or not stored yet, in a task of its own. False if it was taken away."""
        execution, task = job.execution, asyncio.current_task()
        assert task
        if not execution.fence:
            execution.status, execution.started_at = "running", now_ms()
            execution.lease_until = execution.started_at + self._lease_ms
        recorder = Recorder(job, self._store.executions, self._dispatch, self._services_of(execution.tenant))
        self._held[execution.id] = (recorder, task)
        try:
            await self._run(recorder)
            return True
        except (LeaseLost, asyncio.CancelledError):
            if not execution.fence:
                message = "The execution could not be stored, and has had no effect. Try again later."
                await self._dispatch.reply(execution.id, None, refusal(503, message))
        except Exception as error:
            log.internal_error(error, execution=execution.id)
            recorder.close()
            await self._give_up(execution, f"The execution could not be handled: {error!r}")
        finally:
            recorder.close()
            # It may have woken at once, and be held by another task already.
            if self._held.get(execution.id, (None,))[0] is recorder:
                del self._held[execution.id]
        return False

    def abort(self, execution_ids: Iterable[int]) -> None:
        for execution_id in execution_ids:
            if held := self._held.get(execution_id):
                held[1].cancel()

    async def renew_leases(self) -> list[int]:
        """Stop the executions that this process no longer holds, and return their ids."""
        held = self.leased()
        return self.let_go(held, await self._store.executions.renew(held, now_ms() + self._lease_ms) if held else ())

    def leased(self) -> list[Execution]:
        """Another thread may ask."""
        executions = [recorder.job.execution for recorder, _ in self._held.copy().values()]
        return [each for each in executions if each.fence and each.status == "running"]

    def let_go(self, held: Iterable[Execution], lost_ids: Iterable[int]) -> list[int]:
        """Stop those of `held` whose leases could not be renewed, and return their ids."""
        lost = set(lost_ids)
        # An execution that was claimed anew meanwhile is another object.
        held = [each for each in held if each.id in self._held and self._held[each.id][0].job.execution is each]
        # One that has ended meanwhile gave its lease up by itself.
        self.abort(taken := [each.id for each in held if each.id in lost and each.status == "running"])
        return taken

    async def _run(self, recorder: Recorder) -> None:
        job = recorder.job
        execution, workflow, run = job.execution, job.deployed.workflow, job.run
        services = copy.copy(self._services_of(execution.tenant))
        services.files = PatientFiles(self._store.files, execution.tenant, execution.family or execution.id)
        services.children = StoredChildren(recorder, self._store, self._catalog, self._dispatch, self.run)
        services.memory = StoredMemory(execution, self._store.workflows)
        services.respond = recorder.respond
        if not run.static_data_changed:
            stored = await patiently(self._store.workflows.static_data, execution.tenant, execution.workflow_id)
            run.static_data = json_text.decode(stored) if stored else workflow.static_data
        if run.status == "waiting":
            await self._resume(recorder)
        if cause := _cause_of_crash(execution):
            run.stop("crashed", NodeError(cause, name="NodeCrashedError").record(execution.effect_node or run.running))
        elif run.status in ("new", "running"):
            await execute(workflow, run, services, recorder)
        await self._conclude(recorder, services)

    async def _resume(self, recorder: Recorder) -> None:
        execution, run = recorder.job.execution, recorder.job.run
        execution.awaited_child, waiting, call = None, run.suspension, None
        if waiting and waiting.webhook is not None:
            recorder.resumed_node = waiting.node
            stored = (await patiently(self._store.executions.resume_calls, execution.id)).get(waiting.node)
            call = json_text.decode(stored, ResumeCall) if stored else None
        if call and call.responder:
            if earlier := recorder.caller:
                await self._dispatch.reply(execution.id, earlier, Reply())
            recorder.responder = call.responder
        run.secrets = sorted(secrets_in([call.item] if call else ()).union(run.secrets))
        run.resume([call.item] if call else None)

    async def _conclude(self, recorder: Recorder, services: Services) -> None:
        job = recorder.job
        execution, run, caller, reply = job.execution, job.run, recorder.caller, None
        # A caller who waits for Respond to Webhook goes on waiting through a suspension.
        if caller and (run.status != "waiting" or caller.mode == "lastNode"):
            reply = recorder.held_reply or await closing_reply(caller, job.deployed.workflow, run, services.files)
            recorder.responder = None
        failed = run.status in ("error", "crashed")
        follow_ups = await self._error_workflow(job, services.base_url) if failed else []
        policy = job.deployed.workflow.settings.get(f"saveData{'Error' if failed else 'Success'}Execution")
        await recorder.finish(follow_ups, keep_data=policy != "none" or bool(run.suspension or execution.parent_id))
        if caller and reply:
            await self._dispatch.reply(execution.id, caller, reply)
        if execution.finished:
            self._tally.count_finished(execution)
            if job.deployed.webhook_waits:
                await self._dispatch.reply(execution.id, None, call_not_taken(execution.id))

    async def _error_workflow(self, job: Job, base_url: str) -> list[Submission]:
        execution, handler = job.execution, job.deployed
        named = str(handler.workflow.settings.get("errorWorkflow") or "")
        if named and named != "DEFAULT":
            found = await patiently(self._catalog.live, execution.tenant, named)
            if not found or not error_trigger_of(found.workflow):
                message = f"The error workflow {named!r} is missing or has no Error Trigger"
                log.error("error_workflow_missing", message=message, execution=execution.id)
                return []
            handler = found
        trigger = error_trigger_of(handler.workflow)
        if not trigger or (execution.mode == "error" and handler.stored.workflow_id == execution.workflow_id):
            return []
        # Two error workflows that name each other must not fail in turn for ever.
        if execution.mode == "error" and job.run.depth:
            return []
        item = failure_item(job.deployed.workflow, job.run, base_url)
        handling = new_job(await patiently(self._store.executions.new_id), handler, trigger, [item], "error")
        handling.run.depth = job.run.depth + (execution.mode == "error")
        Redaction.of(job.run, job.deployed.workflow.settings).pass_on(handling.run)
        return [handling.submission()]

    async def _give_up(self, execution: Execution, message: str) -> None:
        """End an execution whose run cannot be read or written. The node runs that are stored stay."""
        run = Run(format=FORMAT, id=str(execution.id), mode=execution.mode)
        run.stop("crashed", NodeError(message).record())
        execution.status, execution.finished_at, execution.error = "crashed", now_ms(), ascii(message)[1:-1]
        execution.wake_at = execution.last_node = None
        with suppress(LeaseLost):
            ready = await patiently(self._store.executions.save, execution, Progress(run.dump_state()))
            await self._dispatch.wake(ready)
            self._tally.count_finished(execution)
        await self._dispatch.reply(execution.id, None, CRASHED)


def _cause_of_crash(execution: Execution) -> str | None:
    if execution.effect_node:
        return (
            f"kovan stopped while node {execution.effect_node!r} was running. It may have had an outside effect, "
            "so it was not run again. Check, and then retry the execution."
        )
    if execution.claims_without_progress > MAX_CLAIMS_WITHOUT_PROGRESS:
        return (
            f"kovan stopped {MAX_CLAIMS_WITHOUT_PROGRESS} times at this point. The execution may need too much memory."
        )
    return None
