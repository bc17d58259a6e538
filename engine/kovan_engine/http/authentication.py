"""Turning a stored credential into what a request carries."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from aiohttp import DigestAuthMiddleware
from yarl import URL

from kovan_engine.errors import NodeError
from kovan_engine.http.client import HttpClient
from kovan_engine.http.messages import Request
from kovan_engine.model.credentials import Credential
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.numbers import to_number
from kovan_engine.model.values.text import field_list, stringify, to_text

_RENEW_EARLY_S = 30


@dataclass(slots=True)
class Token:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    value: str | None = None
    until: float = 0


Tokens = dict[str, Token]


@dataclass(slots=True, repr=False)
class Authentication:
    """What a credential adds to requests for one party."""

    party: URL
    headers: Mapping[str, Any] = field(default_factory=dict)
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Mapping[str, Any] = field(default_factory=dict)
    middlewares: tuple[Any, ...] = ()
    token: str | None = None

    def sign(self, request: Request, *, redirected: bool) -> Request:
        headers = request.headers_without(*map(str.lower, self.headers)) | dict(self.headers)
        signed = replace(request, headers=headers)
        if not redirected:  # a redirect's own URL says what its query is
            signed.query = request.query | dict(self.query)
        if self.body and (isinstance(request.body, dict) or (request.body is UNDEFINED and not redirected)):
            signed.body = {**(request.body if isinstance(request.body, dict) else {}), **self.body}
        return signed


def basic(user: Any, password: Any) -> str:
    return "Basic " + b64encode(f"{to_text(user or '')}:{to_text(password or '')}".encode(errors="replace")).decode()


async def authenticate(
    client: HttpClient, credential: Credential, party: URL, refused: Authentication | None = None
) -> Authentication:
    """`refused` is one that the server has just turned down, so that its token is not used again."""
    _check_domain(credential, party)

    def text(key: str) -> str:
        return to_text(credential.data.get(key, ""))

    match credential.type:
        case "httpBasicAuth":
            return Authentication(party, {"Authorization": basic(text("user"), text("password"))})
        case "httpBearerAuth":
            return Authentication(party, {"Authorization": f"Bearer {text('token')}"})
        case "httpHeaderAuth":
            return Authentication(party, {text("name"): text("value")})
        case "httpQueryAuth":
            return Authentication(party, query={text("name"): text("value")})
        case "httpDigestAuth":
            return Authentication(party, middlewares=(DigestAuthMiddleware(text("user"), text("password")),))
        case "httpCustomAuth":
            return _custom(credential, party)
    token = await _access_token(client, credential, refused.token if refused else None)
    return Authentication(party, {"Authorization": f"Bearer {token}"}, token=token)


def _check_domain(credential: Credential, url: URL) -> None:
    mode = credential.data.get("allowedHttpRequestDomains", "all")
    listed = field_list(to_text(credential.data.get("allowedDomains", "")).lower()) if mode == "domains" else []
    host = url.host or ""
    if mode != "all" and not any(host.endswith(name[1:]) if name[:2] == "*." else host == name for name in listed):
        raise NodeError(
            f"The credential {credential.name!r} may not be sent to {host}", "Add the host to its allowedDomains."
        )


def _custom(credential: Credential, party: URL) -> Authentication:
    parts = credential.data.get("json") or {}
    parts = parse_json(parts) if isinstance(parts, str) else parts
    if not isinstance(parts, dict) or not all(isinstance(part, dict) for part in parts.values()):
        raise NodeError(f"The credential {credential.name!r} is not JSON of the form {{headers, qs, body}}")
    return Authentication(party, parts.get("headers", {}), parts.get("qs", {}), parts.get("body", {}))


async def _access_token(client: HttpClient, credential: Credential, refused: str | None) -> str:
    token = client.tokens.setdefault(stringify(credential.data), Token())
    async with token.lock:
        if token.value in (None, refused) or time.monotonic() > token.until:
            granted = await _ask_for_token(client, credential)
            lifetime_s = to_number(granted.get("expires_in", float("inf")))
            token.value = to_text(granted["access_token"])
            token.until = time.monotonic() + lifetime_s - min(_RENEW_EARLY_S, lifetime_s / 2)
        assert token.value is not None
        return token.value


async def _ask_for_token(client: HttpClient, credential: Credential) -> dict[str, Any]:
    data = credential.data
    if data.get("grantType") != "clientCredentials":
        raise NodeError(
            f"The credential {credential.name!r} uses a grant type that needs a browser",
            "kovan has OAuth2 with grantType clientCredentials. Otherwise use a Bearer Auth credential.",
        )
    form = {"grant_type": "client_credentials", "scope": data.get("scope") or UNDEFINED}
    headers = {"Accept": "application/json"}
    if data.get("authentication") == "body":
        form |= {"client_id": data.get("clientId"), "client_secret": data.get("clientSecret")}
    else:
        headers["Authorization"] = basic(data.get("clientId"), data.get("clientSecret"))
    if isinstance(more := parse_json(data.get("additionalBodyProperties") or "{}"), dict):
        form |= more
    url, verify = to_text(data.get("accessTokenUrl", "")), not data.get("ignoreSSLIssues")
    response = await client.send(
        Request(
            method="POST", url=url, headers=headers, body=form, body_kind="form", max_redirects=0, verify_tls=verify
        )
    )
    granted = response.json()
    if not response.succeeded or not isinstance(granted, dict) or "access_token" not in granted:
        raise NodeError(
            f"The token server gave no token for the credential {credential.name!r} (status {response.status})",
            "Check its clientId, clientSecret, scope and accessTokenUrl.",
        )
    return granted
