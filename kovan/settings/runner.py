"""The runner's settings: the variables of the `n8nio/runners` image, its config file, and kovan.toml on top."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from kovan.errors import UsageError
from kovan.settings.folders import integrations_of
from kovan.settings.javascript import find_node, with_runtime
from kovan.settings.launcher_file import LauncherFile
from kovan.settings.limits import LIMITS, broker_url, tenant_from, with_limits
from kovan.settings.network import network_rules
from kovan.settings.variables import Setting, Variables
from kovan_common.constants import DEFAULT_TENANT
from kovan_runner.config import LANGUAGES, Broker, RunnerConfig, Tenant

_URL, _TOKEN = "N8N_RUNNERS_TASK_BROKER_URI", "N8N_RUNNERS_AUTH_TOKEN"
_RUNTIME = "KOVAN_JAVASCRIPT_RUNTIME"
_N8N_SLOTS = {"javascript": 10, "python": 5}
_LOG_LEVELS = ("debug", "info", "warn", "warning", "error")
_WITHOUT_EFFECT = {
    "N8N_RUNNERS_AUTO_SHUTDOWN_TIMEOUT": "kovan does not exit when idle",
    "N8N_RUNNERS_INSECURE_MODE": "libraries may change built-ins anyway, and confinement stays on",
    "N8N_RUNNERS_BUILTINS_DENY": "the kernel confines Python; KOVAN_PYTHON_DIALECT=restricted adds a second fence",
    "N8N_RUNNERS_ALLOW_TRANSITIVE_IMPORTS": "an allowed package may always import what it needs",
    "N8N_BLOCK_RUNNER_ENV_ACCESS": "a sandbox's environment is always empty",
    "N8N_RUNNERS_LAUNCHER_BROKER_READINESS_POLL_INTERVAL_MS": "kovan reconnects with its own back-off",
    "N8N_RUNNERS_SHUTDOWN_FORCE_KILL_MARGIN": "N8N_RUNNERS_LAUNCHER_GRACEFUL_SHUTDOWN_TIMEOUT ends the shutdown",
    "N8N_RUNNERS_HEALTH_CHECK_SERVER_HOST": "there is one health port; KOVAN_HEALTH_HOST sets its address",
    "NODE_OPTIONS": "Node gets no options from outside; KOVAN_MEMORY_MIB limits a task's memory",
    "NODE_PATH": "KOVAN_LIBRARIES names the folder of npm packages",
}


class RunnerSettings(NamedTuple):
    config: RunnerConfig
    in_force: list[Setting]
    without_effect: dict[str, str]  # variables that are set but change nothing, each with the reason


def load_runner_settings(
    config_path: str | None = None,
    *,
    languages: Sequence[str] = LANGUAGES,
    only_tenants: Sequence[str] = (),
    child: bool = False,
    offline: bool = False,
    environment: Mapping[str, str] = os.environ,
) -> RunnerSettings:
    """Raises UsageError for a bad value. A missing token is left to `require_brokers`, so the doctor needs none."""
    launcher = LauncherFile(environment)
    variables = launcher.variables(*languages)
    base = _with_language_limits(tenant_from(variables), launcher, variables, languages)
    base = replace(base, network_rules=network_rules(variables))
    fields: dict[str, Any] = _runner_fields(variables) | {"languages": tuple(languages), "child": child}
    unused = dict(_WITHOUT_EFFECT)
    tenants: dict[str, Tenant] = {}
    shared: Broker | None = None
    from_file: list[Setting] = []
    if config_path := config_path or variables.text("KOVAN_CONFIG", None):
        from kovan.settings.config_file import load_config_file

        file = load_config_file(config_path, base, requester_tokens=False)
        base, tenants, from_file = file.limits, file.tenants, file.in_force
        fields |= file.runner
        if file.broker_url:
            shared = Broker(file.broker_url, file.broker_token or "", "broker.token_file")
    if child:
        # Its parent decides which tenants there are, and the file only what their limits are.
        fields |= {"health_port": None, "page_token": None, "runner_id": None}
        tenants = {DEFAULT_TENANT: base} | {name: replace(tenant, broker=None) for name, tenant in tenants.items()}
    if tenants and not child:
        unused |= dict.fromkeys((_URL, _TOKEN), f"{config_path} names tenants")
    elif child or shared is None:
        url = variables.read(_URL, "http://127.0.0.1:5679", broker_url)
        token = variables.text(_TOKEN, None, secret=True)
        shared = Broker(url, token) if token else None
    if fields["libraries"] and not os.path.isdir(fields["libraries"]):
        raise UsageError(f"KOVAN_LIBRARIES or runner.libraries names {fields['libraries']}, which is not a folder.")
    fields["node"] = find_node(fields["node"])
    any_tenant = child or not (tenants or only_tenants)
    tenants = _chosen(tenants, only_tenants) if tenants else _alike(base, only_tenants or [DEFAULT_TENANT])
    if offline:
        tenants = {
            name: replace(with_limits(each, {"network": ()}, {}), offline=True) for name, each in tenants.items()
        }
    has_python = child or "python" in languages  # a command leaves Python out only when its workflow has none
    tenants = {name: with_runtime(tenant, fields["node"], has_python=has_python) for name, tenant in tenants.items()}
    if (shown := variables.in_force[_RUNTIME]).value is None:
        chosen = with_runtime(base, fields["node"], has_python=has_python).policy.javascript_runtime
        variables.in_force[_RUNTIME] = shown._replace(value=chosen)
    return RunnerSettings(
        RunnerConfig(tenants=tenants, shared_broker=shared, any_tenant=any_tenant, **fields),
        [*variables.in_force.values(), *from_file],
        {name: reason for name, reason in unused.items() if variables.is_set(name)}
        | ({} if child else variables.misspelt(known=unused)),
    )


def require_brokers(settings: RunnerSettings) -> None:
    """Refuse settings under which some tenant's tasks could never arrive."""
    shared = settings.config.shared_broker
    stranded = [
        tenant.name
        for tenant in settings.config.tenants.values()
        if not (tenant.broker or (shared and (shared.token or tenant.runner_token)))
    ]
    if not stranded:
        return
    if any(setting.name == _TOKEN for setting in settings.in_force):
        raise UsageError(f"{_TOKEN} is not set. Give it the value that n8n has, or name its file in {_TOKEN}_FILE.")
    raise UsageError(
        f"tenants.{stranded[0]}.broker is missing. Name that tenant's n8n there or, for a tenant of "
        "kovan's own broker, set broker.url and broker.token_file."
    )


def _with_language_limits(
    tenant: Tenant, launcher: LauncherFile, variables: Variables, languages: Sequence[str]
) -> Tenant:
    """n8n has a runner for each language, and its concurrency and timeout hold for each apart."""
    slots, timeouts = {}, {}
    for language in languages:
        own = launcher.variables(language)
        slots[language] = own.read(tenant.setting("slots"), _N8N_SLOTS[language], LIMITS["slots"].parse)
        timeouts[language] = own.read(tenant.setting("timeout_s"), Tenant().timeout_s, LIMITS["timeout_s"].parse)
    for key, values in (("slots", slots), ("timeout_s", timeouts)):
        if len(set(values.values())) > 1:
            name = tenant.setting(key)
            variables.in_force[name] = variables.in_force[name]._replace(value=values)
    return replace(tenant, slots=sum(slots.values()), language_slots=slots, language_timeout_s=timeouts)


def _runner_fields(variables: Variables) -> dict[str, Any]:
    default = RunnerConfig(tenants={})
    grace_s = variables.number("N8N_RUNNERS_GRACEFUL_SHUTDOWN_TIMEOUT", default.grace_s)
    libraries = variables.text("KOVAN_LIBRARIES", None)
    return {
        "runner_id": variables.text("N8N_RUNNERS_ID", None),
        "max_payload": variables.integer("N8N_RUNNERS_MAX_PAYLOAD", default.max_payload, minimum=1024),
        "grace_s": grace_s,
        "shutdown_s": variables.number("N8N_RUNNERS_LAUNCHER_GRACEFUL_SHUTDOWN_TIMEOUT", 2 * grace_s),
        "health_port": variables.integer("N8N_RUNNERS_LAUNCHER_HEALTH_CHECK_PORT", default.health_port, maximum=65535),
        "health_host": variables.text("KOVAN_HEALTH_HOST", default.health_host),
        "log_level": variables.choice("N8N_RUNNERS_LAUNCHER_LOG_LEVEL", default.log_level, _LOG_LEVELS),
        "libraries": libraries and os.path.abspath(libraries),
        "integrations": str(integrations_of(variables)),
        "node": variables.text("KOVAN_NODE", None),
        "slots": variables.integer("KOVAN_RUNNER_SLOTS", default.slots, minimum=1),
        "memory_mib": variables.integer("KOVAN_RUNNER_MEMORY_MIB", None, minimum=64),
        "page_token": variables.text("KOVAN_PAGE_TOKEN", None, secret=True),
    }


def _chosen(tenants: dict[str, Tenant], names: Sequence[str]) -> dict[str, Tenant]:
    for name in names:
        if name not in tenants:
            raise UsageError(f"--tenants names {name!r}, but the config file has only {', '.join(tenants)}.")
    return {name: tenants[name] for name in names} or tenants


def _alike(base: Tenant, names: Sequence[str]) -> dict[str, Tenant]:
    return {name: replace(base, name=name) for name in names}
