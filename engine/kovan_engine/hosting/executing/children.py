"""Sub-workflows as stored executions.

An awaited child runs in its parent's slot, so parents cannot fill every slot and starve their own children.
"""

from collections import Counter
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any, Protocol

import anyio

from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.catalog import Catalog, Deployed
from kovan_engine.hosting.executing.dispatch import Dispatch
from kovan_engine.hosting.executing.jobs import Job, new_job
from kovan_engine.hosting.executing.recorder import Recorder
from kovan_engine.hosting.redaction import Redaction
from kovan_engine.hosting.storage.database import QuotaExceeded, retrying
from kovan_engine.hosting.storage.runs import load_run
from kovan_engine.hosting.storage.store import Store
from kovan_engine.model.items import Items
from kovan_engine.model.run import Run
from kovan_engine.model.values.text import field_list
from kovan_engine.node.services import Children
from kovan_engine.workflow import Workflow

WAIT_FOR_ROOM_S = 5


class ChildRunner(Protocol):
    async def run(self, job: Job, parent: Recorder) -> bool: ...

    async def run_stored(self, execution_id: int, parent: Recorder) -> None: ...


class StoredChildren(Children[Workflow]):
    def __init__(
        self,
        parent: Recorder,
        store: Store,
        catalog: Catalog,
        dispatch: Dispatch,
        executor: ChildRunner,
    ) -> None:
        self._parent = parent
        self._store = store
        self._catalog = catalog
        self._dispatch = dispatch
        self._executor = executor
        self._last: Deployed | None = None
        self._position = -1
        self._tries: Counter[int] | None = None

    async def find(self, workflow_id: str) -> Workflow:
        caller = self._parent.job.execution
        self._last = await retrying(self._catalog.live, caller.tenant, workflow_id)
        if not self._last:
            raise NodeError(f"Workflow {workflow_id!r} does not exist.", "Put an export with that id in the folder.")
        settings = self._last.workflow.settings
        policy, listed = settings.get("callerPolicy"), field_list(str(settings.get("callerIds", "")))
        if policy == "none" or (policy == "workflowsFromAList" and caller.workflow_id not in listed):
            raise NodeError(
                f"The sub-workflow ({workflow_id}) cannot be called by this workflow", "See its callerPolicy."
            )
        return self._last.workflow

    async def start(
        self, caller: Run, workflow: Workflow, node: str, items: Items, *, wait: bool, index: int = 0
    ) -> Run | None:
        parent, executions = self._parent.job.execution, self._store.executions
        key = await self._key(caller, index, wait)
        if earlier := await retrying(executions.find_child, parent.id, key):
            if wait and earlier[0].status in ("new", "running"):  # it was cut off together with its parent
                await self._beside(self._executor.run_stored, earlier[0].id)
                return await self.fetch(str(earlier[0].id))
            return await retrying(load_run, executions, *earlier) if wait else None
        self._parent.allowance.check(items)  # they are stored with the child's state
        if not self._last or self._last.workflow is not workflow:
            self._last = Deployed.of(parent.tenant, workflow.id or parent.workflow_id, workflow)
            await retrying(self._catalog.add, self._last)
        kin: dict[str, Any] = {"parent_id": parent.id, "parent_call": key, "family": parent.family or parent.id}
        child = new_job(await retrying(executions.new_id), self._last, node, items, "integrated", **kin)
        child.run.depth = caller.depth + 1
        self._redaction.pass_on(child.run)
        child.run.add_secrets(caller.secrets)  # it may have met more since its first child
        if not wait:
            await self._detach(child, nested=caller.depth > 0)
            return None
        completed = await self._beside(self._executor.run, child)
        caller.add_secrets(child.run.secrets)
        return child.run if completed else await self.fetch(child.run.id)

    async def fetch(self, execution_id: str) -> Run:
        if not (found := await retrying(self._store.executions.get, int(execution_id))):
            raise NodeError(f"The sub-workflow's execution {execution_id} does not exist.")
        child = await retrying(load_run, self._store.executions, *found)
        self._parent.job.run.add_secrets(child.secrets)  # its result may hold those that it has met
        return child

    async def _beside(self, run: Callable[[Any, Recorder], Coroutine[Any, Any, Any]], child: Job | int) -> Any:
        """In the store's group, not nested in this task: cancel scopes cannot nest as deep as sub-workflows may."""
        self._parent.end_probation()
        running = self._store.tasks.start_soon(run, child, self._parent)
        try:
            return await running
        finally:
            running.cancel()

    async def _detach(self, child: Job, *, nested: bool) -> None:
        """A workflow that hands out many items may be faster than its sub-workflows, so it waits a little for room."""
        submission, deadline = child.submission(), anyio.current_time() + (0 if nested else WAIT_FOR_ROOM_S)
        while True:
            try:
                ready = await retrying(self._store.executions.add_detached, submission, nested=nested)
                return await self._dispatch.wake(ready)
            except QuotaExceeded as refusal:
                if anyio.current_time() >= deadline:
                    remedy = "Look for a workflow that calls itself, or let the caller wait for its sub-workflows."
                    raise NodeError(f"The sub-workflow was not started. {refusal}", remedy) from None
            await anyio.sleep(0.05)

    @cached_property
    def _redaction(self) -> Redaction:
        return Redaction.of(self._parent.job.run, self._parent.job.deployed.workflow.settings)

    async def _key(self, caller: Run, index: int, wait: bool) -> str:
        """A name for this call that is the same if the node runs again after a kill."""
        position = len(caller.node_runs)
        if self._tries is None or position != self._position:
            await self._parent.checkpoint()
            self._position, self._tries = position, Counter()
        self._tries[index] += 1
        return f"{'awaited' if wait else 'detached'}:{position}:{index}:{self._tries[index]}"
