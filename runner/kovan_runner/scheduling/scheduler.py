"""Gives `Slots` and `Cores` the time, and carries out what they decide."""

import asyncio
from time import monotonic
from typing import Protocol

from kovan_runner.pools.sandbox import Pause, Sandbox
from kovan_runner.scheduling.cores import Action, Cores
from kovan_runner.scheduling.slots import FRESH_S, Slots
from kovan_runner.tenants import TenantState


class SlotUser(Protocol):
    tenant: TenantState

    def slot_granted(self) -> None: ...


class Scheduler:
    def __init__(self, cores: int, slots: int, cpu_quota: float | None) -> None:
        self.slots = Slots[SlotUser](cores, slots)
        self.cores = Cores[Sandbox](cores, cpu_quota)
        self._timer: asyncio.TimerHandle | None = None

    def busy(self, tenant: TenantState) -> bool:
        return tenant in self.slots.active

    def request_slot(self, task: SlotUser) -> None:
        """Calls `task.slot_granted`, now or later."""
        if self.slots.request(task, task.tenant, now=monotonic()):
            self._admit(task)
        else:
            self._dispatch_later()

    def release(self, task: SlotUser, sandbox: Sandbox | None) -> None:
        self.slots.release(task, task.tenant)
        if sandbox:
            self.forget(sandbox)
        self.dispatch()

    def forget(self, sandbox: Sandbox) -> None:
        _apply(self.cores.forget(sandbox))

    def dispatch(self) -> None:
        """Give free slots to waiting tasks."""
        while self.slots.waiting and (task := self.slots.grant(now=monotonic())):
            self._admit(task)
        self._dispatch_later()

    def charge(self, tenant: TenantState, cpu_s: float) -> None:
        if len(self.slots.active) > 1 or len(self._contenders()) > 1:  # time that nobody else wanted is free
            self.cores.shares.charge(tenant.name, cpu_s, tenant.config.weight)

    def divide_cores(self, *, now: float) -> None:
        """Call on each tick, after `cores` has observed the running tasks."""
        loads = {tenant: self.slots.load(tenant) for tenant in self._contenders()}
        actions, self.slots.cores_allowed = self.cores.plan(loads, now=now)
        _apply(actions)
        self.dispatch()

    def _contenders(self) -> dict[TenantState, None]:
        """A resident can want a core although its tenant holds no slot."""
        return dict.fromkeys([*self.slots.active, *self.cores.computing_tenants()])

    def _admit(self, task: SlotUser) -> None:
        _apply(self.cores.make_way_for(task.tenant))
        task.slot_granted()

    def _dispatch_later(self) -> None:
        """A waiting task may start once a running one is no longer fresh. No event marks that, so a timer does."""
        if self.slots.waiting and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(FRESH_S, self._timer_fired)

    def _timer_fired(self) -> None:
        self._timer = None
        self.dispatch()


def _apply(actions: list[tuple[Sandbox, Action]]) -> None:
    for sandbox, action in actions:
        if action is Action.DEMOTE:
            sandbox.demote()
        elif action is Action.PAUSE:
            sandbox.pause(Pause.OUT_OF_TURN)
        else:
            sandbox.unpause(Pause.OUT_OF_TURN)
