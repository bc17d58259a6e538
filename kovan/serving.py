"""Wires `kovan serve` together."""

import asyncio
import gc
import resource
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from kovan.embedded import Embedded
from kovan.services import services_of
from kovan.settings.executions import execution_policy
from kovan.settings.queue import postgres_address, redis_address
from kovan.settings.service import (
    TOKEN_FILE,
    RunningSettings,
    ServingSettings,
    log_settings,
    node_restrictions,
    stored_token,
)
from kovan.settings.storage import storage_policy
from kovan.settings.variables import Variables
from kovan.stores import open_store
from kovan_common import log
from kovan_common.auth import warn_if_weak
from kovan_common.constants import DEFAULT_TENANT
from kovan_common.network.addresses import AddressPolicy, ranges
from kovan_common.network.connections import NetworkRules
from kovan_engine.hosting import app
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.local import Capacity, LocalDispatch
from kovan_engine.hosting.live.server import Server, ServerConfig
from kovan_engine.http.client import HttpClient
from kovan_engine.node import registry
from kovan_engine.node.services import Services

# Items are trees, which reference counts free. Looking for cycles among them at Python's usual rate is wasted time.
GC_THRESHOLD = 50_000


async def serve(
    folder: Path,
    variables: Variables,
    running: RunningSettings,
    serving: ServingSettings,
    hosted: Embedded,
    listener: socket.socket,
) -> None:
    postgres, redis, policy = postgres_address(variables), redis_address(variables), execution_policy(variables)
    prepare_process(variables)
    for name, token in running.tenant_tokens.items():
        warn_if_weak(f"tenants.{name}.token", token)
    stopping = stop_requested()
    port = listener.getsockname()[1]
    address = f"http://{f'[{serving.host}]' if ':' in serving.host else serving.host}:{port}"
    config = ServerConfig(
        folder=folder,
        state_folders=(running.home, running.home / "files", running.credentials),
        tenants=tuple(running.tenant_tokens),
        tokens={token: name for name, token in running.tenant_tokens.items() if token}
        | {serving.token or stored_token(running.home): None},
        storage=storage_policy(variables),
        body_bytes=serving.body_bytes,
        upload_bytes=serving.upload_bytes,
        proxy_hops=serving.proxy_hops,
        base_url=running.base_url or f"http://localhost:{port}/",
        webhook_prefix=serving.webhook_prefix,
        waiting_prefix=running.waiting_prefix,
    )
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(hosted)
        store = await stack.enter_async_context(open_store(running.home, postgres, "queue" if redis else "alone"))
        core = Core(store, await stack.enter_async_context(tenant_services(running, hosted, config.base_url)), policy)
        if redis:
            from kovan.queueing import open_queue
            from kovan_engine.hosting.queue.server import QueueDispatch

            queue = QueueDispatch(core, await stack.enter_async_context(open_queue(redis)))
            server = Server(config, core, queue, lambda: None if queue.ready else "not ready")
        else:
            local = LocalDispatch(core, Capacity(running.slots))
            server = Server(config, core, local, lambda: None if hosted.ready and local.ready else "not ready")
        await stack.enter_async_context(app.serving(server, listener, running.grace_s))
        settle_process(variables, hosted)
        log.info("api_token", source="KOVAN_API_TOKEN" if serving.token else str(running.home / TOKEN_FILE))
        print(f"Serving {core.tally.workflows} workflows on {address}", flush=True)
        await stopping.wait()
        log.info("stopping", grace_s=running.grace_s)


@asynccontextmanager
async def tenant_services(
    running: RunningSettings, hosted: Embedded, base_url: str
) -> AsyncIterator[Callable[[str], Services]]:
    """What each tenant's executions share. `hosted` must have been entered."""
    async with AsyncExitStack() as stack:
        services = {name: services_of(name, running, base_url) for name in (DEFAULT_TENANT, *running.tenant_tokens)}
        for name, own in services.items():
            own.requester = hosted.requester(name)
            stack.push_async_callback(own.http.close)
        # A tenant may have been removed with executions unfinished. They get no sandbox, network or credentials.
        nothing = Services(timezone=running.timezone, base_url=base_url, waiting_prefix=running.waiting_prefix)
        nothing.http = HttpClient(NetworkRules(addresses=AddressPolicy(blocked_ranges=ranges("0.0.0.0/0", "::/0"))))
        stack.push_async_callback(nothing.http.close)
        yield lambda tenant: services.get(tenant, nothing)


def prepare_process(variables: Variables) -> None:
    """Once all settings are read."""
    level, as_json = log_settings(variables)
    log.configure(level, as_json=as_json)
    registry.restrict(*node_restrictions(variables))
    for name, value, origin in variables.in_force.values():
        log.info("setting", message=f"{name} = {value} ({origin})")
    # Each waiting caller holds a socket, and the usual soft limit is 1,024.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def settle_process(variables: Variables, hosted: Embedded) -> None:
    """Once everything that lasts is loaded."""
    for name in variables.unread_of_n8n() and variables.unread_of_n8n(hosted.variables_read()):
        log.warning("setting_without_effect", message=f"{name} is set, and has no effect here.", setting=name)
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)


def stop_requested() -> asyncio.Event:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    return stopping
