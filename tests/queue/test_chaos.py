import asyncio
import itertools
import random
import signal
from collections import Counter

import pytest

from tests.support.backends import LEASE_S
from tests.support.outside import assert_each_ran_once, parent_and_child, parents_by_number
from tests.support.served_workflows import chain, node
from tests.support.servers import Postgres, Redis
from tests.support.serving import eventually, output_of, serving


async def wreak_havoc(served, postgres, redis, progress):
    chance = random.Random(8)

    async def replace_a_worker():
        await served.workers.pop(chance.randrange(len(served.workers))).kill()
        await served.add_worker()

    async def freeze_a_worker():
        frozen = served.workers[0]
        frozen.signal(signal.SIGSTOP)
        await asyncio.sleep(LEASE_S + 2)
        frozen.signal(signal.SIGCONT)

    async def flush_redis():
        redis.client().flushall()

    async def restart(server):
        await asyncio.to_thread(server.stop)
        await asyncio.to_thread(server.start)

    for fault in (
        replace_a_worker,
        flush_redis,
        freeze_a_worker,
        lambda: restart(postgres),
        replace_a_worker,
        lambda: restart(redis),
        lambda: restart(postgres),
    ):
        await progress()
        await fault()
    await progress()


@pytest.mark.timeout(400)
async def test_through_faults_each_acknowledged_execution_ends_once_and_no_node_repeats(tmp_path, outside):
    workflows = [*parent_and_child(outside, 0.2, errorWorkflow="alarm"), chain("alarm", node("errorTrigger"))]
    numbers, acknowledged = itertools.count(), []

    async def client():
        for number in numbers:
            status, _ = await served.hook("load", {"n": number})
            assert status in (200, 503)
            if status == 200:
                acknowledged.append(number)
            await asyncio.sleep(0.1)

    async def progress():
        target = outside.calls.total() + 30

        async def reached():
            return outside.calls.total() >= target

        await eventually(reached, 60)

    async def nothing_left():
        return postgres.sql("SELECT 1 FROM executions WHERE finished_at IS NULL LIMIT 1") == []

    with Postgres() as postgres, Redis() as redis:
        settings = postgres.variables("postgres") | redis.variables("chaos")
        lease = {"QUEUE_WORKER_LOCK_DURATION": str(LEASE_S * 1000)}
        async with serving(tmp_path, workflows, worker_count=2, **settings, **lease) as served:
            async with asyncio.TaskGroup() as group:
                clients = [group.create_task(client()) for _ in range(4)]
                await wreak_havoc(served, postgres, redis, progress)
                for each in clients:
                    each.cancel()
            await eventually(nothing_left, 90)
            records = await parents_by_number(served)
            alarms = [
                output_of(record, "errorTrigger")[0]["execution"]["id"]
                async for record in served.all_records(workflowId="alarm")
            ]
            for worker in served.workers:
                await served.readiness(worker, 200)

    assert_each_ran_once(records, acknowledged, workflows[0], outside)
    assert sorted(alarms) == sorted(record["id"] for record in records.values() if record["status"] != "success")
    assert Counter(record["status"] for record in records.values())["success"] > len(records) / 2
    log = served.log.read_text()
    assert "leases have ended" in log and "Traceback" not in log, log[-5000:]
