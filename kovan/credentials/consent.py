"""OAuth2's authorization-code flow, from a terminal.

The user opens the vendor's page, and the vendor sends the browser back to the *redirect URI* with a code. kovan gets
that address by listening there, or by having it pasted, when the browser is on another machine.
"""

import asyncio
import os
import secrets
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from aiohttp import web
from yarl import URL

from kovan.errors import UsageError
from kovan_common.auth import same_secret
from kovan_common.background import background_tasks
from kovan_engine.errors import NodeError
from kovan_engine.http import oauth2
from kovan_engine.http.client import HttpClient
from kovan_engine.model.credentials import Credential

WAIT_MINUTES = 15
_LOOPBACK = {"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "::1": "::1"}
_FOREIGN = "That address is not the answer to this request. Open the link that kovan printed last."


async def obtain_token(client: HttpClient, credential: Credential, redirect_uri: str, *, pkce: bool) -> dict[str, Any]:
    """The token data for the access that the user grants. `credential` has its type's defaults."""
    state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48) if pkce else None
    answered = asyncio.Future[dict[str, str]]()

    def offer(address: URL) -> bool:
        """Any page in the browser can send a request to the listener. Only the vendor knows the state."""
        if is_ours := same_secret(address.query.get("state", ""), state):
            with suppress(asyncio.InvalidStateError):
                answered.set_result(dict(address.query))
        return is_ours

    async def read_pasted(is_only_way: bool) -> None:
        async for line in _input_lines():
            with suppress(ValueError):
                if offer(URL(line.strip("'\"<> "))):
                    return
            print(_FOREIGN, file=sys.stderr)
        if is_only_way:
            raise UsageError(f"No address was pasted, and kovan cannot listen at {redirect_uri}.")

    async with _listening(redirect_uri, offer) as own_uri, background_tasks() as tasks:
        redirect_uri = own_uri or redirect_uri
        link = oauth2.consent_url(credential, redirect_uri, state, verifier)
        print(f"The vendor must know this redirect URI: {redirect_uri}\nOpen this link:", file=sys.stderr)
        print(link, flush=True)
        when = "If the browser then cannot load its last page," if own_uri else "When you have granted access,"
        print(f"{when} paste that page's address here.", file=sys.stderr)
        tasks.start_soon(read_pasted, not own_uri)
        with anyio.move_on_after(WAIT_MINUTES * 60) as waiting:
            answer = await answered
    if waiting.cancelled_caught:
        raise NodeError(f"No access was granted within {WAIT_MINUTES} minutes.")
    return await oauth2.redeem(client, credential, answer, redirect_uri, verifier)


@asynccontextmanager
async def _listening(redirect_uri: str, offer: Callable[[URL], bool]) -> AsyncIterator[str | None]:
    """Gives the URI at which it listens, or None if that is on another machine, is https, or is taken."""
    try:
        uri = URL(redirect_uri)
    except ValueError:
        uri = URL()
    if not uri.scheme:
        raise UsageError(
            f"The redirect URI must be a whole address, such as http://localhost:8000/, not {redirect_uri!r}."
        )
    listener = None
    if uri.scheme == "http" and (host := _LOOPBACK.get(uri.host or "")):
        with suppress(OSError):
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server(
                (host, uri.explicit_port if uri.explicit_port == 0 else uri.port), family=family
            )
    if not listener:
        yield None
        return

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path == uri.path and offer(request.url):
            return web.Response(text="kovan has the answer. Close this page, and see the terminal for the result.")
        return web.Response(text=_FOREIGN, status=400)

    runner = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield str(uri.with_port(listener.getsockname()[1])) if uri.explicit_port == 0 else redirect_uri
    finally:
        await runner.cleanup()


async def _input_lines() -> AsyncIterator[str]:
    """Not read in a thread, which could not be stopped once the listener has the answer."""
    unfinished, more = b"", b"\n"
    while more:
        if not os.path.isfile("/dev/stdin") and not os.path.samefile("/dev/stdin", os.devnull):
            await anyio.wait_readable(0)
        more = os.read(0, 1 << 16)
        *lines, unfinished = (unfinished + (more or b"\n")).split(b"\n")
        for line in filter(bytes.strip, lines):
            yield line.decode(errors="replace").strip()
