"""Time the same tasks through each way into kovan, in alternating rounds. It needs no n8n.

    python -m bench.tasks.race_interfaces [-k TEXT] [--rounds N] [WORKLOADS.toml...]

race      `kovan runner` over n8n's protocol, as bench.tasks.race times it: from the claim to the result's arrival
broker    kovan's own broker in this process, as the engine uses it; the items are encoded beforehand, as in `race`
HTTP      POST /v1/tasks on `kovan broker`, over a kept-alive connection; the body is encoded beforehand
embedded  AsyncClient with a runner of its own. This and the next two also write and read the items as JSON
async     AsyncClient on `kovan broker`
sync      Client on `kovan broker`

`race` is in milliseconds per node run, and the others are multiples of it.
"""

import argparse
import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import msgspec
import uvloop

from bench.peer import workloads
from bench.peer.plain_broker import plain_broker
from bench.peer.processes import KOVAN, TOKEN, Processes, free_port, patiently, runner_variables
from kovan.client import AsyncClient, Client
from kovan.embedded import Embedded
from kovan_broker.lone_node import LoneNode
from kovan_common.tasks.errors import TaskError
from kovan_common.tasks.requester import TaskRequest

# After its turn a runner replaces the sandboxes that it used, which would be charged to the next side.
PAUSE_S = 0.15


def options_of(workload):
    return {"language": workload["language"], "per_item": workload.get("per_item", False)}


def timed(work, decode):
    async def node_run():
        started = time.perf_counter()
        outcome = await work()
        return time.perf_counter() - started, lambda: decode(outcome)

    return node_run


class OwnBroker:
    def __init__(self, requester):
        self._requester = requester

    def prepare(self, workload, items):
        node = LoneNode([msgspec.json.encode(items)], {}, None)
        requests = [
            TaskRequest(workload["language"], settings, msgspec.json.encode(own), node.facts(), decode=False)
            for settings, own in workloads.tasks_of(workload, items)
        ]

        async def work():
            return [await self._requester.run(request, node) for request in requests]

        return timed(work, lambda tasks: [item for one in tasks for item in msgspec.json.decode(one.result)["result"]])


class Http:
    """A bare keep-alive client, so that this column is the server's cost."""

    def __init__(self, port, exits):
        self._port, self._exits, self._idle = port, exits, []

    def prepare(self, workload, items):
        body = msgspec.json.encode({"code": workload["code"], "items": items, **options_of(workload)})
        head = f"POST /v1/tasks HTTP/1.1\r\nHost: b\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {len(body)}"
        request = f"{head}\r\n\r\n".encode() + body
        return timed(lambda: self._exchange(request), lambda reply: msgspec.json.decode(reply)["items"])

    async def _exchange(self, request):
        if not self._idle:
            self._idle.append(await asyncio.open_connection("127.0.0.1", self._port, limit=2**24))
            self._exits.callback(self._idle[-1][1].close)
        reader, writer = self._idle.pop()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(head.partition(b"Content-Length: ")[2].split()[0]))
        self._idle.append((reader, writer))
        return reply


class Async:
    def __init__(self, client):
        self._client = client

    def prepare(self, workload, items):
        return timed(lambda: self._client.run(workload["code"], items, **options_of(workload)), lambda got: got.items)


class Sync:
    def __init__(self, client, threads):
        self._client, self._threads = client, threads

    def prepare(self, workload, items):
        def node_run():
            started = time.perf_counter()
            result = self._client.run(workload["code"], items, **options_of(workload))
            return time.perf_counter() - started, lambda: result.items

        return lambda: asyncio.wrap_future(self._threads.submit(node_run))


async def start_sides(exits):
    race = await exits.enter_async_context(plain_broker())
    race.launch(*KOVAN, "runner")
    processes, port = exits.enter_context(Processes()), free_port()
    url, variables = f"http://127.0.0.1:{port}", runner_variables(port)
    processes.start(*KOVAN, "broker", "--port", str(port), **variables)
    async with aiohttp.ClientSession() as http:
        await patiently(lambda: http.get(f"{url}/healthz"))
    processes.start(*KOVAN, "runner", **variables)
    return {
        "race": race,
        "broker": OwnBroker(await exits.enter_async_context(Embedded(environment=variables))),
        "HTTP": Http(port, exits),
        "embedded": Async(await exits.enter_async_context(AsyncClient(environment=variables))),
        "async": Async(await exits.enter_async_context(AsyncClient(url, TOKEN))),
        "sync": Sync(exits.enter_context(Client(url, TOKEN)), exits.enter_context(ThreadPoolExecutor(16))),
    }


async def main(options):
    async with contextlib.AsyncExitStack() as exits:
        sides = await start_sides(exits)
        print(f"{'':<42}" + "".join(f"{name:>10}" for name in sides))
        for workload in workloads.chosen(options):
            try:
                race, *others = (await workloads.measure(sides, workload, options.rounds, PAUSE_S)).values()
            except (RuntimeError, TaskError) as error:
                print(f"{workload['name']}: {error!r}")
                continue
            multiples = "".join(f"{figure / race:>9.2f}x" for figure in others)
            print(f"{workload['name']:<42}{race:>10.2f}{multiples}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    workloads.add_arguments(parser)
    uvloop.run(main(parser.parse_args()))
