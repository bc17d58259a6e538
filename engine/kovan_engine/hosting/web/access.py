"""Tokens: the operator's sees everything, and a tenant's sees that tenant."""

from collections.abc import Mapping

from aiohttp import web

from kovan_engine.hosting.web.guards import same_secret


class UnknownToken(Exception):
    pass


def tenant_of(tokens: Mapping[str, str | None], given: str) -> str | None:
    """None for the operator. Raises `UnknownToken`."""
    for token, tenant in tokens.items():
        if same_secret(given, token):
            return tenant
    raise UnknownToken


def tenant_of_bearer(tokens: Mapping[str, str | None], request: web.BaseRequest) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    try:
        return tenant_of(
            tokens, token.strip() if scheme.lower() == "bearer" else request.headers.get("x-n8n-api-key", "")
        )
    except UnknownToken:
        raise web.HTTPUnauthorized(
            text='{"message":"Send `Authorization: Bearer <token>`. The token is in $KOVAN_HOME/api-token."}',
            content_type="application/json",
            headers={"www-authenticate": "Bearer"},
        ) from None
