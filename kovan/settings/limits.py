"""What can be set per tenant: each key of kovan.toml, its variable, and the values it takes."""

import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from kovan.settings.variables import Variables, number, one_of, split_names
from kovan_common.constants import MIB
from kovan_common.host.container import Container
from kovan_runner.config import Tenant
from kovan_runner.helpers.egress import host_pattern
from kovan_sandboxes.protocol.frames import HELPERS, Policy

Parse = Callable[[Any], Any]  # refuses a value with a ValueError that says what is expected


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("text in quotes, not empty")
    return value.strip()


def names(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        return split_names(value)
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise ValueError('a list of names, such as ["a", "b"]')
    return split_names(",".join(value))


def broker_url(value: object) -> str:
    expected = ValueError("a URL such as http://n8n:5679 (http, https, ws or wss), with no user or query")
    try:
        parts = urlsplit(text(value))
        valid = parts.scheme in ("http", "https", "ws", "wss") and parts.hostname and parts.port != 0
    except ValueError:
        raise expected from None
    if not valid or parts.username or parts.query or not re.fullmatch(r"[!-~]+", parts.geturl()):
        raise expected
    return parts.geturl().rstrip("/")


def time_zone(value: object) -> str:
    name = text(value).removeprefix(":")
    if name.startswith("/"):  # TZ=:/etc/localtime
        name = os.path.realpath(name).partition("zoneinfo/")[2] or name
    if name in ("UTC", Policy().timezone):  # the usual cases need no zone data in the runner
        return name
    from kovan_common.zone_names import known_zone

    if known := known_zone(name.removeprefix("posix/")):
        return known
    raise ValueError("a time zone such as Europe/Berlin")


def _helpers(value: object) -> tuple[str, ...]:
    try:
        return tuple(one_of(name.removeprefix("helpers."), ("*", *HELPERS)) for name in names(value))
    except ValueError:
        raise ValueError(f"a list out of *, {', '.join(HELPERS)}") from None


def hosts(value: object) -> tuple[str, ...]:
    return tuple(map(host_pattern, names(value)))


class Limit(NamedTuple):
    variable: str | None
    parse: Parse


LIMITS = {
    "timeout_s": Limit("N8N_RUNNERS_TASK_TIMEOUT", number(0.01, 604_800, whole=False)),
    "memory_mib": Limit("KOVAN_MEMORY_MIB", number(16, 1_048_576)),
    "output_mib": Limit("KOVAN_OUTPUT_MIB", number(1, 2047)),
    "scratch_mib": Limit("KOVAN_SCRATCH_MIB", number(0, 1_048_576)),
    "buffer_mib": Limit("KOVAN_BUFFER_MIB", number(1, 1_048_576)),
    "calls": Limit("KOVAN_CALLS", number(1, 1_000_000_000)),
    "slots": Limit("N8N_RUNNERS_MAX_CONCURRENCY", number(1, 10_000)),
    "queue": Limit(None, number(1, 1_000_000)),
    "weight": Limit(None, number(0.01, 10_000, whole=False)),
    "timezone": Limit("GENERIC_TIMEZONE", time_zone),
    "process_timezone": Limit("TZ", time_zone),
    "node_builtins": Limit("NODE_FUNCTION_ALLOW_BUILTIN", names),
    "node_packages": Limit("NODE_FUNCTION_ALLOW_EXTERNAL", names),
    "javascript_runtime": Limit("KOVAN_JAVASCRIPT_RUNTIME", lambda value: one_of(str(value), ("auto", "wasm", "node"))),
    "python_stdlib": Limit("N8N_RUNNERS_STDLIB_ALLOW", names),
    "python_packages": Limit("N8N_RUNNERS_EXTERNAL_ALLOW", names),
    "python_dialect": Limit("KOVAN_PYTHON_DIALECT", lambda value: one_of(str(value), ("full", "restricted"))),
    "helpers": Limit("KOVAN_HELPERS", _helpers),
    "http_hosts": Limit("KOVAN_HTTP_HOSTS", hosts),
    "network": Limit("KOVAN_NETWORK", hosts),
    "connections": Limit("KOVAN_CONNECTIONS", number(1, 1_000_000)),
}


def limit_of(tenant: Tenant, key: str) -> Any:
    return getattr(tenant.policy if key in Policy.__struct_fields__ else tenant, key)


def with_limits(tenant: Tenant, values: dict[str, Any], setting_names: dict[str, str]) -> Tenant:
    """A copy of the tenant with these keys of `LIMITS` changed."""
    of_policy = {key: value for key, value in values.items() if key in Policy.__struct_fields__}
    changes = {key: value for key, value in values.items() if key not in of_policy}
    changes |= {f"language_{key}": {} for key in ("slots", "timeout_s") if key in values}
    of_policy |= {"listed_hosts": values["network"]} if "network" in values else {}
    changes["policy"] = msgspec.structs.replace(tenant.policy, **of_policy)
    return msgspec.structs.replace(tenant, **changes, setting_names=tenant.setting_names | setting_names)


def tenant_from(variables: Variables) -> Tenant:
    """The limits that the variables set. They hold wherever kovan.toml is silent."""
    tenant = Tenant(policy=Policy(memory_mib=_default_memory_mib(), javascript_runtime=None))
    named = {key: limit.variable for key, limit in LIMITS.items() if limit.variable}
    values = {key: variables.read(name, limit_of(tenant, key), LIMITS[key].parse) for key, name in named.items()}
    return with_limits(tenant, values, named)


def _default_memory_mib() -> int:
    """At most half of the container's memory. The runner, its spare sandboxes and the other tasks need the rest."""
    usual = Policy().memory_mib
    return min(usual, Container().memory().limit // MIB // 2 or usual)
