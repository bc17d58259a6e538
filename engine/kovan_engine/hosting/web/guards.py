"""Who may call a webhook: address lists, the bot filter and authentication. The answers are n8n's."""

import base64
import re
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any

from aiohttp import web

from kovan_common import log
from kovan_common.auth import Guard, same_secret
from kovan_engine.hosting.live.endpoints import Endpoint
from kovan_engine.hosting.web.refusals import Refused
from kovan_engine.http.redaction import HIDDEN
from kovan_engine.model.credentials import CredentialMissing, Credentials
from kovan_engine.nodes.triggers.replies import Reply

_WRONG = "Authorization data is wrong!"
# Browsers say "Mozilla/5.0 (...". Crawlers that do so too name themselves.
_BOT = re.compile(
    r"^(?!mozilla/\d\.\d \(|opera)|(?<! cu)bot|crawl|spider|preview|headless|slurp|scan|fetch"
    r"|https?:|compatible;(?! msie)",
    re.IGNORECASE,
)
_NEEDED = {
    "basicAuth": ("httpBasicAuth", "user", "password"),
    "headerAuth": ("httpHeaderAuth", "name", "value"),
    "bearerAuth": ("httpBearerAuth", "token"),
    "jwtAuth": ("jwtAuth",),
}


def check_caller(request: web.BaseRequest, address: str, endpoint: Endpoint) -> None:
    if (listed := endpoint.options.get("ipWhitelist")) and not _is_listed(address, listed):
        raise Refused(Reply(b"IP is not allowed to access the webhook!", "bytes", 403))
    if endpoint.options.get("ignoreBots") and (agent := request.headers.get("user-agent")) and _BOT.search(agent):
        raise _unauthorized(403, _WRONG)


async def authenticate(
    guard: Guard, address: str, headers: dict[str, str], endpoint: Endpoint, credentials: Credentials | None
) -> dict[str, Any] | None:
    """Return a JWT's claims. The header that held the credential is hidden, so that it reaches no record or sandbox."""
    secret = _secret(endpoint, credentials)
    name = str(secret["name"]).lower() if endpoint.authentication == "headerAuth" else "authorization"
    verify = {
        "basicAuth": _verify_basic,
        "bearerAuth": _verify_bearer,
        "headerAuth": _verify_header,
        "jwtAuth": _verify_jwt,
    }[endpoint.authentication]
    claims = await guard.check(address, headers.get(name, ""), lambda given: verify(given, secret))
    headers[name] = HIDDEN
    return claims


def _secret(endpoint: Endpoint, credentials: Credentials | None) -> dict[str, Any]:
    node = endpoint.node
    try:
        if credentials is None or endpoint.authentication not in _NEEDED:
            raise CredentialMissing(f"Node {node.name!r} cannot authenticate by {endpoint.authentication}.")
        kind, *fields = _NEEDED[endpoint.authentication]
        secret = credentials.for_node(node.name, node.credentials, kind).data
        if not all(secret.get(name) for name in fields):
            raise CredentialMissing(f"The credential of node {node.name!r} needs {' and '.join(fields)}.")
    except CredentialMissing as error:
        log.error("webhook_misconfigured", message=str(error), workflow=endpoint.deployed.stored.workflow_id)
        raise _unauthorized(500, "No authentication data defined on node!") from None
    return secret


def _verify_header(header: str, secret: dict[str, Any]) -> dict[str, Any]:
    if not same_secret(header, str(secret["value"])):
        raise _unauthorized(403, _WRONG)
    return {}


def _verify_bearer(header: str, secret: dict[str, Any]) -> dict[str, Any]:
    return _verify_header(header, {"value": f"Bearer {secret['token']}"})


def _verify_basic(header: str, secret: dict[str, Any]) -> dict[str, Any]:
    scheme, _, encoded = header.strip().partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic" and b":" in (pair := base64.b64decode(encoded + "==")):
            if same_secret(pair.decode(errors="surrogateescape"), f"{secret['user']}:{secret['password']}"):
                return {}
            raise _unauthorized(401, "Authentication data is wrong!")
    raise _unauthorized(401, "Authorization is required!")


def _verify_jwt(header: str, secret: dict[str, Any]) -> dict[str, Any]:
    import jwt

    if not (token := header.partition(" ")[2]):
        raise _unauthorized(401, "No token provided")
    key = secret.get("secret" if secret.get("keyType", "passphrase") == "passphrase" else "publicKey")
    if not key:
        raise _unauthorized(500, "No authentication data defined on node!")
    unchecked: Any = {f"verify_{claim}": False for claim in ("aud", "iat", "sub", "jti")}
    try:
        return jwt.decode(token, key, [secret.get("algorithm", "HS256")], options=unchecked)
    except (jwt.PyJWTError, ValueError) as error:
        wording: dict[type[Exception], str] = {
            jwt.InvalidSignatureError: "invalid signature",
            jwt.ExpiredSignatureError: "jwt expired",
            jwt.ImmatureSignatureError: "jwt not active",
            jwt.InvalidAlgorithmError: "invalid algorithm",
        }
        raise _unauthorized(403, wording.get(type(error), "jwt malformed")) from None


def _is_listed(address: str, listed: object) -> bool:
    for entry in listed if isinstance(listed, list) else str(listed).split(","):
        with suppress(ValueError):
            caller = ip_address(address)
            if (getattr(caller, "ipv4_mapped", None) or caller) in ip_network(str(entry).strip(), strict=False):
                return True
    return False


def _unauthorized(status: int, text: str) -> Refused:
    return Refused(Reply(text.encode(), "bytes", status, {"www-authenticate": 'Basic realm="Webhook"'}))
