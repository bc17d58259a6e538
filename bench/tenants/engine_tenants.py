"""Measure what tenants cost `kovan serve`, and how they share it.

    python -m bench.tenants.engine_tenants

It gives the memory that 200 tenants add once each has had a call and is idle again, the time of a call that wakes a
tenant, the cores that one busy tenant keeps, and how two busy tenants with weights of 3 and 1 divide them.
"""

import asyncio
import json
import statistics
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from bench.tenants.noisy_neighbour import memory_mib
from bench.tenants.workloads.noisy import QUIET, ROWS, compare
from tests.support.serving import serving

TENANTS = 200
BUSY_S = 5


@asynccontextmanager
async def server(weights, workflow):
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "kovan.toml")
        config.write_text("".join(f"[tenants.{name}]\nweight = {weight}\n" for name, weight in weights.items()))
        async with serving(Path(folder), start=False, KOVAN_CONFIG=str(config)) as served:
            for name in weights:
                served.write(workflow, name)
            await served.start()
            await served.readiness(served, 200)
            yield served


def tenant_processes(served):
    [fork_server] = [each for each in psutil.Process(served.process.pid).children() if "forking" in each.cmdline()[-1]]
    return fork_server.children()


async def idle(count):
    """The memory, and the milliseconds of each tenant's first call."""
    async with server({f"t{number}": 1 for number in range(count)}, QUIET[0]) as served:
        waking = []
        for number in range(count):
            started = time.perf_counter()
            assert (await served.hook(f"t{number}/set"))[0] == 200
            waking.append(1000 * (time.perf_counter() - started))
        while tenant_processes(served):
            await asyncio.sleep(0.2)
        return memory_mib(served), waking


async def busy(weights):
    """The cores that each tenant keeps with four executions that compute without end."""
    async with server(weights, compare("busy")) as served:
        body = {"data": ROWS["compare-same-x6"].body(), "headers": {"content-type": "application/json"}}
        calls, owned = [], {}
        for name in weights:
            before = set(tenant_processes(served))
            calls += [asyncio.create_task(served.request("POST", f"/webhook/{name}/busy", **body)) for _ in range(4)]
            await asyncio.sleep(4)
            owned[name] = set(tenant_processes(served)) - before

        def cpu_s():
            return {
                name: sum(sum(each.cpu_times()[:2]) for each in own if each.is_running()) for name, own in owned.items()
            }

        for own in owned.values():  # a shared process has handed its work on, and is about to end
            own -= {each for each in own if each.nice() == psutil.Process().nice()}
        before = cpu_s()
        await asyncio.sleep(BUSY_S)
        cores = {name: round((used - before[name]) / BUSY_S, 2) for name, used in cpu_s().items()}
        for call in calls:
            call.cancel()
        return cores


async def main():
    (alone, _), (many, waking) = await idle(1), await idle(TENANTS + 1)
    figures = {
        f"MiB for {TENANTS} idle tenants": round(many - alone, 1),
        "ms to wake, median and worst": [round(statistics.median(waking), 1), round(max(waking), 1)],
        "cores of one busy tenant": await busy({"alone": 1}),
        "cores of two, by weight": await busy({"three": 3, "one": 1}),
    }
    print(*(f"{name}: {value}" for name, value in figures.items()), json.dumps(figures), sep="\n")


if __name__ == "__main__":
    asyncio.run(main())
