"""Do waiting and stored executions slow `kovan serve`, or cost it memory?

    python -m bench.serving.stored_executions [--waiting 100000] [--finished 1000000]

One execution of each kind is run for real, and its rows are then copied with SQL. Two servers run side by side, one
on an empty store and one on the full one, and are timed in turns. Times are medians.
"""

import argparse
import asyncio
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import TOKEN, serving

WORKFLOWS = [
    chain("quick", webhook("quick"), assign(id="={{ $json.body.id }}")),
    chain("waits", webhook("waits", "onReceived"), node("wait", amount=30, unit="days")),
]
REQUESTS = {
    "new webhook": ("POST", "/webhook/quick"),
    "list": ("GET", "/api/v1/executions"),
    "list, oldest page": ("GET", "/api/v1/executions?cursor=60"),
    "list, waiting": ("GET", "/api/v1/executions?status=waiting"),
    "list, one workflow": ("GET", "/api/v1/executions?workflowId=waits"),
    "list, a tenant's errors": ("GET", "/api/v1/executions?tenant=default&status=error"),
    "list, a workflow's errors": ("GET", "/api/v1/executions?workflowId=quick&status=error"),
    "list, a tenant's workflow": ("GET", "/api/v1/executions?tenant=default&workflowId=waits"),
    "metrics": ("GET", "/metrics"),
}


def multiply(home, status, count):
    """Copy the first execution that has the status."""
    with closing(sqlite3.connect(home / "kovan.sqlite")) as database, database:
        [(model,)] = database.execute("SELECT min(id) FROM executions WHERE status = ?", [status])
        [(last,)] = database.execute("UPDATE counters SET value = value + ? RETURNING value", [count])
        ids = f"WITH RECURSIVE ids(n) AS (SELECT {last - count + 1} UNION ALL SELECT n + 1 FROM ids WHERE n < {last})"
        for table, key in (("executions", "id"), ("node_runs", "execution_id")):
            rest = ", ".join([row[1] for row in database.execute(f"PRAGMA table_info({table})")][1:])
            database.execute(
                f"{ids} INSERT INTO {table} SELECT n, {rest} FROM ids CROSS JOIN {table} WHERE {key} = {model}"
            )


async def fill(served, waiting, finished):
    for path, status in (("waits", "waiting"), ("quick", "success")):
        await served.hook(path, {"id": 1})
        await served.reaches(path, status)
    await served.kill()
    multiply(served.home, "waiting", waiting)
    multiply(served.home, "success", finished)
    await served.start()


async def milliseconds(served, method, path):
    started = time.perf_counter()
    body = {"id": 1} if method == "POST" else None
    status, _ = await served.request(method, path, json=body, headers={"authorization": f"Bearer {TOKEN}"})
    assert status == 200
    return 1000 * (time.perf_counter() - started)


def report(name, empty, full):
    print(f"{name:<32}{empty:>10.2f}{full:>10.2f}{full / empty:>10.2f}", flush=True)


async def main(options, root):
    async with serving(Path(tempfile.mkdtemp(dir=root)), WORKFLOWS) as empty, serving(root, WORKFLOWS) as full:
        await fill(empty, 60, 60)
        await fill(full, options.waiting, options.finished)
        print(f"{'ms':<32}{'120 rows':>10}{'full':>10}{'ratio':>10}")
        for name, request in REQUESTS.items():
            turns = 500 if request[0] == "POST" else 20
            times = [[await milliseconds(served, *request) for served in (empty, full)] for _ in range(turns)]
            report(name, *map(statistics.median, zip(*times, strict=True)))
        sizes = (psutil.Process(served.process.pid).memory_full_info().pss / 2**20 for served in (empty, full))
        report("server's memory (MiB, PSS)", *sizes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--waiting", type=int, default=100_000)
    parser.add_argument("--finished", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), Path(scratch)))
