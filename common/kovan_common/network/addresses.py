"""Which hosts and addresses may be reached.

A name can resolve to anything, and differently each time. So the caller asks `for_host` once it knows the name, and
then asks the policy that it got to `check` the very address that each socket is about to connect to.
"""

import re
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Ranges = tuple[IPv4Network | IPv6Network, ...]


def ranges(*written: str) -> Ranges:
    return tuple(ip_network(text, strict=False) for text in written)


# Cloud metadata services that are not link-local: Alibaba, Azure, Oracle, and AWS and Google over IPv6.
_METADATA = ranges("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::/32", "fd20:ce::254")
_CARRY_IPV4 = ranges("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")


class AddressRefused(OSError):
    """The text says what kind of address it is. It is an OSError so that a client goes on to a host's next address."""

    def __init__(self, kind: str, remedy: str = "Use a public address.") -> None:
        super().__init__(kind)
        self.remedy = remedy


@dataclass(frozen=True, kw_only=True)
class AddressPolicy:
    """The lists are the operator's. An allowed entry lifts a blocked one, and never `public_only` or the metadata."""

    public_only: bool = False
    blocked_ranges: Ranges = ()
    allowed_ranges: Ranges = ()
    blocked_hosts: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()

    def for_host(self, host: str) -> "AddressPolicy":
        """The policy for this host's addresses. Raises `AddressRefused`."""
        if self.allowed_hosts and host_matches(host, self.allowed_hosts):
            return replace(self, blocked_ranges=())
        if self.blocked_hosts and host_matches(host, self.blocked_hosts):
            raise AddressRefused("a blocked host", "Ask the operator to add it to N8N_SSRF_ALLOWED_HOSTNAMES.")
        return self

    def check(self, address: str) -> None:
        """Raises `AddressRefused` unless this numeric address may be reached."""
        given = ip_address(address.partition("%")[0])
        target = _unwrapped(given)

        def among(networks: Ranges) -> bool:
            return any(given in network or target in network for network in networks)

        if target.is_link_local or among(_METADATA):
            raise AddressRefused("a link-local or cloud metadata address, which no workflow may reach")
        site_local = isinstance(target, IPv6Address) and target.is_site_local
        if self.public_only and (not target.is_global or target.is_multicast or target.is_reserved or site_local):
            raise AddressRefused("a private or loopback address, which a tenant's workflow may not reach")
        if among(self.blocked_ranges) and not among(self.allowed_ranges):
            raise AddressRefused("a blocked address", "Ask the operator to add it to N8N_SSRF_ALLOWED_IP_RANGES.")


def host_matches(host: str, patterns: tuple[str, ...] | list[str]) -> bool:
    """`*.example.com` stands for every name below `example.com`, and not for that name itself."""
    host = host.lower().rstrip(".")
    names = (pattern.lower().rstrip(".") for pattern in patterns)
    return any(host.endswith(name[1:]) if name.startswith("*.") else host == name for name in names)


def host_allowed(host: str, port: int | None, patterns: tuple[str, ...]) -> bool:
    """A pattern without a port allows every port. Given no port, it is enough that the host is allowed on some."""
    if port is None:
        return host_matches(host, [re.sub(r":\d+$", "", pattern) for pattern in patterns])
    return host_matches(host, [pattern.removesuffix(f":{port}") for pattern in patterns])


def _unwrapped(target: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """An IPv6 address that stands for an IPv4 one is checked as that one."""
    if isinstance(target, IPv4Address):
        return target
    if any(target in network for network in _CARRY_IPV4):
        return IPv4Address(target.packed[-4:])
    return target.sixtofour or (target.teredo[1] if target.teredo else target)
