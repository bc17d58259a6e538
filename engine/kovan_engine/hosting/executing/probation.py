"""Finds the execution that takes its process down, as by using up the memory, among those that die beside it.

A process that is killed leaves no word of the cause, and every execution in it is cut off alike. So being cut off
proves nothing. After three times at the same point an execution is only a suspect, and runs its next node on
probation: while no other suspect does, and once the process has lived without it for a delay that doubles each time.
Only a death on probation counts against it. A bystander gets through its node, and is then no suspect any more.
"""

import asyncio

from kovan_engine.hosting.storage.database import retrying
from kovan_engine.hosting.storage.executions import SUSPECT_AT_CLAIM, ExecutionStore
from kovan_engine.hosting.storage.records import Execution

MOST_DEATHS = 5
FIRST_DELAY_S = 0.5


def deaths_on_probation(execution: Execution) -> int:
    """How many processes died while it was on probation in them. Negative if it is not a suspect."""
    return execution.claims_without_progress - SUSPECT_AT_CLAIM


class Probation:
    """One for each process."""

    def __init__(self, store: ExecutionStore) -> None:
        self._store = store
        self._turn = asyncio.Lock()
        self.suspect: Execution | None = None

    async def begin(self, execution: Execution) -> None:
        """Wait for the suspect's turn. Its death is counted in advance, and its progress takes that back."""
        await asyncio.sleep(FIRST_DELAY_S * 2 ** deaths_on_probation(execution))
        await self._turn.acquire()
        self.suspect = execution
        execution.claims_without_progress += 1
        await retrying(self._store.count_claim, execution)

    def end(self, execution: Execution) -> None:
        """It has made progress, or stopped, or is going to wait for something other than this process."""
        if self.suspect is execution:
            self.suspect, execution.claims_without_progress = None, 0
            self._turn.release()
