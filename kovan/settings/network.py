"""The settings for outgoing connections, under n8n's names."""

import os

from kovan.settings.variables import Variables, split_names
from kovan_common.network.addresses import AddressPolicy, Ranges, ranges
from kovan_common.network.connections import NetworkRules

# What `default` stands for in n8n, and `::`, which reaches this host as 0.0.0.0 does.
_DEFAULT_BLOCKED = (
    *("0.0.0.0/8", "10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::/127", "fc00::/7"),
    *("192.0.0.0/24", "192.0.2.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24"),
)


def network_rules(variables: Variables) -> NetworkRules:
    addresses = AddressPolicy()
    if variables.flag("N8N_SSRF_PROTECTION_ENABLED", False):
        addresses = AddressPolicy(
            blocked_ranges=variables.read("N8N_SSRF_BLOCKED_IP_RANGES", _ranges("default"), _ranges),
            allowed_ranges=variables.read("N8N_SSRF_ALLOWED_IP_RANGES", (), _ranges),
            blocked_hosts=variables.names("N8N_SSRF_BLOCKED_HOSTNAMES", ()),
            allowed_hosts=variables.names("N8N_SSRF_ALLOWED_HOSTNAMES", ()),
        )
    return NetworkRules(
        addresses=addresses,
        proxy_variables={name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")},
        extra_ca_file=variables.text("NODE_EXTRA_CA_CERTS", None),
    )


def _ranges(text: str) -> Ranges:
    groups = (_DEFAULT_BLOCKED if name == "default" else (name,) for name in split_names(text.lower()))
    try:
        return ranges(*(name for group in groups for name in group))
    except ValueError:
        raise ValueError("a list of address ranges, such as 10.0.0.0/8,fd00::/8") from None
