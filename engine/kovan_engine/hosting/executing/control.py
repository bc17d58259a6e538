"""What an operator can do with executions, for the API, the pages and `kovan executions`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from anyio import to_thread

from kovan_common import json_text
from kovan_engine.errors import UnknownFormat, WorkflowRefused
from kovan_engine.hosting.executing.catalog import Catalog, Deployed
from kovan_engine.hosting.executing.dispatch import Dispatch
from kovan_engine.hosting.executing.jobs import Job, new_job, new_resume_token
from kovan_engine.hosting.executing.retrying import why_unfit, with_past_nodes
from kovan_engine.hosting.redaction import Redaction
from kovan_engine.hosting.search.finder import find
from kovan_engine.hosting.storage import retention
from kovan_engine.hosting.storage.executions import LARGEST_ID, RetryRefused
from kovan_engine.hosting.storage.records import Execution, ExecutionFilter, LaterTry, NodeRun, Ready, now_ms
from kovan_engine.hosting.storage.runs import load_run, restore_run
from kovan_engine.hosting.storage.store import Store
from kovan_engine.model.items import Items
from kovan_engine.model.run import Run
from kovan_engine.model.values.dates import iso_text


class NotFound(Exception):
    """No such thing exists, or it is another tenant's."""


class Conflict(Exception):
    """The execution or workflow is in no state for that."""


class RetriedAlready(Conflict):
    """A retry that only `force` would start."""


class Control:
    """With a `tenant`, other tenants' executions do not exist."""

    def __init__(self, store: Store, catalog: Catalog, dispatch: Dispatch, tenant: str | None = None) -> None:
        self._store = store
        self._catalog = catalog
        self._dispatch = dispatch
        self.tenant = tenant

    async def search(self, wanted: ExecutionFilter) -> tuple[list[dict[str, Any]], int | None]:
        """A page, and the `before_id` of the next. A slow search gives a page that is not full, and may be empty."""
        wanted.tenant = self.tenant or wanted.tenant
        found, next_before_id = await find(self._store, wanted)
        await self._redact_errors(found)
        return await self._summaries(found), next_before_id

    async def _summaries(self, found: list[Execution]) -> list[dict[str, Any]]:
        names = {version: await self._store.workflows.name(version) for version in {each.version for each in found}}
        retriable = [each.id for each in found if each.finished and each.status != "success"]
        tries = await self._store.executions.later_tries(retriable)
        states = await self._store.executions.states_with_custom_data([each.id for each in found])
        return [
            _summary(each, names[each.version], tries.get(each.id, []))
            | {"customData": await self._custom_data(each, states[each.id]) if each.id in states else {}}
            for each in found
        ]

    async def _custom_data(self, execution: Execution, state: bytes) -> dict[str, str]:
        try:
            run = restore_run(execution, state)
            return (await self.redaction_of(execution, run)).custom_data(run)
        except (ValueError, RecursionError, UnknownFormat, NotFound):  # one such must not spoil a list
            return {}

    async def get(self, execution_id: int) -> tuple[Execution, bytes]:
        found = await self._store.executions.get(execution_id) if 0 < execution_id <= LARGEST_ID else None
        if not found or self.tenant not in (None, found[0].tenant):
            raise NotFound(f"Execution {execution_id} does not exist. It may have been pruned.")
        return found

    async def show(self, execution_id: int, *, with_data: bool = False) -> dict[str, Any]:
        """With data it is n8n's record, whose items are JSON as it was stored."""
        execution, state = await self.get(execution_id)
        await self._redact_errors([execution])
        [summary] = await self._summaries([execution])
        if not with_data:
            return summary
        node_runs = await self._store.executions.node_runs(execution_id)
        run = await to_thread.run_sync(restore_run, execution, state, node_runs)
        if not (redaction := await self.redaction_of(execution, run, node_runs[:1])):
            return run.record() | summary
        return await to_thread.run_sync(redaction.record, run) | summary

    async def _redact_errors(self, executions: list[Execution]) -> None:
        """Of those that were not redacted when they were stored. It takes reading each one's trigger items."""
        failed = [each for each in executions if each.error]
        last_id = await self._store.executions.last_unredacted_id() if failed else 0
        for execution in failed:
            if execution.id <= last_id and (found := await self._store.executions.get(execution.id)):
                redaction = await self.redaction_of(execution, restore_run(*found))
                execution.error = redaction.error({"message": execution.error})["message"]

    async def redaction_of(self, execution: Execution, run: Run, first: Sequence[NodeRun] = ()) -> Redaction:
        """What must not be shown of it. Ask after reading its node runs, which `run` need not hold.

        If it does, give the `first`: retention may delete them at any moment.
        """
        export = json_text.decode((await self._store.workflows.version(execution.version)).export)
        first = first or await self._store.executions.node_runs(execution.id, 0, 1)
        if not execution.finished:  # a resume call may have brought more secrets since `run` was read
            run.secrets = restore_run(*await self.get(execution.id)).secrets
        return Redaction.of(run, export.get("settings") or {}, first[0].ports if first else None)

    async def start(self, tenant: str, workflow_id: str, items: Items | None, trigger: str | None = None) -> int:
        if self.tenant not in (None, tenant) or not (deployed := await self._catalog.live(tenant, workflow_id)):
            raise NotFound(f"Tenant {tenant!r} has no live workflow with the id {workflow_id!r}.")
        try:
            trigger = trigger or deployed.workflow.start_node()
        except WorkflowRefused as refused:
            raise Conflict(str(refused)) from None
        if not getattr(deployed.workflow.types.get(trigger), "is_trigger", False):
            raise NotFound(f"The workflow has no trigger named {trigger!r}.")
        self._dispatch.check_room(tenant)
        job = new_job(await self._store.executions.new_id(), deployed, trigger, items, "api")
        await self._dispatch.submit(job.submission())
        return job.execution.id

    async def cancel(self, execution_id: int, *, tree: bool = False) -> None:
        """The `tree` is the execution that began it all, with its sub-workflows, error workflows and retries."""
        execution, _ = await self.get(execution_id)
        if tree:
            await self._dispatch.abort(await self._store.executions.cancel_family(execution.family or execution.id))
            return
        canceled, ready = await self._store.executions.cancel(execution_id)
        if not canceled:
            raise Conflict(f"Execution {execution_id} has finished already.")
        await self._dispatch.abort(canceled)
        await self._dispatch.wake(ready)

    async def delete(self, execution_id: int, *, tree: bool = False) -> int:
        """Cancel what has not finished, and delete it for good. Returns the number of executions deleted."""
        execution, _ = await self.get(execution_id)
        if tree:
            await self.cancel(execution_id, tree=True)
            return await retention.delete_family(self._store, execution.family or execution.id)
        is_awaited = execution.parent_id and str(execution.parent_call).startswith("awaited")
        parent = await self._store.executions.get(execution.parent_id or 0) if is_awaited else None
        if parent and not parent[0].finished:
            raise Conflict(f"Execution {parent[0].id} may still need its result. Cancel that one, or delete the tree.")
        if not execution.finished:
            with suppress(Conflict):
                await self.cancel(execution_id)
        return await retention.delete(self._store, [execution_id])

    async def workflow_has_changed(self, execution: Execution) -> bool:
        """Whether another version of its workflow is served now."""
        served = await self._store.workflows.live_version(execution.tenant, execution.workflow_id)
        return served not in (None, execution.version)

    async def retry(self, execution_id: int, *, force: bool = False, current: bool = False) -> int:
        """Start a new execution from the node that failed or was cut off, on the same version or the `current` one."""
        old, state = await self.get(execution_id)
        if not old.finished or old.status == "success":
            raise Conflict(
                f"Execution {execution_id} has the status {old.status}. Only a failed or canceled one can be retried."
            )
        self._dispatch.check_room(old.tenant)
        new_id = await self._store.executions.new_id()
        run = (await load_run(self._store.executions, old, state)).retry(str(new_id))
        if not run.stack:
            raise Conflict(f"Execution {execution_id} has no stored node to go on from.")
        deployed = await (self._move_to_current(old, run) if current else self._catalog.version(old.version))
        execution = Execution(new_id, old.tenant, old.workflow_id, deployed.stored.version, "retry", "new", now_ms())
        execution.retry_of, execution.family = old.id, old.family or old.id
        job = Job(execution, deployed, run)
        try:
            await self._store.executions.add_retry(job.submission(), force=force)
        except RetryRefused as refused:
            raise RetriedAlready(f"{refused} Another retry could repeat its effects, so it must be forced.") from None
        await self._dispatch.wake([Ready(new_id, old.tenant)])
        return new_id

    async def _move_to_current(self, old: Execution, run: Run) -> Deployed:
        remedy = "Retry with the original version, or start a new execution."
        if not (current := await self._catalog.live(old.tenant, old.workflow_id)):
            raise Conflict(f"The workflow {old.workflow_id!r} is not served now. {remedy}")
        if objection := why_unfit(run, current.workflow):
            raise Conflict(f"{objection} {remedy}")
        original = json_text.decode((await self._store.workflows.version(old.version)).export)
        Redaction.of(run, original.get("settings") or {}).pass_on(run)  # what the old version hid stays hidden
        try:
            deployed = with_past_nodes(current, run, original)
        except WorkflowRefused as refused:
            raise Conflict(f"{refused} {remedy}") from None
        await self._catalog.add(deployed)
        run.resume_token = run.resume_token or new_resume_token(deployed)
        return deployed


def _summary(execution: Execution, workflow_name: str, retries: list[LaterTry]) -> dict[str, Any]:
    return {
        "id": str(execution.id),
        "tenant": execution.tenant,
        "workflowId": execution.workflow_id,
        "workflowName": workflow_name,
        "mode": execution.mode,
        "status": execution.status,
        "finished": execution.status == "success",
        "createdAt": iso_time(execution.created_at),
        "startedAt": iso_time(execution.started_at),
        "stoppedAt": iso_time(execution.finished_at),
        "waitTill": iso_time(execution.wake_at),
        "lastNode": execution.last_node,
        "error": execution.error,
        "retryOf": execution.retry_of and str(execution.retry_of),
        "retries": [{"id": str(each.id), "status": each.status} for each in retries],
        "parentId": execution.parent_id and str(execution.parent_id),
    }


def iso_time(moment_ms: int | None) -> str | None:
    return None if moment_ms is None else iso_text(moment_ms)
