"""What a server does for its store between requests: it watches its health, and keeps room in it."""

import sqlite3
import time
from collections.abc import Mapping
from dataclasses import dataclass

from anyio import to_thread

from kovan_common import log
from kovan_common.constants import MIB
from kovan_engine.hosting.storage.database import StorageUnavailable, statement
from kovan_engine.hosting.storage.quotas import PRUNE_ABOVE, Quota
from kovan_engine.hosting.storage.records import now_ms
from kovan_engine.hosting.storage.retention import Retention, prune, prune_by_size
from kovan_engine.hosting.storage.store import Store

PROBE_EVERY_S = 3
DISK_FULL, DAMAGED, UNAVAILABLE = "disk full", "store damaged", "store unavailable"
_REFUSALS = {
    DISK_FULL: "The disk is nearly full: less is free than KOVAN_DISK_RESERVE_MIB.",
    DAMAGED: "The store's file is damaged or gone. Restore it from a backup.",
}


@dataclass(frozen=True)
class StoragePolicy:
    quotas: Mapping[str, Quota]
    retention: Retention
    # New work is refused early, so that what was acknowledged has room to finish.
    disk_reserve_bytes: int


class Upkeep:
    """After `start`, call `watch` and `make_room` about every second, and `prune` now and then."""

    def __init__(self, store: Store, policy: StoragePolicy) -> None:
        self._store = store
        self._policy = policy
        self._probe_at = 0.0
        self.problem: str | None = None  # in the few words of a readiness probe

    async def start(self) -> None:
        free_bytes = None
        if file := self._store.sqlite_file:
            await to_thread.run_sync(file.make_shrinkable)
            free_bytes = await to_thread.run_sync(file.free_bytes) - self._policy.disk_reserve_bytes
        await self._store.quotas.publish(self._policy.quotas, free_bytes)
        for tenant in self._policy.quotas:
            usage = self._store.quotas.latest[tenant]
            log.info("quota", tenant=tenant, stored_mib=usage.most_bytes // MIB, used_mib=usage.stored_bytes // MIB)
        await self.watch()

    async def watch(self) -> None:
        problem, detail = await to_thread.run_sync(self._problem_of_file) if self._store.sqlite_file else None, ""
        try:
            await self._store.quotas.refresh()
            # Only a write that changes a row shows that the store takes writes.
            if self.problem or time.monotonic() > self._probe_at:
                await self._store.database.write(statement("probe", {"now": now_ms()}))
                self._probe_at = time.monotonic() + PROBE_EVERY_S
        except Exception as error:
            problem, detail = problem or UNAVAILABLE, str(error)
        self._store.quotas.refusal_for_all = refusal = _REFUSALS.get(problem or "")
        if problem and problem != self.problem:
            log.error(problem.replace(" ", "_"), message=refusal or detail)
        elif self.problem and not problem:
            log.info("store_recovered")
        self.problem = problem

    async def make_room(self) -> None:
        store = self._store
        for usage in list(store.quotas.latest.values()) if self._policy.retention.by_size else ():
            if usage.why_full(PRUNE_ABOVE) and (deleted := await prune_by_size(store, usage.tenant)):
                log.info("executions_pruned", count=deleted, tenant=usage.tenant, setting="KOVAN_STORED_MIB")
                await store.quotas.refresh()
        if store.sqlite_file and self.problem != DAMAGED:
            try:
                await to_thread.run_sync(store.sqlite_file.give_back_space)
            except (sqlite3.Error, OSError) as error:
                raise StorageUnavailable(str(error)) from None

    async def prune(self) -> None:
        if deleted := await prune(self._store, self._policy.retention, now_ms()):
            log.info("executions_pruned", count=deleted)

    def _problem_of_file(self) -> str | None:
        file = self._store.sqlite_file
        assert file
        try:
            if file.is_damaged():
                return DAMAGED
            return DISK_FULL if file.free_bytes() < self._policy.disk_reserve_bytes else None
        except (sqlite3.OperationalError, OSError):
            return None  # the probe will tell whether it matters
        except sqlite3.DatabaseError:
            return DAMAGED
