"""Work that a fork server does once, so that no child has to: imports, and the first runs that fill caches."""

import importlib
import os
import sys
from functools import partial

from msgspec import Raw

from kovan_common import json_text
from kovan_common.scripts import Step
from kovan_common.view.needs import request_params
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.protocol.startup import Options
from kovan_sandboxes.python import environment, packages
from kovan_sandboxes.python.script.steps import Script
from kovan_sandboxes.python.task import MODULE_NAME, CodeTask

# What Code nodes import most. Each costs every start-up and a little of every fork, so the list is short.
_COMMON = """base64 collections csv dataclasses datetime _strptime decimal hashlib hmac html itertools json math random
    re secrets statistics string textwrap traceback unicodedata urllib.parse uuid zlib zoneinfo"""

_ITEMS = [
    {"json": {"id": n, "name": f"é{n}", "price": n / 3, "ok": n > 0}, "pairedItem": {"item": n}} for n in range(3)
]
_TYPICAL = """
import re
rows = [item['json'] for item in _items if item['json']['id'] >= 0]
for row in rows:
    row['label'] = f"{row.get('name').split('@')[0].upper()} {round(row['price'] * 1.2, 2)}"
return [{'json': row} for row in rows]
"""
_SCRIPT = "import json\nrow = {'a': [n * k for k in range(3)]}\nf'{sum(row[key][0] for key in row)}'"
_SAMPLES = {
    "runOnceForAllItems": _TYPICAL,
    "runOnceForEachItem": "class A: pass\nfor n in [1]:\n    print(n, 'a')\nreturn {'json': _item['json']}",
}
# Builds the decoders that reading another node needs.
_OLD_API = "for item in _input.all():\n    item.json.old = _('A').item.json.to_py()\nreturn [_workflow, _input.all()]"
_DATA = {
    "workflow": {"nodes": [{"name": "A"}, {"name": "B"}], "connections": {"A": {"main": [[{"node": "B"}]]}}},
    "inputData": {},
    "connectionInputSource": {"main": [{"previousNode": "A"}]},
    "runExecutionData": {"resultData": {"runData": {"A": [{"data": {"main": [_ITEMS]}}]}}},
    "node": {"name": "B"},
    "activeNodeName": "B",
    "additionalData": {},
    "mode": "manual",
    "runIndex": 0,
}
# These packages import and set up much on first use.
_FIRST_USES = {
    "numpy": """
import numpy, numpy.random, numpy.linalg, numpy.ma
values = numpy.array([[1.0, 2.0], [3.0, 4.0]])
return [str(values @ values), values.mean(), values.std(), numpy.median(values), numpy.unique(values).tolist()]
""",
    "pandas": """
import io, pandas
frame = pandas.DataFrame([item["json"] for item in _items])
frame["at"] = pandas.to_datetime(["2024-01-31T10:00:00Z"] * 3)
totals = frame.groupby("ok")["price"].sum()
joined = frame.merge(frame, on="id").sort_values("name_x").fillna(0)
table = pandas.read_csv(io.StringIO(frame.to_csv())).pivot_table(index="name", values="price")
return [dict(totals.items()), joined.to_dict("records"), table.to_json(), str(frame.describe())]
""",
    "PIL.Image": "import PIL.Image\nPIL.Image.init()",
    "plotly": """
import plotly.graph_objects as go
go.Figure([go.Bar(y=[1]), go.Scatter(y=[1])], {"title": {"text": "a"}}).to_html(include_plotlyjs=False)
""",
    "matplotlib.pyplot": """
import io, matplotlib.pyplot as plt
axes = plt.subplots(figsize=(2, 2))[1]
axes.bar(["a"], [1], label="b")
axes.legend()
for kind in ("png", "svg", "pdf"):
    plt.savefig(io.BytesIO(), format=kind)
plt.close()
""",
}


def chosen_by_tasks(preload: frozenset[str]) -> frozenset[str]:
    """The modules that neither the operator nor kovan has named. Any of them may act when it is imported."""
    return frozenset(name for name in preload if "." in name and name not in _FIRST_USES)


def load(modules: frozenset[str], options: Options) -> None:
    if modules:
        first_uses = {name: partial(_run_sample, code, "runOnceForAllItems") for name, code in _FIRST_USES.items()}
        with environment.for_loading_packages():
            packages.load(modules, options, first_uses)


def warm(preload: frozenset[str], options: Options) -> None:
    for name in _COMMON.split():
        importlib.import_module(name)
    load(preload, options)
    if "RestrictedPython" in preload:
        importlib.import_module("kovan_sandboxes.python.restricted")
    # The interpreter rewrites a function's bytecode in its first runs, and each child would copy those pages.
    for _ in range(10):
        for mode, code in _SAMPLES.items():
            _run_sample(code, mode)
        rehearse_script()
    fetched = frames.Fetched(request_params(["A", "B"]), memoryview(json_text.encode(_DATA)))
    _run_sample(_OLD_API, "runOnceForAllItems", fetched)


def claim_pages() -> None:
    """Most of a small task's time goes on copying the pages that it shares with the fork server. Do that now."""
    _run_sample(_TYPICAL, "runOnceForAllItems")


def rehearse_script() -> None:
    """As `claim_pages`, for a script. It is a session's step, because any other ends by shutting down threads."""
    task = frames.Task(
        memoryview(json_text.encode(Step(_SCRIPT, "python", Raw(b'{"n":2}'), session=True))),
        frames.Policy(),
        is_script=True,
    )
    read_end, write_end = os.pipe()
    Channel(write_end).send(task)
    Script(Channel(read_end).next_task(), Channel(write_end)).rehearse()
    os.close(read_end)
    os.close(write_end)


def _run_sample(code: str, mode: str, fetched: frames.Fetched | None = None) -> None:
    settings = json_text.encode({"code": code, "nodeMode": mode, "items": _ITEMS})
    task = frames.Task(memoryview(settings), frames.Policy(python_packages=("*",)), fetched)
    replaced = sys.stdout, sys.stderr, importlib.import_module
    read_end, write_end = os.pipe()
    Channel(write_end).send(task)
    CodeTask(Channel(read_end).next_task(), Channel(write_end)).run()
    del sys.modules[MODULE_NAME]  # or each child would free it, and so copy every page that it refers to
    os.close(read_end)
    os.close(write_end)
    sys.stdout, sys.stderr, importlib.import_module = replaced
