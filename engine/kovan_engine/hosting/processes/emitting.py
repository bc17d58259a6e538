"""A package's trigger at work in a tenant's process: its static data, and the executions that it starts."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Self, cast

import anyio

from kovan_common import json_text
from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.jobs import Job, new_job
from kovan_engine.hosting.executing.node_storage import INLINE_BYTES, StoredFiles
from kovan_engine.hosting.processes.tenant import Tenant
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.records import Ready
from kovan_engine.hosting.storage.triggers import TriggerKey
from kovan_engine.integrations.package_trigger import PackageTrigger
from kovan_engine.integrations.results import Failure
from kovan_engine.integrations.static_data import Scopes, with_changes
from kovan_engine.model.files import FileStore
from kovan_engine.model.items import Item, Outputs
from kovan_engine.model.run import Run
from kovan_engine.node import Call

MOST_STATIC_BYTES = 8 * 2**20
RETRY_AFTER_S = 0.5
REGISTRATION_WAIT_S = 10
_PAUSE_S = 0.05


class Duty(NamedTuple):
    """Which trigger an errand is for."""

    version: str
    node: str
    holder: str | None = None  # of the lease, for work that only the leader may do
    activation: str = "init"  # n8n's word for why the trigger was started


class Emitter:
    """Make it with `open`. The trigger's jobs take `call`, and change the static data there."""

    def __init__(self, tenant: Tenant, duty: Duty, deployed: Deployed, stored: bytes, item: Item) -> None:
        self.deployed = deployed  # the version that executions start with
        self.trigger = cast(PackageTrigger, deployed.workflow.types[duty.node])
        self.is_closing = False  # events that still wait are then stored past the tenant's quotas, not lost
        self._tenant = tenant
        self._holder = duty.holder
        self._key = TriggerKey(tenant.name, deployed.stored.workflow_id, duty.node)
        self._stored = stored
        self._run = Run.start(deployed.workflow, [item], node=duty.node, id="", mode="trigger")
        self._committed = self._run.static_data = self._decoded(stored)
        self.call = Call.outside(deployed.workflow, self._run, tenant.services, duty.node, [item])

    @classmethod
    async def open(cls, tenant: Tenant, duty: Duty, item: Item | None = None) -> Self:
        """`item` is what the trigger's expressions see."""
        deployed = await tenant.core.catalog.version(duty.version)
        key = TriggerKey(tenant.name, deployed.stored.workflow_id, duty.node)
        return cls(tenant, duty, deployed, await tenant.core.store.triggers.static_data(key), item or {"json": {}})

    def fall_back_on_export(self) -> None:
        """For a webhook's call. If the vendor had the address from n8n already, only the export has its secret."""
        self._committed = self._run.static_data = with_changes(self._exported(), {}, self._committed)

    async def was_ahead_of_registration(self) -> bool:
        """Whether the static data has changed since it was read, once any registration that is under way has ended."""
        triggers = self._tenant.core.store.triggers
        with anyio.move_on_after(REGISTRATION_WAIT_S):
            while (found := await triggers.registration(self._key)) and found.is_under_way:
                await anyio.sleep(_PAUSE_S)
        return await triggers.static_data(self._key) != self._stored

    async def job_for(self, emitted: Outputs | Failure, mode: str = "trigger", execution_id: int = 0) -> Job:
        store = self._tenant.core.store
        job = new_job(execution_id or await store.executions.new_id(), self.deployed, self._key.node, None, mode)
        if not isinstance(emitted, Failure):
            await move_files(emitted, StoredFiles(store.files, self._tenant.name, job.execution.id))
        self.trigger.emit_into(job.run, emitted)
        job.run.add_secrets(self._run.secrets)
        return job

    async def commit(self, jobs: Sequence[Job] = (), *, merges: bool = True) -> None:
        """Store the executions and the changes to static data in one transaction.

        If another has changed the data meanwhile, both changes are kept. Without `merges`, nothing is stored then.
        """
        triggers, changed = self._tenant.core.store.triggers, self._run.static_data
        submissions = [job.submission() for job in jobs]
        while jobs or changed != self._committed:
            new = self._stored
            if changed != self._committed:
                new = json_text.encode(with_changes(self._decoded(self._stored), self._committed, changed))
            if len(new) > MOST_STATIC_BYTES:
                raise NodeError(f"The trigger's static data is past the limit of {MOST_STATIC_BYTES >> 20} MiB.")
            needs_room = not self.is_closing
            if await triggers.commit(self._key, self._holder, self._stored, new, submissions, needs_room=needs_room):
                self._stored, self._committed = new, changed
                await self._tenant.dispatch.wake([Ready(job.execution.id, self._tenant.name) for job in jobs])
                return
            if not merges:
                return
            self._stored = await triggers.static_data(self._key)

    async def commit_patiently(
        self, emitted: Sequence[Outputs | Failure], on_delay: Callable[[Exception], Awaitable[None]]
    ) -> list[int]:
        """For events that will not come again: wait until the store has room. Returns the executions' ids."""
        jobs: list[Job] = []
        while True:
            try:
                for each in emitted[len(jobs) :]:
                    jobs.append(await self.job_for(each))
                await self.commit(jobs)
                return [job.execution.id for job in jobs]
            except StorageUnavailable as error:
                await on_delay(error)
                await anyio.sleep(RETRY_AFTER_S)

    def _decoded(self, stored: bytes) -> Scopes:
        """At first, a cursor goes on from where n8n left it. Its registration may be for another address."""
        if stored:
            data: Scopes = json_text.decode(stored)
            return data
        return {} if self.trigger.kind == "webhook" else self._exported()

    def _exported(self) -> Scopes:
        exported = self.deployed.workflow.static_data
        return {scope: exported[scope] for scope in ("global", f"node:{self._key.node}") if scope in exported}


async def move_files(outputs: Outputs, files: FileStore) -> None:
    """A trigger makes its files before their execution exists, so until now they are in the items."""
    for item in (item for items in outputs for item in items):
        for name, descriptor in (item.get("binary") or {}).items():
            if isinstance(data := descriptor.get("data"), str) and len(data) > INLINE_BYTES and "id" not in descriptor:
                item["binary"][name] = await files.keep(descriptor, await FileStore().read(descriptor))
