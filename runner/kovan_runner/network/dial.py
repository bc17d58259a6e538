"""Resolves a destination, checks its addresses, and connects to one of those, directly or through a proxy."""

import errno
import os
import socket
from base64 import b64encode
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import aiohappyeyeballs
import anyio
import anyio.lowlevel
import h11
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from kovan_common.network.connections import NetworkRules
from kovan_runner.network.destinations import Destination, authority, is_address
from kovan_runner.network.streams import SocketStream

# For each direction. Linux doubles it for its own bookkeeping, and would otherwise let it grow to several MiB.
SOCKET_BUFFER = 256 << 10
_NEXT_ADDRESS_S = 0.25  # RFC 8305
_LONGEST_PROXY_ANSWER = 1 << 14


class Dialed(NamedTuple):
    stream: ByteStream
    socket: socket.socket  # the one under `stream`
    peer: str  # its address, or the name that a proxy was given
    early: bytes = b""  # what the host sent along with a proxy's answer


async def look_up(host: str, threads: anyio.CapacityLimiter) -> list[str]:
    """The loop's own resolver has four threads for all, which one tenant's slow names would keep from the rest."""
    if is_address(host):
        return [host]
    found = await anyio.to_thread.run_sync(
        partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM), limiter=threads
    )
    # A thread cannot be cancelled, so a cancel may have come meanwhile, and nothing may connect after one.
    await anyio.lowlevel.checkpoint_if_cancelled()
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


async def dial(to: Destination, rules: NetworkRules, threads: anyio.CapacityLimiter) -> Dialed:
    """Raises OSError."""
    assert to.port
    # What will be spoken is not known here, so every port but HTTP's own goes the way of HTTPS.
    proxy = rules.proxy_for("http" if to.port == 80 else "https", to.host, to.port)
    if not proxy:
        return await _connect(to.permitted(await look_up(to.host, threads)), to.port)
    if not to.is_named:  # a proxy that was given the name could find a private address for it
        return await _tunnel(proxy, to.permitted(await look_up(to.host, threads))[0], to.port, rules, threads)
    with suppress(socket.gaierror):  # in some networks only the proxy can resolve it
        for address in await look_up(to.host, threads):  # the proxy may choose any of them
            to.permitted([address])
    return await _tunnel(proxy, to.host, to.port, rules, threads)


async def _connect(addresses: list[str], port: int) -> Dialed:
    candidates: list[Any] = [
        (socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, port))
        for address in addresses
    ]
    try:
        connected = await aiohappyeyeballs.start_connection(
            candidates, happy_eyeballs_delay=_NEXT_ADDRESS_S, socket_factory=_bounded_socket
        )
    except OSError as error:
        number = error.errno or errno.EHOSTUNREACH  # it has none when the addresses failed in different ways
        raise OSError(number, os.strerror(number)) from None
    try:
        peer = connected.getpeername()[0]
    except OSError:  # the host has reset it already, which reading will report
        peer = addresses[0]
    return Dialed(SocketStream(connected), connected, peer)


def _bounded_socket(candidate: Any) -> socket.socket:
    made = socket.socket(candidate[0])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return made


async def _tunnel(url: str, host: str, port: int, rules: NetworkRules, threads: anyio.CapacityLimiter) -> Dialed:
    """No error quotes the proxy's URL, which may hold a password."""
    target = authority(host, port)
    try:
        proxy = urlsplit(url)
        proxy_port = proxy.port or (443 if proxy.scheme == "https" else 80)
        if proxy.scheme not in ("http", "https") or not proxy.hostname:
            raise ValueError
    except ValueError:
        raise _proxy_failed(target, "it is not an http or https URL") from None
    headers = [("Host", target)]
    if proxy.username:
        login = b64encode(f"{unquote(proxy.username)}:{unquote(proxy.password or '')}".encode())
        headers.append(("Proxy-Authorization", f"Basic {login.decode()}"))
    try:
        stream, connected, *_ = await _connect(await look_up(proxy.hostname, threads), proxy_port)
    except OSError as error:
        raise _proxy_failed(target, str(error.strerror)) from None
    try:
        if proxy.scheme == "https":
            context = await anyio.to_thread.run_sync(lambda: rules.shared_tls_context, limiter=threads)
            stream = await TLSStream.wrap(
                stream, hostname=proxy.hostname, ssl_context=context, standard_compatible=False
            )
        return Dialed(stream, connected, host, await _ask_for_tunnel(stream, target, headers))
    except BaseException as error:
        connected.close()
        if isinstance(error, OSError | h11.ProtocolError | anyio.EndOfStream | anyio.BrokenResourceError):
            raise _proxy_failed(target, str(error) if isinstance(error, OSError) else "it gave no answer") from None
        raise


async def _ask_for_tunnel(stream: ByteStream, target: str, headers: list[tuple[str, str]]) -> bytes:
    http = h11.Connection(h11.CLIENT, _LONGEST_PROXY_ANSWER)
    await stream.send(http.send(h11.Request(method="CONNECT", target=target, headers=headers)))
    while not isinstance(answer := http.next_event(), h11.Response):
        await anyio.lowlevel.checkpoint()
        if answer is h11.NEED_DATA:
            http.receive_data(await stream.receive())
    if not 200 <= answer.status_code < 300:
        raise OSError(f"it answered with status {answer.status_code}")
    return http.trailing_data[0]


def _proxy_failed(target: str, why: str) -> OSError:
    return OSError(
        errno.EHOSTUNREACH,
        f"The operator's proxy did not connect to {target}: {why}. NO_PROXY lists the hosts that are reached directly.",
    )
