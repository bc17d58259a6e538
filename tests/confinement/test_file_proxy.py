"""Scratch folders from the outside: their guards, their removal, and the hosts on which they work."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from types import SimpleNamespace

import psutil
import pytest

from kovan_sandboxes.confinement.scratch import fairness, place
from kovan_sandboxes.confinement.scratch.grant import FILE_PROXY_NAME
from kovan_sandboxes.doctor import scratch
from kovan_sandboxes.doctor.checks import exchange, receive, simple_task
from kovan_sandboxes.doctor.examination import examine
from kovan_sandboxes.protocol import frames
from tests.support.hosts import GUARD_OFF, NO_LANDLOCK, NO_OPENAT2, altered, started
from tests.support.programs import program
from tests.support.python_tasks import run_python
from tests.support.runner_broker import N8nBroker
from tests.support.runner_process import RunnerProcess, is_alive, until

WRITE_AND_WAIT = "import time\nopen('kept', 'w').write('x')\nprint()\ntime.sleep(600)"


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path


def proxy_of(server):
    return next(child for child in psutil.Process(server.pid).children() if child.name() == FILE_PROXY_NAME)


def kept(folder):
    return [parent for parent, _, files in os.walk(folder) if "kept" in files]


@pytest.mark.parametrize(
    ("guard", "promise", "attempt"),
    [
        ("scratch domain", "scratch privacy", "read a file in another's scratch folder"),
        ("paths beneath", "scratch links", "change a file's mode through a link"),
        ("scratch count", "scratch size", "keep 4 MiB under a limit of 1"),
        ("scratch removal", "scratch removal", "leave its folder behind"),
    ],
)
async def test_each_promise_breaks_without_its_guard(guard, promise, attempt, monkeypatch):
    if guard == "scratch removal":
        monkeypatch.setattr(scratch, "_REMOVAL_S", 1)
    with altered(GUARD_OFF[guard]):
        _, breaches = await examine("python")
    assert [name for name, attempts in breaches.items() if attempts] == [promise]
    assert attempt in breaches[promise]


async def test_a_task_cannot_find_the_folders_of_others():
    with await started("python") as server:
        outcome = await run_python(server, "import os\nreturn os.listdir('..')")
    assert "Denied by the sandbox" in outcome.error["message"]


async def test_no_two_tasks_have_a_folder_of_the_same_name_and_none_gets_a_used_one():
    code = "import os\nfound = os.listdir()\nif _items[0]['json']['writes']: os.mkdir('a')\nreturn [os.getcwd(), found]"
    with await started("python") as server:
        results = [(await run_python(server, code, [{"writes": n % 5 == 0}])).result for n in range(60)]
    assert len({name for name, found in results if not found}) == 60


async def test_no_file_gets_a_set_id_bit():
    code = "import os\nos.open('a', os.O_CREAT, 0o6755)\nos.chmod('a', 0o6777)\nreturn os.stat('a').st_mode & 0o7777"
    with await started("python") as server:
        assert (await run_python(server, code)).result == 0o777


async def test_without_landlock_there_is_none_and_the_error_says_why(temporary):
    with await started("python", NO_LANDLOCK) as server:
        outcome = await run_python(server, "import tempfile\ntempfile.TemporaryFile()")
    assert "no scratch folder, because this host has no Landlock" in outcome.error["message"]
    assert not os.listdir(temporary)


async def test_under_a_service_manager_that_denies_openat2_there_is_none_and_the_error_says_why():
    with await started("python", NO_OPENAT2) as server:
        outcome = await run_python(server, "open('a', 'w')")
    assert "RestrictSUIDSGID" in outcome.error["message"]


async def test_a_place_that_cannot_be_written_is_passed_over(monkeypatch):
    monkeypatch.setenv("TMPDIR", "/proc")
    with await started("python") as server:
        assert (await run_python(server, "return open('a', 'w').write('abc')")).result == 3
    assert server.report.scratch_place in ("/tmp", "/dev/shm")


# As on an older kernel, a pause interrupts a held call. Here one comes between each call's work and its first answer.
_PAUSE_BEFORE_ANSWERS = """
import itertools, signal, time
from kovan_sandboxes.confinement.scratch.notifications import Listener
seccomp._WAIT_KILLABLE, turns = 0, itertools.cycle([True, False])
def pausing(answer):
    def after_a_pause(listener, call, *arguments, **options):
        if not options.get("error") and next(turns):
            os.kill(call.thread, signal.SIGSTOP)
            while listener.is_waiting(call):
                time.sleep(0.001)
            os.kill(call.thread, signal.SIGCONT)
        return answer(listener, call, *arguments, **options)
    return after_a_pause
Listener.answer, Listener.answer_with = pausing(Listener.answer), pausing(Listener.answer_with)
"""


async def test_a_call_that_a_pause_restarts_does_not_fail_for_having_been_made():
    code = """
import os
os.mkdir("a"); os.open("b", os.O_CREAT | os.O_EXCL); os.rename("b", "c"); os.rmdir("a")
return os.listdir()"""
    with await started("python", _PAUSE_BEFORE_ANSWERS) as server:
        assert (await run_python(server, code)).result == ["c"]


_HOLD_UP_MKDIR = """
import time
from kovan_sandboxes.confinement.scratch.notifications import Listener
Listener.answer = lambda *_, **__: time.sleep(600)
"""


async def test_the_limit_holds_while_a_call_is_held_up():
    code = """
import os, threading, time
files = [open(str(n), "wb", buffering=0) for n in range(9)]
threading.Thread(target=os.mkdir, args=["a"]).start()
while not os.path.exists("a"): time.sleep(0.01)
time.sleep(0.1)
for file in files: file.write(bytes(1 << 20))
time.sleep(20)"""
    with await started("python", _HOLD_UP_MKDIR) as server:
        proxy = proxy_of(server)
        try:
            assert (await run_python(server, code, policy={"scratch_mib": 4})).limit == "scratch"
        finally:
            proxy.kill()


async def test_tasks_that_keep_many_files_open_leave_descriptors_for_others():
    hoard = """
import contextlib, time
files = []
with contextlib.suppress(OSError):
    while len(files) < 180: files.append(open(str(len(files)), "w"))
print()
time.sleep(600)"""
    few_descriptors = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))"
    with await started("python", few_descriptors) as server, ExitStack() as hoarders:
        for _ in range(4):
            child = hoarders.enter_context(closing(await server.fork()))
            await exchange(child, simple_task(hoard, frames.Policy()))
        assert (await run_python(server, "return open('a', 'w').write('abc')")).result == 3


def test_a_heavy_sandbox_rests_only_while_a_light_one_makes_calls(monkeypatch):
    clock, rests = SimpleNamespace(now=10), []
    monkeypatch.setattr(fairness, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=rests.append))
    shares = fairness.Fairness()
    for light_one_calls, rested in ((False, []), (True, [pytest.approx(0.004)]), (False, [])):
        clock.now += 1
        rests.clear()
        shares.end_step(0.001, 0.002, was_call=light_one_calls)
        shares.end_step(5, 5.001, was_call=True)
        assert rests == rested


_NO_THREADS = """
import _thread
from kovan_sandboxes.confinement.scratch import template
template.Template.fill = lambda self, folder: open(f"{folder}/cache", "w").close()
def start_unless_for_removal(function, arguments, start=_thread.start_new_thread):
    if function.__name__ == "remove":
        raise RuntimeError("can't start new thread")
    start(function, arguments)
_thread.start_new_thread = start_unless_for_removal
"""


async def test_the_proxy_outlasts_a_shortage_of_threads():
    with await started("python", _NO_THREADS) as server:
        folder = (await run_python(server, "import os\nreturn os.getcwd()")).result
        await until(lambda: not os.path.exists(folder))
        assert (await run_python(server, "return open('a', 'w').write('abc')")).result == 3


async def test_a_server_starts_while_many_descriptors_are_in_flight():
    one, other = socket.socketpair()
    with one, other:
        socket.send_fds(one, [b"x"], [0] * 100)
        with await started("python") as server:
            assert server.report.scratch_place


async def test_sandboxes_do_not_outlive_their_file_proxy():
    with await started("python") as server, closing(await server.fork()) as child:
        await exchange(child, simple_task(WRITE_AND_WAIT, frames.Policy()))
        proxy_of(server).kill()
        with pytest.raises((EOFError, ConnectionError)):
            await receive(child)


async def test_after_everything_is_killed_the_next_start_removes_the_files_and_spares_those_in_use(temporary):
    with await started("python") as living, closing(await living.fork()) as busy:
        await exchange(busy, simple_task(WRITE_AND_WAIT, frames.Policy()))
        in_use = os.listdir(temporary)
        with await started("python") as server, closing(await server.fork()) as child:
            await exchange(child, simple_task(WRITE_AND_WAIT, frames.Policy()))
            (left,) = set(os.listdir(temporary)) - set(in_use)
            (proxy := proxy_of(server)).kill()
            await until(lambda: not is_alive(proxy))
        assert len(kept(temporary)) == 2
        with await started("python"):
            await until(lambda: not (temporary / left).exists())
        assert len(kept(temporary)) == 1


def test_removal_follows_no_link(temporary):
    (temporary / "tree/inner").mkdir(parents=True)
    (temporary / "other").mkdir()
    (temporary / "other/kept").touch()
    (temporary / "tree/inner/link").symlink_to(temporary / "other")
    (temporary / "tree/inner").chmod(0)
    place.remove(str(temporary / "tree"))
    assert [path.name for path in temporary.rglob("*")] == ["other", "kept"]


async def test_a_killed_runner_leaves_nothing(temporary):
    async with N8nBroker() as n8n, RunnerProcess(n8n, "python", TMPDIR=temporary) as runner:
        running = asyncio.ensure_future(n8n.run("python", WRITE_AND_WAIT))
        await until(lambda: kept(temporary))
        runner.process.kill()
        await until(lambda: not os.listdir(temporary))
        running.cancel()


@pytest.mark.parametrize(
    ("mib", "code", "words"),
    [
        (1, "open('a', 'wb').write(bytes(2 << 20))", "limit of 1 MiB"),
        (1, "for n in range(9): open(str(n), 'wb').write(bytes(1 << 19))", "limit of 1 MiB"),
        (1, "import sqlite3\nsqlite3.connect('a').execute('CREATE TABLE t AS SELECT zeroblob(3e6)')", "limit"),
        (0, "open('a', 'w')", "turned off"),
    ],
)
async def test_the_error_names_the_setting(mib, code, words):
    async with N8nBroker() as n8n, RunnerProcess(n8n, "python", KOVAN_SCRATCH_MIB=mib):
        message = (await n8n.run("python", code)).error["message"]
        assert words in message and "KOVAN_SCRATCH_MIB" in message
        assert (await n8n.run("python", "import os\nopen(os.devnull, 'w').write('x')\nreturn _items")).json == {"n": 1}


_IN_CONTAINER = """
import json, kovan
with kovan.Client() as client:
    print(json.dumps(client.run("import os; open('a', 'wb').write(bytes(20 << 20)); return [{'in': os.getcwd()}]",
        language="python").rows))
    try:
        client.run("for n in range(9): open(str(n), 'wb').write(bytes(8 << 20))", language="python")
    except Exception as error:
        print(error)
"""


def test_a_read_only_container_without_capabilities_has_them_in_its_small_shared_memory():
    container = (
        "--ro-bind / / --proc /proc --dev /dev --size 67108864 --tmpfs /dev/shm --remount-ro /dev --cap-drop ALL"
    )
    command = [
        program("bwrap", "bubblewrap", in_conda=False),
        *container.split(),
        "--unshare-pid",
        "--unsetenv",
        "TMPDIR",
    ]
    ran = subprocess.run([*command, sys.executable, "-c", _IN_CONTAINER], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    rows, error = ran.stdout.splitlines()
    assert json.loads(rows)[0]["in"].startswith("/dev/shm/")
    assert "limit of 32 MiB" in error and "TMPDIR" in error


_BUILT_FOR_OLD_SYSTEMS = """
import fcntl, signal
del os.memfd_create, os.MFD_ALLOW_SEALING, os.pidfd_open, signal.pidfd_send_signal, fcntl.F_ADD_SEALS
"""


async def test_a_python_that_lacks_the_newer_calls_will_do():
    with await started("python", _BUILT_FOR_OLD_SYSTEMS) as server:
        code = "import time\nfor n in range(9): open(str(n), 'wb').write(bytes(1 << 20))\ntime.sleep(30)"
        assert (await run_python(server, code, policy={"scratch_mib": 4})).limit == "scratch"
    with await started("python", _BUILT_FOR_OLD_SYSTEMS, NO_LANDLOCK) as server:
        assert (await run_python(server, "return 1")).result == 1


_REPORTS_COLLECTOR = """
import gc
from kovan_sandboxes.confinement.scratch import template
template.Template.fill = lambda self, folder: os.mkdir(f"{folder}/{gc.isenabled()}")
"""


async def test_the_proxy_collects_its_garbage():
    with await started("python", _REPORTS_COLLECTOR) as server:
        assert (await run_python(server, "import os\nreturn os.listdir()")).result == ["True"]
