"""Tenants' budgets for scratch folders, with real sandboxes on a file system that is said to have 16 MiB."""

import asyncio
from functools import partial

import pytest
from msgspec.structs import replace

from kovan import AsyncClient, LimitExceeded, SessionLost
from kovan_broker import config as broker_config
from kovan_runner.config import Broker, RunnerConfig, Tenant
from kovan_runner.pools.warm_pool import start_checked_server
from tests.support.runner_fakes import running
from tests.support.scripted_runner import served_broker, until

TENANTS = "abc"
WRITE = "open('a', 'wb').write(bytes(mib << 20)); import os, time"


class SmallDisk:
    async def start(self, language, preload):
        server = await start_checked_server(language, preload)
        server.report = replace(server.report, scratch_capacity=16 << 20)
        return server


async def test_a_tenant_cannot_take_the_space_of_others():
    async def holding(client, mib):
        session = await client.session(language="python").__aenter__()
        await session.execute(WRITE, inputs={"mib": mib})
        return session

    async def size_in(session):
        return (await session.execute("os.path.getsize('a') >> 20")).value

    config = broker_config.BrokerConfig({name: broker_config.Tenant(token=name) for name in TENANTS}, "runners")
    async with served_broker(config) as served:
        tenants = {name: Tenant(name=name) for name in TENANTS}
        own = RunnerConfig(tenants=tenants, shared_broker=Broker(served.url, "runners"), languages=("python",))
        connect = partial(AsyncClient, served.url)
        async with running(own, SmallDisk()), connect("a") as a, connect("b") as b, connect("c") as c:
            await until(lambda: served.broker.ready)
            modest = await holding(a, 3)
            with pytest.raises(LimitExceeded, match="tenant's scratch folders together passed 8 MiB") as caught:
                await a.execute(
                    f"print('so far', end='')\n{WRITE}; time.sleep(50)", language="python", inputs={"mib": 6}
                )
            assert (caught.value.limit, caught.value.stdout) == ("scratch", "so far")

            greedy = await holding(b, 7)
            newcomer = await holding(c, 3)
            with pytest.raises((SessionLost, LimitExceeded), match="nearly full, and its tenant held most"):
                async with asyncio.timeout(60):
                    while await size_in(greedy):  # until the runner has had the newcomer's size
                        pass
            assert [await size_in(modest), await size_in(newcomer)] == [3, 3]
