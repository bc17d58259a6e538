"""Wires `kovan serve` together."""

import asyncio
import gc
import os
import resource
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import uvloop

from kovan.embedded import Embedded
from kovan.errors import UsageError
from kovan.settings.queue import postgres_address, redis_address
from kovan.settings.service import ENGINE_SECRETS, TOKEN_FILE, RunningSettings, ServingSettings, stored_token
from kovan.settings.variables import Variables
from kovan.stores import open_store
from kovan_common import log
from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.local import Capacity, LocalDispatch
from kovan_engine.hosting.live.server import Server, ServerConfig
from kovan_engine.hosting.queue.address import RedisAddress
from kovan_engine.hosting.storage.postgres.address import PostgresAddress
from kovan_engine.hosting.storage.retention import Retention
from kovan_engine.hosting.web import app
from kovan_engine.http.client import HttpClient
from kovan_engine.model.credentials import Credentials
from kovan_engine.node.services import Services

# Items are trees, which reference counts free. Looking for cycles among them at Python's usual rate is wasted time.
GC_THRESHOLD = 50_000
PRIVATE_VARIABLES = (*ENGINE_SECRETS, "N8N_RUNNERS_AUTH_TOKEN")


def serve(
    folder: Path, variables: Variables, running: RunningSettings, serving: ServingSettings, hosted: Embedded
) -> None:
    backing = postgres_address(variables), redis_address(variables)
    prepare_process(variables)
    with listen(serving.host, serving.port, "--host or --port") as listener:
        uvloop.run(_serve(folder, running, serving, hosted, listener, *backing))


async def _serve(
    folder: Path,
    running: RunningSettings,
    serving: ServingSettings,
    hosted: Embedded,
    listener: socket.socket,
    postgres: PostgresAddress | None,
    redis: RedisAddress | None,
) -> None:
    stopping = stop_requested()
    port = listener.getsockname()[1]
    address = f"http://{f'[{serving.host}]' if ':' in serving.host else serving.host}:{port}"
    config = ServerConfig(
        folder=folder,
        state_folders=(running.home, running.home / "files", running.credentials),
        tenants=tuple(running.tenant_tokens),
        tokens={token: name for name, token in running.tenant_tokens.items() if token}
        | {serving.token or stored_token(running.home): None},
        retention=Retention(serving.max_age_ms, serving.max_count),
        body_bytes=serving.body_bytes,
        upload_bytes=serving.upload_bytes,
        proxy_hops=serving.proxy_hops,
    )
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(hosted)
        store = await stack.enter_async_context(open_store(running.home, postgres, "queue" if redis else "alone"))
        base_url = running.base_url or f"http://localhost:{port}/"
        core = Core(store, await stack.enter_async_context(tenant_services(running, hosted, base_url)))
        if redis:
            from kovan.queueing import open_queue
            from kovan_engine.hosting.queue.server import QueueDispatch

            queue = QueueDispatch(core, await stack.enter_async_context(open_queue(redis)), running.backlog)
            server = Server(config, core, queue, lambda: queue.ready)
        else:
            capacity = Capacity(running.slots, running.backlog, running.disk_reserve_bytes)
            local = LocalDispatch(core, capacity, None if postgres else running.home)
            server = Server(config, core, local, lambda: hosted.ready)
        await stack.enter_async_context(app.serving(server, listener, running.grace_s))
        settle_process()
        log.info("api_token", source="KOVAN_API_TOKEN" if serving.token else str(running.home / TOKEN_FILE))
        print(f"Serving {len(server.live.workflows)} workflows on {address}", flush=True)
        await stopping.wait()
        log.info("stopping", grace_s=running.grace_s)


@asynccontextmanager
async def tenant_services(
    running: RunningSettings, hosted: Embedded, base_url: str
) -> AsyncIterator[Callable[[str], Services]]:
    """What each tenant's executions share. `hosted` must have been entered."""
    names = (DEFAULT_TENANT, *running.tenant_tokens)
    clients = {
        name: HttpClient(public_only=name != DEFAULT_TENANT, response_mib=running.http_response_mib) for name in names
    }
    services = {
        name: Services(
            requester=hosted.requester(name),
            http=clients[name],
            credentials=Credentials(running.credentials, os.environ, name),
            timezone=running.timezone,
            base_url=base_url,
        )
        for name in names
    }
    if running.reads_environment:
        public = {name: value for name, value in os.environ.items() if not name.startswith(PRIVATE_VARIABLES)}
        services[DEFAULT_TENANT].environment = public
    # A tenant may have been removed while it had unfinished executions. They get no sandbox, network or credentials.
    nothing = Services(timezone=running.timezone, base_url=base_url)
    try:
        yield lambda tenant: services.get(tenant, nothing)
    finally:
        for client in clients.values():
            await client.close()


def listen(host: str, port: int, setting: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        raise UsageError(f"Cannot listen on {host} port {port}: {error.strerror}. Change {setting}.") from None


def prepare_process(variables: Variables) -> None:
    """Once all settings are read."""
    log.configure("info", as_json=False)
    for name, value, origin in variables.in_force.values():
        log.info("setting", message=f"{name} = {value} ({origin})")
    # Each waiting caller holds a socket, and the usual soft limit is 1,024.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def settle_process() -> None:
    """Once everything that lasts is loaded."""
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)


def stop_requested() -> asyncio.Event:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    return stopping
