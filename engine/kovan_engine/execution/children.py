"""Sub-workflows for a host with no storage: they run in their caller's process."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import anyio
from anyio.abc import TaskGroup

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Items
from kovan_engine.model.run import Run
from kovan_engine.node.services import Children, Services, UnstoredChildren
from kovan_engine.workflow import Workflow

Execute = Callable[[Workflow, Run, Services], Coroutine[Any, Any, Run]]


@asynccontextmanager
async def in_memory(services: Services, host: UnstoredChildren[Workflow], execute: Execute) -> AsyncIterator[Services]:
    """Services that can start children. The block ends when all of those have, also those that no caller awaits."""
    try:
        async with anyio.create_task_group() as tasks:
            yield _Descendants(services, host, execute, tasks).services
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None  # a hook's exception reaches the caller as it is


class _Descendants(Children[Workflow]):
    """Runs each sub-workflow, at any depth, as a task of one shared group.

    Sub-workflows may nest a thousand deep. As nested calls, or with a group each, they would overflow the stack.
    """

    def __init__(
        self, services: Services, host: UnstoredChildren[Workflow], execute: Execute, tasks: TaskGroup
    ) -> None:
        self.services = replace(services, children=self, respond=None)  # the webhook's caller is not a child's
        self._host = host
        self._execute = execute
        self._tasks = tasks

    async def find(self, workflow_id: str) -> Workflow:
        return await self._host.find(workflow_id)

    async def start(
        self, caller: Run, workflow: Workflow, node: str, items: Items, *, wait: bool, index: int = 0
    ) -> Run | None:
        child = Run.start(workflow, items, node=node, id=self._host.new_id(), mode="integrated", depth=caller.depth + 1)
        self._host.started(workflow, child)
        running = self._tasks.start_soon(self._execute, workflow, child, self.services)
        if not wait:
            return None
        try:
            await running.wait()
        finally:
            running.cancel()  # an awaited child ends with its caller
        caller.add_secrets(child.secrets)  # the child's result may quote secrets that it met
        if child.status == "waiting":
            raise NodeError("The sub-workflow waits for a webhook call, which only `kovan serve` can receive.")
        return child
