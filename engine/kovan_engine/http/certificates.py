"""Credentials that hold a certificate and its private key."""

import re
import time
import uuid

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from jwt.utils import base64url_encode

from kovan_engine.errors import NodeError
from kovan_engine.http.messages import ClientCertificate
from kovan_engine.model.credentials import Credential
from kovan_engine.model.values.text import to_text

_ASSERTION_LIFETIME_S = 300
_PEM_BLOCK = re.compile(r"(-----BEGIN [A-Z0-9 ]+-----)(.*?)(-----END [A-Z0-9 ]+-----)", re.DOTALL)


def client_assertion(credential: Credential) -> str:
    """The JWT with which an OAuth2 client proves who it is, in place of a secret (RFC 7523)."""
    data, now = credential.data, int(time.time())
    claims = {"aud": data.get("accessTokenUrl"), "iss": data.get("clientId"), "sub": data.get("clientId")}
    claims |= {"jti": str(uuid.uuid4()), "iat": now, "nbf": now, "exp": now + _ASSERTION_LIFETIME_S}
    try:
        thumbprint = x509.load_pem_x509_certificate(_pem(credential, "certificate")).fingerprint(hashes.SHA1())
        return jwt.encode(
            claims, _pem(credential, "privateKey"), "RS256", {"x5t": base64url_encode(thumbprint).decode()}
        )
    except (ValueError, TypeError, jwt.PyJWTError):
        raise NodeError(
            f"The certificate or privateKey of the credential {credential.name!r} cannot be read",
            "Give both as PEM, with an RSA key that has no passphrase.",
        ) from None


def client_certificate(credential: Credential) -> ClientCertificate:
    """Of an `httpSslAuth` credential."""
    parts = {field: _pem(credential, field) for field in ("cert", "key", "ca")}
    if unread := [field for field, pem in parts.items() if credential.data.get(field) and not pem]:
        remedy = "Give it as PEM, from its line -----BEGIN to its line -----END."
        raise NodeError(f"The {unread[0]} of the credential {credential.name!r} cannot be read", remedy)
    return ClientCertificate(parts["cert"], parts["key"], to_text(credential.data.get("passphrase") or ""), parts["ca"])


def _pem(credential: Credential, field: str) -> bytes:
    """Pasted into a field of one line, PEM has spaces or a written `\\n` where its line breaks were."""
    text = to_text(credential.data.get(field) or "").replace("\\n", "\n")
    blocks = (
        (begin, body.strip() if "\n" in body else "\n".join(body.split()), end)
        for begin, body, end in _PEM_BLOCK.findall(text)
    )
    return "".join(f"{line}\n" for block in blocks for line in block).encode()
