"""What `kovan credentials` knows of a credential's type: its fields, its defaults and how to try it."""

from typing import Self

from kovan.credentials.fields import Field
from kovan.errors import UsageError
from kovan_engine.errors import NodeError
from kovan_engine.http.authentication import GENERIC_TYPES, SignedSender, generic_signer
from kovan_engine.http.messages import Request
from kovan_engine.model.credentials import Credential
from kovan_engine.node.services import Services

_TEST_TIMEOUT_MS = 30_000


def _secret(name: str) -> Field:
    return Field(name, is_secret=True)


def _choice(name: str, *choices: str) -> Field:
    return Field(name, choices[0], choices)


def _unasked(*names: str) -> list[Field]:
    return [Field(name, is_asked=False) for name in names]


# The types of kovan's own nodes, which need no package.
_OWN = {
    "httpBasicAuth": [Field("user"), _secret("password")],
    "httpDigestAuth": [Field("user"), _secret("password")],
    "httpBearerAuth": [_secret("token")],
    "httpHeaderAuth": [Field("name"), _secret("value")],
    "httpQueryAuth": [Field("name"), _secret("value")],
    "httpCustomAuth": [_secret("json")],
    "httpTemplatedCustomAuth": [
        *(Field("template"), _secret("placeholderValues")),
        *_unasked("placeholderDefs", "testUrl", "docsUrl"),
    ],
    "httpSslAuth": [Field("ca"), Field("cert"), _secret("key"), _secret("passphrase")],
    "oAuth1Api": [
        *(Field("consumerKey"), _secret("consumerSecret")),
        _choice("signatureMethod", "HMAC-SHA1", "HMAC-SHA256", "HMAC-SHA512"),
        *_unasked("authUrl", "accessTokenUrl", "requestTokenUrl"),
    ],
    "oAuth2Api": [
        _choice("grantType", "authorizationCode", "pkce", "clientCredentials"),
        *(Field("authUrl"), Field("accessTokenUrl"), Field("clientId"), _secret("clientSecret"), Field("scope")),
        *(Field("authQueryParameters"), _choice("authentication", "header", "body")),
        *_unasked("additionalBodyProperties", "sendAdditionalBodyProperties", "ignoreSSLIssues", "resourceUrl"),
        *_unasked("tokenExpiredStatusCode", "clientCredentialType", "certificate", "privateKey"),
    ],
    "jwtAuth": [
        *(_choice("keyType", "passphrase", "pemKey"), _secret("secret"), _secret("privateKey"), Field("publicKey")),
        Field("algorithm", "HS256"),
    ],
    "crypto": [
        *map(_secret, ("hmacSecret", "signPrivateKey", "encryptionPassphrase", "encryptionPrivateKey")),
        Field("encryptionPublicKey"),
    ],
}


class Types:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._services.http.close()

    async def fields(self, kind: str) -> list[Field]:
        if kind not in _OWN:
            raise UsageError(f"No credential type is called {kind!r}. kovan has {', '.join(_OWN)}.")
        return _OWN[kind]

    async def connectable(self, credential: Credential) -> Credential:
        """With its type's defaults."""
        if credential.type != "oAuth2Api" or not credential.is_granted_by_user:
            raise UsageError(f"{credential.name!r} needs no connecting: only OAuth2 with a user's consent does.")
        return credential

    async def test(self, credential: Credential, url: str | None) -> str:
        """Says what was tried. Raises `NodeError`."""
        if not url or credential.type not in GENERIC_TYPES.values():
            raise UsageError(f"The type {credential.type} has no test of its own. Name an address with --url.")
        client = self._services.http
        sender = SignedSender(client, generic_signer(client, self._services.credentials, credential, url))
        response = await sender.send(Request(url=url, timeout_ms=_TEST_TIMEOUT_MS))
        if not response.succeeded:
            raise NodeError(f"{credential.name!r} was turned down with status {response.status}")
        return f"the server answered with status {response.status}"
