"""Values that several packages must agree on."""

MIB = 2**20
DEFAULT_TENANT = "default"  # owns whatever names no tenant
