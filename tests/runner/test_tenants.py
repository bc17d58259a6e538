"""One runner for several n8n instances, and for the tenants of kovan's own broker."""

import asyncio
import os
import signal
import sys

import psutil

from kovan.embedded import Embedded
from kovan_common.host.container import Container
from kovan_common.tasks.errors import LimitExceeded
from kovan_common.tasks.requester import TaskRequest
from kovan_runner.config import Tenant
from kovan_runner.tenants import Tenants
from tests.support.runner_fakes import FakeServer, config_for, running
from tests.support.runner_process import RunnerProcess, until, write_tenants

LOOP = "console.log(1); while (true);"
ZONE = "return [{ json: { zone: $now.zoneName } }]"


def cpu_s(process):
    return sum(process.cpu_times()[:2])


async def start_loop(broker, runner, known):
    """Start an endless loop, and find the process that runs it."""
    task = await broker.submit("javascript", LOOP)
    await until(lambda: task.calls)
    return (await until(lambda: [each for each in runner.sandboxes() if each not in known and cpu_s(each) > 0.1]))[0]


async def test_each_tenant_has_its_own_limits_and_policy(n8n, other_n8n, tmp_path):
    tables = {"acme": 'timeout_s = 2\ntimezone = "Asia/Tokyo"\nhelpers = ["binaryToString"]\nslots = 3'}
    config = write_tenants(tmp_path / "kovan.toml", {"acme": n8n, "globex": other_n8n}, tables)
    call = "await helpers.httpRequest({ url: 'http://example.test/' }); return []"
    async with RunnerProcess(None, "--config", config, "javascript"):
        assert "tenants.acme.timeout_s" in (await n8n.run("javascript", LOOP)).message
        assert (await n8n.run("javascript", ZONE)).json == {"zone": "Asia/Tokyo"}
        assert (await other_n8n.run("javascript", ZONE)).json == {"zone": "America/New_York"}
        assert "tenants.acme.helpers" in (await n8n.run("javascript", call)).message
        assert (await other_n8n.run("javascript", call)).result == []
        await until(lambda: (n8n.offers["javascript"].qsize(), other_n8n.offers["javascript"].qsize()) == (3, 10))


async def test_a_dedicated_runner_connects_for_its_tenants_only(n8n, other_n8n, tmp_path):
    config = write_tenants(tmp_path / "kovan.toml", {"acme": n8n, "globex": other_n8n})
    async with RunnerProcess(None, "--config", config, "--tenants", "globex", "python"):
        assert (await other_n8n.run("python", "return _items")).json == {"n": 1}
    assert n8n.grant_requests == 0


async def test_a_reload_fails_no_task_and_a_bad_file_changes_nothing(n8n, other_n8n, tmp_path):
    release = asyncio.Event()

    async def answer_later(name, params):
        await release.wait()
        return "success", {"ok": True}

    n8n.answer_call = answer_later
    config = write_tenants(tmp_path / "kovan.toml", {"acme": n8n})
    async with RunnerProcess(None, "--config", config, "javascript") as runner:

        async def reload(event, count=1):
            runner.process.send_signal(signal.SIGHUP)
            return await runner.event(event, count)

        waiting = await n8n.submit("javascript", "return [{ json: await helpers.binaryToString() }]")
        write_tenants(config, {"acme": n8n}, {"acme": "slots = -1"})
        assert "tenants.acme.slots" in (await reload("reload_refused"))["reason"]
        assert (await n8n.run("javascript", ZONE)).json == {"zone": "America/New_York"}

        write_tenants(config, {"acme": n8n}, {"acme": 'timezone = "Europe/Oslo"'})
        await reload("reloaded")
        assert (await n8n.run("javascript", ZONE)).json == {"zone": "Europe/Oslo"}
        assert n8n.grant_requests == 1

        write_tenants(config, {"globex": other_n8n})
        await reload("reloaded", 2)
        assert (await other_n8n.run("javascript", "return $input.all()")).json == {"n": 1}
        assert (await (await n8n.submit("javascript", "return []"))).error["rejected"]
        release.set()
        assert (await waiting).json == {"ok": True}
        await until(lambda: not n8n.connections)
        assert (await other_n8n.run("javascript", "return []")).result == []
        assert other_n8n.grant_requests == 1  # the old connection's end left the new one alone


async def test_a_long_task_is_demoted_when_another_comes_and_its_worker_retired(n8n):
    async with RunnerProcess(n8n, "javascript") as runner:
        worker = await start_loop(n8n, runner, [])
        assert os.sched_getscheduler(worker.pid) == os.SCHED_OTHER
        while os.sched_getscheduler(worker.pid) != os.SCHED_IDLE:
            assert (await n8n.run("javascript", "return []")).result == []
        others = [each for each in runner.sandboxes() if each != worker]
        assert {os.sched_getscheduler(each.pid) for each in others} == {os.SCHED_OTHER}


async def test_a_tenant_that_is_ahead_is_paused_for_another(n8n, other_n8n, tmp_path):
    config = write_tenants(tmp_path / "kovan.toml", {"acme": n8n, "globex": other_n8n}, head="[limits]\nslots = 500")
    async with RunnerProcess(None, "--config", config, "javascript") as runner:
        for _ in os.sched_getaffinity(0):
            await n8n.submit("javascript", LOOP)
        await other_n8n.submit("javascript", LOOP)

        def paused():
            return [each for each in runner.sandboxes() if each.status() == psutil.STATUS_STOPPED]

        await until(paused)
        await other_n8n.stop()
        await until(lambda: not paused())


async def test_under_a_cpu_quota_long_tasks_take_turns(n8n, monkeypatch):
    monkeypatch.setattr(Container, "cpu_quota", lambda _: 1.5)
    server = FakeServer([sys.executable, "-Sc", "while True: pass"])
    async with running(config_for({"acme": n8n}), server):
        processes = []
        for _ in range(2):
            await n8n.submit("python", "")
            processes.append(psutil.Process((await server.next_started()).process.pid))
        for turn in ([True, False], [False, True]):
            await until(lambda turn=turn: [each.status() == psutil.STATUS_STOPPED for each in processes] == turn)


async def test_more_long_tasks_than_cores_take_turns(n8n, monkeypatch):
    monkeypatch.setattr(Container, "cores", lambda _: 1)
    server = FakeServer([sys.executable, "-Sc", "while True: pass"])
    async with running(config_for({"acme": n8n}), server):
        processes = []
        for _ in range(2):
            await n8n.submit("python", "")
            processes.append(psutil.Process((await server.next_started()).process.pid))

        def paused():
            return [each for each in processes if each.status() == psutil.STATUS_STOPPED]

        first = await until(paused)
        await until(lambda: len(now := paused()) == 1 and now != first)


async def test_endless_loops_in_every_slot_of_the_runner_lock_no_tenant_out(n8n, other_n8n, tmp_path):
    config = write_tenants(tmp_path / "kovan.toml", {"acme": n8n, "globex": other_n8n}, head="[runner]\nslots = 2")
    async with RunnerProcess(None, "--config", config, "javascript", KOVAN_PAGE_TOKEN="right") as runner:
        loops = [await n8n.submit("javascript", LOOP) for _ in range(4)]
        await until(lambda: sum(bool(loop.calls) for loop in loops) == 2)
        assert (await other_n8n.run("javascript", "return $input.all()")).json == {"n": 1}
        metrics = (await runner.get("/metrics", headers={"Authorization": "Bearer right"}))[1]
    assert 'kovan_tasks_running{tenant="acme"} 2.0' in metrics
    assert 'kovan_tasks_waiting{tenant="acme"} 2.0' in metrics


async def test_a_100_mb_payload_delays_no_ping_and_no_other_tenants_claim(n8n, other_n8n, tmp_path):
    config = write_tenants(tmp_path / "kovan.toml", {"acme": n8n, "globex": other_n8n})
    items = [{"json": {"text": "x" * 100_000_000}}]
    async with RunnerProcess(None, "--config", config, "python") as runner:
        process = psutil.Process(runner.process.pid)
        await other_n8n.run("python", "return []")
        large = await n8n.submit("python", "return _items", items)
        while not large.outcome.done():
            before = cpu_s(process)
            await other_n8n.connections[0].ping()
            await other_n8n.pongs.get()
            small = await other_n8n.submit("python", "return []")
            assert cpu_s(process) - before < 2  # n8n's window, in the runner's own time: a busy host adds none
            await small
            await asyncio.sleep(0.05)
        assert (await large).result == items


async def test_tenants_of_kovans_own_broker_get_their_limits(tmp_path):
    (config := tmp_path / "kovan.toml").write_text("[tenants.acme]\ntimeout_s = 0.2\n[tenants.globex]\n")

    def sleep(seconds):
        settings = {"code": f"import time\ntime.sleep({seconds})\nreturn []", "nodeMode": "runOnceForAllItems"}
        return TaskRequest("python", settings, b"[]", b"{}")

    hosted = Embedded(["python"], {"KOVAN_CONFIG": str(config)}, tenants=["acme", "globex"])
    async with hosted:
        runs = [hosted.requester(name).run(sleep(seconds), None) for name, seconds in (("acme", 30), ("globex", 0.5))]
        strict, lenient = await asyncio.gather(*runs, return_exceptions=True)
    assert isinstance(strict, LimitExceeded)
    assert "tenants.acme.timeout_s" in strict.message
    assert lenient.result == []
    assert lenient.usage.duration_s >= 0.5


def test_a_reload_keeps_the_books_of_a_tenant_that_only_the_broker_names():
    tenants = Tenants(memory_limit=0)
    tenants.configure({"default": Tenant(slots=1)}, keep_adopted=True)
    adopted = tenants.find("acme", adopt=True)
    tenants.configure({"default": Tenant(slots=2)}, keep_adopted=True)
    assert tenants.find("acme") is adopted
    assert (adopted.config.name, adopted.config.slots) == ("acme", 2)
