"""The one HTTP client of a tenant. It loads aiohttp at its first request, so other workflows start sooner."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from kovan_common.network.connections import NetworkRules
from kovan_engine.http.messages import Allowance, Authentication, Request, Response

if TYPE_CHECKING:
    from kovan_engine.http.transport import Transport


class HttpClient:
    """`public_only` refuses private and loopback addresses, whatever the operator's rules allow."""

    def __init__(self, rules: NetworkRules | None = None, *, public_only: bool = False, response_mib: int = 512):
        rules = rules or NetworkRules()
        self._rules = replace(rules, addresses=replace(rules.addresses, public_only=True)) if public_only else rules
        self._response_mib = response_mib

    def allowance(self) -> Allowance:
        return Allowance(self._response_mib)

    async def send(
        self, request: Request, allowance: Allowance | None = None, authentication: Authentication | None = None
    ) -> Response:
        """The last response after redirects, whatever its status. Raises `NodeError`."""
        return await self._transport.send(request, allowance or self.allowance(), authentication)

    def for_packages(self, packages: set[str]) -> "HttpClient":
        """A view of this client that reaches only what the operator allows each of these integration packages."""
        return _ForPackages(self, tuple(sorted(packages)))

    async def close(self) -> None:
        if transport := self.__dict__.pop("_transport", None):
            await transport.close()

    @cached_property
    def _transport(self) -> "Transport":
        from kovan_engine.http.transport import Transport

        return Transport(self._rules)


class _ForPackages(HttpClient):
    def __init__(self, client: HttpClient, packages: tuple[str, ...]) -> None:
        super().__init__(response_mib=client._response_mib)
        self._client = client
        self._packages = packages

    async def send(
        self, request: Request, allowance: Allowance | None = None, authentication: Authentication | None = None
    ) -> Response:
        return await self._client.send(replace(request, packages=self._packages), allowance, authentication)
