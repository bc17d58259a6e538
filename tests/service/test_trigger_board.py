"""A schedule says on the board when it is due, and while it fails."""

from types import SimpleNamespace

import anyio

from kovan.stores import open_store
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.dispatch import Overloaded
from kovan_engine.hosting.live import schedules
from kovan_engine.hosting.live.trigger_board import TriggerBoard
from kovan_engine.workflow import Workflow
from tests.support.served_workflows import chain, node
from tests.support.serving import eventually, migrated_home


async def test_a_schedule_that_cannot_fire_says_why_until_it_can(tmp_path, monkeypatch):
    monkeypatch.setattr(schedules, "LONGEST_SLEEP_S", 1.01)
    each_second = node("scheduleTrigger", "tick", rule={"interval": [{"field": "seconds", "secondsInterval": 1}]})
    deployed = Deployed.of("default", "w", Workflow.parse(chain("w", each_second)))
    trigger, board, is_full = deployed.workflow.types["tick"], TriggerBoard(), True

    def check_room(tenant):
        if is_full:
            raise Overloaded("The backlog is full.")

    async def wake(ready):
        pass

    async def shows(problem):
        return [entry for entry in board.entries(deployed, "tick") if entry.problem == problem]

    async def is_off():
        return not board.entries(deployed, "tick")

    async with open_store(migrated_home(tmp_path), None) as store, anyio.create_task_group() as tasks:
        running = schedules.Schedules(store, SimpleNamespace(check_room=check_room, wake=wake), board, tasks)
        running.replace(schedules.schedules_of(deployed, trigger, trigger.parameters, "UTC"))
        [entry] = await eventually(lambda: shows("A tick is delayed. The backlog is full."))
        assert entry.failing_since and entry.due_at
        is_full = False
        await eventually(lambda: shows(None))
        running.replace([])
        await eventually(is_off)
