"""Python code that has run before is not compiled again, and need not import slow standard modules again."""

import pytest

from kovan_runner.payloads.bytecodes import Bytecodes
from kovan_sandboxes.python.standard_modules import imports_slow_module
from tests.support.runner_process import RunnerProcess, write_tenants

OWN_TASK = """
import sys
frame = sys._getframe()
while 'self' not in frame.f_locals:
    frame = frame.f_back
task = frame.f_locals['self']
"""
WAS_KEPT = OWN_TASK + "return [{'json': {'kept': bool(task._bytecode)}}]"
FORGE = f"""{OWN_TASK}
if _items[0]['json'].get('forge'):
    from importlib import __import__
    task.requester.send(__import__('kovan_sandboxes.protocol.frames', fromlist=['Bytecode']).Bytecode(b'forged'))
return [{{'json': {{'ran': True}}}}]
"""


async def test_bytecode_is_kept_for_its_own_tenant_alone(n8n, other_n8n, tmp_path):
    write_tenants(config := tmp_path / "kovan.toml", {"first": n8n, "second": other_n8n})
    async with RunnerProcess(None, "--config", config):
        outcomes = [await broker.run("python", WAS_KEPT) for broker in (n8n, n8n, other_n8n, other_n8n)]
    assert [outcome.json["kept"] for outcome in outcomes] == [False, True, False, True]


async def test_a_later_run_gives_what_the_first_gave(n8n):
    codes = [
        "return [{'json': {'order': list({17, 9, 1, 25})}}]",
        "class A:\n    pass\nreturn [{'json': {'name': repr(A), 'known': 'A' in globals()}}]",
        "def f():\n    return 1 / 0\n\nf()",
        "return [{'json': {'n': _input.first().json.n}}]",
        "import asyncio\nawait asyncio.sleep(0)\nreturn _items",
        "return (",
        "found = {10, 30, 142}\nfound.add(135)\nreturn [{'json': {'order': list(found)}}]",
        "x = 1\nif x is 1:\n    raise ValueError('no')",
    ]
    async with RunnerProcess(n8n):
        for code in codes:
            assert await n8n.run("python", code) == await n8n.run("python", code)


async def test_code_is_compiled_anew_for_an_input_that_changes_its_meaning(n8n):
    code = "return [{'json': {'cities': [item['json'].city for item in _items]}}]"
    async with RunnerProcess(n8n):
        assert (await n8n.run("python", code, [])).json == {"cities": []}
        assert (await n8n.run("python", code, [{"json": {"city": "Van"}}])).json == {"cities": ["Van"]}


async def test_code_cannot_choose_what_a_later_task_runs(n8n):
    async with RunnerProcess(n8n):
        for _ in range(2):  # with bytecode asked for, and with bytecode given
            assert "out of turn" in (await n8n.run("python", FORGE, [{"json": {"forge": True}}])).message
            assert (await n8n.run("python", FORGE)).json == {"ran": True}


def test_the_longest_unused_bytecode_makes_room():
    kept = Bytecodes(25_000)
    for key in "ab":
        kept.keep((key, 0), bytes(10_000))
    kept.find(("a", 0))
    kept.keep(("c", 0), bytes(10_000))
    assert [key for key in "abc" if kept.find((key, 0))] == ["a", "c"]


async def test_slow_standard_modules_are_loaded_ahead_once_code_has_named_one(n8n):
    code = """
import sys
loaded = 'sqlite3' in sys.modules
import sqlite3, tempfile
chance = sqlite3.connect(':memory:').execute('select random()').fetchone()[0]
return [{'json': {'loaded': loaded, 'chance': str(chance), 'file': tempfile.mktemp()[-8:]}}]
"""
    async with RunnerProcess(n8n) as runner:
        assert not (await n8n.run("python", code)).json["loaded"]
        await runner.event("confined", 3)
        while not (first := (await n8n.run("python", code)).json)["loaded"]:
            pass
        second = (await n8n.run("python", code)).json
    assert second["loaded"]
    assert first["chance"] != second["chance"] and first["file"] != second["file"]


async def test_code_works_alike_whether_those_modules_are_loaded_or_not(n8n):
    listing = "import logging, sys\nreturn [{'json': {'modules': list(sys.modules)}}]"
    reaching = """
import functools, os
def reaches(name):
    first, *rest = name.split('.')
    return bool(functools.reduce(getattr, rest, __import__(first)))
try:
    tables = bool(open('/proc/self/status'))
except OSError:
    tables = False
return [{'json': {'reached': all(map(reaches, _items[0]['json']['names'])), 'tables': tables}}]
"""
    async with RunnerProcess(n8n):
        plain = set((await n8n.run("python", listing)).json["modules"])
        while not (more := set((await n8n.run("python", listing)).json["modules"]) - plain):
            pass
        names = [{"json": {"names": [name for name in more if "._" not in name and "pyexpat" not in name]}}]
        for code in (reaching, "import logging" + reaching):
            assert (await n8n.run("python", code, names)).json == {"reached": True, "tables": False}
        assert "has no attribute 'nothing'" in (await n8n.run("python", "import html\nhtml.nothing")).message


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import json, zipfile", True),
        ("from email import policy", True),
        ("import xml.etree.ElementTree as ET", True),
        ("import urllib.parse, html\nemail = row['email']", False),
        ("import sslyze", False),
        ("# take the domain from email", False),
        ("def read():\n    import json,  re, xml.dom.minidom", True),
    ],
)
def test_an_import_of_a_slow_module_is_recognised(code, expected):
    assert imports_slow_module(code) == expected
