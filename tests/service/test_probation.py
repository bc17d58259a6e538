"""Only an execution that takes its process down is given up. Here a process is a task that has the store open."""

import asyncio
from contextlib import suppress

import anyio
import pytest

from kovan.stores import open_store
from kovan_common.tasks.requester import TaskResult
from kovan_engine.hosting.executing import probation
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.dispatch import StoreOnly
from kovan_engine.hosting.executing.executor import Executor
from kovan_engine.hosting.executing.jobs import new_job
from kovan_engine.hosting.executing.meter import CpuMeter, current_meter
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.executions import LARGEST_ID
from kovan_engine.hosting.storage.records import ExecutionFilter
from kovan_engine.node.services import Services
from kovan_engine.workflow import Workflow
from tests.support.backends import BACKENDS, address_in
from tests.support.served_workflows import chain, node
from tests.support.serving import migrated_home


class Unheard(StoreOnly):
    def run_at_once(self, execution_id):
        raise AssertionError("nothing here uses static data")


async def run_unmetered(executor, execution_id):
    current_meter.set(CpuMeter())
    await executor.run_stored(execution_id)


class Host:
    """Its Code node kills the process for the item `fatal`, and for others takes longer than that."""

    def __init__(self, home, address):
        self.home, self.address = migrated_home(home), address
        self.process = None

    async def run(self, request, host):
        if b"fatal" in request.input:
            self.process.cancel()
        await asyncio.sleep(0.05)
        return TaskResult([{"json": {}}])

    async def add(self, *names):
        async with open_store(self.home, self.address) as store:
            export = chain("w", node("manualTrigger"), node("code", jsCode="return items;"))
            deployed = Deployed.of("default", "w", Workflow.parse(export))
            await store.workflows.add_version(deployed.stored)
            for number, name in enumerate(names, 1):
                job = new_job(number, deployed, "manualTrigger", [{"json": {"name": name}}], "api")
                await store.executions.add(job.submission())

    async def live(self, until):
        """The executions, oldest first, once `until` holds for them all. None if the process was killed."""
        # The kill may close a connection under a query, before its cancellation arrives.
        with anyio.CancelScope() as self.process, suppress(StorageUnavailable):
            async with open_store(self.home, self.address) as store:
                await store.executions.release_expired(LARGEST_ID)
                executor = Executor(Core(store, lambda _: Services(requester=self)), Unheard(store.executions))
                for ready in await store.executions.ready(0, 9):
                    store.tasks.start_soon(run_unmetered, executor, ready.id)
                while not all(map(until, found := await store.executions.search(ExecutionFilter()))):
                    await asyncio.sleep(0.005)
                return found[::-1]
        return None


@pytest.fixture(params=["sqlite", "postgres"])
def host(request, tmp_path):
    return Host(tmp_path, address_in(BACKENDS[request.param]()))


async def test_those_that_die_beside_the_culprit_go_on(host, monkeypatch):
    monkeypatch.setattr(probation, "FIRST_DELAY_S", 0.002)
    await host.add("innocent", "fatal", "innocent")
    deaths = 0
    while not (ended := await host.live(until=lambda each: each.finished)):
        deaths += 1
        assert deaths < 15
    assert [each.status for each in ended] == ["success", "crashed", "success"]
    assert "too much memory" in ended[1].error


async def test_kills_from_outside_are_held_against_nobody(host, monkeypatch):
    async def never_answer(request, _):
        await asyncio.Future()

    await host.add("innocent", "innocent")
    with monkeypatch.context() as patch:
        patch.setattr(host, "run", never_answer)
        for _ in range(15):
            await host.live(until=lambda each: each.status != "new")
    assert [each.status for each in await host.live(until=lambda each: each.finished)] == ["success"] * 2
