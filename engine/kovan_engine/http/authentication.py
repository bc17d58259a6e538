"""Turning a stored credential into what a request carries."""

import time
from collections.abc import Iterator
from typing import Any

from yarl import URL

from kovan_common.network.addresses import host_matches
from kovan_common.network.redirects import is_public_header
from kovan_engine.errors import NodeError
from kovan_engine.http.client import HttpClient, Token
from kovan_engine.http.messages import Authentication, Request
from kovan_engine.http.redaction import SHORTEST_SECRET
from kovan_engine.http.wire import basic
from kovan_engine.model.credentials import Credential
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.numbers import to_number
from kovan_engine.model.values.text import field_list, stringify, to_text

_RENEW_EARLY_S = 30


async def authenticate(
    client: HttpClient, credential: Credential, url: URL, refused: Authentication | None = None
) -> Authentication:
    """`refused` is one that the server has just turned down, so that its token is not used again."""
    _check_domain(credential, url.host or "")
    origin = str(url)

    def text(key: str) -> str:
        return to_text(credential.data.get(key, ""))

    match credential.type:
        case "httpBasicAuth":
            header = basic(user := text("user"), password := text("password"))
            # Many services take their key as the user, with a blank or dummy password. The user is then the secret.
            secret = password if len(password) >= SHORTEST_SECRET else user
            return Authentication(origin, {"Authorization": header}, secrets=(header, secret))
        case "httpBearerAuth":
            return Authentication(origin, {"Authorization": f"Bearer {text('token')}"}, secrets=(text("token"),))
        case "httpHeaderAuth":
            return Authentication(origin, {text("name"): text("value")}, secrets=(text("value"),))
        case "httpQueryAuth":
            return Authentication(origin, query={text("name"): text("value")}, secrets=(text("value"),))
        case "httpDigestAuth":
            return Authentication(origin, digest=(text("user"), text("password")), secrets=(text("password"),))
        case "httpCustomAuth":
            return _custom(credential, origin)
    token = await _access_token(client, credential, refused.token if refused else None)
    return Authentication(origin, {"Authorization": f"Bearer {token}"}, token=token, secrets=(token,))


def _check_domain(credential: Credential, host: str) -> None:
    mode = credential.data.get("allowedHttpRequestDomains", "all")
    listed = field_list(to_text(credential.data.get("allowedDomains", ""))) if mode == "domains" else []
    if mode != "all" and not host_matches(host, listed):
        raise NodeError(
            f"The credential {credential.name!r} may not be sent to {host}", "Add the host to its allowedDomains."
        )


def _custom(credential: Credential, origin: str) -> Authentication:
    parts = credential.data.get("json") or {}
    parts = parse_json(parts, exact=True) if isinstance(parts, str) else parts
    if not isinstance(parts, dict) or not all(isinstance(part, dict) for part in parts.values()):
        raise NodeError(f"The credential {credential.name!r} is not JSON of the form {{headers, qs, body}}")
    headers, query, body = (parts.get(name, {}) for name in ("headers", "qs", "body"))
    private = [value for name, value in headers.items() if not is_public_header(name)]
    return Authentication(origin, headers, query, body, secrets=tuple(_texts_in([private, query, body])))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)
    elif value not in (None, True, False):
        yield to_text(value)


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
