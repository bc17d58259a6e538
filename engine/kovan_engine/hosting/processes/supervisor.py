"""Sees each errand through: gives it a process, and decides what follows when it is stopped there."""

import asyncio
import itertools
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Any

import anyio

from kovan_common import log
from kovan_common.background import TaskPool, background_tasks
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.dispatch import Dispatch, Overloaded
from kovan_engine.hosting.executing.meter import HEAVY_AFTER_S, Verdict
from kovan_engine.hosting.processes import errands
from kovan_engine.hosting.processes.assignments import Assignment, Ledger
from kovan_engine.hosting.processes.credentials import CredentialKeeper
from kovan_engine.hosting.processes.fork_server import ForkServer
from kovan_engine.hosting.processes.gateway import Common, Gateway, store_progress
from kovan_engine.hosting.processes.limits import LimitReached, Reason, Stopped, TenantLimits, timeout_verdict
from kovan_engine.hosting.processes.link import LinkClosed, ProcessLink
from kovan_engine.hosting.processes.pool import Pool, Process
from kovan_engine.hosting.processes.remote import OnlyWrite
from kovan_engine.hosting.processes.tenant import Errand, ProcessConfig
from kovan_engine.hosting.processes.watch import TICK_S, Watch
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.encryption import KeySource
from kovan_engine.hosting.storage.records import Execution, Ready, now_ms
from kovan_engine.hosting.storage.vault import Vault
from kovan_engine.model.credentials import Stored
from kovan_engine.node.services import Children, Services

# After so many unexplained deaths an execution goes back to the store, whose count leads to probation.
MOST_DEATHS = 3
_SOCKET_BUFFER = 1 << 20  # so that a large body takes few turns between the two processes


@dataclass(frozen=True, kw_only=True)
class SupervisorConfig:
    processes: ProcessConfig
    limits_of: Callable[[str], TenantLimits]
    new_services: Callable[[str], Services]  # for one process of the tenant, and not used yet
    tenants: tuple[str, ...]
    keys: KeySource
    cores: int
    machine_bytes: int  # the memory of all tenants together


class Supervisor:
    def __init__(self, config: SupervisorConfig, core: Core, fork_server: ForkServer) -> None:
        self.config = config
        self._core = core
        self._fork_server = fork_server
        self._ledger = Ledger()
        self._credentials = CredentialKeeper(Vault(core.store.database, config.keys), config.tenants)
        self._pools: dict[str, Pool] = {}
        self._watch = Watch(self._pools, config.cores, config.machine_bytes)
        self._numbers = itertools.count(1)
        self._modules: set[str] = {errands.__name__}  # those that the fork server is to load
        self._has_processes = asyncio.Event()

    @asynccontextmanager
    async def running(self, dispatch: Dispatch) -> AsyncIterator[None]:
        """Errands can be given inside the block. All processes are killed when it ends."""
        await self._credentials.load(self._use_credentials)
        async with background_tasks() as self._tasks:
            self._answers = TaskPool(self._tasks)
            self._common = Common(
                self._core, dispatch, self._ledger, self._run_at_once, self._modules.update, self._credentials
            )
            self._tasks.start_soon(self._credentials.follow, self._use_credentials)
            self._tasks.start_soon(self._keep_watch)
            try:
                yield
            finally:
                for pool in self._pools.values():
                    for process in pool.processes:
                        process.kill()

    async def warm_up(self, *modules: str) -> None:
        """Wait until the fork server has loaded them, and the nodes of the workflows that were read here."""
        self._modules.update(modules, (name for name in sys.modules if name.startswith("kovan_engine.nodes.")))
        ours, theirs = socket.socketpair()
        with ours:
            ours.shutdown(socket.SHUT_WR)  # the child ends as soon as it has started
            ours.setblocking(False)
            await self._fork(theirs)
            await asyncio.get_running_loop().sock_recv(ours, 1)

    def check_room(self, tenant: str) -> None:
        if (pool := self._pools.get(tenant)) and pool.is_crowded:
            raise Overloaded(
                f"Running executions take nearly all of the tenant's memory ({pool.limits.memory_setting})."
            )

    def has_rivals(self, tenant: str) -> bool:
        """Whether another tenant has work."""
        return any(other != tenant for other in self._watch.active)

    async def ask(self, tenant: str, errand: Errand, *arguments: Any, size: int = 0, heavy: bool = False) -> Any:
        """Have an errand performed that runs no execution. Raises what it raises, or `Overloaded`.

        Its process may die after the errand has stored something, so it is not repeated.
        """
        return await self.attempt(Assignment(tenant, errand, *arguments, size=size, heavy=heavy))

    async def attempt(self, assignment: Assignment) -> Any:
        """`ask`, for a caller that keeps the assignment."""
        try:
            return await self._perform(assignment)
        except Stopped as stop:
            raise self._refusal(assignment, stop.reason) from None

    async def run_stored(self, ready: Ready, *, urgent: bool = False) -> None:
        """Have an execution claimed and run until it ends or waits, if it is `new`."""
        assignment = Assignment(ready.tenant, errands.run_stored, ready.id, execution_id=ready.id)
        assignment.urgent = urgent
        try:
            await self.run(assignment)
        except Overloaded:
            pass  # it stays `new`, and is offered again
        except Exception as error:
            log.internal_error(error, execution=ready.id)

    async def run(self, assignment: Assignment) -> Any:
        """Perform an errand that can be repeated until it has stored its execution. Raises as `ask` does."""
        deaths, assignment.starts_again = 0, True
        try:
            while True:
                try:
                    return await self._perform(assignment)
                except Stopped as stop:
                    reason = stop.reason
                await assignment.writes_done()
                deaths += reason == "died"
                is_blamed = await self._judge(assignment, reason)
                if assignment.is_stored:
                    if assignment.execution_id not in assignment.held or deaths >= MOST_DEATHS:
                        return None
                    assignment.errand, assignment.arguments = errands.run_stored, (assignment.execution_id,)
                elif is_blamed or deaths >= MOST_DEATHS:
                    raise self._refusal(assignment, reason)
                # Those that died together are told apart by running each alone.
                assignment.dedicated |= reason != "died" or deaths > 1
        finally:
            if assignment.held or assignment.writes:
                self._tasks.start_soon(self._release, assignment)

    def abort(self, execution_ids: Iterable[int]) -> None:
        """Stop the work on executions that are no longer this supervisor's to run."""
        for execution_id in execution_ids:
            if not (assignment := self._ledger.holders.get(execution_id)):
                continue
            self._ledger.drop(assignment, execution_id)
            for process in self._pools[assignment.tenant].processes:
                if assignment not in process.assignments.values():
                    continue
                if process.dedicated and (
                    execution_id == assignment.execution_id or not assignment.has_effect_in_flight
                ):
                    process.kill("aborted")
                else:
                    process.link.notify("abort", [execution_id])

    def leased(self) -> list[Execution]:
        return self._ledger.leased()

    def let_go(self, leased: Iterable[Execution], lost_ids: Iterable[int]) -> list[int]:
        """Stop those of `leased` whose leases could not be renewed, and return their ids."""
        self.abort(taken := self._ledger.still_held(leased, lost_ids))
        return taken

    async def renew_leases(self) -> list[int]:
        """Stop the executions that are no longer this supervisor's, and return their ids."""
        if not (leased := self.leased()):
            return []
        until = now_ms() + self.config.processes.lease_ms
        return self.let_go(leased, await self._core.store.executions.renew(leased, until))

    async def _perform(self, assignment: Assignment) -> Any:
        """In one process. Raises `Stopped`."""
        pool, number = self._pools.get(assignment.tenant) or self._add_pool(assignment.tenant), next(self._numbers)
        process = pool.place(assignment, number) or await pool.wait(assignment, number)
        assignment.number = assignment.number or number
        started_at, completed = monotonic(), False
        try:
            result = await process.link.call(
                "perform", number, assignment.errand, assignment.arguments, cancellable=True
            )
            completed = True
            if type(result) is OnlyWrite:
                await self._write(assignment, result)
            return result
        except LinkClosed:
            raise Stopped(_cause_of_death(process, pool.limits)) from None
        except Stopped as stop:
            if stop.reason == "heavy" and assignment.version:
                pool.heavy_versions.add(assignment.version)
            raise
        finally:
            pool.leave(process, number, completed=completed)
            assignment.ran_s += monotonic() - started_at
            if completed and process.dedicated and not assignment.dedicated and assignment.cpu_s < HEAVY_AFTER_S:
                pool.heavy_versions.discard(assignment.version)

    async def _write(self, assignment: Assignment, write: OnlyWrite) -> None:
        try:
            await store_progress(self._common, assignment, write.execution, write.progress, reply=write.reply)
        except StorageUnavailable as error:
            log.error("execution_refused", message=f"It cannot be stored: {error}", execution=write.execution.id)
            raise

    async def _judge(self, assignment: Assignment, reason: Reason) -> bool:
        """End those of its executions that are to blame, and say whether there was blame."""
        if reason == "timeout" and (culprit := assignment.timed_out(monotonic())):
            verdicts = {culprit: timeout_verdict(assignment.deadlines[culprit].timeout_s)}
        elif verdict := self._pools[assignment.tenant].limits.verdict(reason):
            verdicts = dict.fromkeys([*reversed(assignment.held), assignment.execution_id], verdict)
        else:
            verdicts = {}
        assignment.deadlines.clear()
        for execution_id, verdict in verdicts.items():
            await self._condemn(assignment, execution_id, verdict)
        return assignment.execution_id in verdicts

    async def _condemn(self, assignment: Assignment, execution_id: int, verdict: Verdict) -> None:
        """Even its state may be too large to load. Then it ends without an error workflow."""
        for errand in (errands.condemn, errands.give_up):
            if not (execution := assignment.held.get(execution_id)):
                return
            subject = execution if errand is errands.give_up else execution_id
            ending = Assignment(assignment.tenant, errand, subject, verdict, heavy=True)
            ending.urgent = True
            self._ledger.hold(ending, execution)
            try:
                with suppress(Stopped):
                    await self._perform(ending)
                await ending.writes_done()
            finally:
                if execution_id in ending.held:
                    self._ledger.hold(assignment, execution)

    def _refusal(self, assignment: Assignment, reason: Reason) -> Overloaded:
        if verdict := self._pools[assignment.tenant].limits.verdict(reason):
            return LimitReached(f"{verdict.error['message']}.".replace("The execution", "The request"))
        return Overloaded("The tenant's process ended meanwhile.")

    async def _release(self, assignment: Assignment) -> None:
        """Give back to the store what an errand has left running."""
        await assignment.writes_done()
        left, executions = list(assignment.held.values()), self._core.store.executions
        for execution in left:
            self._ledger.drop(assignment, execution.id)
        with suppress(StorageUnavailable):  # then their leases end by themselves
            await executions.renew(left, lease_until=0)
            await self._common.dispatch.wake(await executions.release_expired(now=1))

    def _run_at_once(self, ready: Ready) -> None:
        self._tasks.start_soon(partial(self.run_stored, ready, urgent=True))

    def _use_credentials(self, tenant: str, stored: Stored) -> None:
        self._core.services_of(tenant).credentials.stored = stored
        for process in self._pools[tenant].processes if tenant in self._pools else ():
            process.link.notify("use_credentials", stored)

    def _add_pool(self, tenant: str) -> Pool:
        pool = self._pools[tenant] = Pool(tenant, self.config.limits_of(tenant), self.config.cores, self._start_process)
        return pool

    def _start_process(self, pool: Pool, dedicated: bool) -> Process:
        def ended() -> None:
            if not process.killed_for:
                log.warning("tenant_process_died", message="Its executions go on in another", tenant=pool.tenant)
                process.kill()
            pool.forget(process)

        process = Process(dedicated=dedicated)
        process.link = ProcessLink(Gateway(pool, process, self._common), self._answers, ended)
        services = replace(self.config.new_services(pool.tenant), children=Children())
        services.credentials.stored = self._credentials.stored.get(pool.tenant, Stored())
        process.link.notify("configure", pool.tenant, services, pool.limits, self.config.processes, dedicated)
        self._tasks.start_soon(self._connect, process)
        self._has_processes.set()
        return process

    async def _connect(self, process: Process) -> None:
        try:
            ours, theirs = socket.socketpair()
            for end in (ours, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
            await self._fork(theirs)
            await asyncio.get_running_loop().create_unix_connection(lambda: process.link, sock=ours)
        except OSError as error:
            log.error("tenant_process_not_started", message=str(error))
            await anyio.sleep(1)  # its errands will ask for another
            process.kill()

    async def _fork(self, connection: socket.socket) -> None:
        with connection:
            while True:
                with suppress(BlockingIOError):
                    return self._fork_server.fork(connection, self._modules)
                await anyio.sleep(0.005)

    async def _keep_watch(self) -> None:
        while True:
            await self._has_processes.wait()
            await asyncio.sleep(TICK_S)
            self._watch.look()
            if not any(pool.shared or pool.dedicated for pool in self._pools.values()):
                self._has_processes.clear()


def _cause_of_death(process: Process, limits: TenantLimits) -> Reason:
    """A process whose allocation fails outside an execution's own code ends without a word."""
    if process.killed_for == "died" and process.dedicated and process.memory > limits.memory_bytes * 0.9:
        return "memory"
    return process.killed_for or "died"
