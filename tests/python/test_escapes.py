"""Ordinary Python, with no check on the language, against canaries that each test sets up."""

import os
import socket
from pathlib import Path

import pytest

from tests.support.hosts import GUARD_OFF, started
from tests.support.python_tasks import run_python

SMALL = {"memory_mib": 64, "output_mib": 1}


async def test_each_denial_is_a_sentence_with_a_remedy(python_on_each_host, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("secret")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        remedies = {
            f"open('{canary}').read()": "Pass data in items",
            f"open('{canary}', 'w')": "Pass data in items",
            f"open('/proc/{os.getpid()}/environ').read()": "Pass data in items",
            f"import os; os.listdir('{tmp_path}')": "Pass data in items",
            f"import sqlite3; sqlite3.connect('{canary}')": "Pass data in items",
            f"import _socket; _socket.socket().connect({listener.getsockname()})": "Code can",
            "import socket; socket.socket(type=socket.SOCK_DGRAM)": "KOVAN_NETWORK",
            f"import subprocess; subprocess.run(['cat', '{canary}'])": "cannot start programs",
            f"import os; os.system('cat {canary}')": "programs",
            "import os; os.fork()": "other processes",
            f"import os; os.kill({os.getpid()}, 0)": "other processes",
        }
        for code, remedy in remedies.items():
            error = (await python_on_each_host(code)).error
            assert error and error["message"].startswith("Denied by the sandbox") and remedy in error["message"], code
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert canary.read_text() == "secret"


async def test_the_checkout_on_the_runners_path_is_not_readable(python_on_each_host):
    assert "Denied" in (await python_on_each_host(f"return open({__file__!r}).read()")).error["message"]
    assert (await python_on_each_host(f"import os; return os.path.exists({str(Path.cwd())!r})")).result is False


async def test_the_runners_variables_are_in_no_sandboxs_memory(monkeypatch):
    monkeypatch.setenv("CANARY", "a-secret-of-the-runner")
    with await started("python") as server:
        assert Path(f"/proc/{server.pid}/environ").read_bytes() == b""
        assert b"a-secret" not in Path(f"/proc/{server.pid}/cmdline").read_bytes()
        assert (await run_python(server, "import os; return 'CANARY' in os.environ")).result is False


async def test_a_marker_left_by_one_task_is_invisible_to_the_next(python):
    await python("import builtins, json, sys\nbuiltins.mark = json.mark = sys.modules['mark'] = 'left' + '-behind'")
    code = """
import builtins, gc, json, sys
gc.unfreeze()
texts = [part for holder in gc.get_objects() for part in gc.get_referents(holder) if type(part) is str]
in_memory = "dniheb-tfel" in [text[::-1] for text in texts]
return [hasattr(builtins, "mark"), hasattr(json, "mark"), "mark" in sys.modules, in_memory]
"""
    assert (await python(code)).result == [False] * 4


@pytest.mark.parametrize(
    "hog",
    [
        "return len(bytearray(200 << 20))",
        "rows = []\nfor n in range(3_000_000): rows.append({'n': str(n)})",
        "return ['x' * 1000] * 200_000",
        "import mmap\nreturn len(mmap.mmap(-1, 200 << 20, mmap.MAP_PRIVATE))",
        "import threading, time\nfor _ in range(200): threading.Thread(target=time.sleep, args=[9]).start()",
    ],
)
async def test_a_hog_stops_at_the_memory_limit_even_with_continue_on_fail(python, hog):
    assert (await python(hog, policy=SMALL, per_item=True, continueOnFail=True)).limit == "memory"
    assert (await python("return len(bytearray(40 << 20))", policy=SMALL)).result == 40 << 20


@pytest.mark.parametrize("guards_on", [True, False])
async def test_code_cannot_raise_its_memory_limit(guards_on):
    code = "import resource\nresource.setrlimit(resource.RLIMIT_AS, (-1, -1))\nreturn len(bytearray(100 << 20))"
    with await started("python", *([] if guards_on else [GUARD_OFF["python memory limit"]])) as server:
        outcome = await run_python(server, code, policy=SMALL)
    assert (outcome.data is None) == guards_on


async def test_a_result_over_the_output_limit_is_not_sent(python):
    assert (await python("return 'x' * (2 << 20)", policy=SMALL)).limit == "output"


async def test_a_crash_ends_only_its_own_task(python):
    assert (await python("import ctypes; ctypes.string_at(0)")).crashed
    assert (await python("return 1")).result == 1


async def test_a_large_input_arrives_whole(python):
    rows = [{"n": n} for n in range(100_000)]
    assert [item["json"] for item in (await python("return _item", rows, per_item=True)).result] == rows


@pytest.mark.parametrize(
    ("read", "expected"),
    [
        ("len(_items)", 9000),
        ("_items[-9000] is _items[0]", True),
        ("_items[-1]['json']['n']", 8999),
        ("_items[4 + 1]['json']['n']", 5),
        ("globals()['_it' + 'ems'][7]['json']['n']", 7),
        ("items[8]['json']['n']", 8),
    ],
)
async def test_code_that_starts_with_one_item_of_many_can_still_read_any(python, read, expected):
    rows = [{"n": n} for n in range(9000)]
    assert (await python(f"return [_items[0]['json']['n'], {read}]", rows)).result == [0, expected]


async def test_a_large_input_can_be_freed_and_its_memory_used_again(python):
    code = "for _ in range(3):\n    _items[:] = []\n    _items.extend([{'n': [n]} for n in range(100_000)])\n"
    rows = [{"n": [n]} for n in range(100_000)]
    assert (await python(code + "return _items", rows)).result == rows


@pytest.mark.parametrize("limit_mib", [8, 16, 24, 32, 40])
async def test_an_input_too_large_for_the_limit_ends_at_the_limit(python, limit_mib):
    rows = [{"n": n, "text": f"row {n}", "tags": [n / 3]} for n in range(70_000)]
    assert (await python("return _items", rows, policy={"memory_mib": limit_mib})).limit == "memory"
