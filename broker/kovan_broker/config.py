"""A broker's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kovan_broker.matching import Timeouts
from kovan_broker.queues import Share
from kovan_common.constants import MIB


@dataclass(frozen=True, slots=True)
class Tenant:
    share: Share = field(default_factory=Share)
    token: str = field(default="", repr=False)  # of its applications
    runner_token: str = field(default="", repr=False)  # of runners dedicated to it
    max_output_bytes: int = 256 * MIB  # of one job, which may take many tasks


@dataclass(frozen=True, slots=True)
class BrokerConfig:
    tenants: Mapping[str, Tenant]
    runner_token: str = field(default="", repr=False)  # of runners that may serve every tenant
    timeouts: Timeouts = field(default_factory=Timeouts)
    grant_lifetime_s: float = 30
    heartbeat_s: float = 30
    max_payload_bytes: int = 1024 * MIB

    def shares(self) -> dict[str, Share]:
        return {name: tenant.share for name, tenant in self.tenants.items()}

    def runner_tokens(self) -> dict[str, frozenset[str] | None]:
        """Each runner token, and the tenants that it is for. None is all."""
        scopes: dict[str, frozenset[str] | None] = {}
        for name, tenant in self.tenants.items():
            if tenant.runner_token:
                scopes[tenant.runner_token] = (scopes.get(tenant.runner_token) or frozenset()) | {name}
        return scopes | ({self.runner_token: None} if self.runner_token else {})
