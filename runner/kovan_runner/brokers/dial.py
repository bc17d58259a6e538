"""Reaching a broker: a grant by HTTP, then the WebSocket that the grant opens."""

import asyncio
import re
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from urllib.parse import SplitResult, quote, urlsplit

import anyio
import h11
import msgspec

from kovan_common.protocol import AUTH_PATH, SOCKET_PATH
from kovan_runner.brokers.websocket import Listener, WebSocket
from kovan_runner.config import Broker

_LARGEST_ANSWER = 1 << 16


class DialFailed(Exception):
    """The broker could not be reached this time."""


class TokenRefused(DialFailed):
    def __init__(self, broker: Broker) -> None:
        super().__init__(f"The broker refused the token. Give {broker.token_setting} the value that the broker has.")


class _Grant(msgspec.Struct):
    token: str


class _GrantAnswer(msgspec.Struct):
    data: _Grant


async def dial(broker: Broker, runner_id: str, max_size: int, listen: Callable[[WebSocket], Listener]) -> WebSocket:
    """Begin the WebSocket handshake. A grant works once, so every attempt fetches its own."""
    url = urlsplit(broker.url)
    try:
        grant = await _fetch_grant(broker, url)
        socket_url = f"{'wss' if _tls(url) else 'ws'}://{url.netloc}{_prefix(url)}{SOCKET_PATH}?id={quote(runner_id)}"
        _, socket = await asyncio.get_running_loop().create_connection(
            lambda: WebSocket(socket_url, grant, max_size, listen), url.hostname or "", _port(url), ssl=_tls(url)
        )
    except ssl.SSLCertVerificationError as error:
        remedy = "Name the authority that signed it in SSL_CERT_FILE."
        raise DialFailed(f"The broker's certificate is not trusted ({error.verify_message}). {remedy}") from error
    except OSError as error:
        raise DialFailed(f"The broker cannot be reached: {error.strerror or type(error).__name__}.") from error
    return socket


async def _fetch_grant(broker: Broker, url: SplitResult) -> str:
    try:
        status, body = await _post(url, AUTH_PATH, msgspec.json.encode({"token": broker.token}))
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise TokenRefused(broker)
        if status != HTTPStatus.OK:
            raise DialFailed(f"The broker answered {status} to a request for a grant.")
        grant = msgspec.json.decode(body, type=_GrantAnswer).data.token
        if not re.fullmatch(r"[!-~]+", grant):
            raise ValueError("the grant does not fit in a header")
    except ssl.SSLError:  # some are ValueErrors too
        raise
    except (ValueError, RecursionError, h11.ProtocolError) as error:
        raise DialFailed("The address does not answer as a task broker. n8n's listens on port 5679.") from error
    return grant


async def _post(url: SplitResult, path: str, body: bytes) -> tuple[int, bytes]:
    """Through h11, because aiohttp alone takes longer to import than the whole runner."""
    http, status, answer = h11.Connection(h11.CLIENT), 0, b""
    headers = [("Host", url.netloc), ("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
    head = http.send(h11.Request(method="POST", target=_prefix(url) + path, headers=headers))
    reader, writer = await asyncio.open_connection(url.hostname, _port(url), ssl=_tls(url))
    try:
        writer.write(head + body)
        while not isinstance(event := http.next_event(), h11.EndOfMessage) and len(answer) < _LARGEST_ANSWER:
            if isinstance(event, h11.Response):
                status = event.status_code
            elif isinstance(event, h11.Data):
                answer += event.data
            elif not isinstance(event, h11.InformationalResponse):
                http.receive_data(await reader.read(_LARGEST_ANSWER))
    finally:
        # Both ends may close at once, so a reset is usual. Unawaited, asyncio may report it as a fault.
        writer.transport.abort()
        with suppress(OSError), anyio.CancelScope(shield=True):
            await writer.wait_closed()
    return status, answer


def _prefix(url: SplitResult) -> str:
    return url.path.rstrip("/")


def _port(url: SplitResult) -> int:
    return url.port or (443 if _tls(url) else 80)


def _tls(url: SplitResult) -> ssl.SSLContext | None:
    return _tls_context() if url.scheme in ("https", "wss") else None


@cache
def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 would refuse private authorities that Node accepts
    return context
