"""Workloads, their items, and how one is timed on any side."""

import asyncio
import random
import statistics
import time
import tomllib
from collections import defaultdict
from pathlib import Path

from kovan_common.tasks import results

DEFAULT_FILE = Path(__file__).resolve().parent.parent / "tasks/workloads/usual.toml"
WORDS = [
    *("alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel", "india", "juliet", "kilo", "lima"),
    *("çiğdem", "müller"),
]


def add_arguments(parser):
    parser.add_argument("-k", default="", metavar="TEXT", help="only workloads whose name holds this text")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("files", nargs="*", default=[DEFAULT_FILE], metavar="WORKLOADS.toml")


def chosen(options):
    workloads = [each for file in options.files for each in tomllib.loads(Path(file).read_text("utf-8"))["workload"]]
    return [workload for workload in workloads if options.k in workload["name"]]


def make_items(count):
    draw = random.Random(count)
    return [
        {
            "json": {
                "id": index,
                "name": " ".join(draw.choices(WORDS, k=2)),
                "email": f"{draw.choice(WORDS[:12])}{index}@example.com",
                "amount": draw.randrange(100_000) / 100,
                "active": draw.random() < 0.5,
                "created": f"2026-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}T{draw.randrange(24):02}:30:00Z",
                "tags": draw.sample(WORDS, 3),
                "address": {"city": draw.choice(WORDS), "zip": f"{draw.randrange(100_000):05}"},
                "note": " ".join(draw.choices(WORDS, k=8)),
            },
            "pairedItem": {"item": index},
        }
        for index in range(count)
    ]


def tasks_of(workload, items):
    """The settings and the items of each task that one run of the workload's node takes."""
    per_item = bool(workload.get("per_item"))
    settings = results.code_settings(workload["code"], "trigger", per_item=per_item, continue_on_fail=False)
    return list(results.tasks_of(workload["language"], settings, items))


async def measure(sides, workload, rounds, pause_s=0):
    """Milliseconds per node run on each side, which take turns. Raises RuntimeError unless all give the same items.

    `side.prepare(workload, items)` gives a coroutine function for one node run. That returns the seconds that
    count, and a function that decodes the items.
    """
    items = make_items(workload["items"])
    for_peer = workload | {"code": workload.get("peer_code", workload["code"])}
    node_runs = {name: side.prepare(for_peer if name == "n8n" else workload, items) for name, side in sides.items()}
    answers, times = {}, defaultdict(list)
    for _ in range(rounds + 1):
        for name, node_run in node_runs.items():
            await asyncio.sleep(pause_s)
            answers[name], seconds = await _one_round(node_run, workload)
            times[name].append(1000 * seconds)
    first, *others = ([item.get("json", item) for item in decode()] for decode in answers.values())
    if any(other != first for other in others):
        raise RuntimeError("the sides returned different items")
    return {name: statistics.median(figures[1:]) for name, figures in times.items()}  # the first round warms up


async def _one_round(node_run, workload):
    """The seconds are the median, or wall time over count when runs overlap."""

    async def client():
        runs = [await node_run() for _ in range(workload["repeat"])]
        return runs[-1][1], statistics.median(seconds for seconds, _ in runs)

    clients, started = workload.get("concurrency", 1), time.perf_counter()
    (decode, seconds), *_ = await asyncio.gather(*(client() for _ in range(clients)))
    return decode, seconds if clients == 1 else (time.perf_counter() - started) / clients / workload["repeat"]
