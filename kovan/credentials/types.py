"""What `kovan credentials` knows of a credential's type: its fields, its defaults and how to try it."""

import difflib
from contextlib import AsyncExitStack
from typing import Self

from kovan.embedded import Embedded
from kovan.errors import UsageError
from kovan.integrations.installed import use_installed
from kovan.settings.variables import Variables
from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.errors import NodeError
from kovan_engine.http import oauth2
from kovan_engine.http.authentication import GENERIC_TYPES, SignedSender, Signer, generic_signer, with_certificate
from kovan_engine.http.messages import Request
from kovan_engine.integrations import credential_types
from kovan_engine.integrations.signing import PackageSigner, try_credential
from kovan_engine.model.credentials import Credential, Field
from kovan_engine.model.packages import PackageUnreadable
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
    """A package's code runs only in a sandbox, so a runner starts if a package's type is asked about."""

    def __init__(self, services: Services, variables: Variables, tenant: str) -> None:
        self._services = services
        self._packages = use_installed(variables)
        self._tenant = tenant
        self._resources = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._resources.push_async_callback(self._services.http.close)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    async def fields(self, kind: str) -> list[Field]:
        return _OWN.get(kind) or (await self._facts(Credential(kind, {}))).fields

    async def connectable(self, credential: Credential) -> Credential:
        """With its type's defaults. Raises unless it is of OAuth2, and needs a user's consent."""
        lineage = [credential.type]
        if credential.type not in _OWN:
            lineage = (await self._facts(credential)).lineage
            credential = await credential_types.resolved(self._services, credential)
        if "oAuth1Api" in lineage:
            raise UsageError(f"{credential.name!r} uses OAuth1. Connect it in n8n, and then import it with its token.")
        if "oAuth2Api" not in lineage or not credential.is_granted_by_user:
            raise UsageError(f"{credential.name!r} needs no connecting: only OAuth2 with a user's consent does.")
        return credential

    async def test(self, credential: Credential, url: str | None) -> str:
        """Says what worked. Raises `NodeError`."""
        client, credentials = self._services.http, self._services.credentials
        if credential.type not in _OWN:
            await self._facts(credential)
        if url:
            request = Request(url=url, timeout_ms=_TEST_TIMEOUT_MS)
            response = await SignedSender(client, self._signer(credential, url)).send(request)
            if not response.succeeded:
                raise NodeError(f"The credential {credential.name!r} failed its test, with status {response.status}")
            return f"the server answered with status {response.status}"
        if credential.type == "oAuth2Api":
            worked = await oauth2.try_renewal(client, credentials, credential)
        else:
            worked = None if credential.type in _OWN else await try_credential(self._services, credential)
        if not worked:
            raise UsageError(f"kovan has no test for {credential.name!r} of its own. Name an address with --url.")
        return worked

    def _signer(self, credential: Credential, url: str) -> Signer:
        if credential.type in GENERIC_TYPES.values():
            return generic_signer(self._services.http, self._services.credentials, credential, url)
        if credential.type == "httpSslAuth":
            return with_certificate(None, credential, url)
        if credential.type in _OWN:
            raise UsageError(f"A credential of the type {credential.type} is not sent in requests, so it has no test.")
        return PackageSigner(self._services, credential, url)

    async def _facts(self, credential: Credential) -> credential_types.Facts:
        self._require(credential.type)
        if not self._services.requester:
            tenants = [] if self._tenant == DEFAULT_TENANT else [self._tenant]
            hosted = Embedded(["javascript"], {"N8N_RUNNERS_MODE": "internal"}, tenants=tenants)
            await self._resources.enter_async_context(hosted)
            self._services.requester = hosted.requester(self._tenant)
        return await credential_types.facts_of(self._services, credential)

    def _require(self, kind: str) -> None:
        try:
            if self._packages.credential_type(kind):
                return
            descriptions = filter(None, map(self._packages.description, self._packages.names()))
            names = [*_OWN, *(name for each in descriptions for name in each.credentials_by_name)]
        except PackageUnreadable as problem:
            raise UsageError(str(problem)) from None
        close = difflib.get_close_matches(kind, names, cutoff=0.7)
        guess = f"Did you mean {' or '.join(close)}? " if close else ""
        raise UsageError(
            f"No credential type is called {kind!r}. {guess}Vendors' types come with `kovan integrations add`."
        )
