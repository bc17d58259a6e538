"""Failovers of Redis, and the loss of single keys."""

import asyncio
import signal
from contextlib import asynccontextmanager, suppress

import pytest

from tests.support.backends import new_queue
from tests.support.served_workflows import assign, chain, webhook
from tests.support.servers import Redis
from tests.support.serving import eventually, serving

ANSWERS = chain("answers", webhook("answers"), assign(a=1))
LATER = chain("later", webhook("later", "onReceived"), assign(a=1))


@asynccontextmanager
async def name_of(servers):
    """A port that acts as a DNS name does: a new connection goes to `servers[0]`, and an open one stays where it is."""

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def forward(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", servers[0].port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    server = await asyncio.start_server(forward, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()


@pytest.mark.parametrize("old_primary", ["read-only", "silent", "still writable"])
async def test_after_a_failover_servers_and_workers_leave_the_old_primary(tmp_path, old_primary):
    with Redis() as old, Redis(requirepass=old.password) as new:
        new.password, named = old.password, [old]
        async with name_of(named) as port:
            own = {"QUEUE_BULL_REDIS_PORT": str(port), "QUEUE_BULL_REDIS_TIMEOUT_THRESHOLD": "1500"}
            async with serving(tmp_path, [ANSWERS], **new_queue(old) | own) as served:
                [worker] = served.workers
                assert await served.hook("answers") == (200, {"a": 1})
                if old_primary == "read-only":
                    old.client().config_set("masterauth", old.password)
                    old.client().replicaof("127.0.0.1", new.port)
                elif old_primary == "silent":
                    old.process.send_signal(signal.SIGSTOP)
                if old_primary != "still writable":
                    await served.readiness(worker, 503)
                named[0] = new

                async def both_wait_on_the_new_primary():
                    return {"blpop", "bzpopmin"} <= {each["cmd"] for each in new.client().client_list()}

                await eventually(both_wait_on_the_new_primary)
                await served.readiness(worker, 200)
                assert await served.hook("answers") == (200, {"a": 1})


async def test_whichever_single_key_redis_loses_every_execution_runs(tmp_path):
    names = ("wait", "recheck", "marker", "id", "meta", "events", "1")
    (config := tmp_path / "kovan.toml").write_text("".join(f"[tenants.lost-{name}]\n" for name in names))
    with Redis() as redis:
        settings = new_queue(redis) | {"KOVAN_CONFIG": str(config)}
        async with serving(tmp_path, start=False, worker_count=0, **settings) as served:
            for name in names:
                served.write(LATER, f"lost-{name}")
            await served.start()
            for name in names:
                assert (await served.hook(f"lost-{name}/later"))[0] == 200
            queues = {name: f"{settings['QUEUE_BULL_PREFIX']}:kovan-lost-{name}" for name in names}

            async def rechecks_wait():
                return all(redis.client().exists(f"{queue}:recheck") for queue in queues.values())

            await eventually(rechecks_wait)
            for name, queue in queues.items():
                assert redis.client().delete(f"{queue}:{name}")
                assert (await served.hook(f"lost-{name}/later"))[0] == 200
            await served.add_worker()

            async def all_done():
                return len(await served.executions(status="success")) == 2 * len(names)

            await eventually(all_done)
