"""Time kovan's queue mode beside n8n's on the webhook workflows, with one worker and with two.

    python -m bench.serving.race_queue [--seconds N] [--workers 1 2] [--clients 1 16]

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
import time
from functools import partial
from pathlib import Path

import aiohttp
import psutil

from bench.peer.live_n8n import signed_in
from bench.peer.processes import KOVAN, PEER, TOKEN, Processes, free_port, patiently, runner_variables
from bench.peer.table import Table
from bench.serving.race_webhooks import WORKLOADS, load
from tests.support.servers import Postgres, Redis

CONCURRENCY = "64"
LARGE_AT_ONCE = 4  # with many more, n8n may time out


class Side:
    def __init__(self, exits, http, variables, servers):
        self.roots = [psutil.Process(server.process.pid) for server in servers]
        self.folder = Path(exits.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self.processes, self.http, self.port = exits.enter_context(Processes()), http, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.variables = variables | {"N8N_PORT": self.port, "WEBHOOK_URL": self.url}

    def hook(self, workflow):
        return f"{self.url}/webhook/{workflow['name']}"

    def run(self, *command, **variables):
        others = psutil.Process().children()
        self.processes.start(*command, **variables)
        self.roots += [each for each in psutil.Process().children() if each not in others]

    async def add_worker(self):
        probes = {"QUEUE_HEALTH_CHECK_ACTIVE": "true", "N8N_WORKER_SERVER_ADDRESS": "127.0.0.1"}
        self.start_worker(self.variables | probes | {"QUEUE_HEALTH_CHECK_PORT": (port := free_port())})
        await patiently(lambda: self.http.get(f"http://127.0.0.1:{port}/healthz/readiness"))


class N8n(Side):
    async def start(self):
        self.variables |= {"N8N_USER_FOLDER": self.folder, "N8N_RUNNERS_AUTH_TOKEN": TOKEN, "N8N_LOG_LEVEL": "error"}
        self.variables |= {"OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS": "true", "DB_POSTGRESDB_POOL_SIZE": 4}
        self.run(PEER / "n8n", N8N_RUNNERS_BROKER_PORT=free_port(), **self.variables)
        async with signed_in(self.url) as n8n:
            await patiently(lambda: self.http.get(f"{self.url}/healthz/readiness"))
            for workflow, _ in WORKLOADS:
                await n8n.activate(workflow)

    def start_worker(self, variables):
        variables["N8N_RUNNERS_BROKER_PORT"] = broker_port = free_port()
        self.run(PEER / "n8n", "worker", f"--concurrency={CONCURRENCY}", **variables)
        self.run(PEER / "js-runner", **runner_variables(broker_port))


class Kovan(Side):
    async def start(self):
        for workflow, _ in WORKLOADS:
            (self.folder / f"{workflow['name']}.json").write_text(json.dumps(workflow))
        self.variables["KOVAN_HOME"] = self.folder / "home"
        self.run(*KOVAN, "serve", self.folder, **self.variables)

    def start_worker(self, variables):
        self.run(*KOVAN, "worker", "--concurrency", CONCURRENCY, **variables)


def cpu_s(roots):
    """Of these processes and all below them, those that have ended included."""
    total = 0
    for process in (each for root in roots for each in (root, *root.children(recursive=True))):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


async def timed(side, workflow, body, expected, clients, seconds):
    """Milliseconds per execution: of wall time, and of CPU time."""
    before, started = cpu_s(side.roots), time.perf_counter()
    wall_ms = await load(side.http, side.hook(workflow), json.dumps(body), expected, clients, seconds)
    return wall_ms, wall_ms * (cpu_s(side.roots) - before) / (time.perf_counter() - started)


async def race(table, sides, workers, options):
    for workflow, body in WORKLOADS:
        first_calls = [partial(side.http.post, side.hook(workflow), json=body) for side in sides.values()]
        expected, *_ = [await asyncio.wait_for(patiently(call), 60) for call in first_calls]
        for side in sides.values():
            await timed(side, workflow, body, expected, 2, options.seconds)  # to warm up
        for clients in options.clients:
            clients = min(clients, LARGE_AT_ONCE) if len(json.dumps(body)) > 10_000 else clients
            rounds = {name: [] for name in sides}
            for name, side in [*sides.items()] * options.rounds:
                rounds[name].append(await timed(side, workflow, body, expected, clients, options.seconds))
            for column, kind in enumerate(("", "CPU: ")):
                figures = {name: statistics.median(each[column] for each in found) for name, found in rounds.items()}
                table.add(f"{kind}workers {workers}, {workflow['name']}, {clients} at once", figures)


async def main(options):
    async with contextlib.AsyncExitStack() as exits:
        postgres, redis = exits.enter_context(Postgres()), exits.enter_context(Redis())
        http = await exits.enter_async_context(aiohttp.ClientSession(raise_for_status=True))
        sides = {}
        for name, kind in {"n8n": N8n, "kovan": Kovan}.items():
            postgres.sql(f"CREATE DATABASE {name}")
            sides[name] = kind(exits, http, postgres.variables(name) | redis.variables(name), (postgres, redis))
            await sides[name].start()
        table = Table("ms per execution")
        for workers in range(1, max(options.workers) + 1):
            await asyncio.gather(*(side.add_worker() for side in sides.values()))
            if workers in options.workers:
                await race(table, sides, workers, options)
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
