"""Decides where a tenant's code may connect. It does no I/O, so a name that is refused causes no DNS query."""

import errno
import re
from dataclasses import dataclass, replace
from ipaddress import ip_address

from kovan_common.constants import DEFAULT_TENANT
from kovan_common.network.addresses import AddressPolicy, AddressRefused, host_allowed
from kovan_runner.config import Tenant

_LONGEST_NAME = 253
_NAME = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")


def refused(message: str) -> PermissionError:
    return PermissionError(errno.EACCES, message)


@dataclass(frozen=True)
class Destination:
    host: str  # a name in lower case, or an address in its shortest spelling
    port: int | None  # None when only the name is looked up
    is_named: bool  # by an entry other than `*`
    addresses: AddressPolicy
    setting: str | None  # of the list that allowed it, if one did

    def __str__(self) -> str:
        return authority(self.host, self.port)

    def permitted(self, addresses: list[str]) -> list[str]:
        """Those of the host's addresses that may be reached. Raises PermissionError if none may."""
        permitted, reason = [], ""
        for address in addresses:
            try:
                self.addresses.check(address)
                permitted.append(address)
            except AddressRefused as refusal:
                reason = f"{self} is {refusal}. {refusal.remedy}"
        if permitted:
            return permitted
        if self.addresses.public_only and self.setting:
            reason = (
                f"{self} is not at a public address, and an entry with * in {self.setting} allows no other. "
                "Ask the operator to list the host by its full name."
            )
        raise refused(reason)


def destination(tenant: Tenant, written: str, port: int | None) -> Destination:
    """Raises PermissionError unless the tenant's list has this host: on this port or, given none, on any."""
    setting, host = tenant.setting("network"), _canonical(written)
    listed = authority(host, None)

    def among(entries: list[str]) -> bool:
        return host_allowed(listed, port, tuple(entries))

    is_named = among([entry for entry in tenant.network if entry != "*"])
    if not is_named and "*" not in tenant.network:
        raise refused(f"Code may not connect to {authority(host, port)}. Ask the operator to add it to {setting}.")
    try:
        addresses = tenant.network_rules.addresses.for_host(host)
    except AddressRefused as refusal:
        raise refused(f"{host} is {refusal}. {refusal.remedy}") from None
    # Anyone can get a name under many a domain, and point it at the operator's own network.
    in_full = among([entry for entry in tenant.network if "*" not in entry])
    return Destination(host, port, is_named, replace(addresses, public_only=not in_full), setting)


def destination_of_packages(tenant: Tenant, packages: tuple[str, ...], written: str, port: int | None) -> Destination:
    """Integrations reach what their tenant's HTTP Request node may, unless the operator has narrowed that."""
    host, rules = _canonical(written), tenant.network_rules
    try:
        rules.check_packages(packages, host, port)
        addresses = rules.addresses.for_host(host)
    except AddressRefused as refusal:
        raise refused(f"{authority(host, port)} is {refusal}. {refusal.remedy}") from None
    return Destination(host, port, True, replace(addresses, public_only=tenant.name != DEFAULT_TENANT), None)


def authority(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + ("" if port is None else f":{port}")


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _canonical(host: str) -> str:
    """One spelling, so that the list, the resolver and a proxy all see the same host."""
    if "%" not in host and is_address(host):
        return str(ip_address(host))
    try:
        name = host[: _LONGEST_NAME + 2].removesuffix(".").encode("idna").decode().lower()
    except UnicodeError:
        name = ""
    if len(host) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise OSError(errno.EINVAL, f"{host[:100]!a} is not a host name or an address.")
    return name
