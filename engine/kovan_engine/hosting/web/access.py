"""Who may use the API and the pages. The operator's token sees everything, and a tenant's sees that tenant."""

from collections.abc import Callable
from typing import NamedTuple

from aiohttp import web

from kovan_common.auth import Guard, Holder, Tokens, bearer_token
from kovan_engine.hosting.live.server import ServerConfig


class TokenHolder(NamedTuple):
    tenant: str | None  # None for the operator


class Access:
    """The API, the metrics and the pages take the same tokens, so guesses at any of them count together."""

    def __init__(self, config: ServerConfig) -> None:
        self.tokens = Tokens((token, TokenHolder(tenant)) for token, tenant in config.tokens.items())
        self._proxy_hops = config.proxy_hops
        self._guard = Guard("API and pages")

    async def check(
        self, request: web.BaseRequest, secret: str, verify: Callable[[str], Holder | None]
    ) -> Holder | None:
        """Raises `TooManyGuesses`."""
        return await self._guard.check(address_of(request, self._proxy_hops), secret, verify)

    async def holder_of(self, request: web.BaseRequest) -> TokenHolder | None:
        token = bearer_token(request.headers) or request.headers.get("x-n8n-api-key", "")
        return await self.check(request, token, self.tokens.holder)


def address_of(request: web.BaseRequest, proxy_hops: int) -> str:
    """Each trusted proxy has added the address that it saw. What stands before those is the caller's own claim."""
    forwarded = ",".join(request.headers.getall("x-forwarded-for", ()))
    chain = [*filter(None, map(str.strip, forwarded.split(","))), request.remote or ""]
    return chain[max(0, len(chain) - 1 - proxy_hops)]
