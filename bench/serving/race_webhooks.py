"""Time `kovan serve` beside n8n on the same webhook workflows. Both store every execution in SQLite.

    python -m bench.serving.race_webhooks [--seconds N] [--peer-only]

PEER_DIR is where bench/peer/install-n8n put n8n, and KOVAN is the command under test. A row counts only if both
sides answer the same. `speed-up` is above 1 where kovan is better. The last line is the table as JSON.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import aiohttp

from bench.peer.live_n8n import new_n8n
from bench.peer.processes import KOVAN, PEER, Processes, free_port, patiently, runner_variables
from bench.peer.table import Table


def assign(**fields):
    rows = [{"id": name, "name": name, "type": kind, "value": value} for name, (kind, value) in fields.items()]
    return "set", 3.4, {"assignments": {"assignments": rows}, "options": {}}


def above(kind, left, right):
    test = {"id": "1", "leftValue": left, "rightValue": right, "operator": {"type": "number", "operation": "gt"}}
    options = {"caseSensitive": True, "typeValidation": "strict", "version": 2}
    return kind, 2.2, {"conditions": {"options": options, "combinator": "and", "conditions": [test]}, "options": {}}


def chain(path, *steps):
    steps = [("webhook", 2, {"httpMethod": "POST", "path": path, "responseMode": "lastNode", "options": {}}), *steps]
    nodes = [
        {
            "name": f"n{i}",
            "type": f"n8n-nodes-base.{kind}",
            "typeVersion": version,
            "position": [200 * i, 0],
            "parameters": parameters,
        }
        for i, (kind, version, parameters) in enumerate(steps)
    ]
    links = {f"n{i - 1}": {"main": [[{"node": f"n{i}", "type": "main", "index": 0}]]} for i in range(1, len(nodes))}
    return {"name": path, "active": True, "nodes": nodes, "connections": links, "settings": {"executionOrder": "v1"}}


ORDER = {"id": 7, "email": "Ada@Example.com", "amount": 120.5}
SHAPE = assign(id=("number", "={{ $json.body.id }}"), amount=("number", "={{ $json.body.amount }}"))
CODE = ("code", 2, {"jsCode": "return items.map(({ json }) => ({ json: { ...json, gross: json.amount * 1.2 } }));"})
WORKLOADS = [
    (chain("set", SHAPE), ORDER),
    (chain("set-if-code", SHAPE, above("if", "={{ $json.amount }}", 100), CODE), ORDER),
    (
        chain(
            "1000-items",
            ("splitOut", 1, {"fieldToSplitOut": "body.orders", "options": {}}),
            assign(
                domain=("string", "={{ $json.email.toLowerCase().split('@')[1] }}"),
                amount=("number", "={{ $json.amount }}"),
            ),
            above("filter", "={{ $json.amount }}", 500),
            ("aggregate", 1, {"aggregate": "aggregateAllItemData", "options": {}}),
        ),
        {"orders": [{**ORDER, "id": index, "amount": index} for index in range(1000)]},
    ),
]


async def start_n8n(exits):
    n8n, processes, broker_port = await exits.enter_async_context(new_n8n())
    processes.start(PEER / "js-runner", **runner_variables(broker_port))
    for workflow, _ in WORKLOADS:
        await n8n.activate(workflow)
    return n8n.url, processes


async def start_kovan(exits):
    home = exits.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    processes, port, folder = exits.enter_context(Processes()), free_port(), Path(home, "workflows")
    folder.mkdir()
    for workflow, _ in WORKLOADS:
        (folder / f"{workflow['name']}.json").write_text(json.dumps(workflow))
    processes.start(*KOVAN, "serve", folder, "--port", str(port), KOVAN_HOME=home)
    return f"http://127.0.0.1:{port}", processes


async def load(http, url, body, expected, clients, seconds):
    """Return milliseconds of wall time per execution."""

    async def client():
        count = 0
        while time.perf_counter() < started + seconds:
            with contextlib.suppress(aiohttp.ClientConnectionError):  # a kept-alive socket was closed: not counted
                async with http.post(url, data=body, headers={"content-type": "application/json"}) as response:
                    if await response.json() != expected:
                        raise SystemExit(f"{url} did not answer as n8n does")
                count += 1
        return count

    started = time.perf_counter()
    counts = await asyncio.gather(*(client() for _ in range(clients)))
    return 1000 * (time.perf_counter() - started) / sum(counts)


async def main(options):
    starters = {"n8n": start_n8n} | ({} if options.peer_only else {"kovan": start_kovan})
    table = Table("ms per execution")
    async with contextlib.AsyncExitStack() as exits:
        sides = {name: await start(exits) for name, start in starters.items()}
        http = await exits.enter_async_context(aiohttp.ClientSession(raise_for_status=True))
        for workflow, body in WORKLOADS:
            hooks = {name: f"{url}/webhook/{workflow['name']}" for name, (url, _) in sides.items()}
            expected, *_ = [await patiently(partial(http.post, hook, json=body)) for hook in hooks.values()]
            for clients in (1, 16):
                times = {name: [] for name in hooks}
                for name, hook in [*hooks.items()] * 3:
                    times[name].append(await load(http, hook, json.dumps(body), expected, clients, options.seconds))
                figures = {name: statistics.median(rounds) for name, rounds in times.items()}
                table.add(f"{workflow['name']}, {clients} at once", figures)
        table.add("memory afterwards (MiB, PSS)", {name: own.memory_mib() for name, (_, own) in sides.items()})
    table.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=2, help="of load on each side, in each of three rounds")
    parser.add_argument("--peer-only", action="store_true", help="time n8n alone")
    asyncio.run(main(parser.parse_args()))
