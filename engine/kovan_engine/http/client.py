"""The one HTTP client of a tenant. It costs nothing until its first request."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from kovan_engine.errors import NodeError

if TYPE_CHECKING:
    from kovan_engine.http.authentication import Authentication, Tokens
    from kovan_engine.http.messages import Request, Response
    from kovan_engine.http.transport import Transport

RESPONSE_LIMIT_SETTING = "KOVAN_HTTP_RESPONSE_MIB"
DEFAULT_RESPONSE_MIB = 512


class Allowance:
    """The bytes of responses, after decompression, that one node run or one helper call may hold."""

    def __init__(self, limit_mib: int) -> None:
        self._limit_mib = limit_mib
        self._held = 0

    def take(self, size: int) -> None:
        if self._held + size > self._limit_mib << 20:
            raise NodeError(
                f"The responses are larger than the limit of {self._limit_mib} MiB",
                f"Ask for less at a time, or ask the operator to raise {RESPONSE_LIMIT_SETTING}.",
            )
        self._held += size

    def give_back(self, size: int) -> None:
        self._held -= size


class HttpClient:
    """`public_only` refuses private and loopback addresses. Link-local and metadata ones are always refused."""

    def __init__(self, *, public_only: bool = False, response_mib: int = DEFAULT_RESPONSE_MIB) -> None:
        self._public_only = public_only
        self._response_mib = response_mib
        self.tokens: Tokens = {}

    def allowance(self) -> Allowance:
        return Allowance(self._response_mib)

    async def send(
        self, request: Request, allowance: Allowance | None = None, authentication: Authentication | None = None
    ) -> Response:
        """The last response after redirects, whatever its status. Raises `NodeError`."""
        from kovan_engine.http.redirects import follow

        return await follow(self._transport, request, allowance or self.allowance(), authentication)

    async def call_helper(self, name: str, params: list[Any]) -> Any:
        """Serve `helpers.httpRequest` or `helpers.request`. Buffers are `bytes`. Raises `NodeError`."""
        from kovan_engine.http.helpers import serve

        return await serve(self, name, params)

    async def close(self) -> None:
        if transport := self.__dict__.pop("_transport", None):
            await transport.close()

    @cached_property
    def _transport(self) -> Transport:
        from kovan_engine.http.transport import Transport

        return Transport(public_only=self._public_only)
