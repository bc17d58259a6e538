"""Tenants' budgets for scratch folders.

All folders are on one file system, which may be small: a container's /dev/shm has 64 MiB. Tasks' own limits add up to
far more, and most tasks write nothing, so no space is reserved. Instead the file proxies report what each folder holds.
A tenant's folders may take half of the file system, and all tenants' three quarters. The rest is for what gets written
before a report has been acted on. Past the second bound, the tenant that holds most for its weight must give way, so
one that stays within its share of the three quarters never does.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from kovan_common.constants import MIB
from kovan_runner.pools.sandbox import Sandbox
from kovan_runner.tenants import TenantState


@dataclass(eq=False, slots=True)
class _Folder:
    sandbox: Sandbox
    tenant: TenantState
    subtenant: str | None


class ScratchBudgets:
    def __init__(self) -> None:
        self._sizes: dict[_Folder, int] = {}  # of those that hold anything
        self._held: Counter[TenantState] = Counter()

    def watch(self, sandbox: Sandbox, tenant: TenantState, subtenant: str | None) -> None:
        """Count its folder until it is closed. If it must give way, it is killed, and `sandbox.evicted` says why."""
        sandbox.child.watch_scratch(partial(self._resized, _Folder(sandbox, tenant, subtenant)))

    def _resized(self, folder: _Folder, size: int) -> None:
        if folder.sandbox.evicted or not (size or folder in self._sizes):
            return
        self._count(folder, size)
        capacity = folder.sandbox.child.scratch_capacity
        while self._held[folder.tenant] > capacity // 2:
            self._evict(folder.tenant, f"its tenant's scratch folders together passed {capacity // 2 // MIB} MiB")
        while self._held.total() > capacity * 3 // 4:
            greediest = max(self._held, key=lambda tenant: self._held[tenant] / tenant.config.weight)
            self._evict(greediest, "the runner's space for scratch folders was nearly full, and its tenant held most")

    def _evict(self, tenant: TenantState, reason: str) -> None:
        """The largest folder of the subtenant that holds most."""
        own = [folder for folder in self._sizes if folder.tenant is tenant]
        held: Counter[str | None] = Counter()
        for folder in own:
            held[folder.subtenant] += self._sizes[folder]
        largest = max(own, key=lambda folder: (held[folder.subtenant], self._sizes[folder]))
        self._count(largest, 0)
        largest.sandbox.evicted = reason
        largest.sandbox.child.kill()

    def _count(self, folder: _Folder, size: int) -> None:
        folder.sandbox.has_files = True
        self._held[folder.tenant] += size - self._sizes.pop(folder, 0)
        if size:
            self._sizes[folder] = size
        if not self._held[folder.tenant]:
            del self._held[folder.tenant]
