"""Values that several packages must agree on."""

import re

MIB = 2**20
DEFAULT_TENANT = "default"  # owns whatever names no tenant

# For how long AI workflows' memories are kept after their last use, unless a setting says otherwise.
CONVERSATION_TTL_HOURS = 1.0  # as in n8n
VECTOR_STORE_TTL_HOURS = 30 * 24.0


def variable_suffix(tenant: str) -> str:
    """What ends the names of a tenant's own environment variables."""
    return "" if tenant == DEFAULT_TENANT else "_" + re.sub("[^A-Z0-9]", "_", tenant.upper())
