"""The workflows of `noisy_neighbour`: a quiet tenant's, and those with which a noisy one takes all that it can."""

import json
import random
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from tests.support.served_workflows import assign, chain, node, webhook

MIB = 2**20


class Row(NamedTuple):
    workflow: dict
    body: Callable[[], bytes]
    at_once: int = 1
    content_type: str = "application/json"
    stalls: bool = False  # the body stops one byte short
    resumes: bool = False  # the answer is a link to call


def graph(name, nodes, *links, **settings):
    """Each link is a sender, a receiver and the receiver's input."""
    connections = {}
    for sender, receiver, index in links:
        connections.setdefault(sender, {"main": [[]]})["main"][0].append(
            {"node": receiver, "type": "main", "index": index}
        )
    return chain(name, *nodes, **settings) | {"connections": connections}


def split(field):
    return node("splitOut", field, fieldToSplitOut=f"body.{field}", options={})


def join(name, joining, **settings):
    nodes = [webhook(name), split("a"), split("b"), joining | {"name": "join"}, node("limit")]
    links = [("webhook", "a", 0), ("webhook", "b", 0), ("a", "join", 0), ("b", "join", 1), ("join", "limit", 0)]
    return graph(name, nodes, *links, **settings)


def compare(name, **settings):
    fields = {"values": [{"field1": "id", "field2": "id"}]}
    return join(
        name, node("compareDatasets", None, 2.3, mergeByFields=fields, options={"multipleMatches": "all"}), **settings
    )


def loop(name, *before):
    nodes = [webhook(name, "onReceived"), *before, node("noOp", "x"), node("noOp", "y")]
    return graph(name, nodes, *((a["name"], b["name"], 0) for a, b in pairwise(nodes)), ("y", "x", 0))


def recursion(name):
    own = {"__rl": True, "mode": "id", "value": name}
    calls = [node("executeWorkflow", each, workflowId=own, options={"waitForSubWorkflow": False}) for each in "xy"]
    starts = [webhook(name, "onReceived"), node("executeWorkflowTrigger", None, 1.1, inputSource="passthrough")]
    return graph(name, starts + calls, *((start["name"], call, 0) for start in starts for call in "xy"))


def rows(count):
    names = random.Random(count)
    return [{"id": index, "name": f"n{names.random():.4f}", "g": index % 10} for index in range(count)]


def text(value):
    return json.dumps(value, separators=(",", ":")).encode()


QUIET = [
    chain("set", webhook("set"), assign(ok="yes")),
    chain("code", webhook("code"), node("code", jsCode="return [{ json: { ok: 'yes' } }];")),
    chain("1mb", webhook("1mb"), assign(ok="yes")),
    chain("tick", node("scheduleTrigger", None, 1.2, rule={"interval": [{"field": "seconds", "secondsInterval": 1}]})),
]
QUIET_BODIES = {"set": b"{}", "code": b"{}", "1mb": text({"text": "x" * MIB})}

_COMBINE = node("merge", None, 3.2, mode="combine", combineBy="combineAll", options={})
_SORT = node("sort", sortFieldsUi={"sortField": [{"fieldName": "name"}]}, options={})
_LINK = node("respondToWebhook", respondWith="text", responseBody="={{ $execution.resumeUrl }}", options={})
_RESUME = node("wait", resume="webhook", responseMode="lastNode", options={})
ROWS = {
    "merge-all": Row(
        join("merge-all", _COMBINE), lambda: text({"a": rows(1400), "b": [{"k": i} for i in range(1400)]})
    ),
    "merge-all-x4": Row(join("merge-all-x4", _COMBINE), lambda: ROWS["merge-all"].body(), 4),
    "compare-all": Row(
        compare("compare-all"),
        lambda: text({side: [{"id": 1, "v": sign * i} for i in range(2400)] for side, sign in (("a", 1), ("b", -1))}),
    ),
    "compare-same": Row(
        compare("compare-same", executionTimeout=3), lambda: text(dict.fromkeys("ab", [{"id": 1}] * 2400))
    ),
    "compare-same-x6": Row(
        compare("compare-same-x6", executionTimeout=3), lambda: text(dict.fromkeys("ab", [{"id": 1}] * 10_000)), 6
    ),
    "loop-x50": Row(loop("loop-x50"), lambda: b"{}", 50),
    "loop-rows": Row(loop("loop-rows", split("a")), lambda: text({"a": [{"i": i} for i in range(1000)]})),
    "recurse-detached": Row(recursion("recurse-detached"), lambda: b"{}"),
    "json-body-x12": Row(
        chain("json-body-x12", webhook("json-body-x12"), node("wait", amount=10), assign(ok="y")),
        lambda: b"[" + b"{}," * 5_499_999 + b"{}]",
        12,
    ),
    "upload": Row(
        chain("upload", webhook("upload")), lambda: bytes(200 * MIB), 3, "application/octet-stream", stalls=True
    ),
    "sort": Row(chain("sort", webhook("sort"), split("a"), _SORT, node("limit")), lambda: text({"a": rows(250_000)})),
    "csv": Row(
        chain("csv", webhook("csv"), node("extractFromFile", None, 1.1, options={}), node("limit")),
        lambda: b"a,b,c,d,e\n" + b"".join(b"%d,name%d,x,1.5,y\n" % (i, i) for i in range(900_000)),
        content_type="text/csv",
    ),
    "chain": Row(
        chain(
            "chain",
            *(webhook("chain", "responseNode"), split("a"), *(node("noOp", f"n{i}") for i in range(30))),
            *(node("limit"), _LINK, _RESUME, assign(ok="y")),
        ),
        lambda: text({"a": [{"id": i, "tags": [{"k": j} for j in range(5)]} for i in range(20_000)]}),
        resumes=True,
    ),
}
