"""What a runner is told to do. `kovan.settings` builds these from variables and from kovan.toml."""

import msgspec

from kovan_common.constants import DEFAULT_TENANT
from kovan_common.network.connections import NetworkRules
from kovan_sandboxes.protocol.frames import Policy

LANGUAGES = ("javascript", "python")


class Broker(msgspec.Struct, frozen=True):
    """Where to connect, and the secret that earns a grant there."""

    url: str
    token: str
    token_setting: str = "N8N_RUNNERS_AUTH_TOKEN"  # named in the log when the broker refuses the token

    def __repr__(self) -> str:
        return f"Broker({self.url!r})"


class Tenant(msgspec.Struct, frozen=True, kw_only=True):
    name: str = DEFAULT_TENANT
    broker: Broker | None = None  # its n8n instance; None for a tenant of kovan's own broker
    requester_token: str | None = None  # what such a tenant's applications show to kovan's broker
    runner_token: str | None = None  # what runners that serve only this tenant show to it
    weight: float = 1
    slots: int = 10  # tasks running at once
    queue: int = 1000  # tasks waiting in kovan's broker. At a runner, only its own offers can wait
    timeout_s: float = 60
    buffer_mib: int = 1024  # of large frames that the runner holds at once
    calls: int = 1_000_000  # log lines, helper calls and data requests of one task
    helpers: tuple[str, ...] = ("*",)
    http_hosts: tuple[str, ...] = ("*",)
    network: tuple[str, ...] = ()  # the hosts that its code may connect to
    offline: bool = False  # in a workflow's test, which refuses every connection whatever is granted
    connections: int = 10_000  # that one task may attempt
    network_rules: NetworkRules = msgspec.field(default_factory=NetworkRules)
    policy: Policy = Policy()
    # n8n's variables can set these two for one language.
    language_slots: dict[str, int] = {}
    language_timeout_s: dict[str, float] = {}
    setting_names: dict[str, str] = {}  # by field: the variable or key that an operator changes

    def setting(self, field: str) -> str:
        return self.setting_names.get(field, f"limits.{field}")

    def __repr__(self) -> str:
        return f"Tenant({self.name!r})"


class RunnerConfig(msgspec.Struct, frozen=True, kw_only=True):
    tenants: dict[str, Tenant]
    shared_broker: Broker | None = None  # serves every tenant that has no broker of its own
    # With no tenants named, a broker of kovan's may name any; each is given the limits of `DEFAULT_TENANT`.
    any_tenant: bool = False
    languages: tuple[str, ...] = LANGUAGES
    runner_id: str | None = None
    slots: int = 128  # shared by weight
    memory_mib: int | None = None  # of the runner with all its sandboxes; None: the container's limit
    max_payload: int = 1 << 30
    grace_s: float = 30  # after SIGTERM: how long tasks are still taken
    shutdown_s: float = 60  # after SIGTERM: when those that still run are ended
    libraries: str | None = None
    integrations: str | None = None  # the folder that holds their node_modules
    node: str | None = None  # the path of its binary, if there is one
    health_host: str = ""  # all addresses
    health_port: int | None = 5680
    page_token: str | None = None
    log_level: str = "info"
    child: bool = False  # started by another kovan command

    def __repr__(self) -> str:
        return f"RunnerConfig({list(self.tenants)})"
