"""Sending a request with aiohttp, once, and following its redirects.

A server that hangs up without an answer may have acted on the request, so nothing is ever sent again. That makes a
stale keep-alive connection costly, and so one is reused only soon after its last answer, and only if still open.
"""

import asyncio
import errno
import os
import select
import socket
import ssl
import zlib
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from kovan_common.network.addresses import AddressPolicy, AddressRefused
from kovan_common.network.connections import NetworkRules
from kovan_common.network.redirects import MAX_REDIRECTS, next_hop, same_origin
from kovan_engine.errors import NodeError
from kovan_engine.http.messages import Allowance, Authentication, ClientCertificate, Request, RequestFailed, Response
from kovan_engine.http.urls import parse_url, query_string
from kovan_engine.http.wire import basic, decode_headers, download_name, encode_request
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.text import charset_codec, to_text

_MAX_HEADERS = 1024
_MAX_HEADER_BYTES = 1 << 16
_MOST_CERTIFICATES = 32
_KEEP_ALIVE_S = 0.75  # servers close an idle connection after a second at the soonest


class Transport:
    def __init__(self, rules: NetworkRules) -> None:
        self._rules = rules
        # A pooled connection was checked when it was opened, so each policy has a pool of its own.
        self._sessions: dict[AddressPolicy, aiohttp.ClientSession] = {}
        # Connections are pooled by their context too, so one that showed a certificate serves no other request.
        self._tls_with = lru_cache(_MOST_CERTIFICATES)(self._new_tls_with)

    async def send(self, request: Request, allowance: Allowance, authentication: Authentication | None) -> Response:
        for redirects in range(min(request.max_redirects, MAX_REDIRECTS) + 1):
            url = parse_url(request.url)
            if "@" in url.raw_authority:
                login = {"Authorization": basic(url.user, url.password)} if url.raw_user else {}
                request, url = replace(request, headers=login | request.headers), url.with_user(None)
            signed = request
            if authentication and same_origin(authentication.origin, str(url)):
                signed = authentication.sign(request, redirected=redirects > 0)
            target = url if signed.url == request.url else parse_url(signed.url).with_user(None)
            if signed.query:
                target = parse_url(str(target), query_string(signed.query, signed.array_format))
            response = await self.exchange(signed, target, allowance)
            if not request.max_redirects or not 300 <= response.status < 400 or "location" not in response.headers:
                return response
            try:
                hop = next_hop(str(url), request.method, request.headers, response.status, response.headers["location"])
            except ValueError:
                raise RequestFailed(f"{url.host} redirected to an invalid URL", None, code="ERR_INVALID_URL") from None
            body = request.body if hop.keeps_body else UNDEFINED
            if not same_origin(str(url), hop.url):
                request = replace(request, digest=None, certificate=None)
            request = replace(request, url=hop.url, method=hop.method, headers=hop.headers, query={}, body=body)
        remedy = "Raise Max Redirects in the options, or use the final URL."
        raise RequestFailed("Maximum number of redirects exceeded", remedy, code="ERR_FR_TOO_MANY_REDIRECTS")

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def exchange(self, request: Request, url: URL, allowance: Allowance) -> Response:
        """One hop. Nothing else here touches the network."""
        try:
            async with asyncio.timeout(request.timeout_ms / 1000):
                answer = await self._start(request, url)
            async with answer:
                return await _read(answer, allowance)
        except TimeoutError:
            message = f"timeout of {to_text(request.timeout_ms)}ms exceeded"
            remedy = f"{url.host} did not answer in time. Raise the timeout in the options."
            raise RequestFailed(message, remedy, code="ECONNABORTED") from None
        except (aiohttp.ClientError, OSError) as error:
            raise _failure(error, url) from None
        except ValueError:  # aiohttp's own text would quote the header, which may be a credential
            remedy = "Take line breaks and control characters out of the method and the headers' names."
            raise NodeError("The request holds a character that HTTP does not allow", remedy) from None

    async def _start(self, request: Request, url: URL) -> aiohttp.ClientResponse:
        headers, body = await encode_request(request)
        proxy, policy = await self._route(url, request.proxy, request.packages)
        return await self._session(policy).request(
            request.method,
            url,
            headers=headers,
            data=body,
            proxy=proxy,
            ssl=self._tls_for(request, url, proxy),
            allow_redirects=False,
            middlewares=(_send_once, aiohttp.DigestAuthMiddleware(*request.digest)) if request.digest else None,
            timeout=aiohttp.ClientTimeout(sock_read=request.timeout_ms / 1000),
        )

    async def _route(
        self, url: URL, own_proxy: str | None, packages: tuple[str, ...]
    ) -> tuple[URL | None, AddressPolicy]:
        """The proxy, if any, and the policy for the address that the socket will connect to."""
        host, port = url.raw_host or "", url.port or 0
        self._rules.check_packages(packages, host, port)
        policy = self._rules.addresses.for_host(host)
        # Not aiohttp's `trust_env`, which would also hand the host's .netrc to every workflow.
        if not (written := own_proxy or self._rules.proxy_for(url.scheme, host, port)):
            return None, policy
        # The proxy makes the connection, so no socket of ours would check the target's address. It is checked here
        # instead. If only the proxy can resolve the name, the proxy's own rules have to decide.
        with suppress(socket.gaierror):
            for *_, address in await asyncio.get_running_loop().getaddrinfo(host, port):
                policy.check(str(address[0]))
        proxy = parse_url(written, what="proxy URL")
        if own_proxy:
            self._rules.check_packages(packages, proxy.raw_host or "", proxy.port)
        # The operator's proxy is usually on a private address. One that a workflow names is checked as any host is.
        return proxy, self._rules.addresses.for_host(proxy.raw_host or "") if own_proxy else AddressPolicy()

    def _tls_for(self, request: Request, url: URL, proxy: URL | None) -> ssl.SSLContext | bool:
        if request.certificate and url.scheme == "https":
            return self._tls_with(request.certificate, request.verify_tls)
        return request.verify_tls and (self._tls if "https" in (url.scheme, proxy and proxy.scheme) else True)

    def _new_tls_with(self, own: ClientCertificate, verify: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if own.authority else self._rules.tls_context()
        context.set_alpn_protocols(["http/1.1"])
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        try:
            if own.authority:
                context.load_verify_locations(cadata=own.authority.decode())
            if own.certificate or own.key:
                # OpenSSL reads a key only from a path. This file is in memory, so the key reaches no disk.
                with open(os.memfd_create("certificate"), "wb", buffering=0) as file:
                    file.write(own.certificate + b"\n" + own.key)
                    context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password=lambda: own.passphrase)
        except (OSError, ValueError, TypeError):
            remedy = "Give its cert, key and ca as PEM, with the key that belongs to the cert, and its passphrase."
            raise NodeError("The client certificate cannot be used", remedy) from None
        return context

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = self._rules.tls_context()
        context.set_alpn_protocols(["http/1.1"])
        return context

    def _session(self, policy: AddressPolicy) -> aiohttp.ClientSession:
        if not (session := self._sessions.get(policy)):
            session = self._sessions[policy] = aiohttp.ClientSession(
                connector=_Connector(policy),
                middlewares=(_send_once,),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "kovan"},
                skip_auto_headers=("Content-Type",),
                max_headers=_MAX_HEADERS,
                max_line_size=_MAX_HEADER_BYTES,
                max_field_size=_MAX_HEADER_BYTES,
            )
        return session


class _Connector(aiohttp.TCPConnector):
    def __init__(self, policy: AddressPolicy) -> None:
        super().__init__(limit=0, keepalive_timeout=_KEEP_ALIVE_S, socket_factory=partial(_checked_socket, policy))
        self._used: WeakSet[Any] = WeakSet()

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        while True:
            connection = await super().connect(*arguments, **options)
            if connection.protocol not in self._used or not _closed_by_peer(connection.transport):
                self._used.add(connection.protocol)
                return connection
            connection.close()


def _closed_by_peer(transport: asyncio.Transport | None) -> bool:
    """Asks the kernel, since a busy event loop may not have seen the end of the stream yet."""
    if transport is None or (descriptor := transport.get_extra_info("socket")) is None:
        return True
    poll = select.poll()
    poll.register(descriptor, select.POLLRDHUP)
    return bool(poll.poll(0))


def _checked_socket(policy: AddressPolicy, resolved: Any) -> socket.socket:
    family, kind, protocol, _, address = resolved
    policy.check(address[0])
    return socket.socket(family, kind, protocol)


async def _send_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp resends a GET, PUT or DELETE after these errors, with no option against it, so it must not see them."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _failure(error, request.url) from None


async def _read(answer: aiohttp.ClientResponse, allowance: Allowance) -> Response:
    chunks = []
    is_old_gzip = answer.headers.get("Content-Encoding", "").lower() == "x-gzip"
    async for chunk in _gunzipped(answer.content) if is_old_gzip else answer.content.iter_any():
        allowance.take(len(chunk))
        chunks.append(chunk)
    headers = decode_headers(answer.raw_headers)
    disposition = headers.get("content-disposition")
    file_name = (disposition and download_name(disposition)) or answer.url.raw_path[1:]
    charset = charset_codec(answer.charset or "") or "utf-8"
    url = f"{answer.url.origin()}{answer.url.raw_path}"
    return Response(answer.status, answer.reason or "", headers, b"".join(chunks), charset, file_name, url)


async def _gunzipped(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """aiohttp does not know gzip's older name. A chunk can swell a thousandfold, so each is small."""
    decompressor, is_empty = zlib.decompressobj(16 + zlib.MAX_WBITS), True
    with suppress(zlib.error):
        async for chunk in content.iter_chunked(4096):
            is_empty = False
            yield decompressor.decompress(chunk)
    if not (decompressor.eof or is_empty):
        raise aiohttp.ClientPayloadError


def _failure(error: Exception, url: URL) -> NodeError:
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    if isinstance(cause, AddressRefused):
        return RequestFailed(f"The request to {url.host} leads to {cause}", cause.remedy, code="EACCES")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        remedy = "Fix the certificate, name its authority in NODE_EXTRA_CA_CERTS, or turn on Ignore SSL Issues."
        return RequestFailed(f"The certificate of {url.host} is not trusted", remedy, code="CERT_UNTRUSTED")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return RequestFailed(f"getaddrinfo ENOTFOUND {error.host}", "Check the host's name.", code="ENOTFOUND")
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, aiohttp.ClientSSLError):
        code = errno.errorcode.get(error.errno or 0, "ECONNREFUSED")
        return RequestFailed(f"connect {code} {error.host}:{error.port}", "Check that the server is up.", code=code)
    if isinstance(error, aiohttp.ServerDisconnectedError | OSError):
        return RequestFailed("socket hang up", f"{url.host} closed the connection or failed in TLS.", code="ECONNRESET")
    limits = f"It must be whole and valid HTTP, with at most {_MAX_HEADERS} headers of {_MAX_HEADER_BYTES >> 10} KiB."
    return RequestFailed(f"{url.host} gave a broken response ({type(error).__name__})", limits, code="EPROTO")
