"""Which addresses a workflow may reach."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

# Cloud metadata services that are not link-local: Alibaba, Azure, Oracle, and AWS and Google over IPv6.
_METADATA = [
    ip_network(text) for text in ("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::/32", "fd20:ce::254")
]
_CARRY_IPV4 = [ip_network(text) for text in ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")]


def refusal(address: str, *, public_only: bool) -> str | None:
    """What is wrong with this numeric address, or None if it may be reached."""
    target = _unwrapped(ip_address(address.partition("%")[0]))
    if target.is_link_local or any(target in network for network in _METADATA):
        return "a link-local or cloud metadata address, which no workflow may reach"
    site_local = isinstance(target, IPv6Address) and target.is_site_local
    if public_only and (not target.is_global or target.is_multicast or target.is_reserved or site_local):
        return "a private or loopback address, which a tenant's workflow may not reach"
    return None


def _unwrapped(target: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """An IPv6 address that stands for an IPv4 one is judged as that one."""
    if isinstance(target, IPv4Address):
        return target
    if any(target in network for network in _CARRY_IPV4):
        return IPv4Address(target.packed[-4:])
    return target.sixtofour or (target.teredo[1] if target.teredo else target)
