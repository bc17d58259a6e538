"""Wires `kovan worker` together."""

import asyncio
from contextlib import AsyncExitStack

import uvloop

from kovan.embedded import Embedded
from kovan.queueing import open_link
from kovan.serving import listen, prepare_process, settle_process, stop_requested, tenant_services
from kovan.settings.queue import postgres_address, redis_address, worker_settings
from kovan.settings.service import RunningSettings
from kovan.settings.variables import Variables
from kovan.stores import open_store
from kovan_common import log
from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.queue.health import probes
from kovan_engine.hosting.queue.worker import Worker, WorkerConfig


def work(variables: Variables, running: RunningSettings, hosted: Embedded) -> None:
    uvloop.run(_work(variables, running, hosted))


async def _work(variables: Variables, running: RunningSettings, hosted: Embedded) -> None:
    postgres, redis, settings = postgres_address(variables), redis_address(variables), worker_settings(variables)
    assert postgres and redis
    token = variables.text("KOVAN_API_TOKEN", None, secret=True)
    base_url = running.base_url or f"http://localhost:{variables.integer('N8N_PORT', 5678)}/"
    prepare_process(variables)
    if not running.base_url:
        message = f"WEBHOOK_URL is not set, so resume URLs start with {base_url}. Set it to the servers' address."
        log.warning("setting_missing", message=message)
    stopping, tenants = stop_requested(), (DEFAULT_TENANT, *running.tenant_tokens)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(hosted)
        store = await stack.enter_async_context(open_store(running.home, postgres, "queue"))
        link = await stack.enter_async_context(open_link(redis))
        core = Core(store, await stack.enter_async_context(tenant_services(running, hosted, base_url)))
        config = WorkerConfig(tenants=tenants, slots=settings.slots, lease_ms=settings.lease_ms, database=postgres)
        worker = Worker(config, core, link, lambda: hosted.ready)
        announcement = f"Working for {len(tenants)} tenants, with {settings.slots} slots for each"
        if settings.probes:
            listener = stack.enter_context(listen(*settings.probes, "QUEUE_HEALTH_CHECK_PORT"))
            await stack.enter_async_context(
                probes(listener, lambda: None if worker.ready else "not ready", core.tally, token)
            )
            announcement += f". Probes are on {settings.probes[0]}:{listener.getsockname()[1]}"
        worker.start()
        stack.push_async_callback(worker.drain, running.grace_s)
        settle_process()
        print(announcement, flush=True)
        # A consumer ends only by a fault, and a worker without it must not live on.
        waits = [asyncio.create_task(stopping.wait()), *worker.consuming]
        ended, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        log.info("stopping", grace_s=running.grace_s)
        ended.pop().result()
