"""Neither one task nor several together may reach the container's memory limit."""

import psutil
import pytest

from kovan.settings.runner import load_runner_settings
from kovan_common.constants import MIB
from kovan_common.host.container import Container, Memory
from kovan_sandboxes.fork_server.client import Child
from tests.support.runner_fakes import FakeServer, config_for, running
from tests.support.runner_process import RunnerProcess, until


@pytest.mark.parametrize(
    ("container_mib", "variables", "expected"),
    [(512, {}, 256), (1024, {}, 512), (16_384, {}, 1024), (0, {}, 1024), (512, {"KOVAN_MEMORY_MIB": "400"}, 400)],
)
def test_the_default_limit_of_a_task_follows_the_containers(monkeypatch, container_mib, variables, expected):
    monkeypatch.setattr(Container, "memory", lambda _: Memory(0, container_mib * MIB, ""))
    (tenant,) = load_runner_settings(environment=variables).config.tenants.values()
    assert tenant.policy.memory_mib == expected


async def test_in_a_filling_container_the_largest_task_ends_and_the_others_wait_for_its_memory(n8n, monkeypatch):
    server, sizes, used_mib = FakeServer(), {}, 100
    monkeypatch.setattr(Container, "memory", lambda _: Memory(used_mib * MIB, 512 * MIB, "the container's limit"))
    monkeypatch.setattr(Child, "footprint", lambda child: sizes.get(child.pid, 0) * MIB)
    monkeypatch.setattr("kovan_runner.tasks.supervisor._RECLAIM_S", 2)
    async with running(config_for({"acme": n8n}), server):
        tasks, sandboxes = [], []
        for size in (150, 20):
            tasks.append(await n8n.submit("python", ""))
            sandboxes.append(await server.next_started())
            sizes[sandboxes[-1].process.pid] = size
        bystander = psutil.Process(sandboxes[1].process.pid)
        used_mib = 420
        assert "memory limit of 512 MiB" in (await tasks[0]).message
        await until(lambda: bystander.status() == psutil.STATUS_STOPPED)
        used_mib = 270
        await until(lambda: bystander.status() != psutil.STATUS_STOPPED)
        sandboxes[1].done()
        assert (await tasks[1]).result == []


async def test_a_javascript_tasks_limit_holds_for_guest_and_host_together(n8n):
    in_guest = "globalThis.held = new Uint8Array(100e6).fill(1);"
    in_host = "require('crypto').scryptSync('a', 'b', 8, { N: 2 ** 17, r: 6, p: 1, maxmem: 2 ** 30 });"  # 96 MiB
    async with RunnerProcess(n8n, "javascript", KOVAN_MEMORY_MIB=128):
        for code in (in_guest, in_host):
            assert (await n8n.run("javascript", f"{code} return []")).result == []
        assert "memory limit of 128 MiB" in (await n8n.run("javascript", f"{in_guest} {in_host} return []")).message
        assert (await n8n.run("javascript", f"{in_guest} return []")).result == []


async def test_input_that_a_used_worker_has_no_room_for_names_the_memory_limit(n8n):
    async with RunnerProcess(n8n, "javascript", KOVAN_MEMORY_MIB=16):
        assert (await n8n.run("javascript", "return []")).result == []
        outcome = await n8n.run("javascript", "return $input.all()", [{"json": {"text": "x" * 60_000_000}}])
        assert "memory limit of 16 MiB" in outcome.message
