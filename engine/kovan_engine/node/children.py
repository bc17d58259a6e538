"""How an execution starts others. This class runs them in memory; a host with storage overrides it."""

from __future__ import annotations

import asyncio
import time
from itertools import count
from typing import TYPE_CHECKING

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Items
from kovan_engine.model.run import Run

if TYPE_CHECKING:
    from kovan_engine.node.call import Call
    from kovan_engine.node.services import Hooks, Services
    from kovan_engine.workflow import Workflow


class Children:
    def __init__(self) -> None:
        self._ids = count(2)
        self._detached: set[asyncio.Task[Run]] = set()

    async def find(self, workflow_id: str) -> Workflow:
        """The stored workflow that an Execute Workflow node names."""
        raise NodeError(f"Workflow {workflow_id!r} does not exist.")

    async def start(
        self, call: Call, workflow: Workflow, node: str, items: Items, *, wait: bool, index: int = 0
    ) -> Run | None:
        """Run `workflow` from its trigger `node`. With `wait`, return the child once it has ended or is waiting.

        `index` tells apart the calls of one node run, so that a store can find the child again after a crash.
        """
        child = Run.start(
            workflow, items, node=node, id=str(next(self._ids)), mode="integrated", depth=call.run.depth + 1
        )
        task = asyncio.create_task(execute_through_waits(workflow, child, call.services))
        if not wait:
            self._detached.add(task)
            task.add_done_callback(self._detached.discard)
            return None
        if (await task).status == "waiting":
            raise NodeError("The sub-workflow waits for a webhook call, which only `kovan serve` can receive.")
        return child

    async def fetch(self, execution_id: str) -> Run:
        """The ended child for which a caller was suspended."""
        raise NodeError(f"Execution {execution_id!r} does not exist.")

    async def join(self) -> None:
        """Wait for the children that no caller waits for."""
        while self._detached:
            await asyncio.gather(*self._detached)


async def execute_through_waits(workflow: Workflow, run: Run, services: Services, hooks: Hooks | None = None) -> Run:
    """`execute` for a host with no storage: it sleeps through every wait that has an end."""
    from kovan_engine.execution.loop import execute

    await execute(workflow, run, services, hooks)
    while run.suspension and run.suspension.until is not None:
        await asyncio.sleep(run.suspension.until - time.time())
        run.resume()
        await execute(workflow, run, services, hooks)
    return run
