"""The parts of `kovan serve`, and the chores that keep them going."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import anyio
from anyio.abc import TaskStatus

from kovan_common import log
from kovan_common.health import Readiness
from kovan_engine.hosting.executing.control import Control
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.dispatch import Dispatch
from kovan_engine.hosting.live.folder import WorkflowFolder
from kovan_engine.hosting.live.package_triggers import PackageTriggers
from kovan_engine.hosting.live.schedules import Schedules
from kovan_engine.hosting.live.trigger_board import TriggerBoard
from kovan_engine.hosting.live.workflows import LiveWorkflows
from kovan_engine.hosting.processes import errands
from kovan_engine.hosting.processes.supervisor import Supervisor
from kovan_engine.hosting.processes.tenant import Errand
from kovan_engine.hosting.search.indexer import Indexer
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.records import now_ms
from kovan_engine.hosting.storage.upkeep import StoragePolicy, Upkeep
from kovan_engine.nodes.triggers.http_trigger import Area

WAKE_EVERY_S = 0.25
WAKE_AT_ONCE = 50  # in one turn of the event loop, which new requests have to share
LOOK_EVERY_S = 1.0
PRUNE_EVERY_S = 600.0


class ServerDispatch(Dispatch, Protocol):
    """A dispatch whose life a server owns."""

    def has_free_slot(self, tenant: str) -> bool:
        """Whether an execution can run under this server now, before it is stored."""

    def occupy_slot(self, tenant: str, work: Awaitable[object]) -> None:
        """Start the work in that slot."""

    async def start(self) -> None: ...

    async def look_after(self) -> None:
        """Called every second: renew leases, and deliver what is `new` in the store and was never announced."""

    async def drain(self, grace_s: float) -> None: ...


@dataclass(frozen=True, kw_only=True)
class ServerConfig:
    folder: Path
    state_folders: tuple[Path, ...]  # not searched for exports, should they lie in the folder
    tenants: tuple[str, ...]
    tokens: Mapping[str, str | None] = field(repr=False)  # the tenant of each API token; None for the operator's
    storage: StoragePolicy
    body_bytes: int
    upload_bytes: int
    lowest_body_rate: float  # bytes a second
    all_bodies_bytes: int  # of all tenants at once
    proxy_hops: int
    base_url: str
    webhook_prefix: str
    waiting_prefix: str
    form_prefix: str
    form_waiting_prefix: str
    mcp_prefix: str

    @property
    def webhook_url(self) -> str:
        return f"{self.base_url}{self.webhook_prefix}/"

    @property
    def area_urls(self) -> dict[Area, str]:
        prefixes: dict[Area, str] = {"webhook": self.webhook_prefix, "form": self.form_prefix, "mcp": self.mcp_prefix}
        return {area: f"{self.base_url}{prefix}/" for area, prefix in prefixes.items()}


class Server:
    def __init__(
        self, config: ServerConfig, core: Core, supervisor: Supervisor, dispatch: ServerDispatch, readiness: Readiness
    ) -> None:
        self.config = config
        self.core = core
        self.supervisor = supervisor
        self.dispatch = dispatch
        self._readiness = readiness
        self._upkeep = Upkeep(core.store, config.storage)
        self._chores = anyio.create_task_group()  # all that starts new work, which a drain ends first
        self.triggers = TriggerBoard()
        self._schedules = Schedules(core.store, dispatch, self.triggers, self._chores)
        self._package_triggers = PackageTriggers(core, supervisor, dispatch, self.triggers)
        folder = WorkflowFolder(config.folder, config.tenants, config.state_folders)
        self.live = LiveWorkflows(folder, config.tenants, config.area_urls, core, self._chores)

    def why_not_ready(self) -> str | None:
        return "stopping" if self._chores.cancel_scope.cancel_called else self._upkeep.problem or self._readiness()

    def control(self, tenant: str | None) -> Control:
        return Control(self.core.store, self.core.catalog, self.dispatch, tenant)

    async def ask_about(self, control: Control, execution_id: int, errand: Errand, *arguments: Any) -> Any:
        """Have work that grows with an execution's items done in a process of its tenant. The errand gets the id."""
        tenant = (await control.get(execution_id))[0].tenant
        return await self.supervisor.ask(tenant, errand, execution_id, *arguments, heavy=True)

    async def retry(self, control: Control, execution_id: int, *, force: bool, current: bool) -> int:
        self.dispatch.check_room((await control.get(execution_id))[0].tenant)
        new_id: int = await self.ask_about(control, execution_id, errands.retry, force, current)
        return new_id

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Inside the block the workflows are live. End it with `drain`."""
        async with self.supervisor.running(self.dispatch), anyio.create_task_group() as tasks:
            await self._upkeep.start()
            await tasks.start(self._load_and_hold_chores)
            await self.dispatch.start()
            self._chores.start_soon(
                _repeat, lambda: self.live.reload(self._schedules, self._package_triggers), LOOK_EVERY_S
            )
            self._chores.start_soon(_repeat, self.dispatch.look_after, LOOK_EVERY_S)
            self._chores.start_soon(_repeat, self.core.callers.release_departed, LOOK_EVERY_S)
            self._chores.start_soon(_repeat, self._wake_due, WAKE_EVERY_S)
            self._chores.start_soon(_repeat, self._upkeep.watch, LOOK_EVERY_S)
            self._chores.start_soon(_repeat, self._upkeep.make_room, LOOK_EVERY_S)
            self._chores.start_soon(_repeat, self._upkeep.prune, PRUNE_EVERY_S)
            self._chores.start_soon(_repeat, Indexer(self.core.store).catch_up, LOOK_EVERY_S)
            self._chores.start_soon(_repeat, lambda: self._package_triggers.look_after(tasks), LOOK_EVERY_S)
            yield
            tasks.cancel_scope.cancel()

    async def drain(self, grace_s: float) -> None:
        self._chores.cancel_scope.cancel()
        # A queue's trigger closes only when its executions have ended, so that it can acknowledge their messages.
        ends_at = anyio.current_time() + grace_s
        await self._package_triggers.stop(grace_s / 2)
        await self.dispatch.drain(max(ends_at - anyio.current_time(), 0))

    async def _load_and_hold_chores(self, *, task_status: TaskStatus[None]) -> None:
        """A task group's cancellation reaches the task that entered it, so the chores have a task of their own."""
        async with self._chores:
            await self.live.reload(self._schedules, self._package_triggers)
            task_status.started()
            await anyio.sleep_forever()

    async def _wake_due(self) -> None:
        while ready := await self.core.store.executions.wake_due(now_ms(), WAKE_AT_ONCE):
            await self.dispatch.wake(ready)


async def _repeat(chore: Callable[[], Awaitable[object]], every_s: float) -> None:
    """A chore that fails is tried again at its next turn. The same complaint is logged once."""
    complaint = None
    await anyio.sleep(min(every_s, LOOK_EVERY_S))
    while True:
        try:
            await chore()
            complaint = None
        except Exception as error:
            if repr(error) != complaint:
                origin = {} if isinstance(error, StorageUnavailable) else log.origin_of(error)
                log.error("maintenance_failed", message=str(error), **origin)
            complaint = repr(error)
        await anyio.sleep(every_s)
