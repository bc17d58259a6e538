"""One exchange with one server. Addresses are judged as each socket is made, so no DNS answer can slip past."""

import asyncio
import errno
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass

import aiohttp
from yarl import URL

from kovan_engine.errors import NodeError
from kovan_engine.http.addresses import refusal
from kovan_engine.http.bodies import encode_body
from kovan_engine.http.client import Allowance
from kovan_engine.http.failures import RequestFailed
from kovan_engine.http.messages import Request, Response
from kovan_engine.http.urls import parse_url
from kovan_engine.model.values.kinds import is_nullish
from kovan_engine.model.values.text import charset_codec, to_text

_LONGEST_HEADER = 1 << 16
# The body decides these, and a wrong one could smuggle a second request.
_OWN_HEADERS = ("content-type", "content-length", "transfer-encoding")


class _AddressRefused(OSError):
    pass


class Transport:
    def __init__(self, *, public_only: bool) -> None:
        self._public_only = public_only
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._proxies = getproxies_environment()

    async def exchange(self, request: Request, url: URL, allowance: Allowance, middlewares: Sequence[Any]) -> Response:
        try:
            async with asyncio.timeout(request.timeout_ms / 1000):
                answer = await self._start(request, url, middlewares)
            async with answer:
                return await _read(answer, allowance)
        except TimeoutError:
            raise RequestFailed(
                f"timeout of {to_text(request.timeout_ms)}ms exceeded",
                f"{url.host} did not answer in time. Raise the timeout in the options.",
                code="ECONNABORTED",
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            raise _failure(error, url) from None
        except ValueError:
            # aiohttp's own text would quote the value, which may be a credential.
            raise NodeError(
                "The request holds a character that HTTP does not allow",
                "Take line breaks and control characters out of the method and the headers.",
            ) from None

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def _start(self, request: Request, url: URL, middlewares: Sequence[Any]) -> aiohttp.ClientResponse:
        body, content_type = await encode_body(request)
        headers = [
            (name, to_text(value))
            for name, given in {**request.headers_without(*_OWN_HEADERS), "Content-Type": content_type}.items()
            for value in (given if isinstance(given, list) else [given])
            if not is_nullish(value)
        ]
        operators_proxy = None if request.proxy else self._operators_proxy(url)
        if proxy := request.proxy or operators_proxy:
            await self._judge_behind_proxy(url)
        # The operator's own proxy is usually on a private address.
        return await self._session(self._public_only and not operators_proxy).request(
            request.method,
            url,
            headers=headers,
            data=body,
            proxy=proxy and parse_url(proxy),
            ssl=request.verify_tls,
            allow_redirects=False,
            middlewares=tuple(middlewares),
            timeout=aiohttp.ClientTimeout(sock_read=request.timeout_ms / 1000),
        )

    def _operators_proxy(self, url: URL) -> str | None:
        # Not aiohttp's `trust_env`, which would also hand the host's .netrc to every workflow.
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        return proxy if proxy and not proxy_bypass(f"{url.raw_host}:{url.port}") else None

    async def _judge_behind_proxy(self, url: URL) -> None:
        """The proxy resolves the name itself. Where only the proxy can, its own rules have to decide."""
        with suppress(socket.gaierror):
            for *_, address in await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port):
                _judge(str(address[0]), self._public_only)

    def _session(self, public_only: bool) -> aiohttp.ClientSession:
        if public_only not in self._sessions:
            self._sessions[public_only] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, socket_factory=partial(_judged_socket, public_only)),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "kovan"},
                skip_auto_headers=("Content-Type",),
                max_line_size=_LONGEST_HEADER,
                max_field_size=_LONGEST_HEADER,
            )
        return self._sessions[public_only]


def _judge(address: str, public_only: bool) -> None:
    if cause := refusal(address, public_only=public_only):
        raise _AddressRefused(cause)


def _judged_socket(public_only: bool, resolved: Any) -> socket.socket:
    family, kind, protocol, _, address = resolved
    _judge(address[0], public_only)
    return socket.socket(family, kind, protocol)


async def _read(answer: aiohttp.ClientResponse, allowance: Allowance) -> Response:
    chunks = []
    async for chunk in answer.content.iter_any():
        allowance.take(len(chunk))
        chunks.append(chunk)
    headers: dict[str, Any] = {
        name: answer.headers.getall(name) if name == "set-cookie" else ", ".join(answer.headers.getall(name))
        for name in map(str.lower, answer.headers)
        if name != "content-encoding"
    }
    disposition = answer.content_disposition
    file_name = (disposition and disposition.filename) or answer.url.raw_path[1:]
    charset = charset_codec(answer.charset or "") or "utf-8"
    url = f"{answer.url.origin()}{answer.url.raw_path}"
    return Response(answer.status, answer.reason or "", headers, b"".join(chunks), charset, file_name, url)


def _failure(error: Exception, url: URL) -> NodeError:
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    if isinstance(cause, _AddressRefused):
        return RequestFailed(f"The request to {url.host} leads to {cause}", "Use a public address.", code="EACCES")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        remedy = "Fix the server's certificate, or turn on Ignore SSL Issues."
        return RequestFailed(f"The certificate of {url.host} is not trusted", remedy, code="CERT_UNTRUSTED")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return RequestFailed(f"getaddrinfo ENOTFOUND {url.host}", "Check the host's name.", code="ENOTFOUND")
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, aiohttp.ClientSSLError):
        code = errno.errorcode.get(error.errno or 0, "ECONNREFUSED")
        return RequestFailed(f"connect {code} {error.host}:{error.port}", "Check that the server is up.", code=code)
    if isinstance(error, aiohttp.ServerDisconnectedError | OSError):
        return RequestFailed("socket hang up", f"{url.host} closed the connection or failed in TLS.", code="ECONNRESET")
    return RequestFailed(f"{url.host} gave a broken response ({type(error).__name__})", None, code="EPROTO")
