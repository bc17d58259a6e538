"""The whole language works, and its values, output and errors reach the node as n8n gives them."""

import json
import random
import sys

import pytest

from kovan_sandboxes.protocol.frames import Policy
from kovan_sandboxes.python import preload
from kovan_sandboxes.python.results import to_json
from tests.support.hosts import started
from tests.support.python_tasks import run_python

ROWS = [{"id": 1, "name": "Ana", "address": {"city": "Porto"}}, {"id": 2, "name": "Björn", "address": None}]


async def test_classes_introspection_dataclasses_and_dunder_methods_work(python):
    code = """
from dataclasses import asdict, dataclass
@dataclass(order=True)
class Money:
    cents: int
    def __add__(self, other):
        return type(self)(self.cents + getattr(other, "cents"))
total = Money(1) + Money(2)
return [asdict(total), total.__class__.__name__, hasattr(total, "__dict__"), eval("total.cents"), vars(total)]
"""
    assert (await python(code)).result == [{"cents": 3}, "Money", True, 3, {"cents": 3}]


async def test_module_level_imports_and_await_work_in_a_node(python):
    code = """
from __future__ import annotations
from math import *
import asyncio
def area(radius: NotDefined) -> float:
    return pi * radius ** 2
async def later(n):
    await asyncio.sleep(0.001)
    return n
return [floor(area(2)), await asyncio.gather(later(1), later(2)), [await later(n) for n in (3,)]]
"""
    assert (await python(code)).result == [12, [1, 2], [3]]
    assert (await python("async def one():\n  return 1\nreturn {'n': await one()}", per_item=True)).result[0][
        "json"
    ] == {"n": 1}


async def test_items_are_exactly_dicts_and_lists_also_when_read_by_dot(python):
    code = """
import json
row = _items[0].json
return [type(_items) is list, type(row) is dict, type(row.address) is dict, json.dumps(row.address), hasattr(row, "id")]
"""
    assert (await python(code, ROWS)).result == [True, True, True, '{"city": "Porto"}', False]


async def test_dots_read_write_and_delete_fields(python):
    code = """
row = _item["json"]
row.id += 10
row.label = f"{row.name.upper()}"
del row.address
return row
"""
    assert (await python(code, ROWS, per_item=True)).result[1]["json"] == {"id": 12, "name": "Björn", "label": "BJÖRN"}
    assert (await python('return _items[0]["json"].address.city', ROWS)).result == "Porto"


async def test_rewriting_for_dots_leaves_real_attributes_alone(python):
    code = """
import enum
class Kind(enum.Enum):
    A = 1
class Base:
    name = "base"
class Box(Base):
    def __init__(this):
        this.__hidden = super().name
    def show(this):
        return this.__hidden
match Kind.A:
    case Kind.A if _items[0].json.id:
        return [Kind.A.name, Box().show(), len(_items[0].json.items())]
"""
    assert (await python(code, [{"id": 1, "items": []}])).result == ["A", "base", 2]


async def test_each_item_has_fresh_globals(python):
    code = "global seen\nfresh = 'seen' not in globals()\nseen = True\nreturn {'fresh': fresh}"
    assert [item["json"] for item in (await python(code, ROWS, per_item=True)).result] == [{"fresh": True}] * 2


async def test_the_tool_gets_its_query(python):
    for code in ("return _query['q']", "return _query.q", "return query.q"):
        assert (await python(code, [], query={"q": "hi"})).result == "hi"


async def test_a_local_named_items_does_not_make_code_old(python):
    code = "items = _items[0]['json']\nreturn [hasattr(items, 'id'), len(items.items())]"
    assert (await python(code, ROWS)).result == [False, 3]


async def test_nan_is_null_and_a_lone_surrogate_survives(python):
    code = "return [float('nan'), _items[0]['json']['cut'], 'NaN']"
    assert (await python(code, [{"cut": "a\ud83d"}])).result == [None, "a\ud83d", "NaN"]
    with_a_set = code.replace("]", ", {1}]").replace(", {1}]", "]", 3)
    assert (await python(with_a_set, [{"cut": "a\ud83d"}])).result == [None, "a\ud83d", "NaN", "{1}"]


def test_results_are_written_as_the_standard_library_writes_them():
    import dataclasses, datetime, decimal, enum, uuid, collections  # noqa: E401, I001

    draw = random.Random(7)
    point = dataclasses.make_dataclass("Point", ["x"])(1)
    leaves = [1, -0.5, 10**30, "é\n", None, True, b"ab", {1}, point, datetime.date(2024, 1, 2), decimal.Decimal("1.10")]
    leaves += [uuid.UUID(int=1), enum.Enum("Kind", "A").A, enum.IntEnum("Size", "S").S, collections.Counter("aab")]

    def value(depth):
        size = draw.randrange(4)
        match draw.randrange(4) if depth else 0:
            case 1:
                return {draw.choice(["a", "b", 1, 2.5, 1e25, None, False]): value(depth - 1) for _ in range(size)}
            case 2 | 3 as kind:
                return (list if kind == 2 else tuple)(value(depth - 1) for _ in range(size))
        return draw.choice(leaves[: draw.choice([6, 6, len(leaves)])])

    for sample in (value(3) for _ in range(2000)):
        assert json.loads(to_json(sample)) == json.loads(json.dumps(sample, default=str))


async def test_print_sends_n8ns_forms_and_takes_keywords(python):
    code = """\
import pprint
print('a', 1, None, {'k': {2}})
print(1, 2, sep='-', end='')
pprint.pprint([3])
raise KeyError
"""
    assert (await python(code)).logs == [["'a'", "1", "None", '{"k": "{2}"}'], ["'1-2[3]'"]]


@pytest.mark.parametrize("ending", ["return []", "raise KeyError", "bytes(1 << 40)"])
async def test_the_first_and_the_last_prints_are_sent_as_they_were_when_printed(python, ending):
    logs = (await python(f"row = {{}}\nfor row['n'] in range(250): print(row)\n{ending}")).logs
    first, last = ([[f'{{"n": {n}}}'] for n in numbers] for numbers in (range(100), range(230, 250)))
    assert logs == [*first, ["[Output truncated - 130 more print statements]"], *last]


async def test_a_failure_gives_its_type_line_item_and_standard_error(python):
    code = """\
import sys
def city(row):
    return row['address']['city']
print('note', file=sys.stderr)
return {'c': city(_item['json'])}
"""
    stack = """\
Traceback (most recent call last):
  line 5
    return {'c': city(_item['json'])}
  line 3, in city
    return row['address']['city']
TypeError: 'NoneType' object is not subscriptable"""
    assert (await python(code, ROWS, per_item=True)).error == {
        "message": "'NoneType' object is not subscriptable",
        "description": f"TypeError at line 3, for item 1\n{stack}\nnote\nnote",
        "lineNumber": 3,
        "stack": stack,
        "context": {"itemIndex": 1},
    }


async def test_a_traceback_has_the_causes_and_no_frame_of_a_library(python):
    code = "import json\ntry:\n    json.loads('{')\nexcept ValueError as error:\n    raise KeyError('a') from error"
    stack = (await python(code)).error["stack"]
    assert [line for line in stack.splitlines() if line.startswith("  line")] == ["  line 3", "  line 5"]
    assert stack.index("JSONDecodeError") < stack.index("That caused") < stack.index("KeyError: 'a'")


async def test_a_deep_traceback_keeps_both_its_ends(python):
    lines = (await python("def f(): g()\ndef g(): f()\nf()")).error["stack"].splitlines()
    assert (len(lines), lines[1]) == (27, "  line 3")
    assert lines[-1].startswith("RecursionError")


@pytest.mark.parametrize(
    "code",
    [
        "global seen\ntry: seen += 1\nexcept NameError: seen = 1\nreturn {'n': seen}",
        "len = len([_json])\nreturn {'n': len}",
        "rows = _input.all()\nrows[-1].json.n = rows[-1].json.get('n', 0) + 1\nreturn {'n': rows[-1].json.n}",
        "_json.n = _input.first().json.get('m', 1)\nreturn {'n': _input.item.json.n}",
    ],
)
async def test_nothing_that_per_item_code_sets_reaches_the_next_item(python, code):
    outcome = await python(code, [{}, {}, {}], per_item=True)
    assert [item["json"] for item in outcome.result] == [{"n": 1}] * 3


async def test_errors_inside_libraries_and_syntax_errors_name_the_users_line(python):
    assert (
        (await python("import json\n\njson.loads('{')")).error["description"].startswith("JSONDecodeError at line 3\n")
    )
    assert (await python("x = 1\ny = (")).error["description"].startswith("SyntaxError at line 2\nTraceback")
    assert (await python("exit(3)")).error["message"] == "Process exited with code 3"
    assert (await python("def f(): f()\nf()")).error["description"].startswith("RecursionError at line 1\n")


async def test_continue_on_fail_keeps_the_good_items(python):
    outcome = await python("return _item['json']['address'].copy()", ROWS, per_item=True, continueOnFail=True)
    assert outcome.result == [
        {"json": {"city": "Porto"}, "pairedItem": {"item": 0}},
        {"json": {"error": "'NoneType' object has no attribute 'copy'"}, "pairedItem": {"item": 1}},
    ]


async def test_local_time_follows_the_policy_also_under_a_zones_older_rules(host, monkeypatch):
    monkeypatch.setattr(preload, "_sandboxes_open_files", lambda: not host)
    policy = {"process_timezone": "Europe/Berlin"}
    code = (
        "import datetime as d, os\nreturn [*map(d.datetime.fromtimestamp, (1720000000, 173000000)), 'TZ' in os.environ]"
    )
    with await started("python", *host, preload=preload.preload_for(code, Policy(**policy))) as server:
        assert (await run_python(server, code, policy=policy)).result == [
            "2024-07-03 11:46:40",
            "1975-06-26 08:33:20",
            False,
        ]
        if host:
            refused = await run_python(server, code, policy={"process_timezone": "Asia/Tokyo"})
            assert "did not load the zone Asia/Tokyo" in refused.error["message"]


async def test_an_f_string_of_newer_pythons_works_or_says_which_python_it_needs(python):
    outcome = await python('return f"{_items[0]["json"]["name"]}"', ROWS)
    if sys.version_info >= (3, 12):
        assert outcome.result == "Ana"
    else:
        assert "run kovan on Python 3.13" in outcome.error["description"]


async def test_values_of_numpy_and_pandas_become_the_json_values_that_they_stand_for():
    values = {
        "np.int64(3), np.uint8(4), np.bool_(False), np.float32(0.1), np.float16('nan')": [3, 4, False, 0.1, None],
        "np.array([[1, 2]]), np.array(5), np.array([0.1, np.inf], 'f4')": [[[1, 2]], 5, [0.1, None]],
        "np.ma.array([1, 2], mask=[0, 1]), np.array(['a']), np.array([np.int8(1)], object)": [[1, None], ["a"], [1]],
        "np.datetime64('NaT'), np.array(['2024-01-02', 'NaT'], 'M8[D]')": [None, ["2024-01-02", None]],
        "pd.NA, pd.NaT, pd.Timestamp('2024-01-02')": [None, None, "2024-01-02 00:00:00"],
        "pd.array([1, None]), pd.Index(['a']), pd.Categorical(['b', None])": [[1, None], ["a"], ["b", None]],
        "frame.n, frame.groupby('k').n.sum(), frame[:1]": [[1, 2], {"a": 3}, [{"k": "a", "n": 1}]],
        "frame.groupby('k').sum(), frame.set_index('k').n[:1]": [[{"k": "a", "n": 3}], {"a": 1}],
        "{np.int64(1): 2, np.False_: 3},": [{"1": 2, "false": 3}],
    }
    code = "import numpy as np, pandas as pd\nframe = pd.DataFrame({'k': ['a', 'a'], 'n': [1, 2]})\nreturn ["
    code += ", ".join(f"({each})" for each in values) + "]"
    with await started("python", preload=frozenset({"numpy", "pandas"})) as server:
        outcome = await run_python(server, code, policy={"python_packages": ("*",)})
    assert json.dumps(outcome.result) == json.dumps(list(values.values()))


async def test_thread_pools_and_office_file_types_work(python_on_each_host):
    code = """
import mimetypes, multiprocessing.dummy
with multiprocessing.dummy.Pool() as pool:
    return pool.map(mimetypes.guess_extension, ["application/vnd.oasis.opendocument.text", "image/webp"])
"""
    assert (await python_on_each_host(code)).result == [".odt", ".webp"]


async def test_a_function_of_the_stopped_clock_does_not_become_a_method(python):
    code = "import time\nclass Stamp:\n    convert = time.gmtime\nreturn Stamp().convert(time.time()).tm_year"
    assert (await python(code, stoppedClock=981201600000)).result == 2001
