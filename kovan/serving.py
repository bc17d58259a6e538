"""Wires `kovan serve` together."""

import asyncio
import fcntl
import gc
import logging
import os
import resource
import signal
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import uvloop

from kovan.embedded import Embedded
from kovan.errors import UsageError
from kovan.settings.service import ENGINE_SECRETS, TOKEN_FILE, RunningSettings, ServingSettings, stored_token
from kovan.settings.variables import Variables
from kovan.stores import open_store
from kovan_engine.credentials import DEFAULT_TENANT, Credentials
from kovan_engine.http.client import HttpClient
from kovan_engine.service.core import Core
from kovan_engine.service.local import Capacity, LocalDispatch
from kovan_engine.service.server import Server, ServerConfig
from kovan_engine.services import Services
from kovan_engine.storage.retention import Retention
from kovan_engine.web import app

# Items are trees, which reference counts free. Looking for cycles among them at Python's usual rate is wasted time.
GC_THRESHOLD = 50_000
PRIVATE_VARIABLES = (*ENGINE_SECRETS, "N8N_RUNNERS_AUTH_TOKEN")

log = logging.getLogger("kovan.service")


def serve(
    folder: Path, variables: Variables, running: RunningSettings, serving: ServingSettings, hosted: Embedded
) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kovan").setLevel(logging.INFO)
    for setting in variables.in_force.values():
        log.info("%s = %s (%s)", *setting)
    # Each waiting caller holds a socket, and the usual soft limit is 1,024.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with _sole_use_of(running.home), _listen(serving) as listener:
        uvloop.run(_serve(folder, running, serving, hosted, listener))


async def _serve(
    folder: Path, running: RunningSettings, serving: ServingSettings, hosted: Embedded, listener: socket.socket
) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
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
        store = await stack.enter_async_context(open_store(running.home))
        base_url = running.base_url or f"http://localhost:{port}/"
        core = Core(store, await stack.enter_async_context(tenant_services(running, hosted, base_url)))
        dispatch = LocalDispatch(
            core, Capacity(running.slots, running.backlog, running.disk_reserve_bytes), running.home
        )
        server = Server(config, core, dispatch, lambda: hosted.ready)
        await stack.enter_async_context(app.serving(server, listener, running.grace_s))
        gc.freeze()
        gc.set_threshold(GC_THRESHOLD)
        log.info("The API's token is %s", "KOVAN_API_TOKEN" if serving.token else f"in {running.home / TOKEN_FILE}")
        print(f"Serving {len(server.live.workflows)} workflows on {address}", flush=True)
        await stopping.wait()
        log.info("Stopping: running executions have %g s to finish", running.grace_s)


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


@contextmanager
def _sole_use_of(home: Path) -> Iterator[None]:
    """A server takes over whatever it finds running, so two must never share a SQLite store."""
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        lock = (home / "serve.lock").open("w")
    except OSError as error:
        raise UsageError(f"KOVAN_HOME is {home}, which cannot be written: {error.strerror}.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another `kovan serve` is using {home}. Stop it, or set another KOVAN_HOME.") from None
        yield


def _listen(serving: ServingSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in serving.host else socket.AF_INET
    try:
        return socket.create_server((serving.host, serving.port), family=family, dualstack_ipv6=serving.host == "::")
    except OSError as error:
        raise UsageError(
            f"Cannot listen on {serving.host} port {serving.port}: {error.strerror}. Change --host or --port."
        ) from None
