"""Getting and refreshing OAuth2 tokens (RFC 6749), with the requests that n8n sends to the same token servers.

*Token data* is a token server's response, as n8n keeps it in a credential's `oauthTokenData`. The credential holds the
first. Later ones are the credential's renewed fields, and take its place.
"""

import hashlib
import math
import time
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import msgspec

from kovan_engine.errors import NodeError
from kovan_engine.http.client import HttpClient
from kovan_engine.http.messages import FORM, Request, Response
from kovan_engine.http.redaction import Redactor, texts_in
from kovan_engine.model.credentials import TOKEN_DATA, Credential, Credentials, NotConnected
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.numbers import to_number
from kovan_engine.model.values.text import to_text

_EXPIRES_AT = "n8n_expires_at"  # in milliseconds, as text
_RENEW_EARLY_S = 30
_ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"


class TokenStyle(msgspec.Struct, frozen=True, rename="camel"):
    """How a vendor wants its tokens sent and refreshed, by the names of n8n's options."""

    token_type: str | None = None  # overrides the token's own
    property: str | None = None  # the path of the token to send, if that is not `access_token`
    keep_bearer: bool = True
    second_header: str | None = msgspec.field(name="keyToIncludeInAccessTokenHeader", default=None)
    secret_in_body: bool = msgspec.field(name="includeCredentialsOnRefreshOnBody", default=False)
    token_expired_status_code: int | list[int] = 401


async def token_data(
    client: HttpClient,
    credentials: Credentials,
    credential: Credential,
    refused: str | None = None,
    *,
    secret_in_body: bool = False,
) -> dict[str, Any]:
    """The token data to use now. `refused` is an access token that a server has just turned down.

    With `secret_in_body`, a refresh carries the client's id and secret in its body too.
    """
    for_client = credential.data.get("grantType") == "clientCredentials"
    renewed = await credentials.current(credential)
    held = _token_data_in(credential.data | renewed)
    if not held and not for_client:
        raise NotConnected(credential)
    is_usable = bool(held) and held.get("access_token") != "" and (refused is None or refused not in texts_in(held))
    # Only a token that was fetched here is renewed ahead of time. An imported one is tried first, as n8n would.
    is_due = TOKEN_DATA in renewed and (for_client or _refresh_token(held)) and _left_s(held) < _margin_s(held)
    if is_usable and not is_due:
        return held

    async def renew(stored: dict[str, Any]) -> dict[str, Any]:
        old = _token_data_in(credential.data | stored)
        grant = _client_grant(credential, old) if for_client else _refresh_grant(credential, old, secret_in_body)
        return {TOKEN_DATA: _with_expiry(old | await _ask(client, credential, grant))}

    try:
        return _token_data_in(credential.data | await credentials.renewed(credential, renewed, renew))
    except NodeError:
        if is_usable and _left_s(held) > 0:
            return held
        raise


async def try_renewal(
    client: HttpClient, credentials: Credentials, credential: Credential, secret_in_body: bool = False
) -> str | None:
    """Says what worked, or None if the credential has no way to get a new token."""
    held = _token_data_in(credential.data | await credentials.current(credential))
    if held and credential.is_granted_by_user and not _refresh_token(held):
        return None
    await token_data(client, credentials, credential, next(texts_in(held), None), secret_in_body=secret_in_body)
    return "the vendor gave a new token"


def consent_url(credential: Credential, redirect_uri: str, state: str, verifier: str | None) -> str:
    """The page on which a user grants access. With a `verifier`, only its holder can redeem the code (RFC 7636)."""
    data = credential.data
    if missing := [name for name in ("authUrl", "accessTokenUrl", "clientId") if not data.get(name)]:
        raise NodeError(f"The credential {credential.name!r} has no {missing[0]}", "Add it to its data.")
    if not (page := to_text(data["authUrl"]).strip()).startswith(("https://", "http://")):
        raise NodeError(f"The authUrl of the credential {credential.name!r} does not start with https://")
    own = {
        "client_id": to_text(data["clientId"]),
        "redirect_uri": redirect_uri,
        "response_type": "code",
        "state": state,
    }
    own |= _resource(credential, {}) | ({"scope": to_text(data["scope"])} if data.get("scope") else {})
    if verifier:
        challenge = urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        own |= {"code_challenge": challenge, "code_challenge_method": "S256"}
    parts = urlsplit(page)
    given = parse_qsl(f"{to_text(data.get('authQueryParameters') or '')}&{parts.query}", keep_blank_values=True)
    return parts._replace(query=urlencode(dict(given) | own, quote_via=quote)).geturl()


async def redeem(
    client: HttpClient, credential: Credential, answer: Mapping[str, str], redirect_uri: str, verifier: str | None
) -> dict[str, Any]:
    """The first token data, for the query with which the vendor sent the user's browser back."""
    if "error" in answer or "code" not in answer:
        raise NodeError(f"The vendor granted no access to the credential {credential.name!r}", _complaint(answer))
    grant = {"code": answer["code"], "grant_type": "authorization_code", "redirect_uri": redirect_uri}
    grant |= _resource(credential, {}) | _additional(credential) | ({"code_verifier": verifier} if verifier else {})
    token = _with_expiry(await _ask(client, credential, grant)) | _resource(credential, {})
    # Some vendors name the account here, and their nodes look for it under this key.
    more = {name: value for name, value in answer.items() if name not in ("code", "state")}
    return token | ({"callbackQueryString": more} if more else {})


def _token_data_in(fields: dict[str, Any]) -> dict[str, Any]:
    found = fields.get(TOKEN_DATA)
    found = parse_json(found) if isinstance(found, str) else found
    return found if isinstance(found, dict) else {}


def _refresh_token(token: dict[str, Any]) -> Any:
    return token.get("refresh_token") or token.get("refreshToken")


def _with_expiry(token: dict[str, Any]) -> dict[str, Any]:
    lifetime_s = to_number(token.get("expires_in"))
    if not 0 < lifetime_s < math.inf:
        return {name: value for name, value in token.items() if name != _EXPIRES_AT}
    return token | {_EXPIRES_AT: str(int((time.time() + lifetime_s) * 1000))}


def _left_s(token: dict[str, Any]) -> float:
    return to_number(token.get(_EXPIRES_AT, math.inf)) / 1000 - time.time()


def _margin_s(token: dict[str, Any]) -> float:
    return min(_RENEW_EARLY_S, to_number(token.get("expires_in")) / 2)


def _client_grant(credential: Credential, old: dict[str, Any]) -> dict[str, Any]:
    grant = {"grant_type": "client_credentials", **_additional(credential)}
    scope = " ".join(to_text(credential.data.get("scope") or "").split())
    return grant | _resource(credential, old) | ({"scope": scope} if scope else {})


def _refresh_grant(credential: Credential, old: dict[str, Any], secret_in_body: bool) -> dict[str, Any]:
    data = credential.data
    if not (refresh_token := _refresh_token(old)):
        raise _must_reconnect(credential, "Its access token was refused, and it has no refresh token.")
    grant = {"refresh_token": refresh_token, "grant_type": "refresh_token", **_resource(credential, old)}
    if secret_in_body:
        grant["client_id"] = data.get("clientId", "")
        if data.get("grantType", "authorizationCode") == "authorizationCode" and not _has_certificate(credential):
            grant["client_secret"] = data.get("clientSecret", "")
    return grant


def _additional(credential: Credential) -> dict[str, Any]:
    more = credential.data.get("additionalBodyProperties") or {}
    more = parse_json(more) if isinstance(more, str) else more
    return more if isinstance(more, dict) else {}


def _resource(credential: Credential, token: dict[str, Any]) -> dict[str, Any]:
    """The API that the token is for (RFC 8707)."""
    resource = token.get("resource") or credential.data.get("resource") or credential.data.get("resourceUrl")
    return {"resource": resource} if resource else {}


def _has_certificate(credential: Credential) -> bool:
    return credential.data.get("clientCredentialType") == "certificate"


def _token_request(credential: Credential, grant: dict[str, Any]) -> Request:
    """The grant, with the client's proof of who it is."""
    from kovan_engine.http.wire import basic

    data, headers = credential.data, {"Accept": f"application/json, {FORM}"}
    url, client_id, secret = (to_text(data.get(name) or "") for name in ("accessTokenUrl", "clientId", "clientSecret"))
    if not url:
        raise NodeError(f"The credential {credential.name!r} has no accessTokenUrl", "Add it to its data.")
    proof = {"client_id": client_id}
    if _has_certificate(credential):
        from kovan_engine.http.certificates import client_assertion

        proof |= {"client_assertion_type": _ASSERTION_TYPE, "client_assertion": client_assertion(credential)}
    elif secret and data.get("authentication") == "body":
        proof["client_secret"] = secret
    elif secret or grant["grant_type"] == "client_credentials":
        proof, headers["Authorization"] = {}, basic(client_id, secret)
    return Request(
        method="POST",
        url=url,
        headers=headers,
        body=grant | proof,
        body_kind="form",
        array_format="repeat",
        max_redirects=0,
        verify_tls=not data.get("ignoreSSLIssues"),
    )


async def _ask(client: HttpClient, credential: Credential, grant: dict[str, Any]) -> dict[str, Any]:
    if credential.data.get("jweEnabled") is True:
        raise NodeError(f"The credential {credential.name!r} uses encrypted tokens (jweEnabled), which kovan lacks")
    request = _token_request(credential, grant)
    response = await client.send(request)
    granted = _fields_of(response)
    # Some servers, such as GitHub's and Slack's, refuse with status 200.
    if response.succeeded and granted and (granted.get("access_token") or not granted.get("error")):
        return granted
    public = ("grant_type", "scope", "resource", "redirect_uri", "client_id")
    sent = [value for name, value in request.body.items() if name not in public]
    answer = _complaint(granted)
    if granted.get("error") == "invalid_grant" and grant["grant_type"] == "refresh_token":
        error = _must_reconnect(credential, f"The token server refused its refresh token ({answer}).")
    else:
        error = NodeError(
            f"The token server gave no token for the credential {credential.name!r} (status {response.status})",
            f"{answer and f'It said {answer!r}. '}Check its clientId, clientSecret, scope and accessTokenUrl.",
        )
    Redactor(texts_in([sent, credential.data.get("clientSecret"), request.header("authorization")])).error(error)
    raise error


def _complaint(fields: Mapping[str, Any]) -> str:
    return ": ".join(to_text(fields[name])[:300] for name in ("error", "error_description") if fields.get(name))


def _fields_of(response: Response) -> dict[str, Any]:
    fields = dict(parse_qsl(response.text())) if response.content_type.startswith(FORM) else response.json()
    return fields if isinstance(fields, dict) else {}


def _must_reconnect(credential: Credential, cause: str) -> NodeError:
    """Error workflows look for this message, so it keeps n8n's form."""
    message = f'The credential "{credential.name}" needs to be reconnected.'
    return NodeError(message, f"{cause} Run `kovan credentials connect` for it.")
