"""Turning a stored credential into what a request carries."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import parse_qs

from yarl import URL

from kovan_common.network.addresses import host_matches
from kovan_engine.errors import NodeError
from kovan_engine.http import custom_auth, oauth1, oauth2
from kovan_engine.http.client import HttpClient
from kovan_engine.http.messages import FORM, Allowance, Authentication, Request, Response
from kovan_engine.http.redaction import SHORTEST_SECRET, texts_in
from kovan_engine.http.urls import parse_url, query_string
from kovan_engine.http.wire import basic
from kovan_engine.model.credentials import TOKEN_DATA, Credential, Credentials, NotConnected
from kovan_engine.model.values.numbers import to_number
from kovan_engine.model.values.paths import get_path
from kovan_engine.model.values.text import field_list, to_text

GENERIC_TYPES = {
    "basicAuth": "httpBasicAuth",
    "bearerAuth": "httpBearerAuth",
    "customAuth": "httpCustomAuth",
    "digestAuth": "httpDigestAuth",
    "headerAuth": "httpHeaderAuth",
    "queryAuth": "httpQueryAuth",
    "templatedCustomAuth": "httpTemplatedCustomAuth",
    "oAuth1": "oAuth1Api",
    "oAuth2": "oAuth2Api",
}

# Its second argument is one that it gave and that the server has just turned down, so that its token is not reused.
Signer = Callable[[Request, Authentication | None], Awaitable[Authentication]]


class SignedSender:
    """Sends requests with a credential, and once more with a new token if the old one has expired."""

    def __init__(self, client: HttpClient, signer: Signer) -> None:
        self.secrets: set[str] = set()  # all that it has sent
        self._client = client
        self._signer = signer

    async def send(self, request: Request, allowance: Allowance | None = None) -> Response:
        refused = None
        while True:
            authentication = await self._signer(request, refused)
            self.secrets.update(authentication.secrets)
            response = await self._client.send(request, allowance, authentication)
            if refused or response.status not in authentication.expired_on:
                return response
            refused = authentication


def generic_signer(client: HttpClient, credentials: Credentials, credential: Credential, url: str) -> Signer:
    """For one of `GENERIC_TYPES`, at the origin of `url`."""
    return lambda _, refused: _authenticate(client, credentials, credential, parse_url(url), refused)


def with_certificate(signer: Signer | None, credential: Credential, url: str) -> Signer:
    """Adds the client certificate of an `httpSslAuth` credential, at the origin of `url`."""
    from kovan_engine.http.certificates import client_certificate

    certificate, origin = client_certificate(credential), str(parse_url(url))

    async def sign(request: Request, refused: Authentication | None) -> Authentication:
        return replace(await signer(request, refused) if signer else Authentication(origin), certificate=certificate)

    return sign


async def _authenticate(
    client: HttpClient, credentials: Credentials, credential: Credential, url: URL, refused: Authentication | None
) -> Authentication:
    check_domain(credential, url.host or "")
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
            return custom_auth.custom(credential, origin)
        case "httpTemplatedCustomAuth":
            return custom_auth.templated(credential, origin)
        case "oAuth1Api":
            return with_oauth1(credential, origin)
    token = await oauth2.token_data(client, credentials, credential, refused.token if refused else None)
    return with_oauth2(credential, token, origin, oauth2.TokenStyle(token_type="Bearer"))


def with_oauth1(credential: Credential, origin: str) -> Authentication:
    secrets = texts_in([credential.data.get("consumerSecret"), credential.data.get(TOKEN_DATA)])
    return Authentication(origin, signature=partial(_oauth1_signature, credential), secrets=tuple(secrets))


def with_oauth2(credential: Credential, token: dict[str, Any], origin: str, style: oauth2.TokenStyle) -> Authentication:
    candidates = get_path(token, style.property or "accessToken"), token.get("access_token"), token.get("accessToken")
    if not (secret := next((each for each in candidates if each and isinstance(each, str)), None)):
        raise NotConnected(credential)
    statuses = credential.data.get("tokenExpiredStatusCode") or style.token_expired_status_code
    expired_on = [to_number(each) for each in (statuses if isinstance(statuses, list) else [statuses])]
    headers, query = {style.second_header: secret} if style.second_header else {}, {}
    if to_text(style.token_type or token.get("tokenType") or token.get("token_type") or "bearer").lower() == "bearer":
        headers["Authorization"] = f"Bearer {secret}" if style.keep_bearer else secret
    else:
        query["access_token"] = secret
        headers |= {"Pragma": "no-store", "Cache-Control": "no-store"}
    return Authentication(origin, headers, query, token=secret, expired_on=expired_on, secrets=(secret,))


def check_domain(credential: Credential, host: str) -> None:
    mode = credential.data.get("allowedHttpRequestDomains", "all")
    listed = field_list(to_text(credential.data.get("allowedDomains", ""))) if mode == "domains" else []
    if mode != "all" and not host_matches(host, listed):
        raise NodeError(
            f"The credential {credential.name!r} may not be sent to {host}", "Add the host to its allowedDomains."
        )


def _oauth1_signature(credential: Credential, request: Request) -> str:
    """It must cover the query and a form body as they go on the wire."""
    url = parse_url(request.url, query_string(request.query, request.array_format))
    form = request.body if request.body_kind == "form" or request.header("content-type") == FORM else None
    if isinstance(form, dict):
        form = query_string(form, "repeat" if request.array_format == "repeat" else "indices")
    fields = parse_qs(form, keep_blank_values=True) if isinstance(form, str) else {}
    return oauth1.authorization(credential, request.method, str(url), fields)
