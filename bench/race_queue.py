"""Time kovan's queue mode beside n8n's on the webhook workflows, with one worker and with two.

    python -m bench.race_queue [--seconds N] [--workers 1 2] [--clients 1 16 64]

Both use one PostgreSQL and one Redis, started here with their default durability, and every worker has its own
runner. PEER_DIR is where bench/peer/install-n8n put n8n. A row counts only if both sides answer the same. `speed-up`
is the ratio of executions per second. `CPU` rows give the time that each execution cost the side's processes,
PostgreSQL and Redis together. The last line is the table as JSON.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import aiohttp
import psutil

from bench.peer.live_n8n import signed_in
from bench.peer.processes import KOVAN, PEER, TOKEN, Processes, free_port, patiently, runner_variables
from bench.peer.table import Table
from bench.race_webhooks import WORKLOADS, load
from tests.support.servers import Postgres, Redis

CONCURRENCY = "64"


class Side:
    def __init__(self, exits, http, variables):
        self.folder = Path(exits.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self.processes, self.http, self.port = exits.enter_context(Processes()), http, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.variables = variables | {"N8N_PORT": self.port, "WEBHOOK_URL": self.url}

    async def add_worker(self):
        probes = {"QUEUE_HEALTH_CHECK_ACTIVE": "true", "N8N_WORKER_SERVER_ADDRESS": "127.0.0.1"}
        self.start_worker(self.variables | probes | {"QUEUE_HEALTH_CHECK_PORT": (port := free_port())})
        await patiently(lambda: self.http.get(f"http://127.0.0.1:{port}/healthz/readiness"))


class N8n(Side):
    async def start(self):
        self.variables |= {"N8N_USER_FOLDER": self.folder, "N8N_RUNNERS_AUTH_TOKEN": TOKEN, "N8N_LOG_LEVEL": "error"}
        self.variables |= {"OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS": "true", "DB_POSTGRESDB_POOL_SIZE": 4}
        self.processes.start(PEER / "n8n", N8N_RUNNERS_BROKER_PORT=free_port(), **self.variables)
        async with signed_in(self.url) as n8n:
            await patiently(lambda: self.http.get(f"{self.url}/healthz/readiness"))
            for workflow, _ in WORKLOADS:
                await n8n.activate(workflow)

    def start_worker(self, variables):
        variables["N8N_RUNNERS_BROKER_PORT"] = broker_port = free_port()
        self.processes.start(PEER / "n8n", "worker", f"--concurrency={CONCURRENCY}", **variables)
        self.processes.start(PEER / "js-runner", **runner_variables(broker_port))


class Kovan(Side):
    async def start(self):
        for workflow, _ in WORKLOADS:
            (self.folder / f"{workflow['name']}.json").write_text(json.dumps(workflow))
        self.variables["KOVAN_HOME"] = self.folder / "home"
        self.processes.start(*KOVAN, "serve", self.folder, **self.variables)

    def start_worker(self, variables):
        self.processes.start(*KOVAN, "worker", "--concurrency", CONCURRENCY, **variables)


def cpu_s():
    """Of everything that this script has started. The side that is not being timed is idle."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


async def race(table, http, sides, workers, options):
    for workflow, body in WORKLOADS:
        hooks = {name: f"{side.url}/webhook/{workflow['name']}" for name, side in sides.items()}
        expected, *_ = [await patiently(partial(http.post, hook, json=body)) for hook in hooks.values()]
        for hook in hooks.values():
            await load(http, hook, json.dumps(body), expected, 4, options.seconds)  # to warm up
        for clients in options.clients:
            times, costs = {name: [] for name in hooks}, {name: [] for name in hooks}
            for name, hook in [*hooks.items()] * options.rounds:
                before, started = cpu_s(), asyncio.get_running_loop().time()
                times[name].append(await load(http, hook, json.dumps(body), expected, clients, options.seconds))
                costs[name].append(times[name][-1] * (cpu_s() - before) / (asyncio.get_running_loop().time() - started))
            for kind, figures in (("", times), ("CPU: ", costs)):
                row = f"{kind}workers {workers}, {workflow['name']}, {clients} at once"
                table.add(row, {name: statistics.median(rounds) for name, rounds in figures.items()})


async def main(options):
    async with contextlib.AsyncExitStack() as exits:
        postgres, redis = exits.enter_context(Postgres()), exits.enter_context(Redis())
        http = await exits.enter_async_context(aiohttp.ClientSession(raise_for_status=True))
        sides = {}
        for name, kind in {"n8n": N8n, "kovan": Kovan}.items():
            postgres.sql(f"CREATE DATABASE {name}")
            sides[name] = kind(exits, http, postgres.variables(name) | redis.variables(name))
            await sides[name].start()
        table = Table("ms per execution")
        for workers in range(1, max(options.workers) + 1):
            await asyncio.gather(*(side.add_worker() for side in sides.values()))
            if workers in options.workers:
                await race(table, http, sides, workers, options)
                table.summarise(f"workers {workers}")
        table.add("memory afterwards (MiB, PSS)", {name: side.processes.memory_mib() for name, side in sides.items()})
    return table.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=2, help="of load on each side, in each round")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 16], help="callers at once")
    sys.exit(asyncio.run(main(parser.parse_args())))
