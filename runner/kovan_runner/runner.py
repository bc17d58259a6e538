"""The runner: its connections to brokers, its sandboxes, and its life from warm-up to shutdown."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import NamedTuple

import anyio

from kovan_common import log
from kovan_common.constants import DEFAULT_TENANT
from kovan_common.host.container import Container
from kovan_runner.brokers.client import Backoff, BrokerClient
from kovan_runner.brokers.connection import Terms
from kovan_runner.brokers.liveness import Timeouts
from kovan_runner.config import Broker, RunnerConfig
from kovan_runner.pools.provider import Pools
from kovan_runner.pools.warm_pool import StartServer
from kovan_runner.scheduling.scheduler import Scheduler
from kovan_runner.statistics import ConnectionStatistics, Statistics, TenantStatistics
from kovan_runner.tasks import failures
from kovan_runner.tasks.supervisor import Supervisor
from kovan_runner.tasks.task import Services
from kovan_runner.tenants import Tenants, TenantState
from kovan_sandboxes.doctor import packages
from kovan_sandboxes.fork_server.client import ForkServerError

_FLUSH_S = 1  # for the errors of tasks that a shutdown ended to reach their brokers


class Timings(NamedTuple):
    housekeeping_s: float = 1
    worker_idle_s: float = 15
    timeouts: Timeouts = Timeouts()
    backoff: Backoff = Backoff()


class RunnerFailed(Exception):
    """The runner cannot do its work."""


class _ClientKey(NamedTuple):
    """A change in any of these needs a new connection. A new token does not: it is used at the next one."""

    url: str
    tenants: tuple[str, ...]
    any_tenant: bool


class Runner:
    def __init__(self, config: RunnerConfig, start_server: StartServer, timings: Timings | None = None) -> None:
        container = Container()
        cores = container.cores()
        self.config = config
        self._start_server = start_server
        self.on_housekeeping: list[Callable[[], None]] = []
        self._timings = timings or Timings()
        self.tenants = Tenants(container.memory().limit)
        self._background = anyio.create_task_group()  # owns every asyncio task of the runner
        self._pools = Pools(start_server, self._background, cores, worker_idle_s=self._timings.worker_idle_s)
        self._scheduler = Scheduler(cores, config.slots, container.cpu_quota())
        self._services = Services(self._scheduler, self._pools, self._background)
        self._supervisor = Supervisor(self._services, container)
        self._clients: dict[_ClientKey, BrokerClient] = {}
        self._running_clients: set[BrokerClient] = set()  # also those that a reload has retired
        self._clients_made = 0
        self._started_at = monotonic()
        self._warm = False
        self.stopping = False
        self._failure: str | None = None
        self._done = asyncio.Event()
        self.reconfigure(config)

    @property
    def ready(self) -> bool:
        """A task that was sent now would be taken and run, from at least one broker."""
        return not self.stopping and self._pools.working and any(client.ready for client in self._clients.values())

    def why_not_ready(self) -> str | None:
        return None if self.ready else "stopping" if self.stopping else "not ready"

    async def run(self) -> None:
        """Serve until stopped. Raises RunnerFailed."""
        try:
            async with self._background:
                for part in (self._begin, self._housekeep, self._supervisor.run):
                    self._background.start_soon(part)
                await self._done.wait()
                self._background.cancel_scope.cancel()
                self._pools.close()  # now, because no fork can be started once the group has ended
        except* Exception as faults:  # a runner that has lost one of its parts must exit, so that it is restarted
            log.internal_error(faults.exceptions[0])
            self._fail("An internal error stopped the runner")
        finally:
            self.stopping = True
            self._pools.close()
        if self._failure:
            raise RunnerFailed(self._failure)

    def reconfigure(self, config: RunnerConfig) -> None:
        """Take new settings. Running tasks finish under the old ones, also those of a tenant that is gone."""
        self.config = config
        self._scheduler.slots.total = config.slots
        self._supervisor.memory_mib = config.memory_mib
        self.tenants.configure(config.tenants, keep_adopted=config.any_tenant)
        if self._warm and not self.stopping:
            self._update_clients()
            self._scheduler.dispatch()

    def stop(self, *, take_tasks_s: float, finish_s: float) -> None:
        """Go on taking tasks for up to `take_tasks_s`, because an n8n that is stopping too still needs a runner.

        What still runs after `finish_s` is ended. A second call can shorten both.
        """
        if self._done.is_set():
            return
        self.stopping = True
        self._background.start_soon(self._stop_in_stages, take_tasks_s, finish_s)
        self._leave(at_once=take_tasks_s <= 0)

    def stop_now(self) -> None:
        self.stopping = True
        self._done.set()

    def statistics(self) -> Statistics:
        clients = self._clients.values()
        connected = {name for client in clients if client.ready for name in client.terms.tenants}
        backlog, hidden = Counter[str](), set[str]()
        for client in clients:
            if connection := client.connection:
                for name, count in connection.backlog.items():  # a tenant that has had no task here is not listed yet
                    backlog[name if self.tenants.find(name) else DEFAULT_TENANT] += count
                hidden.update(client.terms.tenants if connection.hides_backlog else ())
        return Statistics(
            ready=self.ready,
            stopping=self.stopping,
            uptime_s=monotonic() - self._started_at,
            cores=self._scheduler.cores.count,
            slots=self._scheduler.slots.total,
            tenants=[
                self._tenant_statistics(
                    tenant,
                    connected=tenant.name in connected or (self.config.any_tenant and self.ready),
                    waiting_in_broker=backlog[tenant.name],
                    more_may_wait=tenant.name in hidden,
                )
                for tenant in self.tenants
            ],
            connections=[
                ConnectionStatistics(
                    client.broker.url, client.terms.tenants, client.ready, client.connections, client.last_failure
                )
                for client in clients
            ],
            servers=self._pools.statistics(),
            recent_limit_hits=list(self._services.recent_limit_hits),
        )

    def _tenant_statistics(
        self, tenant: TenantState, *, connected: bool, waiting_in_broker: int, more_may_wait: bool
    ) -> TenantStatistics:
        load = self._scheduler.slots.load(tenant)
        return TenantStatistics(
            name=tenant.name,
            weight=tenant.config.weight,
            slots=tenant.config.slots,
            running=load.running,
            waiting=load.waiting,
            idle_workers=self._pools.idle_workers(tenant),
            buffered_bytes=tenant.buffered,
            connected=connected,
            tallies={language: tally.copy() for language, tally in tenant.tallies.items()},
            traffic=tenant.traffic.copy(),
            waiting_in_broker=waiting_in_broker,
            more_may_wait=more_may_wait,
        )

    async def _begin(self) -> None:
        async with anyio.create_task_group() as warming:
            for language in self.config.languages:
                warming.start_soon(self._warm_up, language)
            if self.config.child:  # it connects meanwhile, because its parent is waiting
                self._connect()
        self._connect()
        if "python" in self.config.languages:
            await self._try_packages()

    async def _try_packages(self) -> None:
        """Tasks are taken meanwhile: a package that cannot load fails only those that import it."""
        for name, policy in packages.listed(tenant.policy for tenant in self.config.tenants.values()).items():
            if reason := await packages.why_not_loading(name, policy, partial(self._start_server, "python")):
                log.error("package_cannot_load", package=name, reason=reason)

    async def _warm_up(self, language: str) -> None:
        try:
            await self._pools.warm_up(language)
        except ForkServerError as error:
            if not self.config.child:  # a child instead fails each task of that language with the reason
                self._fail(str(error))

    def _connect(self) -> None:
        if not (self._warm or self._failure or self.stopping):
            self._warm = True
            self._update_clients()

    async def _housekeep(self) -> None:
        while True:
            await asyncio.sleep(self._timings.housekeeping_s)
            self._pools.housekeep(sole_tenant=self.tenants.sole)
            for client in self._running_clients:
                if client.connection:
                    client.connection.housekeep()
            for callback in self.on_housekeeping:
                callback()

    def _fail(self, reason: str) -> None:
        self._failure = self._failure or reason
        self._done.set()

    def _update_clients(self) -> None:
        config, wanted = self.config, _wanted_clients(self.config)
        for key in self._clients.keys() - wanted.keys():
            self._clients.pop(key).leave(at_once=True)
        for key, broker in wanted.items():
            if client := self._clients.get(key):
                client.broker = broker
                if client.connection:
                    client.connection.offer()
                continue
            terms = Terms(
                key.tenants, key.any_tenant, config.languages, config.max_payload, self.tenants, self._services
            )
            # A broker closes the older of two connections with one id, and the older may still have tasks.
            runner_id = config.runner_id and config.runner_id + (f"-{self._clients_made}" if self._clients_made else "")
            self._clients_made += 1
            client = self._clients[key] = BrokerClient(
                broker, terms, runner_id, self._timings.timeouts, self._timings.backoff
            )
            self._running_clients.add(client)
            self._background.start_soon(self._run_client, client)

    async def _run_client(self, client: BrokerClient) -> None:
        await client.run(once=self.config.child)
        self._running_clients.remove(client)
        if self.config.child and not client.connections and not self.stopping:
            self._fail(client.last_failure or "The broker cannot be reached")
        if not self._running_clients and (self.stopping or self.config.child):
            self._done.set()

    def _leave(self, *, at_once: bool) -> None:
        for client in self._running_clients:
            client.leave(at_once=at_once)
        if not self._running_clients:
            self._done.set()

    async def _stop_in_stages(self, take_tasks_s: float, finish_s: float) -> None:
        await asyncio.sleep(min(take_tasks_s, finish_s))
        self._leave(at_once=True)
        await asyncio.sleep(max(finish_s - take_tasks_s, 0))
        # Newest first: ending a running task frees its slot, which would start a waiting one.
        for task in reversed(list(self._services.tasks)):
            task.fail(failures.shutting_down())
        await asyncio.sleep(_FLUSH_S)
        self._done.set()


def _wanted_clients(config: RunnerConfig) -> dict[_ClientKey, Broker]:
    """One for each n8n, and one for all the tenants that reach kovan's own broker with the same token."""
    wanted: dict[_ClientKey, Broker] = {}
    sharing: defaultdict[Broker, list[str]] = defaultdict(list)
    for name, tenant in config.tenants.items():
        if tenant.broker:
            wanted[_ClientKey(tenant.broker.url, (name,), False)] = tenant.broker
        elif shared := config.shared_broker:
            own = Broker(shared.url, tenant.runner_token or "", f"tenants.{name}.runner_token_file")
            sharing[own if tenant.runner_token and not config.child else shared].append(name)
    return wanted | {
        _ClientKey(broker.url, tuple(names), config.any_tenant): broker for broker, names in sharing.items()
    }
