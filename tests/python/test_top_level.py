"""A node's code means what it means as a module. Python itself gives the expected value of each sample."""

import dis
import json
import sys
from types import ModuleType

import pytest

from kovan_sandboxes.python.source import ALL_ITEMS_FILE, compile_program

SAMPLES = {
    "multi-line strings": 'n = 1\nout = ["""a\n b\n\nc""", f"""{n}\nb""", b"""a\nb""".hex(), "a\\\nb"]',
    "line separators inside a string": "out = 'a\u2028b\x1cc\x85d\x0be'",
    "CRLF": "if True:\r\n    out = 1\r\nout = [out, '''a\r\nb''']\r\n",
    "CR": "a = 1\rif a:\r  out = a\r",
    "form feeds": "a = 1\n\fif a:\n\f  out = 'x\fy'",
    "tabs": "if True:\n\tif True:\n\t    out = 1\nif True:\n \tif True:\n \t out = 2",
    "global": "n: int = 0\ndef add():\n    global n, new\n    n += 5\n    new = 1\nadd()\nout = [n, new]",
    "global and a loop": "def add():\n    global n\n    n += 1\nn = 0\n"
    "for i in range(3):\n    n += i\n    add()\nout = n",
    "a built-in rebound": "sum = sum([1, 2])\nfor i in (1,):\n    max = max(sum, i)\nout = [sum, max]",
    "a built-in deleted again": "len = 1\ndel len\nout = len('ab')",
    "import star": "from math import *\ne = e * 0 + 1\ndef f():\n    return floor(pi)\nout = [e, f()]",
    "future import": '"""Doc."""\nfrom __future__ import annotations\n'
    "def f(a: b.c) -> d.e: pass\nout = f.__annotations__",
    "class bodies": "for n in (2,): pass\nclass A:\n    n = n + 1\n    m = [n for _ in 'a']\nout = [A.n, A.m, n]",
    "comprehensions": "n = 2\nout = [[n * k for k in (1, 2)], "
    "[(last := k) for k in (3,)], last, eval('[n for _ in [1]]')]",
    "eval and exec": "n = 2\ndef f():\n    return eval('n')\nexec('m = n + 1')\nout = [f(), m, globals()['n']]",
    "locals": "n = 1\nout = ['{n}'.format(**locals()), 'n' in dir(), vars() is globals()]",
    "pickle": "import pickle\nclass A: pass\ndef f(): pass\na, g = pickle.loads(pickle.dumps([A(), f]))\n"
    "out = [type(a) is A, g is f]",
    "dataclasses": "from __future__ import annotations\nimport typing\nfrom dataclasses import dataclass\n"
    "@dataclass\nclass A:\n    n: int\n    most: typing.ClassVar[int] = 3\nout = repr(A(1))",
    "type hints": "from typing import *\nName = str\nclass A:\n    next: 'Optional[A]'\ndef f(a: 'Name'): pass\n"
    "out = [get_type_hints(A)['next'] == Optional[A], get_type_hints(f)['a'] is str]",
    "names in errors": "def f(a): pass\ntry:\n    f()\nexcept TypeError as error:\n"
    "    out = [str(error), f.__qualname__]",
    "line numbers": "def f():\n    1 / 0\ntry:\n    f()\nexcept Exception as error:\n"
    "    out = [error.__traceback__.tb_lineno, error.__traceback__.tb_next.tb_lineno]",
}


@pytest.mark.parametrize("tail", ["", "\n# A class, which rules out the quick way to compile."], ids=["", "tree"])
async def test_code_gives_what_it_gives_as_a_module(python, monkeypatch, tail):
    for name, code in SAMPLES.items():
        monkeypatch.setitem(sys.modules, "sample", module := ModuleType("sample"))
        exec(code, vars(module))
        outcome = await python(f"{code}{tail}\nreturn out")
        assert (outcome.error or outcome.result) == json.loads(json.dumps(module.out)), name


async def test_what_only_a_function_allows_still_works(python):
    samples = [
        "n = 0\ndef add():\n    nonlocal n\n    n += 1\nadd()\nreturn n",
        "  # indented as a whole\n  class A:\n    text = '''\n'''\n  return len(A.text)",
        "async def one():\n    return [1]\nn = 0\nreturn sum(eval('n') + k for k in await one())",
        "_items = _items[:1]\nreturn len(_items)",
        "\N{BYTE ORDER MARK}return 1",
    ]
    for code in samples:
        assert (await python(code)).result == 1, code


async def test_a_syntax_errors_message_has_the_users_line(python):
    for code in ("x = 1\nif x\n  pass", "  x = 1\n  if x\n    pass", "x = 1\n  y = 2", "await x\nbreak"):
        assert (await python(code)).error["message"].endswith("line 2)"), code


async def test_items_share_no_top_level_name_or_class(python):
    code = """
import pickle
class Row:
    seen = []
def note():
    global total
    total = globals().get("total", 0) + 1
note()
Row.seen.append(1)
return {"n": [total, len(Row.seen), type(pickle.loads(pickle.dumps(Row()))) is Row]}
"""
    assert [item["json"] for item in (await python(code, [{}, {}], per_item=True)).result] == [{"n": [1, 1, True]}] * 2


def test_a_top_level_loop_writes_local_variables_also_beside_classes_and_globals():
    code = "class A: pass\ncalls = 0\ndef f():\n    global calls\ntotal = 0\nfor i in range(9):\n    if i: total += i"
    code += "\n# Words such as evaluate and execution are no calls of those built-ins."
    instructions = dis.get_instructions(compile_program(code, ALL_ITEMS_FILE, uses_fields=False).code)
    assert {each.argval for each in instructions if each.opname == "STORE_GLOBAL"} == {"A", "calls", "f"}
