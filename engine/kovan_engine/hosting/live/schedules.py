"""Fires time triggers. Any number of servers may offer a tick: the store takes it once."""

import asyncio
import hashlib
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from kovan_common import log
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.dispatch import Dispatch, Overloaded
from kovan_engine.hosting.executing.jobs import new_job
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.records import Ready
from kovan_engine.hosting.storage.store import Store
from kovan_engine.nodes.triggers.timed import TimedTrigger
from kovan_engine.nodes.triggers.timetable import Rule

# A tick that fell into a restart fires late by at most this much, unless its node says otherwise.
GRACE_S = 60
# Sleep is cut into pieces, so that a clock that is set, or a machine that was suspended, is noticed.
LONGEST_SLEEP_S = 10


@dataclass
class Schedule:
    """One rule of one trigger."""

    deployed: Deployed
    trigger: TimedTrigger
    rule: Rule
    zone: ZoneInfo
    key: str = field(init=False)
    grace_s: int = field(init=False)

    def __post_init__(self) -> None:
        self.grace_s = int(self.trigger.parameters.get("misfireGraceSeconds") or GRACE_S)
        stored = self.deployed.stored
        identity = (stored.tenant, stored.workflow_id, self.trigger.node.name, self.rule.identity, self.zone.key)
        self.key = hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]

    def next_tick(self, last_tick: int | None, since: int, now: int) -> int | None:
        """The latest missed tick that may still fire, or else the next one after `since`, when it went live."""
        parameters = self.trigger.parameters
        if last_tick is None:
            return self.rule.next_tick(since, None, self.zone)
        earliest = now - self.grace_s if parameters.get("misfirePolicy", "skip") == "skip" else last_tick
        tick = self.rule.next_tick(max(last_tick, earliest), last_tick, self.zone)
        # Halving the gap finds the latest without a step for each tick of a long outage.
        low, high = tick, now
        while tick is not None and low is not None and low < high:
            middle = (low + high) // 2
            later = self.rule.next_tick(middle, last_tick, self.zone)
            if later is not None and later <= now:
                tick = low = later
            else:
                high = middle
        return tick


def schedules_of(deployed: Deployed, trigger: TimedTrigger, parameters: Mapping[str, Any], zone: str) -> list[Schedule]:
    rules = trigger.rules(parameters, f"{deployed.stored.workflow_id}:{trigger.node.id or trigger.node.name}")
    return [Schedule(deployed, trigger, rule, ZoneInfo(deployed.workflow.timezone or zone)) for rule in rules]


class Schedules:
    def __init__(self, store: Store, dispatch: Dispatch) -> None:
        self._store = store
        self._dispatch = dispatch
        self._live: dict[str, Schedule] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def replace(self, schedules: Iterable[Schedule]) -> None:
        """A rule that stays keeps its rhythm, and starts the workflow's newest version."""
        self._live = {each.key: each for each in schedules}
        for key in self._tasks.keys() - self._live.keys():
            self._tasks.pop(key).cancel()
        for key in self._live.keys() - self._tasks.keys():
            self._tasks[key] = asyncio.create_task(self._keep(key))

    async def _keep(self, key: str) -> None:
        since = int(time.time())
        while True:
            try:
                last_tick = await self._store.workflows.last_tick(key)
                tick = self._live[key].next_tick(last_tick, max(since, int(time.time()) - GRACE_S), int(time.time()))
                if tick is None:
                    return
                if tick - time.time() > LONGEST_SLEEP_S:
                    await asyncio.sleep(LONGEST_SLEEP_S - 1)
                    continue
                while (early := tick - time.time()) > 0:
                    await asyncio.sleep(early + 0.001)
                await self._fire(self._live[key], tick)
            except (Overloaded, StorageUnavailable) as error:
                log.warning("tick_delayed", message=str(error), workflow=self._live[key].deployed.stored.workflow_id)
                await asyncio.sleep(LONGEST_SLEEP_S)

    async def _fire(self, schedule: Schedule, tick: int) -> None:
        tenant, trigger = schedule.deployed.stored.tenant, schedule.trigger
        self._dispatch.check_room(tenant)
        item = {"json": trigger.item_at(datetime.fromtimestamp(tick, schedule.zone))}
        job = new_job(await self._store.executions.new_id(), schedule.deployed, trigger.node.name, [item], "trigger")
        if await self._store.executions.add(job.submission(), (schedule.key, tick)):
            await self._dispatch.wake([Ready(job.execution.id, tenant)])
