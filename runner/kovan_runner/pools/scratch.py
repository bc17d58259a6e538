"""Tenants' budgets for scratch folders.

All folders are on one file system, which may be small: a container's /dev/shm has 64 MiB. Tasks' own limits add up to
far more, and most tasks write nothing, so no space is reserved. Instead the file proxies report what each folder holds.
A tenant's folders may take half of the file system, and all tenants' three quarters. The rest is for what gets written
before a report has been acted on. Past the second bound, the tenant that holds most for its weight must give way, so
one that stays within its share of the three quarters never does.

A killed sandbox's space comes back only when its process has gone, which takes a while on a busy machine. The tenant's
other writers are paused until then, or they would fill the rest meanwhile.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from kovan_common.constants import MIB
from kovan_runner.pools.sandbox import Pause, Sandbox
from kovan_runner.tenants import TenantState


@dataclass(eq=False, slots=True)
class _Folder:
    sandbox: Sandbox
    tenant: TenantState
    subtenant: str | None

    @property
    def is_leaving(self) -> bool:
        return self.sandbox.closed or self.sandbox.evicted is not None


_Sizes = dict[_Folder, int]


class ScratchBudgets:
    def __init__(self) -> None:
        self._sizes: _Sizes = {}  # of those that hold anything
        self._paused: set[Sandbox] = set()

    def watch(self, sandbox: Sandbox, tenant: TenantState, subtenant: str | None) -> None:
        """Count its folder until that is removed. If it must give way, it is killed, and `sandbox.evicted` says why."""
        sandbox.child.watch_scratch(partial(self._resized, _Folder(sandbox, tenant, subtenant)))

    def _resized(self, folder: _Folder, size: int) -> None:
        self._sizes.pop(folder, None)
        if size:
            self._sizes[folder], folder.sandbox.has_files = size, True
        capacity = folder.sandbox.child.scratch_capacity
        if not self._paused and sum(self._sizes.values()) <= capacity // 2:
            return
        while over := _over_budget(staying := self._staying(), capacity):
            tenant, reason = over.popitem()
            victim = _largest(staying, tenant).sandbox
            victim.evicted = reason
            victim.child.kill()
        waiting = _over_budget(self._sizes, capacity)
        paused = {folder.sandbox for folder in staying if folder.tenant in waiting}
        for sandbox in paused - self._paused:
            sandbox.pause(Pause.SCRATCH)
        for sandbox in self._paused - paused:
            sandbox.unpause(Pause.SCRATCH)
        self._paused = paused

    def _staying(self) -> _Sizes:
        return {folder: size for folder, size in self._sizes.items() if not folder.is_leaving}


def _over_budget(sizes: _Sizes, capacity: int) -> dict[TenantState, str]:
    """The tenants that must give way, and why."""
    held: Counter[TenantState] = Counter()
    for folder, size in sizes.items():
        held[folder.tenant] += size
    reason = f"its tenant's scratch folders together passed {capacity // 2 // MIB} MiB"
    if over := {tenant: reason for tenant in held if held[tenant] > capacity // 2}:
        return over
    if held.total() > capacity * 3 // 4:
        greediest = max(held, key=lambda tenant: held[tenant] / tenant.config.weight)
        return {greediest: "the runner's space for scratch folders was nearly full, and its tenant held most"}
    return {}


def _largest(sizes: _Sizes, tenant: TenantState) -> _Folder:
    """The largest folder of the subtenant that holds most."""
    own = [folder for folder in sizes if folder.tenant is tenant]
    held: Counter[str | None] = Counter()
    for folder in own:
        held[folder.subtenant] += sizes[folder]
    return max(own, key=lambda folder: (held[folder.subtenant], sizes[folder]))
