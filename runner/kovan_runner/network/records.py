"""Looks up SRV and TXT records, by which a driver finds a cluster's servers and options, as for `mongodb+srv://`.

Records of an internal zone describe the operator's network. So code that may reach only public addresses is shown
only those that are about a public host.
"""

import errno
import re
import socket
from contextlib import suppress
from typing import Any

import anyio
import dns.asyncresolver
import dns.exception
import dns.resolver

from kovan_runner.network.destinations import Destination
from kovan_runner.network.dial import look_up

_MOST_SERVERS = 64
_CLUSTER_SERVICE = "_mongodb._tcp."  # such a cluster's name has options in TXT, and no address of its own


def split_service(name: str) -> tuple[str, str]:
    """`_service._tcp.example.com` is allowed where `example.com` is."""
    service = re.match(r"(?:_[A-Za-z0-9-]{1,62}\.){0,2}", name)
    assert service
    return service[0], name[service.end() :]


async def look_up_records(kind: str, service: str, to: Destination, threads: anyio.CapacityLimiter) -> list[Any]:
    """In the form that Node gives them. Raises OSError."""
    if kind == "SRV":
        return await _servers(service, to, threads)
    if to.addresses.public_only and not await _is_permitted(to.host, to, threads):
        await _servers(_CLUSTER_SERVICE, to, threads)
    return [[part.decode("latin-1") for part in record.strings] for record in await _ask(service + to.host, "TXT")]


async def _servers(service: str, to: Destination, threads: anyio.CapacityLimiter) -> list[Any]:
    servers = []
    for record in (await _ask(service + to.host, "SRV"))[:_MOST_SERVERS]:
        name = record.target.to_text(omit_final_dot=True)
        if not to.addresses.public_only or await _is_permitted(name, to, threads):
            servers.append({"name": name, "port": record.port, "priority": record.priority, "weight": record.weight})
    if not servers:
        raise _not_found(service + to.host)
    return servers


async def _is_permitted(host: str, to: Destination, threads: anyio.CapacityLimiter) -> bool:
    with suppress(OSError, UnicodeError):
        return bool(to.permitted(await look_up(host, threads)))
    return False


async def _ask(name: str, kind: str) -> list[Any]:
    try:
        return list(await dns.asyncresolver.resolve(name, kind))
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        raise _not_found(name) from None
    except dns.exception.DNSException:  # its text names the operator's name servers
        raise OSError(errno.ETIMEDOUT, f"No name server answered for {name}.") from None


def _not_found(name: str) -> OSError:
    return socket.gaierror(socket.EAI_NONAME, f"{name} has no such record that may be used.")
