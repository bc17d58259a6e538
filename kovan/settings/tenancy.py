"""What each tenant's executions may take of the machine, with defaults that fit it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from kovan.settings.config_file import QUOTAS, load_config_file
from kovan.settings.variables import Variables
from kovan_common.constants import DEFAULT_TENANT, MIB
from kovan_common.host.container import Container
from kovan_engine.hosting.processes.limits import TenantLimits

_VARIABLES = {
    "engine_memory_mib": "KOVAN_ENGINE_MEMORY_MIB",
    "execution_cpu_s": "KOVAN_EXECUTION_CPU_S",
    "bodies_mib": "KOVAN_BODIES_MIB",
}
USUAL_CPU_S = 300
LARGEST_DEFAULT_MIB = 4096
SMALLEST_DEFAULT_MIB = 128
# The rest is for the listener, the runner and its sandboxes.
PART_FOR_ALL_TENANTS = 0.75
LARGEST_BODIES_AT_ONCE = 3


class Tenancy(NamedTuple):
    limits_of: Callable[[str], TenantLimits]
    cores: int
    machine_bytes: int  # the memory of all tenants together


def tenancy(variables: Variables, largest_body: int = 0) -> Tenancy:
    """As with the runner's limits, a tenant's table wins over `[limits]`, and that over a variable."""
    path, container = variables.text("KOVAN_CONFIG", None), Container()
    file = load_config_file(path) if path else None
    tables: dict[str, dict[str, Any]] = file.quotas if file else {DEFAULT_TENANT: {}}
    machine = container.memory().limit or 2 * LARGEST_DEFAULT_MIB * MIB
    # One tenant may take half of the machine, and one among several half of that.
    memory_mib = max(min(machine // MIB // 2, LARGEST_DEFAULT_MIB) // min(len(tables), 2), SMALLEST_DEFAULT_MIB)
    bodies = max(min(LARGEST_BODIES_AT_ONCE * largest_body, machine // 8), largest_body)
    usual = {"engine_memory_mib": memory_mib, "execution_cpu_s": USUAL_CPU_S, "bodies_mib": -(-bodies // MIB)}
    usual = {key: variables.read(name, usual[key], QUOTAS[key]) for key, name in _VARIABLES.items()}
    settings = {key: f"{name}, or `{key}` in kovan.toml" for key, name in _VARIABLES.items()}

    def limits_of(tenant: str) -> TenantLimits:
        own = usual | tables.get(tenant, {})
        return TenantLimits(
            memory_bytes=own["engine_memory_mib"] * MIB,
            memory_setting=settings["engine_memory_mib"],
            cpu_s=own["execution_cpu_s"],
            cpu_setting=settings["execution_cpu_s"],
            body_bytes=own["bodies_mib"] * MIB,
            body_setting=settings["bodies_mib"],
            weight=file.tenants.get(tenant, file.limits).weight if file else 1,
        )

    most = max(int(machine * PART_FOR_ALL_TENANTS), *(limits_of(tenant).memory_bytes for tenant in tables))
    return Tenancy(limits_of, container.cores(), most)
