"""Signing a request with OAuth 1.0a (RFC 5849)."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from kovan_engine.errors import NodeError
from kovan_engine.model.credentials import Credential, NotConnected
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.text import to_text

_METHODS = ("HMAC-SHA1", "HMAC-SHA256", "HMAC-SHA512")


def authorization(credential: Credential, method: str, url: str, fields: Mapping[str, Any]) -> str:
    """The Authorization header. `fields` are those of a form body, and of the query unless `url` holds them."""
    from oauthlib.oauth1 import Client

    if not isinstance(token := credential.data.get("oauthTokenData"), dict):
        raise NotConnected(credential, "Connect it in n8n and import it again, or give it `oauthTokenData`.")
    if (algorithm := credential.data.get("signatureMethod") or _METHODS[0]) not in _METHODS:
        raise NodeError(
            f"The credential {credential.name!r} has an unknown signatureMethod", f"Use one of {', '.join(_METHODS)}."
        )
    client = Client(
        to_text(credential.data.get("consumerKey", "")),
        to_text(credential.data.get("consumerSecret", "")),
        to_text(token.get("oauth_token", "")),
        to_text(token.get("oauth_token_secret", "")),
        signature_method=algorithm,
    )
    try:
        parts = urlsplit(url)
        pairs = parse_qsl(parts.query, keep_blank_values=True) + [
            (name, to_text(value))
            for name, given in fields.items()
            for value in (given if isinstance(given, list) else [given])
            if value is not UNDEFINED
        ]
        # The signature covers query and form alike, so the library can be given all fields as a query.
        _, headers, _ = client.sign(parts._replace(query=urlencode(pairs, errors="replace")).geturl(), method.upper())
    except ValueError:
        raise NodeError("The request's URL cannot be signed with OAuth1", "Give a whole, valid URL.") from None
    return str(headers["Authorization"])
