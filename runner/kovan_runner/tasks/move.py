"""A task's request for a Node sandbox, made while it has a wasm one. A long task runs on in wasm meanwhile."""

from collections.abc import Callable
from dataclasses import dataclass

from kovan_runner.config import Tenant
from kovan_runner.pools.sandbox import Sandbox
from kovan_runner.pools.warm_pool import SandboxKind
from kovan_runner.tenants import TenantState


@dataclass(eq=False)
class Move:
    """Stands in for the task before the pools, which give it a sandbox as they would a task."""

    kind: SandboxKind
    tenant: TenantState
    config: Tenant
    granted: Callable[[Sandbox], None]
    unavailable: Callable[[str], None]
    cpu_s: float = 0
    is_script: bool = False
    shares_worker: bool = False

    def sandbox_granted(self, sandbox: Sandbox) -> None:
        self.granted(sandbox)

    def sandbox_unavailable(self, reason: str) -> None:
        self.unavailable(reason)
