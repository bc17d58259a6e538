"""Leases, fences and the life of a worker."""

import asyncio
import io
import json
import random
import signal
from types import SimpleNamespace

from kovan.stores import open_store
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.jobs import new_job
from kovan_engine.hosting.queue.leases import LeaseRenewer
from kovan_engine.hosting.storage.records import now_ms
from kovan_engine.workflow import Workflow
from tests.support.backends import LEASE_S, address_in, new_database, new_queue, shared_postgres
from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.servers import Redis
from tests.support.serving import FINAL, TOKEN, eventually, output_of, serving

ALARM = chain("alarm", node("errorTrigger"))


async def metrics(served, port):
    headers = {"authorization": f"Bearer {TOKEN}"}
    text = (await served.request("GET", f"http://127.0.0.1:{port}/metrics", headers=headers))[1].decode()
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")}


async def test_a_node_that_computes_for_longer_than_the_lease_keeps_it(tmp_path, queue):
    spin = node(
        "code", jsCode=f"const end = Date.now() + {(LEASE_S + 2) * 1000}; while (Date.now() < end); return {{}};"
    )
    async with serving(tmp_path, [chain("long", webhook("long"), spin)], **queue) as served:
        assert await served.hook("long") == (200, {})
        async with open_store(served.home, address_in(queue)) as store:
            [listed] = await served.executions()
            assert (await store.executions.get(int(listed["id"])))[0].fencing_token == 2  # stored, and claimed once
        finished = 'kovan_executions_finished_total{status="success",tenant="default"}'
        assert (await metrics(served, served.workers[0].port))[finished] == 1


async def test_a_lease_is_renewed_while_the_event_loop_is_busy(tmp_path):
    address = address_in(new_database())
    async with open_store(tmp_path, address) as store:
        export = chain("sleeps", node("manualTrigger"), node("wait", amount=60))
        deployed = Deployed.of("default", "sleeps", Workflow.parse(export))
        await store.executions.add(new_job(1, deployed, "manualTrigger", None, "api").submission())
        execution, _ = await store.executions.claim(1, now_ms() + 60_000)
        lost = asyncio.Queue()
        supervisor = SimpleNamespace(leased=lambda: [execution], let_go=lambda _, ids: lost.put_nowait(ids))
        renewer, started = LeaseRenewer(supervisor, address, 60_000), now_ms()
        renewer.start()

        def is_renewed():
            query = f"SELECT 1 FROM executions WHERE lease_until > {started + 60_500}"
            return shared_postgres().sql(query, database=address.database)

        while not is_renewed():  # it never awaits, so the event loop stands still
            assert now_ms() < started + 30_000
            sum(range(5_000_000))
        assert await store.executions.release_expired(started + 60_500) == []
        await store.executions.cancel(1)
        assert await asyncio.wait_for(lost.get(), 30) == [1]  # the next renewal finds it gone
        await renewer.stop()


async def test_a_frozen_worker_loses_its_lease_and_can_no_longer_write(tmp_path, queue, outside):
    steps = [outside.request("before", "before"), node("wait", amount=3), outside.request("after", "after")]
    workflows = [chain("run", webhook("run"), *steps, errorWorkflow="alarm"), ALARM]
    async with serving(tmp_path, workflows, **queue) as served:
        caller = asyncio.create_task(served.hook("run"))

        async def at_the_wait():
            return [each for each in await served.executions() if each["lastNode"] == "wait"]

        await eventually(at_the_wait)
        [frozen] = served.workers
        frozen.signal(signal.SIGSTOP)
        await served.add_worker()
        assert await caller == (200, {"path": "after"})
        record = await served.reaches("run", "success")
        frozen.signal(signal.SIGCONT)
        frozen.process.terminate()
        assert await frozen.process.wait() == 0
        assert await served.reaches("run", *FINAL) == record
        assert outside.calls == {"before": 1, "after": 1}
        assert await served.executions(workflowId="alarm") == []


async def test_a_stopping_worker_finishes_what_it_can_and_hands_the_rest_over_at_once(tmp_path, queue, outside):
    workflows = [
        chain("quick", webhook("quick"), outside.request("effect", "held")),
        chain("slow", webhook("slow"), outside.request("effect", "once"), node("wait", amount=4), assign(a=1)),
    ]
    queue |= {"QUEUE_WORKER_LOCK_DURATION": "600000", "N8N_GRACEFUL_SHUTDOWN_TIMEOUT": "2"}
    async with serving(tmp_path, workflows, **queue) as served:
        callers = asyncio.gather(served.hook("quick"), served.hook("slow"))
        await asyncio.gather(outside.has("held"), outside.has("once"))
        [stopping] = served.workers
        stopping.process.terminate()
        await served.readiness(stopping, 503)
        outside.gate.set()
        await served.add_worker()
        assert await stopping.process.wait() == 0
        assert await asyncio.wait_for(callers, 60) == [(200, {"path": "held"}), (200, {"a": 1})]
        assert outside.calls == {"held": 1, "once": 1}


async def test_without_redis_a_worker_is_not_ready_and_queued_work_is_rebuilt_from_postgresql(tmp_path):
    workflows = [chain("later", webhook("later", "onReceived"), assign(n="={{ $json.body.n }}"))]
    with Redis() as redis:
        async with serving(tmp_path, workflows, worker_count=0, KOVAN_BACKLOG="40", **new_queue(redis)) as served:

            async def accepted(name):
                return (await served.hook("later", {"n": name}))[0] == 200

            for _ in range(40):
                await eventually(lambda: accepted("before the flush"))
            status, refusal = await served.hook("later")
            assert status == 503 and "KOVAN_BACKLOG" in refusal["message"]
            found = await metrics(served, served.port)
            assert found['kovan_executions{status="new",tenant="default"}'] == found["kovan_queue_depth"] == 40
            assert found['kovan_backlog_oldest_seconds{tenant="default"}'] > 0

            async def all_done(count):
                return len(await served.executions(status="success")) == count

            redis.stop()
            await asyncio.to_thread(redis.start)
            worker = await served.add_worker()
            await eventually(lambda: all_done(40))

            redis.stop()
            await served.readiness(worker, 503)
            await eventually(lambda: accepted("without Redis"))
            await asyncio.to_thread(redis.start)
            await served.readiness(worker, 200)
            await eventually(lambda: all_done(41))
            assert output_of(await served.reaches("later", "success"), "set") == [{"n": "without Redis"}]


async def test_a_worker_uses_its_own_credentials_and_sends_large_files_back(tmp_path, queue, outside):
    key = {"name": "key", "type": "httpQueryAuth", "data": {"name": "key", "value": "sesame"}}
    request = outside.request("call", "guarded") | {"credentials": {"httpQueryAuth": {"id": "1", "name": "key"}}}
    request["parameters"] |= {"authentication": "genericCredentialType", "genericAuthType": "httpQueryAuth"}
    workflows = [
        chain("call", webhook("call"), request),
        chain("echo", webhook("echo", responseData="firstEntryBinary")),
    ]
    async with serving(tmp_path, workflows, worker_count=0, **queue) as served:
        await served.add_worker(KOVAN_CREDENTIALS=json.dumps(key))
        assert await served.hook("call") == (200, {"path": "guarded"})
        assert outside.queries == [{"key": "sesame"}]
        assert "sesame" not in str(await served.reaches("call", "success")) + served.log.read_text()
        content = random.Random(1).randbytes(40 * 2**20)
        assert await served.request("POST", "/webhook/echo", data=io.BytesIO(content)) == (200, content)


async def test_one_tenants_backlog_does_not_hold_up_another_and_parents_do_not_starve_children(tmp_path, queue):
    (config := tmp_path / "kovan.toml").write_text("[tenants.acme]\n")
    (tmp_path / "workflows/acme").mkdir(parents=True)
    (tmp_path / "workflows/acme/slow.json").write_text(
        json.dumps(chain("slow", webhook("slow", "onReceived"), node("wait", amount=60)))
    )
    start = node("executeWorkflowTrigger", "start", 1.1, inputSource="passthrough")
    detached = {"options": {"waitForSubWorkflow": False}}
    workflows = [
        chain("parent", webhook("parent"), node("executeWorkflow", workflowId={"value": "child"})),
        chain("child", start, node("executeWorkflow", workflowId={"value": "loose"}, **detached), assign(a=1)),
        chain("loose", start),
    ]
    own = {"KOVAN_CONFIG": str(config), "N8N_CONCURRENCY_PRODUCTION_LIMIT": "2"}
    async with serving(tmp_path, workflows, **queue, **own) as served:
        await asyncio.gather(*(served.hook("acme/slow") for _ in range(100)))
        assert await asyncio.gather(*(served.hook("parent") for _ in range(20))) == [(200, {"a": 1})] * 20

        async def loose_ones_ran():
            return len(await served.executions(workflowId="loose", status="success")) == 20

        await eventually(loose_ones_ran)
        assert [len(await served.executions(tenant="acme", status=each)) for each in ("running", "new")] == [2, 98]
