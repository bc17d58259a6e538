import pytest

from kovan_sandboxes.protocol.frames import Policy
from kovan_sandboxes.python.preload import preload_for
from tests.support.hosts import started
from tests.support.python_tasks import run_python

RESTRICTED = {"python_dialect": "restricted"}


@pytest.fixture
async def restricted():
    with await started("python", preload=preload_for("", Policy(**RESTRICTED))) as server:
        yield lambda code, *rows, **options: run_python(server, code, rows, policy=RESTRICTED, **options)


async def test_everyday_code_runs(restricted):
    code = """
import json, urllib.parse
from collections import defaultdict
from datetime import datetime
class Total:
    def __init__(self):
        self.sum = 0
totals, total = defaultdict(int), Total()
for index, item in enumerate(_items):
    totals[item.json.who] += item["json"]["n"]
    item["json"]["n"] *= 2
    item.json.at = datetime.strptime("2024", "%Y").year + index
    total.sum = total.sum + max(*[1, 2])
first, *rest = sorted(totals.items())
print(f"{first}")
return [json.dumps(totals), total.sum, urllib.parse.quote("a b"), _input.first().json.n, _items[1]["json"]]
"""
    outcome = await restricted(code, {"who": "a", "n": 1}, {"who": "a", "n": 2})
    assert outcome.result == ['{"a": 3}', 4, "a%20b", 1, {"who": "a", "n": 4, "at": 2025}]
    assert outcome.logs == [["'('a', 3)'"]]


async def test_introspection_and_the_system_are_refused_by_name(restricted):
    refusals = {
        "return ().__class__": '"__class__" is an invalid attribute name',
        "return eval('1')": "Eval calls are not allowed",
        "return open": "name 'open' is not defined",
        "return getattr": "name 'getattr' is not defined",
        "return (n for n in []).gi_frame": "restricted name",
        "return '{0.real}'.format(1)": "not safe",
        "import os": "'os' is not allowed",
        "import json\nreturn json.codecs": "'codecs' is not allowed in the restricted dialect",
        "from json import codecs": "'codecs' is not allowed in the restricted dialect",
        "import json\njson.dumps = 1": "cannot change a module",
    }
    for code, refusal in refusals.items():
        assert refusal in (await restricted(code)).error["message"], code
    assert (await restricted("x = 1\nreturn x._y")).error["lineNumber"] == 2
