"""Time every registered node type at 1, 1,000 and 10,000 items.

    python -m bench.executions.nodes [TEXT]

TEXT keeps the rows whose name holds it. `growth` is the time per item at 10,000 items over that at 1,000, so 1 is
linear. The last line names any type that has no row.
"""

import asyncio
import gc
import json
import sys
import time
from functools import partial

from aiohttp import web

from bench.executions.data_nodes import WORKFLOWS as DATA_NODES
from bench.executions.data_nodes import items, only
from bench.executions.format_nodes import WORKFLOWS as FORMAT_NODES
from bench.peer.processes import free_port
from kovan.workflows import Engine, Workflow
from kovan_engine.nodes import TYPES
from tests.support.engines import chain, export, node

SIZES = (1, 1000, 10_000)
PORT = free_port()


def meeting(kind, operation, left, right):
    condition = {"leftValue": left, "rightValue": right, "operator": {"type": kind, "operation": operation}}
    return {"conditions": {"conditions": [condition]}}


def merging(version, **parameters):
    return export([node("Timed", "merge", version, parameters)], [("Start", 0, "Timed", 0), ("Start", 0, "Timed", 1)])


def looping(*nodes, links=()):
    around = [("Start", "Loop"), ("Loop", 1, "Body", 0), ("Body", "Loop")]
    return export([node("Loop", "splitInBatches", 3), node("Body", "noOp"), *nodes], [*around, *links])


def starting_at(kind, version, **parameters):
    return {"nodes": [node("Start", kind, version, parameters)]}


LARGE = meeting("number", "gt", "={{ $json.id }}", 500)
calling = partial(only, "executeWorkflow", 1.3, source="parameter", workflowJson=json.dumps(chain(node("A", "noOp"))))
code = partial(only, "code", 2)
EACH = {"mode": "runOnceForEachItem"}
RESPONDING = only("respondToWebhook", 1.1, respondWith="allIncomingItems")
RESPONDING["nodes"][0] = node("Start", "webhook", 2, {"path": "timed", "responseMode": "responseNode"})
WORKFLOWS = {
    "Manual Trigger": chain(),
    "Start": starting_at("start", 1),
    "Execute Workflow Trigger": starting_at("executeWorkflowTrigger", 1.1, workflowInputs={"values": [{"name": "id"}]}),
    "No Op": only("noOp", 1),
    "Limit": only("limit", 1, maxItems=5000),
    "Stop and Error": only("stopAndError", 1, errorMessage="stop"),
    "Wait": only("wait", 1.1, amount=0),
    "If": only("if", 2.2, **LARGE),
    "If, dates": only("if", 2.2, **meeting("dateTime", "after", "=2024-03-05T10:00:00.{{ $json.id }}Z", "2024-01-01")),
    "If, a pattern": only("if", 2.2, **meeting("string", "regex", "={{ $json.name }}", "7$")),
    "If 1": only("if", 1, conditions={"number": [{"value1": "={{ $json.id }}", "value2": 500}]}),
    "Filter": only("filter", 2.2, **LARGE),
    "Switch": only("switch", 3.2, rules={"values": [LARGE, meeting("string", "endsWith", "={{ $json.name }}", "7")]}),
    "Merge, append": merging(3),
    "Merge, by position": merging(3, mode="combine", combineBy="combineByPosition"),
    "Merge, by fields": merging(3, mode="combine", fieldsToMatchString="id"),
    "Merge, by fields, fuzzy": merging(3, mode="combine", fieldsToMatchString="name", options={"fuzzyCompare": True}),
    "Loop Over Items": looping(),
    "Loop into a waiting Merge": looping(node("Merge", "merge", 3), links=[("Body", "Merge"), ("Loop", 0, "Merge", 1)]),
    "Execute Workflow": calling(),
    "Execute Workflow, each": calling(mode="each"),
    "Code, JavaScript": code(jsCode="return items.map(({ json }) => ({ json: { id: json.id } }));"),
    "Code, JavaScript, each": code(jsCode="return { id: $json.id };", **EACH),
    "Code, Python": code(language="pythonNative", pythonCode="return [{'id': i['json']['id']} for i in _items]"),
    "Function": only("function", 1),
    "Function Item": only("functionItem", 1),
    "Webhook": starting_at("webhook", 2, path="timed"),
    "Respond to Webhook": RESPONDING,
    "Schedule Trigger": starting_at("scheduleTrigger", 1.2),
    "Cron": starting_at("cron", 1),
    "Interval": starting_at("interval", 1),
    "Error Trigger": starting_at("errorTrigger", 1),
    "HTTP Request, to loopback": only("httpRequest", 4.2, url=f"http://127.0.0.1:{PORT}/"),
    **DATA_NODES,
    **FORMAT_NODES,
}


async def milliseconds(engine, workflow, given):
    times = []
    while len(times) < 20 and (len(times) < 2 or sum(times) < 200) and sum(times) < 2000:
        started = time.perf_counter()
        run = await engine.run(workflow, given, check=False)
        times.append(1000 * (time.perf_counter() - started))
        if run.error and run.error["message"] != "stop":
            raise SystemExit(run.error["message"])
    return min(times)


async def answer(_):
    return web.json_response({"ok": True})


async def main(wanted=""):
    server = web.ServerRunner(web.Server(answer, access_log=None))
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", PORT).start()
    inputs = [items(size) for size in SIZES]
    gc.set_threshold(100_000)
    print(f"{'ms per execution':<28}" + "".join(f"{size:>10,}" for size in SIZES) + f"{'growth':>10}")
    async with Engine() as engine:
        for name in (name for name in WORKFLOWS if wanted in name):
            times = [await milliseconds(engine, Workflow.parse(WORKFLOWS[name]), given) for given in inputs]
            print(f"{name:<28}" + "".join(f"{each:>10.2f}" for each in (*times, times[2] / times[1] / 10)), flush=True)
    await server.cleanup()
    timed = {each["type"] for exported in WORKFLOWS.values() for each in exported["nodes"]}
    print("types with no row:", ", ".join(name for name in sorted(TYPES) if name not in timed) or "none")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
