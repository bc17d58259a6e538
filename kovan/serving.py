"""Wires `kovan serve` together."""

import asyncio
import gc
import resource
import signal
import socket
from contextlib import AsyncExitStack, suppress
from functools import cache
from pathlib import Path

from kovan.embedded import Embedded
from kovan.integrations.installed import use_installed
from kovan.services import services_of
from kovan.settings.encryption import key_source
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
from kovan.settings.tenancy import tenancy
from kovan.settings.variables import Variables
from kovan.stores import open_store
from kovan_common import log
from kovan_common.auth import warn_if_weak
from kovan_common.network.addresses import AddressPolicy, ranges
from kovan_common.network.connections import NetworkRules
from kovan_engine.hosting import app
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.live.local import LocalDispatch
from kovan_engine.hosting.live.server import Server, ServerConfig
from kovan_engine.hosting.processes.fork_server import ForkServer
from kovan_engine.hosting.processes.supervisor import Supervisor, SupervisorConfig
from kovan_engine.hosting.processes.tenant import ProcessConfig
from kovan_engine.hosting.storage.renewals import StoredRenewals
from kovan_engine.hosting.storage.store import Store
from kovan_engine.hosting.storage.vault import Vault
from kovan_engine.http.client import HttpClient
from kovan_engine.node import registry
from kovan_engine.node.services import Services


async def serve(
    folder: Path,
    variables: Variables,
    running: RunningSettings,
    serving: ServingSettings,
    hosted: Embedded,
    fork_server: ForkServer,
    listener: socket.socket,
) -> None:
    postgres, redis, port = postgres_address(variables), redis_address(variables), listener.getsockname()[1]
    base_url = running.base_url or f"http://localhost:{port}/"
    processes = supervisor_config(variables, running, base_url, max(serving.body_bytes, serving.upload_bytes))
    prepare_process(variables)
    for name, token in running.tenant_tokens.items():
        warn_if_weak(f"tenants.{name}.token", token)
    stopping = stop_requested()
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
        lowest_body_rate=serving.lowest_body_rate,
        all_bodies_bytes=processes.machine_bytes // 3,
        proxy_hops=serving.proxy_hops,
        base_url=base_url,
        webhook_prefix=serving.webhook_prefix,
        waiting_prefix=running.waiting_prefix,
        form_prefix=serving.form_prefix,
        mcp_prefix=serving.mcp_prefix,
        form_waiting_prefix=running.form_waiting_prefix,
    )
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(hosted)
        store = await stack.enter_async_context(open_store(running.home, postgres, "queue" if redis else "alone"))
        core = core_of(store, processes, running, hosted)
        supervisor = Supervisor(processes, core, fork_server)
        if redis:
            from kovan.queueing import open_queue
            from kovan_engine.hosting.queue.server import QueueDispatch

            queue = QueueDispatch(core, await stack.enter_async_context(open_queue(redis)))
            server = Server(config, core, supervisor, queue, lambda: None if queue.ready else "not ready")
        else:
            local = LocalDispatch(core, supervisor, running.slots)
            server = Server(
                config, core, supervisor, local, lambda: None if hosted.ready and local.ready else "not ready"
            )
        await stack.enter_async_context(app.serving(server, listener, running.grace_s))
        settle_process(variables, hosted)
        log.info("api_token", source="KOVAN_API_TOKEN" if serving.token else str(running.home / TOKEN_FILE))
        count = core.tally.workflows
        print(f"Serving {count} workflow{'s' * (count != 1)} on {address}", flush=True)
        await stopping.wait()
        log.info("stopping", grace_s=running.grace_s)


def supervisor_config(
    variables: Variables, running: RunningSettings, base_url: str, largest_body: int = 0, lease_ms: int = 30_000
) -> SupervisorConfig:
    def new_services(tenant: str) -> Services:
        if tenant in running.variables:
            return services_of(tenant, running, base_url)
        # A tenant may have been removed with executions unfinished. They get no sandbox, network or credentials.
        nowhere = HttpClient(NetworkRules(addresses=AddressPolicy(blocked_ranges=ranges("0.0.0.0/0", "::/0"))))
        return Services(
            http=nowhere, timezone=running.timezone, base_url=base_url, waiting_prefix=running.waiting_prefix
        )

    level, as_json = log_settings(variables)
    processes = ProcessConfig(
        policy=execution_policy(variables),
        log_level=level,
        log_as_json=as_json,
        node_restrictions=node_restrictions(variables),
        packages=use_installed(variables).for_reading(),
        lease_ms=lease_ms,
    )
    limits_of, cores, machine_bytes = tenancy(variables, largest_body)
    return SupervisorConfig(
        processes=processes,
        limits_of=limits_of,
        new_services=new_services,
        tenants=tuple(running.variables),
        keys=key_source(variables, running.home),
        cores=cores,
        machine_bytes=machine_bytes,
    )


def core_of(store: Store, config: SupervisorConfig, running: RunningSettings, hosted: Embedded) -> Core:
    """Its services check webhooks' callers, evaluate triggers and reach the runner. `hosted` must have been entered."""

    @cache
    def own_services(tenant: str) -> Services:
        services = config.new_services(tenant)
        services.requester = hosted.requester(tenant) if tenant in running.variables else None
        services.credentials.renewals = StoredRenewals(Vault(store.database, config.keys), tenant)
        return services

    return Core(store, own_services, config.processes.policy)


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


def stop_requested() -> asyncio.Event:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    return stopping
