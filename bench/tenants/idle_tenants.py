"""What idle tenants cost a runner: one n8n against 201 of them, each of which has run a task in both languages.

    python -m bench.tenants.idle_tenants

Target: 200 idle tenants add under 50 MiB, and no process.
"""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

from tests.support.runner_broker import N8nBroker
from tests.support.runner_process import RunnerProcess, write_tenants

SETTLE_S = 33  # for idle workers and surplus spares to end


async def measure(count):
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        brokers = {f"tenant-{number}": await stack.enter_async_context(N8nBroker()) for number in range(count)}
        config = write_tenants(Path(folder, "kovan.toml"), brokers)
        runner = await stack.enter_async_context(RunnerProcess(None, "--config", config))
        for broker in brokers.values():
            for language in ("javascript", "python"):
                assert (await broker.run(language, "return []")).result == []
        await asyncio.sleep(SETTLE_S)
        own = psutil.Process(runner.process.pid)
        before = sum(own.cpu_times()[:2])
        await asyncio.sleep(5)
        family = [own, *runner.family()]
        mib = sum(member.memory_full_info().pss for member in family) / 2**20
        return mib, len(family), own.num_fds(), 100 * (sum(own.cpu_times()[:2]) - before) / 5


async def main():
    one, many = await measure(1), await measure(201)
    print(f"{'':<12}{'MiB (PSS)':>12}{'processes':>12}{'descriptors':>12}{'CPU %':>12}")
    added = [more - less for less, more in zip(one, many, strict=True)]
    for name, (mib, processes, descriptors, cpu) in (("1 tenant", one), ("201 tenants", many), ("added", added)):
        print(f"{name:<12}{mib:>12.1f}{processes:>12}{descriptors:>12}{cpu:>12.1f}")


if __name__ == "__main__":
    asyncio.run(main())
