"""The runner: its links to brokers, its sandboxes, and its life from warm-up to shutdown."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import NamedTuple

from kovan_common import log
from kovan_runner.brokers.client import Backoff, Link
from kovan_runner.brokers.connection import Terms
from kovan_runner.brokers.liveness import Patience
from kovan_runner.config import Broker, RunnerConfig
from kovan_runner.host.container import Container
from kovan_runner.pools.provider import Pools
from kovan_runner.pools.warm_pool import StartServer
from kovan_runner.scheduling.scheduler import Scheduler
from kovan_runner.scheduling.supervisor import Supervisor
from kovan_runner.statistics import ConnectionStatistics, Statistics, TenantStatistics
from kovan_runner.tasks import failures
from kovan_runner.tasks.tenants import Tenants, TenantState
from kovan_sandboxes.fork_server.client import ForkServerError

_LAST_WORDS_S = 1  # for the errors of tasks that a shutdown ended to reach their brokers


class Timings(NamedTuple):
    tend_s: float = 1
    worker_idle_s: float = 15
    patience: Patience = Patience()
    backoff: Backoff = Backoff()


class RunnerFailed(Exception):
    """The runner cannot do its work."""


class _LinkKey(NamedTuple):
    """A change in any of these needs a new connection. A new token does not: it is used at the next one."""

    url: str
    tenants: tuple[str, ...]
    any_tenant: bool


class Runner:
    def __init__(self, config: RunnerConfig, start_server: StartServer, timings: Timings | None = None) -> None:
        container = Container()
        cores = container.cores()
        self.config = config
        self.on_tend: list[Callable[[], None]] = []
        self._timings = timings or Timings()
        self._tenants = Tenants(container.memory().limit)
        self._pools = Pools(start_server, cores, worker_idle_s=self._timings.worker_idle_s)
        self._scheduler = Scheduler(self._pools, cores, config.slots)
        self._supervisor = Supervisor(self._scheduler, self._pools, container)
        self._links: dict[_LinkKey, Link] = {}
        self._link_runs: dict[Link, asyncio.Task[None]] = {}  # also of links that a reload has retired
        self._links_made = 0
        self._started_at = monotonic()
        self._warm = False
        self.stopping = False
        self._failure: str | None = None
        self._done = asyncio.Event()
        self._timers: list[asyncio.TimerHandle] = []
        self.reconfigure(config)

    @property
    def ready(self) -> bool:
        """A task that was sent now would be taken and run, from at least one broker."""
        return not self.stopping and self._pools.working and any(link.ready for link in self._links.values())

    async def run(self) -> None:
        """Serve until stopped. Raises RunnerFailed."""
        chores = [asyncio.create_task(self._guarded(chore())) for chore in (self._begin, self._tend)]
        try:
            await self._done.wait()
        finally:
            for timer in self._timers:
                timer.cancel()
            unfinished = [*chores, *self._link_runs.values()]
            for chore in unfinished:
                chore.cancel()
            self._pools.close()
            await asyncio.gather(*unfinished, return_exceptions=True)
        if self._failure:
            raise RunnerFailed(self._failure)

    def reconfigure(self, config: RunnerConfig) -> None:
        """Take new settings. Running tasks finish under the old ones, also those of a tenant that is gone."""
        self.config = config
        self._scheduler.slots = config.slots
        self._supervisor.memory_mib = config.memory_mib
        self._tenants.configure(config.tenants, keep_adopted=config.any_tenant)
        if self._warm and not self.stopping:
            self._update_links()
            self._scheduler.dispatch()

    def stop(self, *, take_tasks_s: float, finish_s: float) -> None:
        """Go on taking tasks for up to `take_tasks_s`, because an n8n that is stopping too still needs a runner.

        What still runs after `finish_s` is ended. A second call can shorten both.
        """
        self.stopping = True
        loop = asyncio.get_running_loop()
        self._timers += [loop.call_later(take_tasks_s, self._leave, True), loop.call_later(finish_s, self._end_tasks)]
        self._leave(at_once=take_tasks_s <= 0)

    def stop_now(self) -> None:
        self.stopping = True
        self._done.set()

    def statistics(self) -> Statistics:
        links = self._links.values()
        connected = {name for link in links if link.ready for name in link.terms.tenants}
        return Statistics(
            ready=self.ready,
            stopping=self.stopping,
            uptime_s=monotonic() - self._started_at,
            cores=self._scheduler.cores,
            slots=self._scheduler.slots,
            tenants=[
                self._tenant_statistics(tenant, tenant.name in connected or (self.config.any_tenant and self.ready))
                for tenant in self._tenants
            ],
            connections=[
                ConnectionStatistics(
                    link.broker.url, link.terms.tenants, link.ready, link.connections, link.last_failure
                )
                for link in links
            ],
            servers=self._pools.statistics(),
            recent_limit_hits=list(self._scheduler.recent_limit_hits),
        )

    def _tenant_statistics(self, tenant: TenantState, connected: bool) -> TenantStatistics:
        return TenantStatistics(
            name=tenant.name,
            weight=tenant.config.weight,
            slots=tenant.config.slots,
            running=len(tenant.running),
            waiting=len(tenant.waiting),
            idle_workers=self._pools.idle_workers(tenant),
            buffered_bytes=tenant.incoming.used + tenant.outgoing.used,
            connected=connected,
            tallies={language: tally.copy() for language, tally in tenant.tallies.items()},
        )

    async def _begin(self) -> None:
        warming = asyncio.gather(*map(self._pools.warm_up, self.config.languages), return_exceptions=True)
        # A child connects meanwhile, and a language that it cannot run fails each of its tasks with the reason.
        if not self.config.child:
            for error in await warming:
                if error is not None:
                    raise error
        self._warm = True
        self._update_links()
        await warming

    async def _tend(self) -> None:
        while True:
            await asyncio.sleep(self._timings.tend_s)
            self._pools.tend(sole_tenant=self._tenants.sole)
            for link in self._link_runs:
                if link.session:
                    link.session.tend()
            for callback in self.on_tend:
                callback()

    async def _guarded(self, work: Awaitable[None]) -> None:
        """A runner that has lost one of its parts must exit, so that it is restarted."""
        try:
            await work
        except ForkServerError as error:
            self._fail(str(error))
        except Exception as error:
            log.internal_error(error)
            self._fail("An internal error stopped the runner")

    def _fail(self, reason: str) -> None:
        self._failure = self._failure or reason
        self._done.set()

    def _update_links(self) -> None:
        config, wanted = self.config, _wanted_links(self.config)
        for key in self._links.keys() - wanted.keys():
            self._leave_link(self._links.pop(key), at_once=True)
        for key, broker in wanted.items():
            if link := self._links.get(key):
                link.broker = broker
                if link.session:
                    link.session.offer()
                continue
            terms = Terms(
                key.tenants, key.any_tenant, config.languages, config.max_payload, self._tenants, self._scheduler
            )
            # A broker closes the older of two connections with one id, and the older may still have tasks.
            runner_id = config.runner_id and config.runner_id + (f"-{self._links_made}" if self._links_made else "")
            self._links_made += 1
            link = self._links[key] = Link(broker, terms, runner_id, self._timings.patience, self._timings.backoff)
            run = self._link_runs[link] = asyncio.create_task(self._guarded(link.run(once=config.child)))
            run.add_done_callback(lambda _, link=link: self._link_ended(link))  # type: ignore[misc]

    def _link_ended(self, link: Link) -> None:
        del self._link_runs[link]
        if self.config.child and not link.connections and not self.stopping:
            self._fail(link.last_failure or "The broker cannot be reached")
        if not self._link_runs and (self.stopping or self.config.child):
            self._done.set()

    def _leave(self, at_once: bool) -> None:
        for link in self._link_runs:
            self._leave_link(link, at_once=at_once)
        if not self._link_runs:
            self._done.set()

    def _leave_link(self, link: Link, *, at_once: bool) -> None:
        link.leave(at_once=at_once)
        if link.session is None and link in self._link_runs:
            self._link_runs[link].cancel()

    def _end_tasks(self) -> None:
        self._leave(at_once=True)
        for task in reversed(list(self._scheduler.tasks)):
            task.fail(failures.shutting_down())
        self._timers.append(asyncio.get_running_loop().call_later(_LAST_WORDS_S, self._done.set))


def _wanted_links(config: RunnerConfig) -> dict[_LinkKey, Broker]:
    """One for each n8n, and one for all the tenants that reach kovan's own broker with the same token."""
    wanted: dict[_LinkKey, Broker] = {}
    sharing: defaultdict[Broker, list[str]] = defaultdict(list)
    for name, tenant in config.tenants.items():
        if tenant.broker:
            wanted[_LinkKey(tenant.broker.url, (name,), False)] = tenant.broker
        elif shared := config.shared_broker:
            own = Broker(shared.url, tenant.runner_token or "", f"tenants.{name}.runner_token_file")
            sharing[own if tenant.runner_token and not config.child else shared].append(name)
    return wanted | {_LinkKey(broker.url, tuple(names), config.any_tenant): broker for broker, names in sharing.items()}
