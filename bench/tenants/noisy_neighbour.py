"""Measure what one tenant's worst workflows do to another tenant, under `kovan serve` and on a queue's worker.

    python -m bench.tenants.noisy_neighbour [ROW ...] [--mode serve queue] [--seconds N]

Each row gets a new server with default settings. The quiet tenant's webhooks are called at a fixed rate, whether or
not the last call has been answered: first alone, and then while the noisy tenant's row runs, for `--seconds` at most.
A row holds if
  - no call of the quiet tenant fails, and each webhook's p95 stays within 3 times its idle p95, or 15 ms;
  - its one-second schedule misses no tick;
  - `/healthz` answers within a second, on the worker too;
  - memory (PSS of all of kovan's processes) grows by no more than the noisy tenant's limits on memory and on bodies,
    with a tenth for the time between two looks; and the store by no more than its quota.
The last line is all figures as JSON. The exit status is 1 if a row did not hold.
"""

import argparse
import asyncio
import contextlib
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

import aiohttp
import psutil

from bench.tenants.workloads.noisy import MIB, QUIET, QUIET_BODIES, ROWS
from tests.support.backends import new_queue, shared_postgres
from tests.support.serving import FINAL, serving

CALL_EVERY_S = {"set": 0.02, "code": 0.05, "1mb": 0.2, "healthz": 0.1}
PIECE_BYTES = MIB // 8
IDLE_S = 4
SHORTEST_ROW_S = 3
STORED_MIB = 2048  # the default depends on the disk, and may be more than a benchmark should write


class Probes:
    """Times calls to the quiet tenant while its block lasts."""

    def __init__(self, served):
        self._served = served
        self.seconds = defaultdict(list)
        self.failures = Counter()

    @contextlib.asynccontextmanager
    async def running(self):
        self._stopped = False
        async with asyncio.TaskGroup() as self._tasks:
            for name in CALL_EVERY_S:
                self._tasks.create_task(self._call_steadily(name))
            yield self
            self._stopped = True

    def p95_ms(self, name):
        return round(1000 * statistics.quantiles(self.seconds[name], n=20, method="inclusive")[-1], 1)

    async def _call_steadily(self, name):
        while not self._stopped:
            self._tasks.create_task(self._call(name))
            await asyncio.sleep(CALL_EVERY_S[name])

    async def _call(self, name):
        served, started = self._served, time.perf_counter()
        try:
            async with asyncio.timeout(30):
                if name == "healthz":
                    urls = [f"http://127.0.0.1:{each.port}/healthz" for each in (served, *served.workers)]
                    is_good = all([(await served.request("GET", url))[0] == 200 for url in urls])
                else:
                    options = {"data": QUIET_BODIES[name], "headers": {"content-type": "application/json"}}
                    is_good = await served.request("POST", f"/webhook/quiet/{name}", **options) == (200, {"ok": "yes"})
        except (TimeoutError, aiohttp.ClientError):
            is_good = False
        self.seconds[name].append(time.perf_counter() - started)
        self.failures[name] += not is_good


def memory_mib(served):
    """Reading PSS walks a process's pages and stalls it, so a large process is counted by its resident size."""
    total = 0
    for root in (psutil.Process(each.process.pid) for each in (served, *served.workers)):
        for member in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                resident = member.memory_info().rss
                total += resident if resident > 200 * MIB else member.memory_full_info().pss
    return total / MIB


def disk_mib(served):
    folder = Path(shared_postgres().folder) if served.queued else served.home
    total = 0
    for place, _, names in os.walk(folder):
        for name in names if "pg_wal" not in place else ():
            with contextlib.suppress(OSError):
                total += os.stat(os.path.join(place, name)).st_size
    return total / MIB


async def watch(served, peaks):
    while True:
        for name, measure in (("memory", memory_mib), ("disk", disk_mib)):
            peaks[name] = max(peaks[name], await asyncio.to_thread(measure, served))
        await asyncio.sleep(0.5)


async def make_noise(served, name, body, answers):
    row = ROWS[name]

    async def pieces():
        sent = memoryview(body)[: len(body) - row.stalls]
        for start in range(0, len(sent), PIECE_BYTES):
            yield sent[start : start + PIECE_BYTES]
            await asyncio.sleep(0)  # this process also times the quiet tenant
        if row.stalls:
            await asyncio.Future()

    async def call():
        headers = {"content-type": row.content_type, "content-length": str(len(body))}
        try:
            status, answer = await served.request("POST", f"/webhook/noisy/{name}", data=pieces(), headers=headers)
            if row.resumes and status == 200:
                status, _ = await served.request("GET", answer.decode())
        except aiohttp.ClientError:
            status = "closed"
        answers[status] += 1

    await asyncio.gather(*(call() for _ in range(row.at_once)))
    while any(each["status"] not in FINAL for each in await served.executions(tenant="noisy", limit=50)):
        await asyncio.sleep(0.5)


async def missed_ticks(served):
    ticks = await served.executions(tenant="quiet", workflowId="tick")
    seconds = {int(datetime.fromisoformat(each["createdAt"]).timestamp()) for each in ticks}
    return max(seconds) - min(seconds) + 1 - sum(each["status"] != "error" for each in ticks)


async def measure(name, mode, most_s):
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "kovan.toml")).write_text("[tenants.noisy]\n[tenants.quiet]\n")
        variables = {"KOVAN_CONFIG": str(config), "KOVAN_STORED_MIB": str(STORED_MIB)}
        variables |= new_queue() | {"QUEUE_WORKER_LOCK_DURATION": "30000"} if mode == "queue" else {}
        unlimited = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))  # no call waits for another
        async with serving(Path(folder), start=False, **variables) as served, unlimited as served.http:
            served.write(ROWS[name].workflow, "noisy")
            for workflow in QUIET:
                served.write(workflow, "quiet")
            await served.start()
            await served.readiness(served, 200)
            body, answers = ROWS[name].body(), Counter()
            for seconds in (1, IDLE_S):  # the first warms up
                async with Probes(served).running() as idle:
                    await asyncio.sleep(seconds)
            before, started = {"memory": memory_mib(served), "disk": disk_mib(served)}, time.monotonic()
            watching = asyncio.create_task(watch(served, peaks := dict(before)))
            async with Probes(served).running() as busy:
                with contextlib.suppress(TimeoutError):
                    noise = asyncio.gather(make_noise(served, name, body, answers), asyncio.sleep(SHORTEST_ROW_S))
                    await asyncio.wait_for(noise, most_s)
            watching.cancel()
            executions = await served.executions(tenant="noisy")
            settings = re.findall(r"KOVAN_(?:ENGINE_MEMORY|BODIES)_MIB = (\d+)", served.log.read_text())
            return {
                "seconds": round(time.monotonic() - started),
                "failed calls": sum(busy.failures.values()),
                "p95 ms": {each: [idle.p95_ms(each), busy.p95_ms(each)] for each in QUIET_BODIES},
                "missed ticks": max(await missed_ticks(served), 0),
                "slowest healthz s": round(max(busy.seconds["healthz"]), 2),
                "memory growth MiB": [round(peaks["memory"] - before["memory"]), sum(map(int, settings))],
                "disk growth MiB": [round(peaks["disk"] - before["disk"]), STORED_MIB],
                "noisy answers": dict(answers),
                "noisy executions": dict(Counter(each["status"] for each in executions)),
                "noisy errors": sorted({each["error"][:90] for each in executions if each["error"]}),
            }


def misses(figures):
    checks = {
        "failed calls": not figures["failed calls"],
        **{f"p95 of {name}": busy <= max(3 * idle, 15) for name, (idle, busy) in figures["p95 ms"].items()},
        "ticks": not figures["missed ticks"],
        "healthz": figures["slowest healthz s"] < 1,
        **{name: figures[name][0] <= 1.1 * figures[name][1] for name in ("memory growth MiB", "disk growth MiB")},
    }
    return [name for name, holds in checks.items() if not holds]


async def main(options):
    results = {}
    for mode in options.mode:
        for name in options.rows or ROWS:
            figures = results[f"{name}, {mode}"] = await measure(name, mode, options.seconds)
            verdict = f"MISSES {', '.join(missed)}" if (missed := misses(figures)) else "holds"
            print(
                f"{name}, {mode}: {verdict}",
                *(f"    {key}: {value}" for key, value in figures.items()),
                sep="\n",
                flush=True,
            )
    print(json.dumps(results))
    return any(map(misses, results.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all: {', '.join(ROWS)}")
    parser.add_argument("--mode", nargs="+", choices=("serve", "queue"), default=("serve", "queue"))
    parser.add_argument("--seconds", type=float, default=25, help="after which a row that still runs is cut off")
    sys.exit(asyncio.run(main(parser.parse_args())))
