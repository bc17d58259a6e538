"""Executions in the store, as records."""

import asyncio
from collections.abc import Sequence
from typing import cast

from msgspec import Raw

from kovan_common import json_text
from kovan_engine.hosting.executing.catalog import Catalog
from kovan_engine.hosting.executing.control import Control, NotFound
from kovan_engine.hosting.pages.history import History, Timing
from kovan_engine.hosting.pages.record import Child, Place, Port, Record
from kovan_engine.hosting.redaction import Redaction
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.storage.runs import outputs_at, restore_run
from kovan_engine.hosting.storage.store import Store
from kovan_engine.model.run import NodeRun, Run, Status
from kovan_engine.workflow import Workflow

CACHED_HISTORIES = 16
ROWS_AT_ONCE = 2000  # in one turn of the event loop, which webhooks have to share
_COUNTS, _PORTS = list[int], list[list[Raw] | None]


class StoredRecord(Record):
    def __init__(
        self, store: Store, execution: Execution, workflow: Workflow, run: Run, history: History, redaction: Redaction
    ) -> None:
        super().__init__(workflow, run, history, redaction)
        self.execution = execution
        self._store = store

    async def children(self, place: Place, limit: int) -> list[Child]:
        found = await self._store.executions.children(self.execution.id, self.position_of(place), limit)
        return [Child(each.id, await self._store.workflows.name(each.version), each.status) for each in found]

    async def _node_run(self, position: int) -> NodeRun:
        rows = await self._store.executions.node_run_summaries(self.execution.id, position, 1)
        if not rows:
            raise NotFound(f"The items of execution {self.execution.id} have just been deleted.")
        node_run: NodeRun = json_text.decode(rows[0].summary)
        return node_run

    async def _outputs(self, position: int) -> Sequence[Port | None]:
        if (text := await outputs_at(self._store.executions, self.execution.id, position)) is None:
            return ()
        outputs: Sequence[Port | None] = await asyncio.to_thread(json_text.decode, text, _PORTS)
        return outputs


class StoredRecords:
    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog
        self._histories: dict[tuple[int, bool], History] = {}

    async def open(self, control: Control, execution_id: int) -> StoredRecord:
        """Raises `NotFound`, also for an execution that is not the tenant's."""
        execution, state = await control.get(execution_id)
        run = restore_run(execution, state)
        run.status = cast(Status, execution.status)  # a claim or a wake-up changes the row, and not the stored state
        workflow = (await self._catalog.version(execution.version)).workflow
        history, redaction = await self._history(execution), await control.redaction_of(execution, run)
        return StoredRecord(self._store, execution, workflow, run, history, redaction)

    async def _history(self, execution: Execution) -> History:
        # An execution's last write may drop its node runs, so what was cached while it ran is not used afterwards.
        key = (execution.id, execution.finished)
        # The loop awaits, so the history leaves the cache meanwhile, or another request could add the same rows.
        history = self._histories.pop(key, None) or History()
        while True:
            rows = await self._store.executions.node_run_summaries(execution.id, len(history.order), ROWS_AT_ONCE)
            for row in rows:
                history.add(row.node, json_text.decode(row.summary, Timing), json_text.decode(row.item_counts, _COUNTS))
            if len(rows) < ROWS_AT_ONCE:
                break
        if len(self._histories) >= CACHED_HISTORIES:
            del self._histories[next(iter(self._histories))]
        self._histories[key] = history
        return history
