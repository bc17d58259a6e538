"""Fires time triggers. Any number of servers may offer a tick: the store takes it once."""

import hashlib
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import anyio
from anyio.abc import TaskGroup

from kovan_common import log
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.dispatch import Dispatch, Overloaded
from kovan_engine.hosting.executing.jobs import new_job
from kovan_engine.hosting.live.trigger_board import TriggerBoard
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.records import Ready
from kovan_engine.hosting.storage.store import Store
from kovan_engine.nodes.triggers.timed import TimedTrigger
from kovan_engine.nodes.triggers.timetable import Rule, exported_tick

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
    exported_tick: int | None = None  # when it last fired in n8n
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
            return self.rule.next_tick(since, self.exported_tick, self.zone)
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
    own_zone, now = ZoneInfo(deployed.workflow.timezone or zone), int(time.time())
    state = deployed.workflow.static_data.get(f"node:{trigger.node.name}")
    return [
        Schedule(deployed, trigger, rule, own_zone, exported_tick(rule, state, index, now, own_zone))
        for index, rule in enumerate(rules)
    ]


class Schedules:
    def __init__(self, store: Store, dispatch: Dispatch, board: TriggerBoard, tasks: TaskGroup) -> None:
        self._store = store
        self._dispatch = dispatch
        self._board = board
        self._tasks = tasks
        self._live: dict[str, Schedule] = {}
        self._scopes: dict[str, anyio.CancelScope] = {}

    def replace(self, schedules: Iterable[Schedule]) -> None:
        """A rule that stays keeps its rhythm, and starts the workflow's newest version."""
        self._live = {each.key: each for each in schedules}
        for key in self._scopes.keys() - self._live.keys():
            self._scopes.pop(key).cancel()
        for key in self._live.keys() - self._scopes.keys():
            self._scopes[key] = anyio.CancelScope()
            self._tasks.start_soon(self._follow, key, self._scopes[key])

    async def _follow(self, key: str, scope: anyio.CancelScope) -> None:
        since, first = int(time.time()), self._live[key]
        workflow_id = first.deployed.stored.workflow_id
        with scope, self._board.entry(first.deployed, first.trigger.node.name) as entry:
            while not scope.cancel_called:
                try:
                    last_tick, now = await self._store.workflows.last_tick(key), int(time.time())
                    if scope.cancel_called or not (
                        tick := self._live[key].next_tick(last_tick, max(since, now - GRACE_S), now)
                    ):
                        return
                    entry.due_at = 1000 * tick
                    if tick - time.time() > LONGEST_SLEEP_S:
                        entry.recover()
                        await anyio.sleep(LONGEST_SLEEP_S - 1)
                        continue
                    while (early := tick - time.time()) > 0:
                        await anyio.sleep(early + 0.001)
                    if not scope.cancel_called:
                        await self._fire(self._live[key], tick)
                        entry.recover()
                except (Overloaded, StorageUnavailable) as error:
                    log.warning("tick_delayed", message=str(error), workflow=workflow_id)
                    entry.fail(f"A tick is delayed. {error}")
                    await anyio.sleep(LONGEST_SLEEP_S)
                except Exception as error:  # one rule's fault must not stop the server
                    log.internal_error(error, workflow=workflow_id)
                    entry.fail("A tick failed through a fault in kovan. The log has it as internal_error.")
                    await anyio.sleep(LONGEST_SLEEP_S)

    async def _fire(self, schedule: Schedule, tick: int) -> None:
        tenant, trigger = schedule.deployed.stored.tenant, schedule.trigger
        self._dispatch.check_room(tenant)
        item = {"json": trigger.item_at(datetime.fromtimestamp(tick, schedule.zone))}
        job = new_job(await self._store.executions.new_id(), schedule.deployed, trigger.node.name, [item], "trigger")
        if await self._store.executions.add(job.submission(), (schedule.key, tick)):
            await self._dispatch.wake([Ready(job.execution.id, tenant)])
