"""The parts of `kovan serve`, and the chores that keep them going."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kovan_common import log
from kovan_engine.hosting.executing.control import Control
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.dispatch import Dispatch
from kovan_engine.hosting.live.folder import WorkflowFolder
from kovan_engine.hosting.live.schedules import Schedules
from kovan_engine.hosting.live.workflows import LiveWorkflows
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.records import now_ms
from kovan_engine.hosting.storage.retention import Retention, prune

WAKE_EVERY_S = 0.25
WAKE_AT_ONCE = 50  # in one turn of the event loop, which new requests have to share
LOOK_EVERY_S = 1.0
PRUNE_EVERY_S = 600.0


class ServerDispatch(Dispatch, Protocol):
    """A dispatch whose life a server owns."""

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
    retention: Retention
    body_bytes: int
    upload_bytes: int
    proxy_hops: int


class Server:
    def __init__(self, config: ServerConfig, core: Core, dispatch: ServerDispatch, able: Callable[[], bool]) -> None:
        self.config = config
        self.core = core
        self.dispatch = dispatch
        self._able = able
        self._schedules = Schedules(core.store, dispatch)
        folder = WorkflowFolder(config.folder, config.tenants, config.state_folders)
        self.live = LiveWorkflows(folder, config.tenants, core, self._schedules)
        self._chores: list[asyncio.Task[None]] = []

    @property
    def ready(self) -> bool:
        return bool(self._chores) and self._able()

    def control(self, tenant: str | None) -> Control:
        return Control(self.core.store, self.core.catalog, self.dispatch, tenant)

    async def start(self) -> None:
        await self.live.reload()
        await self.dispatch.start()
        self._chores = [
            asyncio.create_task(repeat(self.live.reload, LOOK_EVERY_S)),
            asyncio.create_task(repeat(self.dispatch.look_after, LOOK_EVERY_S)),
            asyncio.create_task(repeat(self.core.callers.release_departed, LOOK_EVERY_S)),
            asyncio.create_task(repeat(self._wake_due, WAKE_EVERY_S)),
            asyncio.create_task(repeat(self._prune, PRUNE_EVERY_S, first_after_s=LOOK_EVERY_S)),
        ]

    async def drain(self, grace_s: float) -> None:
        chores, self._chores = self._chores, []
        for chore in chores:
            chore.cancel()
        self._schedules.replace(())
        await self.dispatch.drain(grace_s)

    async def _wake_due(self) -> None:
        while ready := await self.core.store.executions.wake_due(now_ms(), WAKE_AT_ONCE):
            await self.dispatch.wake(ready)

    async def _prune(self) -> None:
        store = self.core.store
        if deleted := await prune(store.database, store.files, self.config.retention, now_ms()):
            log.info("executions_pruned", count=deleted)


async def repeat(chore: Callable[[], Awaitable[object]], every_s: float, first_after_s: float | None = None) -> None:
    """A chore that fails is tried again at its next turn. The same complaint is logged once."""
    complaint = None
    await asyncio.sleep(first_after_s or every_s)
    while True:
        try:
            await chore()
            complaint = None
        except Exception as error:
            if repr(error) != complaint:
                origin = {} if isinstance(error, StorageUnavailable) else log.origin_of(error)
                log.error("maintenance_failed", message=str(error), **origin)
            complaint = repr(error)
        await asyncio.sleep(every_s)
