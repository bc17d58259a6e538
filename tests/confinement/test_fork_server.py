import asyncio
import json
import os
import select
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from kovan_sandboxes.doctor.checks import exchange, quick_check, receive
from kovan_sandboxes.fork_server import launch
from kovan_sandboxes.fork_server.client import THREAD_CHARGE, ForkServer, ForkServerError
from kovan_sandboxes.protocol import frames
from tests.support.hosts import GUARD_OFF, NO_LANDLOCK, NO_SECCOMP, started
from tests.support.python_tasks import run_python

_RUNNER_WITH_A_BUSY_CHILD = """
import asyncio, json
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.doctor.checks import exchange
from kovan_sandboxes.fork_server.client import ForkServer
async def main():
    server = await ForkServer.start("python")
    child = await server.fork()
    settings = {"code": "print()\\nwhile True: pass", "nodeMode": "runOnceForAllItems", "items": []}
    await exchange(child, frames.Task(json.dumps(settings).encode(), frames.Policy()))
    print(server.pid, child.pid, flush=True)
    await asyncio.sleep(60)
asyncio.run(main())
"""


def task(code):
    nothing = frames.Supplied(b"{}", b"[]")
    settings = json.dumps({"code": code, "nodeMode": "runOnceForAllItems"}).encode()
    return frames.Task(settings, frames.Policy(), supplied=nothing)


def test_no_process_outlives_a_runner_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", _RUNNER_WITH_A_BUSY_CHILD], stdout=subprocess.PIPE) as runner:
        server, child = (os.pidfd_open(int(pid)) for pid in runner.stdout.readline().split())
        runner.kill()
    for process in (server, child):
        assert select.select([process], [], [], 10)[0]
        os.close(process)


async def test_a_server_and_its_children_outlast_signals_to_the_group():
    with await started("python") as server, closing(await server.fork()) as child:
        for pid in (server.pid, child.pid):
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                os.kill(pid, number)
        assert isinstance(await exchange(child, task("return []")), frames.Done)
        assert (await run_python(server, "return 1")).result == 1


async def test_many_forks_at_once_each_get_their_own_process():
    with await started("python") as server:
        outcomes = await asyncio.gather(*(run_python(server, "import os; return os.getpid()") for _ in range(80)))
    assert len({outcome.result for outcome in outcomes}) == 80


async def test_a_cancelled_fork_does_not_shift_later_answers():
    with await started("python") as server:
        abandoned = asyncio.create_task(server.fork())
        await asyncio.sleep(0)
        abandoned.cancel()
        with closing(await server.fork()) as child:
            done = await exchange(child, task("import os; return os.getpid()"))
            assert json.loads(bytes(done.data))["result"] == child.pid


async def test_a_dead_server_says_so():
    with await started("python") as server:
        os.kill(server.pid, signal.SIGKILL)
        with pytest.raises(ForkServerError, match="python fork server"):
            for _ in range(100):
                (await server.fork()).close()


async def test_a_server_started_ahead_is_adopted():
    launch.start_ahead("python")
    ((pid, _),) = launch._started_ahead.values()
    with closing(await ForkServer.start("python")) as server:
        assert server.pid == pid


async def test_a_descriptor_that_the_runner_inherited_does_not_reach_a_child(tmp_path):
    with open(tmp_path / "secret", "w") as secret:
        os.set_inheritable(secret.fileno(), True)
        with await started("python") as server, closing(await server.fork()) as child:
            await receive(child)
            held = [os.readlink(entry.path) for entry in os.scandir(f"/proc/{child.pid}/fd")]
    assert sorted(target.partition(":")[0] for target in held) == ["/dev/null"] * 3 + ["socket"]


async def test_a_child_is_first_in_line_when_the_host_runs_out_of_memory():
    with await started("python") as server, closing(await server.fork()) as child:
        with open(f"/proc/{child.pid}/oom_score_adj") as score:
            assert score.read() == "1000\n"
        assert os.getsid(child.pid) == os.getsid(0)


async def test_threads_count_towards_a_childs_footprint():
    code = "import threading, time\nfor _ in range(50): threading.Thread(target=time.sleep, args=[60]).start()\nprint()"
    with await started("python") as server, closing(await server.fork()) as child:
        await receive(child)
        idle = child.footprint()
        await exchange(child, task(code + "\ntime.sleep(60)"))
        assert child.footprint() - idle >= 50 * THREAD_CHARGE


@pytest.mark.parametrize(("language", "wasm_alone"), [("python", False), ("python", True), ("javascript", False)])
async def test_without_seccomp_a_server_refuses_with_the_reason(language, wasm_alone):
    with pytest.raises(ForkServerError, match="this host has no seccomp filters"):
        await started(language, NO_SECCOMP, wasm_alone=wasm_alone)


async def test_without_seccomp_javascript_may_run_behind_wasm_alone():
    with await started("javascript", NO_SECCOMP, wasm_alone=True) as server, closing(await server.fork()) as child:
        await quick_check(server)
        done = await exchange(child, task("return 6 * 7"))
    assert (server.report.seccomp, json.loads(bytes(done.data))["result"]) == (False, 42)


async def test_a_child_that_cannot_confine_itself_runs_nothing():
    with await started("python", "landlock.enter = lambda ruleset: libc.call('close', -1)") as server:
        outcome = await run_python(server, "return 'ran'")
    assert outcome.data is None


@pytest.mark.parametrize("language", ["python", "javascript"])
async def test_the_quick_check_passes_a_sound_server_and_refuses_a_leaky_one(language):
    for host in ([], [NO_LANDLOCK]):
        with await started(language, *host) as server:
            await quick_check(server)
    with await started(language, GUARD_OFF["landlock"]) as server, pytest.raises(ForkServerError, match="read a file"):
        await quick_check(server)


@pytest.mark.parametrize("host", [[], [NO_LANDLOCK]], ids=["landlock", "no landlock"])
async def test_javascript_has_its_host_libraries_and_a_linked_npm_package(host, tmp_path):
    package = tmp_path / "node_modules" / ".store" / "greeting"
    package.mkdir(parents=True)
    (tmp_path / "node_modules" / "greeting").symlink_to(".store/greeting")
    (package / "index.js").write_text("module.exports = 'hello';")
    code = """
        const key = Buffer.alloc(32), cipher = require('crypto').createCipheriv('aes-256-ctr', key, key.subarray(16));
        const noon = DateTime.fromISO('2024-07-01T12:00Z', {zone: 'Europe/Istanbul'});
        const euro = new TextDecoder('windows-1254').decode(Buffer.of(128));
        return [euro, require('greeting'), (1234.5).toLocaleString('de-DE'), noon.hour,
                cipher.update('a', 'utf8', 'hex')];
    """
    job = task(code)
    job.policy = frames.Policy(node_packages=("greeting",))
    with await started("javascript", *host, libraries=tmp_path) as server, closing(await server.fork()) as child:
        done = await exchange(child, job)
    assert isinstance(done, frames.Done), done
    assert json.loads(bytes(done.data))["result"] == ["€", "hello", "1.234,5", 15, "bd"]
