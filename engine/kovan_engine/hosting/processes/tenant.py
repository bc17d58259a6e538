"""A tenant's process: it is told whose it is, and then performs errands until the supervisor ends it."""

import asyncio
import gc
import os
import resource
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import anyio
import uvloop
from anyio.abc import TaskGroup

from kovan_common import log
from kovan_common.background import TaskPool
from kovan_common.constants import MIB
from kovan_engine.hosting.executing.control import Control
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.executor import Executor
from kovan_engine.hosting.executing.meter import current_meter
from kovan_engine.hosting.executing.policy import ExecutionPolicy
from kovan_engine.hosting.processes.credentials import RemoteRenewals
from kovan_engine.hosting.processes.fork_server import GC_THRESHOLD
from kovan_engine.hosting.processes.limits import Stopped, TenantLimits
from kovan_engine.hosting.processes.link import ProcessLink
from kovan_engine.hosting.processes.remote import RemoteDispatch, RemoteRequester, RemoteStore, Work, current_work
from kovan_engine.hosting.processes.sampler import InlineExecutor, Sampler
from kovan_engine.hosting.storage.store import Store
from kovan_engine.model import packages
from kovan_engine.model.credentials import Stored
from kovan_engine.model.packages import Packages
from kovan_engine.node import registry
from kovan_engine.node.services import Services
from kovan_sandboxes.confinement import libc

# The kernel's limit counts address space that is never touched, such as threads' stacks.
_UNTOUCHED_BYTES = 128 * MIB
_DEDICATED_NICENESS = 3


@dataclass(frozen=True, kw_only=True)
class ProcessConfig:
    """What the processes of all tenants are told."""

    policy: ExecutionPolicy
    log_level: str
    log_as_json: bool
    node_restrictions: tuple[list[str], list[str]]
    packages: Packages | None = None
    lease_ms: int = 30_000


class Tenant:
    """What an errand has at hand."""

    def __init__(
        self, name: str, services: Services, config: ProcessConfig, link: ProcessLink, tasks: TaskGroup
    ) -> None:
        self.remote_store = store = RemoteStore(link, tasks)
        self.name = name
        self.services = services
        self.core = Core(cast(Store, store), lambda _: services, config.policy)
        self.dispatch = RemoteDispatch(link, store)
        self.executor = Executor(self.core, self.dispatch, config.lease_ms)
        self.control = Control(self.core.store, self.core.catalog, self.dispatch, name)
        self._link = link

    def instructions(self) -> Callable[[], Awaitable[Any]]:
        """A function that waits for the supervisor's next instruction to the running errand."""
        return partial(self._link.call, "next_instruction", current_work().number, cancellable=True)


# A function at the top of a module, since it is sent by its name. Its first argument is the `Tenant`.
Errand = Callable[..., Awaitable[Any]]


class _Handler:
    """What the supervisor may call."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self.link = ProcessLink(self, TaskPool(tasks), lambda: os._exit(0))
        self._requester = RemoteRequester(self.link)
        self.answer_task, self.log_of_task = self._requester.answer, self._requester.log
        self._renewals = RemoteRenewals(self.link)
        self.renew_fields = self._renewals.answer
        self._modules = set(sys.modules)

    def configure(
        self, name: str, services: Services, limits: TenantLimits, config: ProcessConfig, dedicated: bool
    ) -> None:
        self.link.notify("started", os.getpid())
        log.configure(config.log_level, as_json=config.log_as_json)
        registry.restrict(*config.node_restrictions)
        packages.use(config.packages)
        _limit_memory(limits.memory_bytes, dedicated)
        services.requester = self._requester
        services.credentials.renewals = self._renewals
        self._tenant = Tenant(name, services, config, self.link, self._tasks)
        self._dedicated, self._limits = dedicated, limits
        if dedicated:
            os.nice(_DEDICATED_NICENESS)
        else:
            Sampler().start()

    async def perform(self, number: int, errand: Errand, arguments: list[Any]) -> Any:
        work = Work(number, dedicated=self._dedicated, limits=self._limits)
        token = current_meter.set(work)
        try:
            with work.scope:
                result = await errand(self._tenant, *arguments)
        except MemoryError:
            work.halt("memory")
        finally:
            current_meter.reset(token)
        if len(sys.modules) > len(self._modules):
            self._report_imports()
        if work.halted:
            raise Stopped(work.halted)
        return work.only_write or result

    def use_credentials(self, stored: Stored) -> None:
        self._tenant.services.credentials.stored = stored

    def give_way(self, must: bool) -> None:
        self._tenant.remote_store.give_way(must)

    def tidy(self) -> None:
        """The allocator would keep the memory of the largest burst for good."""
        gc.collect()
        with suppress(AttributeError):  # only glibc has it, and needs it
            libc.call("malloc_trim", 0)

    def abort(self, execution_ids: list[int]) -> None:
        self._tenant.executor.abort(execution_ids)

    def _report_imports(self) -> None:
        """The fork server loads them too, so that the next process starts with them."""
        new = sys.modules.keys() - self._modules
        self._modules |= new
        self.link.notify("imported", [name for name in new if name.startswith("kovan_engine.")])


def warm_up() -> None:
    """In the fork server: have anyio load what it loads on first use."""

    async def use_anyio() -> None:
        async with anyio.create_task_group():
            pass

    asyncio.run(use_anyio())


def serve(connection: socket.socket) -> None:
    gc.set_threshold(GC_THRESHOLD)
    uvloop.run(_serve(connection))


async def _serve(connection: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(InlineExecutor())
    async with anyio.create_task_group() as tasks:
        await loop.create_unix_connection(lambda: _Handler(tasks).link, sock=connection)
        await anyio.sleep_forever()


def _limit_memory(most_bytes: int, dedicated: bool) -> None:
    """The supervisor looks at memory only now and then. This holds in between."""
    with suppress(ValueError):  # the operator's own limit is lower
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes + _UNTOUCHED_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold credentials
    # When the kernel runs out of memory, it must pick the process whose loss harms the fewest.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000" if dedicated else "500")
