"""A workflow's static data, which its executions read and change in turns, so that none undoes another's change.

An execution locks the data before a node whose code mentions it, and unlocks it once no such node can follow. Its
changes are stored in the transaction that stores the node that made them, so a kill neither loses nor repeats one.
The lock is a column in the store, and holds between processes. Workflows with no such node never touch it.
A package's node reads without the lock, and takes it only to store a change that it has made.

The turn also ends at a Wait node, and when a sub-workflow wants a lock of its own. So nobody who holds a lock waits
for another, and locks alone cannot deadlock.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from kovan_common import json_text
from kovan_engine.hosting.executing.jobs import Job
from kovan_engine.hosting.storage.database import retrying
from kovan_engine.hosting.storage.records import Execution, Progress
from kovan_engine.hosting.storage.workflows import WorkflowStore

# How often the first in line asks the store. An unlock in this process tells it at once.
FIRST_POLL_S = 0.002
LONGEST_POLL_S = 0.1


class _Line:
    """This process's executions that wait for one lock."""

    def __init__(self) -> None:
        self.first = asyncio.Lock()
        self.unlocked = asyncio.Event()


class StaticDataLocks:
    """One for each process. `run_holder` starts a holder that was cut off, for which waiters may have left no slot."""

    def __init__(self, store: WorkflowStore, run_holder: Callable[[int], object]) -> None:
        self._store = store
        self._run_holder = run_holder
        self._lines: WeakValueDictionary[tuple[str, str], _Line] = WeakValueDictionary()

    async def lock(self, execution: Execution, on_wait: Callable[[], None], *, may_hold: bool) -> bytes:
        """Wait for the lock, and return the stored data. One that `may_hold` it must not queue behind its waiters."""
        key, poll_s = (execution.tenant, execution.workflow_id), FIRST_POLL_S
        if may_hold and (data := await retrying(self._store.lock_static_data, *key, execution.id)) is not None:
            return data
        on_wait()
        line = self._lines.setdefault(key, _Line())
        async with line.first:
            while True:
                line.unlocked.clear()
                if holder := await retrying(self._store.static_data_holder, *key, execution.id):
                    if holder[1] == "new":
                        self._run_holder(holder[0])
                    with suppress(TimeoutError):
                        async with asyncio.timeout(poll_s := min(2 * poll_s, LONGEST_POLL_S)):
                            await line.unlocked.wait()
                elif (data := await retrying(self._store.lock_static_data, *key, execution.id)) is not None:
                    return data

    async def read(self, execution: Execution) -> bytes:
        return await retrying(self._store.static_data, execution.tenant, execution.workflow_id)

    def announce_unlock(self, execution: Execution) -> None:
        if line := self._lines.get((execution.tenant, execution.workflow_id)):
            line.unlocked.set()


class StaticData:
    """One execution's use of it."""

    def __init__(self, job: Job, locks: StaticDataLocks) -> None:
        self._job = job
        self._locks = locks
        self.locked = False
        # An execution that has run before may have been cut off while it held the lock.
        has_run = job.execution.last_node is not None or job.execution.claims_without_progress > 1
        self.may_hold = has_run and job.deployed.may_lock_static_data
        self._changed: bytes | None = None
        self._unlocks = False

    def is_over_at(self, node: str) -> bool:
        """Whether the turn ends before this node."""
        deployed, run = self._job.deployed, self._job.run
        due = (*(entry.node for entry in run.stack), *run.waiting)
        return node in deployed.wait_nodes or deployed.leading_to_static_data.isdisjoint(due)

    async def lock(self, on_wait: Callable[[], None]) -> None:
        may_hold, self.may_hold = self.may_hold, True
        stored = await self._locks.lock(self._job.execution, on_wait, may_hold=may_hold)
        self.locked = True
        self._use(stored)

    async def read(self) -> None:
        stored = await self._locks.read(self._job.execution)
        if not self.locked:  # another of an agent's tools may have locked it meanwhile
            self._use(stored)

    def _use(self, stored: bytes) -> None:
        run = self._job.run
        if not run.static_data_changed:  # kovan 0.1 kept changes in the run until its end
            run.static_data = json_text.decode(stored) if stored else self._job.deployed.workflow.static_data

    def take_changes(self) -> None:
        """Call it between nodes only: a change that was stored without its node would be made again after a kill."""
        run = self._job.run
        if run.static_data_changed and self.locked:
            self._changed, run.static_data_changed = json_text.encode(run.static_data), False

    def unlock(self) -> None:
        """Have the execution's next write store the changes and release the lock."""
        self.take_changes()
        self._unlocks, self.locked, self.may_hold = self._unlocks or self.may_hold, False, False

    def add_to(self, progress: Progress) -> None:
        progress.static_data, progress.unlocks_static_data = self._changed, self._unlocks
        self._changed, self._unlocks = None, False
