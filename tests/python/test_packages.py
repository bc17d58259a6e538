"""Small packages that do what large ones do as they load, each preloaded as the runner would."""

import os
import subprocess
import sys
from types import SimpleNamespace

import anyio
import pytest

from kovan_runner.pools.provider import Pools
from kovan_runner.pools.warm_pool import SandboxKind
from kovan_sandboxes.doctor.checks import quick_check
from kovan_sandboxes.protocol.frames import Policy
from kovan_sandboxes.python.preload import preload_for
from tests.support.hosts import NO_LANDLOCK, started
from tests.support.python_tasks import run_python
from tests.support.runner_broker import N8nBroker
from tests.support.runner_process import RunnerProcess, until

_WHERE = "import os\nloaded_by = os.getpid()\n"
PACKAGES = {
    "sound.py": _WHERE,
    "sets_variable.py": "import os\nos.environ['SET_ON_IMPORT'] = 'yes'",
    "builds_caches.py": _WHERE
    + """
import pathlib, tempfile
cache, temporary = pathlib.Path.home() / ".cache" / "own", tempfile.gettempdir()
cache.mkdir(parents=True)
(cache / "small").write_text("built")
(cache / "large").write_bytes(bytes(2 << 20))
def use():
    found = [(cache / "small").read_text(), len((cache / "large").read_bytes()), (cache / "late").exists()]
    for path in (cache / "small", cache / "late", pathlib.Path(temporary, "work")):
        path.write_text("changed")
    return found""",
    "starts_pool.py": _WHERE
    + "import concurrent.futures\npool = concurrent.futures.ThreadPoolExecutor(1)\npool.submit(int).result()",
    "opens_pipe.py": _WHERE + "ends = os.pipe()",
    "shares_memory.py": _WHERE + "import mmap\ntry: memory = mmap.mmap(-1, 1)\nexcept OSError: pass",
    "keeps_file.py": _WHERE + "file = open(__file__, 'rb', buffering=0)\nfile.read(7)",
    "draws_lots.py": "import numpy, random\nplain, native = random.Random(), numpy.random.default_rng()\n"
    "fixed = random.Random(1), numpy.random.default_rng(1)",
    "tries_processes.py": """
import multiprocessing, _multiprocessing
lock = multiprocessing.Lock()
try:
    has_processes = bool(_multiprocessing.SemLock(0, 0, 1, "/kovan-test", True))
except OSError:
    has_processes = False""",
    "lazy/__init__.py": """
__all__ = ["resolved_by"]
def __getattr__(name):
    if name not in __all__:
        raise AttributeError(name)
    return globals().setdefault(name, __import__("os").getpid())""",
    "lazy/charts/__init__.py": _WHERE,
    "lazy/models.py": _WHERE,
    "lazy/caching.py": _WHERE
    + "import pathlib\n(cache := pathlib.Path.home() / 'cache').write_text('built')\ncache.chmod(0o600)",
    "lazy/program.py": _WHERE
    + """
import socket, subprocess, sys
target, done = os.path.join(os.path.dirname(__file__), "../../target"), []
for name, act in {
    "read": lambda: open(target).read(), "write": lambda: open(target, "w"), "chmod": lambda: os.chmod(target, 0o600),
    "run": lambda: subprocess.run([sys.executable, "-V"]), "signal": lambda: os.kill(os.getpid(), 0),
    "socket": lambda: socket.socketpair(type=socket.SOCK_DGRAM),
}.items():
    try:
        act()
        done.append(name)
    except OSError:
        pass""",
    "lazy/ending.py": "import os\nos._exit(3)",
    "lazy/_private.py": "",
    "lazy/tests.py": "",
    "raises.py": "raise RuntimeError('no licence file')",
    "exits.py": "raise SystemExit('wrong processor')",
    "crashes.py": "import os\nos._exit(3)",
}


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    for name, text in PACKAGES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.syspath_prepend(folder)
    return folder


async def twice(code, *packages, host=(), **policy):
    policy["python_packages"] = packages
    with await started("python", *host, preload=preload_for(code, Policy(**policy))) as server:
        await quick_check(server)
        return [(await run_python(server, code, policy=policy)).result for _ in range(2)]


async def test_a_package_may_set_variables(host):
    code = "import os, sets_variable\nreturn os.environ['SET_ON_IMPORT']"
    assert await twice(code, "sets_variable", host=host) == ["yes"] * 2


async def test_each_task_finds_a_cache_as_it_was_built_and_can_write_where_the_package_expects(tmp_path):
    code = "import os, builds_caches as own\nreturn [own.loaded_by == os.getppid(), *own.use()]"
    assert await twice(code, "builds_caches") == [[True, "built", 2 << 20, False]] * 2
    await until(lambda: not os.listdir(tmp_path / "tmp"))


async def test_without_landlock_a_package_still_has_a_home_while_it_loads(tmp_path):
    code = "import os, builds_caches\nreturn builds_caches.loaded_by == os.getppid()"
    assert await twice(code, "builds_caches", host=[NO_LANDLOCK]) == [True] * 2
    assert not os.listdir(tmp_path / "tmp")


async def test_what_cannot_be_forked_is_loaded_by_each_task_and_the_rest_beforehand(tmp_path):
    names = ("starts_pool", "opens_pipe", "shares_memory", "sound")
    code = f"""
import os, {", ".join(names)}
return [starts_pool.pool.submit(abs, -1).result(), *(each.loaded_by == os.getpid() for each in ({", ".join(names)}))]"""
    assert await twice(code, *names) == [[1, True, True, True, False]] * 2
    await until(lambda: not os.listdir(tmp_path / "tmp"))


async def test_tasks_do_not_share_the_position_in_a_packages_file():
    code = "import os, keeps_file\nreturn [keeps_file.loaded_by == os.getppid(), keeps_file.file.read(2).decode()]"
    assert await twice(code, "keeps_file") == [[True, "os"]] * 2


async def test_a_packages_generators_are_fresh_unless_it_seeded_them():
    code = "import draws_lots as own\nreturn [each.random() for each in (own.plain, own.native, *own.fixed)]"
    first, second = await twice(code, "draws_lots")
    assert [one == other for one, other in zip(first, second, strict=True)] == [False, False, True, True]


async def test_a_package_learns_that_there_are_no_processes_and_still_gets_its_lock():
    code = "import tries_processes as own\nwith own.lock:\n    return own.has_processes"
    assert await twice(code, "tries_processes") == [False] * 2


async def test_the_modules_that_code_names_are_loaded_beforehand():
    code = """
import os, lazy.charts
from lazy import models, resolved_by
return [lazy.charts.loaded_by, models.loaded_by, resolved_by] == [os.getppid()] * 3"""
    assert await twice(code, "lazy") == [True] * 2


async def test_a_module_that_a_task_chose_is_imported_under_confinement(host, tmp_path):
    (tmp_path / "target").write_text("kept")
    code = "import os, lazy.program as own\nreturn [own.done, own.loaded_by == os.getppid()]"
    assert await twice(code, "lazy", host=host) == [[[], not host]] * 2
    assert (tmp_path / "target").read_text() == "kept"


async def test_such_a_module_still_builds_its_cache_once(tmp_path):
    code = """
import os, lazy.caching as own, keeps_file
return [own.loaded_by == os.getppid(), own.cache.read_text(), keeps_file.file.read(2).decode()]"""
    assert await twice(code, "lazy", "keeps_file") == [[True, "built", "os"]] * 2
    await until(lambda: not os.listdir(tmp_path / "tmp"))


async def test_such_a_module_may_end_its_fork_server_and_the_rest_still_work(tmp_path):
    code = """
import os, lazy.models  # but not lazy.ending
return [lazy.models.loaded_by == os.getppid(), open("/proc/self/status").read(4), open("a", "w").write("abc")]"""
    assert await twice(code, "lazy") == [[True, "Name", 3]] * 2
    await until(lambda: not os.listdir(tmp_path / "tmp"))


def test_only_public_modules_are_preloaded_and_a_tenants_tasks_come_to_share_a_server():
    policy, history = Policy(python_packages=("lazy",)), {}
    assert preload_for("import lazy._private, lazy.tests, lazy.missing", policy, history) == {"lazy"}
    assert preload_for("from lazy.models import Model", policy, history) == {"lazy", "lazy.models"}
    both = preload_for("from lazy import charts as c", policy, history)
    assert both == preload_for("import lazy.models", policy, history) == {"lazy", "lazy.models", "lazy.charts"}


async def test_packages_may_reserve_addresses_but_not_use_more_memory():
    reserve = "import mmap\nreturn len(mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE, prot=0))"
    policy = {"python_packages": ("sound",), "memory_mib": 64}
    with await started("python") as server:
        assert (await run_python(server, reserve, policy=policy)).result == 8 << 30
        assert (await run_python(server, "return len(bytearray(100 << 20))", policy=policy)).limit == "memory"


async def test_the_systems_tables_can_be_read():
    code = """
import sound, ctypes.util, getpass, locale, mimetypes, multiprocessing.pool, os
for table in ("/proc/cpuinfo", "/proc/self/cgroup", "/sys/devices/system/cpu/online", "/dev/urandom"):
    open(table, "rb").read(1)
return [open(os.devnull, "w").write("ab"), locale.setlocale(locale.LC_ALL, "C.UTF-8"), getpass.getuser(),
    "sheet" in mimetypes.guess_type("a.xlsx")[0], multiprocessing.pool.ThreadPool(2).map(abs, [-1]),
    ctypes.util.find_library("m")]"""
    assert await twice(code, "sound") == [[2, "C.UTF-8", "kovan", True, [1], "libm.so.6"]] * 2


_REASONS = {"raises": "no licence file", "exits": "wrong processor", "crashes": "crashes", "absent": "not installed"}
_LISTED = ",".join([*_REASONS, "sound"])


async def test_the_runner_names_each_package_that_cannot_load_and_runs_the_others(installed):
    async with (
        N8nBroker() as n8n,
        RunnerProcess(n8n, "python", PYTHONPATH=installed, N8N_RUNNERS_EXTERNAL_ALLOW=_LISTED) as runner,
    ):
        code = (
            "import os, sound  # not crashes, exits or raises\nreturn [{'json': {'n': sound.loaded_by - os.getppid()}}]"
        )
        assert (await n8n.run("python", code)).json == {"n": 0}
        await runner.event("package_cannot_load", len(_REASONS))
        said = {event["package"]: event["reason"] for event in runner.events("package_cannot_load")}
    assert said.keys() == _REASONS.keys() and all(words in said[name] for name, words in _REASONS.items())


def test_the_doctor_names_each_package_that_cannot_load(installed):
    variables = os.environ | {"PYTHONPATH": str(installed), "N8N_RUNNERS_EXTERNAL_ALLOW": "raises,sound"}
    ran = subprocess.run([sys.executable, "-m", "kovan", "doctor"], capture_output=True, text=True, env=variables)
    assert ran.returncode == 1
    assert (
        "The package raises cannot load: no licence file\nThe package sound loads.\nEvery promise holds." in ran.stdout
    )


async def test_a_tenant_that_keeps_naming_other_modules_leaves_another_tenants_server_warm():
    async def never_ready(*_):
        await anyio.sleep_forever()

    async with anyio.create_task_group() as background:
        pools = Pools(never_ready, background, 1, worker_idle_s=1)
        for tenant, module in [("steady", "sound"), *(("restless", f"lazy.{n}") for n in range(9))]:
            task = SimpleNamespace(kind=SandboxKind("python", frozenset({module})), tenant=SimpleNamespace(name=tenant))
            task.is_script = False
            pools.acquire(task)
            pools.withdraw(task)
        kept = [server.preload for server in pools.statistics()]
        background.cancel_scope.cancel()
    assert kept == [("sound",), ("lazy.6",), ("lazy.7",), ("lazy.8",)]
