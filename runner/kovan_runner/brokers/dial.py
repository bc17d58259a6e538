"""Reaching a broker: a grant by HTTP, then the WebSocket that the grant opens."""

import asyncio
import re
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from urllib.parse import SplitResult, quote, urlsplit

import msgspec
from websockets.datastructures import Headers
from websockets.exceptions import WebSocketException
from websockets.http11 import Request, Response
from websockets.streams import StreamReader

from kovan_common.protocol import AUTH_PATH, SOCKET_PATH
from kovan_runner.brokers.websocket import Listener, WebSocket
from kovan_runner.config import Broker
from kovan_runner.http_messages import parse_from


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
    body = msgspec.json.encode({"token": broker.token})
    headers = {"Host": url.netloc, "Content-Type": "application/json", "Content-Length": str(len(body))}
    request = Request(_prefix(url) + AUTH_PATH, Headers(headers, Connection="close"), method="POST")
    reader, writer = await asyncio.open_connection(url.hostname, _port(url), ssl=_tls(url))
    try:
        try:
            writer.write(request.serialize() + body)
            stream = StreamReader()
            parser = Response.parse(stream.read_line, stream.read_exact, stream.read_to_eof)
            response = await parse_from(reader, stream, parser)
        finally:
            # Both ends close at once, so a reset is usual. Unawaited, asyncio may report it as a fault.
            writer.transport.abort()
            with suppress(OSError):
                await writer.wait_closed()
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise TokenRefused(broker)
        if response.status_code != HTTPStatus.OK:
            raise DialFailed(f"The broker answered {response.status_code} to a request for a grant.")
        grant = msgspec.json.decode(response.body, type=_GrantAnswer).data.token
        if not re.fullmatch(r"[!-~]+", grant):
            raise ValueError("the grant does not fit in a header")
    except (ValueError, EOFError, NotImplementedError, WebSocketException) as error:
        raise DialFailed("The address does not answer as a task broker. n8n's listens on port 5679.") from error
    return grant


def _prefix(url: SplitResult) -> str:
    return url.path.rstrip("/")


def _port(url: SplitResult) -> int:
    return url.port or (443 if _tls(url) else 80)


def _tls(url: SplitResult) -> ssl.SSLContext | None:
    return _tls_context() if url.scheme in ("https", "wss") else None


@cache
def _tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()
