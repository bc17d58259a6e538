"""What `kovan serve` keeps in its store: each tenant's quotas, retention, and the disk's reserve."""

from kovan.settings.config_file import QUOTAS, load_config_file
from kovan.settings.variables import Variables
from kovan_common.constants import DEFAULT_TENANT, MIB
from kovan_engine.hosting.storage.quotas import Quota
from kovan_engine.hosting.storage.retention import Retention
from kovan_engine.hosting.storage.upkeep import StoragePolicy


def storage_policy(variables: Variables) -> StoragePolicy:
    prunes = variables.flag("EXECUTIONS_DATA_PRUNE", True)
    retention = Retention(
        max_age_ms=int(variables.number("EXECUTIONS_DATA_MAX_AGE", 336) * 3_600_000) * prunes,
        max_count=variables.integer("EXECUTIONS_DATA_PRUNE_MAX_COUNT", 0) * prunes,
        by_size=prunes,
    )
    return StoragePolicy(_quotas(variables), retention, variables.integer("KOVAN_DISK_RESERVE_MIB", 128) * MIB)


def _quotas(variables: Variables) -> dict[str, Quota]:
    """As with the runner's limits, a tenant's table wins over `[limits]`, and that over a variable."""
    backlog = variables.read("KOVAN_BACKLOG", 10_000, QUOTAS["backlog"])
    stored_mib = variables.read("KOVAN_STORED_MIB", None, QUOTAS["stored_mib"])
    path = variables.text("KOVAN_CONFIG", None)
    tables = load_config_file(path).quotas if path else {DEFAULT_TENANT: {}}
    return {
        tenant: Quota(table.get("backlog", backlog), (table.get("stored_mib", stored_mib) or 0) * MIB or None)
        for tenant, table in tables.items()
    }
