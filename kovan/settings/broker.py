"""The settings of kovan's own broker: n8n's variables for its broker, and the tenants of kovan.toml."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kovan.errors import UsageError
from kovan.settings.variables import Variables
from kovan_broker.config import BrokerConfig, Tenant
from kovan_broker.matching import Timeouts
from kovan_broker.queues import Share
from kovan_common.auth import warn_if_weak
from kovan_common.constants import DEFAULT_TENANT, MIB

_RUNNER_TOKEN, _TASKS_TOKEN = "N8N_RUNNERS_AUTH_TOKEN", "KOVAN_TASKS_TOKEN"
# The runner's own limit should end a task first: it has the better message, and applies continue-on-fail.
_BACKSTOP_MARGIN_S = 5


def embedded_config(variables: Variables, names: Sequence[str], child_token: str | None) -> BrokerConfig:
    """For a broker inside its requester, which bounds its own work. Without `child_token`, runners are external."""
    timeout_s = math.inf if child_token else _backstop_s(variables)
    share = Share(max_waiting=math.inf, max_waiting_bytes=math.inf, timeout_s=timeout_s)
    tenants = dict.fromkeys([DEFAULT_TENANT, *names], Tenant(share))
    if path := variables.text("KOVAN_CONFIG", None):
        from kovan.settings.config_file import load_config_file
        from kovan.settings.limits import tenant_from

        file = load_config_file(path, tenant_from(variables))
        for name in tenants:
            limits = file.tenants.get(name, file.limits)
            own = replace(share, weight=limits.weight, timeout_s=max(timeout_s, limits.timeout_s + _BACKSTOP_MARGIN_S))
            own = replace(own, slots=limits.slots) if names else own
            tenants[name] = Tenant(own, runner_token=limits.runner_token or "")
    return _finished(BrokerConfig(tenants, child_token or _token(variables)), variables)


def standalone_config(variables: Variables, path: str | None) -> BrokerConfig:
    """For `kovan broker`."""
    from kovan.settings.config_file import load_config_file
    from kovan.settings.limits import tenant_from
    from kovan_runner.config import Tenant as Limits

    def tenant(limits: Limits, token: str, runner_token: str = "") -> Tenant:
        # Runners may have a longer limit than this process was told of, so the backstop is never below n8n's.
        timeout_s = max(limits.timeout_s + _BACKSTOP_MARGIN_S, _backstop_s(variables))
        share = Share(limits.weight, limits.slots, limits.queue, limits.buffer_mib * MIB, timeout_s)
        return Tenant(share, token, runner_token, limits.policy.output_mib * MIB)

    base = tenant_from(variables)
    file = load_config_file(path, base) if path else None
    if file is None or not file.tenants:
        runner_token = (file and file.broker_token) or _token(variables)
        sole = tenant(file.limits if file else base, variables.text(_TASKS_TOKEN, runner_token, secret=True))
        # A sole tenant may fill every offer.
        sole = replace(sole, share=replace(sole.share, slots=math.inf))
        return _finished(BrokerConfig({DEFAULT_TENANT: sole}, runner_token), variables)
    tenants = {
        name: tenant(limits, limits.requester_token or "", limits.runner_token or "")
        for name, limits in file.tenants.items()
        if limits.broker is None
    }
    if not tenants:
        raise UsageError(f"Every tenant in {path} names a broker of its own. Leave `broker` out for those of this one.")
    for name, each in tenants.items():
        if not each.token:
            raise UsageError(f"tenants.{name}.token_file is missing: it holds the token of that tenant's applications.")
        if not (each.runner_token or file.broker_token):
            raise UsageError(
                f"No runner could serve {name}. Set broker.token_file or tenants.{name}.runner_token_file."
            )
    return _finished(BrokerConfig(tenants, file.broker_token or ""), variables)


def _token(variables: Variables) -> str:
    if token := variables.text(_RUNNER_TOKEN, None, secret=True):
        return token
    raise UsageError(f"{_RUNNER_TOKEN} is not set. Choose a long random secret, and give the runners the same.")


def _backstop_s(variables: Variables) -> float:
    return variables.number("N8N_RUNNERS_TASK_TIMEOUT", 300, minimum=0.01) + _BACKSTOP_MARGIN_S


def _finished(config: BrokerConfig, variables: Variables) -> BrokerConfig:
    """Check its tokens, and add the settings that every broker has."""
    tokens = {f"The runners' token ({_RUNNER_TOKEN} or broker.token)": config.runner_token}
    for name, tenant in config.tenants.items():
        tokens[_TASKS_TOKEN if name == DEFAULT_TENANT else f"tenants.{name}.token"] = tenant.token
        tokens[f"tenants.{name}.runner_token"] = tenant.runner_token
    for setting, token in tokens.items():
        warn_if_weak(setting, token)

    def seconds(name: str, default: float) -> float:
        return variables.number(f"N8N_RUNNERS_{name}", default, minimum=0.01)

    timeouts = Timeouts(
        request_s=seconds("TASK_REQUEST_TIMEOUT", config.timeouts.request_s),
        accept_s=seconds("TASK_ACCEPT_TIMEOUT", config.timeouts.accept_s),
    )
    return replace(
        config,
        timeouts=timeouts,
        grant_lifetime_s=seconds("GRANT_TOKEN_TTL", config.grant_lifetime_s),
        heartbeat_s=seconds("HEARTBEAT_INTERVAL", config.heartbeat_s),
        max_payload_bytes=variables.integer("N8N_RUNNERS_MAX_PAYLOAD", config.max_payload_bytes, minimum=1024),
    )
