"""What one tenant's load costs another, and how two busy tenants divide the CPU.

    python -m bench.tenants.fairness

Targets: a one-item task keeps its p95 within 3x of its idle figure; weights of 2:1 give CPU within 20% of that.
"""

import asyncio
import statistics
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.runner_broker import N8nBroker
from tests.support.runner_process import RunnerProcess, write_tenants

SLOTS = 10
SAMPLES = 400
PAUSE_S = 0.005
ONE_ITEM = {"javascript": "return $input.all()", "python": "return _items"}
LOOPS = {"javascript": "while (true);", "python": "while True: pass"}
HOG = "hog = []\nwhile True: hog.append(b'x' * 1_000_000)"
SHORT = "let sum = 0; for (let i = 0; i < 100000; i++) sum += i; return []"
NEIGHBOURS = {
    "idle": ("python", None, 0),
    "JavaScript loops in every slot": ("javascript", LOOPS["javascript"], SLOTS),
    "Python loops in every slot": ("python", LOOPS["python"], SLOTS),
    "memory hog, over and over": ("python", HOG, 1),
}
CONTESTS = {
    "10 loops : 10 loops": ((LOOPS["javascript"], SLOTS), (LOOPS["javascript"], SLOTS)),
    "3 loops : 10 loops": ((LOOPS["javascript"], 3), (LOOPS["javascript"], SLOTS)),
    "10 loops : short tasks": ((LOOPS["javascript"], SLOTS), (SHORT, SLOTS)),
    "short tasks : 10 loops": ((SHORT, SLOTS), (LOOPS["javascript"], SLOTS)),
    "short tasks : short tasks": ((SHORT, SLOTS), (SHORT, SLOTS)),
}


@asynccontextmanager
async def two_tenants():
    with tempfile.TemporaryDirectory() as folder:
        async with N8nBroker() as heavy, N8nBroker() as light:
            brokers, limits = {"heavy": heavy, "light": light}, f"[limits]\nslots = {SLOTS}"
            config = write_tenants(Path(folder, "kovan.toml"), brokers, {"heavy": "weight = 2"}, limits)
            async with RunnerProcess(None, "--config", config, KOVAN_PAGE_TOKEN="bench") as runner:
                await runner.event("connected", count=2)
                yield runner, heavy, light


@asynccontextmanager
async def load(broker, language, code, clients):
    async def client():
        while True:
            await broker.run(language, code)

    running = [asyncio.create_task(client()) for _ in range(clients)]
    await asyncio.sleep(1)
    try:
        yield
    finally:
        for each in running:
            each.cancel()


async def p95_ms(broker, language):
    times = []
    for _ in range(SAMPLES):
        await asyncio.sleep(PAUSE_S if language == "javascript" else 2 * PAUSE_S)
        started = time.perf_counter()
        assert (await broker.run(language, ONE_ITEM[language])).error is None
        times.append(1000 * (time.perf_counter() - started))
    return statistics.quantiles(times, n=20)[-1]


async def cpu_s(runner):
    families = text_string_to_metric_families(
        (await runner.get("/metrics", headers={"Authorization": "Bearer bench"}))[1]
    )
    (family,) = (family for family in families if family.name == "kovan_task_cpu_seconds")
    return {sample.labels["tenant"]: sample.value for sample in family.samples}


async def main():
    print(f"{'p95 of a one-item task in ms, beside':<48}{'JavaScript':>12}{'x idle':>8}{'Python':>10}{'x idle':>8}")
    idle = None
    for name, neighbour in NEIGHBOURS.items():
        async with two_tenants() as (_, heavy, light), load(heavy, *neighbour):
            javascript, python = [await p95_ms(light, language) for language in ONE_ITEM]
        idle = idle or (javascript, python)
        print(
            f"{name:<48}{javascript:>12.2f}{javascript / idle[0]:>8.2f}{python:>10.2f}{python / idle[1]:>8.2f}",
            flush=True,
        )
    print(f"\n{'CPU seconds at weights 2:1':<48}{'weight 2':>12}{'weight 1':>10}{'ratio':>8}")
    for name, (first, second) in CONTESTS.items():
        async with (
            two_tenants() as (runner, heavy, light),
            load(heavy, "javascript", *first),
            load(light, "javascript", *second),
        ):
            before = await cpu_s(runner)
            await asyncio.sleep(5)
            used = {tenant: seconds - before.get(tenant, 0) for tenant, seconds in (await cpu_s(runner)).items()}
        print(
            f"{name:<48}{used['heavy']:>12.2f}{used['light']:>10.2f}{used['heavy'] / used['light']:>8.2f}", flush=True
        )


if __name__ == "__main__":
    asyncio.run(main())
