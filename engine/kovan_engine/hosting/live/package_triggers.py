"""Runs the triggers of integration packages, each once however many servers there are.

The server that holds the lease in the store, the *leader*, polls, listens and tells vendors of webhooks, by the
workflows in its own folder. Every server answers those webhooks' calls, and shows the health that the leader stores.
"""

import hashlib
import math
import secrets
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from zoneinfo import ZoneInfo

import anyio
from anyio.abc import TaskGroup, TaskStatus

from kovan_common import json_text, log
from kovan_common.background import background_tasks
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.dispatch import Dispatch
from kovan_engine.hosting.live.trigger_board import TriggerBoard, TriggerEntry
from kovan_engine.hosting.live.trigger_drivers import Term, TriggerDriver, WantedTrigger
from kovan_engine.hosting.processes.supervisor import Supervisor
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.executions import LARGEST_ID
from kovan_engine.hosting.storage.records import now_ms
from kovan_engine.hosting.storage.triggers import StoredTrigger, TriggerKey
from kovan_engine.integrations.package_trigger import PackageTrigger
from kovan_engine.nodes.triggers.timetable import Rule

LEASE_S = 10


def wanted_trigger(
    deployed: Deployed, trigger: PackageTrigger, urls: dict[str, str], rules: list[Rule], zone: str
) -> WantedTrigger:
    node = trigger.node
    described = json_text.encode([node.type, node.type_version, node.id, node.parameters, node.credentials, urls])
    return WantedTrigger(deployed, trigger, hashlib.sha256(described).hexdigest(), urls, rules, ZoneInfo(zone))


class PackageTriggers:
    def __init__(self, core: Core, supervisor: Supervisor, dispatch: Dispatch, board: TriggerBoard) -> None:
        self._core = core
        self._supervisor = supervisor
        self._dispatch = dispatch
        self._board = board
        self._store = core.store.triggers
        self._is_alone = core.callers.server is None  # outside queue mode, a store admits no second server
        self._wanted: dict[TriggerKey, tuple[str, WantedTrigger]] = {}  # with its file
        self._refused_files: Collection[str] = ()
        self._has_registrations = True  # until the store says otherwise
        self._entries: dict[TriggerKey, TriggerEntry] = {}
        self._shown = ExitStack()
        self._drivers: dict[TriggerKey, TriggerDriver] = {}
        self._holder = secrets.token_hex(16)
        self._leading: TaskGroup | None = None  # its deadline is the end of the lease
        self._activation = "init"

    def replace(self, wanted: Iterable[tuple[str, WantedTrigger]], refused_files: Collection[str]) -> None:
        self._wanted, self._refused_files = {each.key: (file, each) for file, each in wanted}, refused_files
        earlier = self._entries
        self._shown.close()
        self._entries = {
            key: self._shown.enter_context(self._board.entry(each.deployed, key.node, earlier.get(key)))
            for key, (_, each) in self._wanted.items()
        }

    async def look_after(self, tasks: TaskGroup) -> None:
        """Call this every second or so. The drivers run in `tasks`."""
        if not (self._wanted or self._has_registrations or self._leading):
            self._activation = "activate"
            return
        stored = await self._store.all()
        self._has_registrations = any(each.registration for each in stored.values())
        self._show(stored)
        if not (self._wanted or self._has_registrations or self._drivers):
            await self.stop(0)
        elif await self._lead(tasks):
            self._steer(stored)
            self._activation = "activate"
        else:
            self._activation = "leadershipChange"

    async def stop(self, within_s: float) -> None:
        """Close the triggers, and let another server take over at once."""
        if not (leading := self._leading):
            return
        for driver in self._drivers.values():
            driver.stop()
        with anyio.move_on_after(within_s):
            while self._drivers:
                await anyio.sleep(0.01)
        leading.cancel_scope.cancel()
        with anyio.move_on_after(1), suppress(StorageUnavailable):
            await self._store.release_lease(self._holder)

    def _show(self, stored: Mapping[TriggerKey, StoredTrigger]) -> None:
        for key, entry in self._entries.items():
            _, entry.due_at, entry.problem, entry.failing_since = stored.get(key, (None, None, None, None))

    async def _lead(self, tasks: TaskGroup) -> bool:
        """Take or extend the lease."""
        if self._is_alone and self._leading:
            return True
        now, ends_at = now_ms(), math.inf if self._is_alone else anyio.current_time() + LEASE_S
        ended_before = LARGEST_ID if self._is_alone else now
        has_it = await self._store.take_lease(self._holder, now + 1000 * LEASE_S, ended_before=ended_before)
        if has_it and not self._leading:
            await tasks.start(self._hold_term)
        if self._leading:
            self._leading.cancel_scope.deadline = ends_at if has_it else -math.inf
        return has_it and self._leading is not None

    async def _hold_term(self, *, task_status: TaskStatus[None]) -> None:
        log.info("triggers_taken_over")
        try:
            async with background_tasks() as self._leading:
                task_status.started()
                await anyio.sleep_forever()
        finally:
            self._leading, self._drivers = None, {}

    def _steer(self, stored: Mapping[TriggerKey, StoredTrigger]) -> None:
        # A file that cannot be read when the server starts has not been removed, so its webhooks stay.
        live = {key[:2] for key in self._wanted}
        outdated = (
            key
            for key, each in stored.items()
            if each.registration and (key[:2] in live or each.registration.file not in self._refused_files)
        )
        for key in dict.fromkeys([*self._drivers, *outdated, *self._wanted]):
            file, wanted = self._wanted.get(key, ("", None))
            (self._drivers.get(key) or self._start_driver(key)).want(wanted, file)

    def _start_driver(self, key: TriggerKey) -> TriggerDriver:
        async def drive() -> None:
            await driver.drive()
            del self._drivers[key]

        assert self._leading
        term = Term(self._core, self._supervisor, self._dispatch, self._holder, self._check_again)
        driver = self._drivers[key] = TriggerDriver(key, term, self._activation)
        self._leading.start_soon(drive)
        return driver

    def _check_again(self, removed: TriggerKey, node_type: str) -> None:
        """Some vendors keep one webhook for an account, so a removal may have taken another node's with it."""
        for key, driver in self._drivers.items():
            is_sibling = key.tenant == removed.tenant and key != removed
            if is_sibling and driver.wanted and driver.wanted.trigger.node.type == node_type:
                driver.check_again()
