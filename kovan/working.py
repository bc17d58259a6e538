"""Wires `kovan worker` together."""

from contextlib import AsyncExitStack

from kovan.embedded import Embedded
from kovan.queueing import open_queue
from kovan.serving import core_of, prepare_process, settle_process, stop_requested, supervisor_config
from kovan.settings.listening import listen
from kovan.settings.queue import postgres_address, redis_address, worker_settings
from kovan.settings.service import RunningSettings, api_token
from kovan.settings.variables import Variables
from kovan.stores import open_store
from kovan_common import log
from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.hosting.processes.fork_server import ForkServer
from kovan_engine.hosting.processes.supervisor import Supervisor
from kovan_engine.hosting.queue.worker import Worker, WorkerConfig


async def work(variables: Variables, running: RunningSettings, hosted: Embedded, fork_server: ForkServer) -> None:
    postgres, redis, settings = postgres_address(variables), redis_address(variables), worker_settings(variables)
    assert postgres and redis
    token = api_token(variables)
    base_url = running.base_url or f"http://localhost:{variables.integer('N8N_PORT', 5678)}/"
    processes = supervisor_config(variables, running, base_url, lease_ms=settings.lease_ms)
    prepare_process(variables)
    if not running.base_url:
        message = f"N8N_WEBHOOK_URL is not set, so resume URLs start with {base_url}. Set it to the servers' address."
        log.warning("setting_missing", message=message)
    stopping, tenants = stop_requested(), (DEFAULT_TENANT, *running.tenant_tokens)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(hosted)
        store = await stack.enter_async_context(open_store(running.home, postgres, "queue"))
        queue = await stack.enter_async_context(open_queue(redis))
        core = core_of(store, processes, running, hosted)
        config = WorkerConfig(tenants=tenants, slots=settings.slots, lease_ms=settings.lease_ms, database=postgres)
        worker = Worker(config, core, Supervisor(processes, core, fork_server), queue, lambda: hosted.ready)
        announcement = f"Working for {len(tenants)} tenants, with {settings.slots} slots for each"
        if settings.probes:
            listener = stack.enter_context(listen(*settings.probes, "QUEUE_HEALTH_CHECK_PORT"))
            await stack.enter_async_context(worker.probes(listener, token))
            announcement += f". Probes are on {settings.probes[0]}:{listener.getsockname()[1]}"
        await stack.enter_async_context(worker.working(running.grace_s))
        settle_process(variables, hosted)
        print(announcement, flush=True)
        await stopping.wait()
        log.info("stopping", grace_s=running.grace_s)
