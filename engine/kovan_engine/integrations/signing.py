"""Signs the engine's own requests with a credential of any type that a package describes, and tests one.

The type's code says what to add, and the engine sends the request. So the engine's rule for redirects holds for every
type: what a credential adds stays at the origin that it was meant for.
"""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from kovan_common.constants import MIB
from kovan_common.network.redirects import is_public_header, same_origin
from kovan_engine.errors import NodeError
from kovan_engine.http import oauth2
from kovan_engine.http.authentication import SignedSender, check_domain, with_oauth1, with_oauth2
from kovan_engine.http.helpers import request_of
from kovan_engine.http.messages import Authentication, Request
from kovan_engine.http.redaction import SHORTEST_SECRET, Redactor, texts_in
from kovan_engine.http.urls import parse_url
from kovan_engine.http.wire import basic
from kovan_engine.integrations import credential_types
from kovan_engine.integrations.credential_types import Facts
from kovan_engine.model.credentials import TOKEN_DATA, Credential
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.paths import get_path
from kovan_engine.model.values.text import to_text
from kovan_engine.node.services import NodeServices

_REFUSALS = range(400, 500)  # after any other failure the server may have acted, so the request is not repeated
_LARGEST_SIGNED_FILE = 32 * MIB  # a larger one is not shown to the type: few sign a body, and it would be copied
_TEST_TIMEOUT_MS = 30_000


class PackageSigner:
    """A `Signer` for requests to the origin of `url`."""

    def __init__(self, services: NodeServices, credential: Credential, url: str, *, is_own_test: bool = False) -> None:
        self._services = services
        self._is_own_test = is_own_test  # the list of allowed domains is about HTTP Request, not the type's own URL
        self._given = credential
        self._origin = parse_url(url)

    async def __call__(self, request: Request, refused: Authentication | None) -> Authentication:
        origin = str(self._origin)
        if not same_origin(origin, str(parse_url(request.url))):
            return Authentication(origin)
        facts = await credential_types.facts_of(self._services, self._given)
        credential = await credential_types.resolved(self._services, self._given)
        if not self._is_own_test:
            check_domain(credential, self._origin.host or "")
        if "oAuth1Api" in facts.lineage:
            return with_oauth1(credential, origin)
        secrets = _secrets_of(facts, credential.data)
        try:
            if "oAuth2Api" in facts.lineage:
                return await self._with_oauth2(facts, credential, refused)
            if facts.session_field and (refused or not credential.data.get(facts.session_field)):
                credential = await self._logged_in(credential, refused)
                secrets |= _secrets_of(facts, credential.data)
            added = await self._added(facts, credential, request)
        except NodeError as error:  # a type's code and a log-in's server may quote the credential
            Redactor(secrets).error(error)
            raise
        added.secrets = (*secrets, *_carriers(added, secrets))
        if facts.session_field:
            added.token, added.expired_on = credential.data.get(facts.session_field), _REFUSALS
        return added

    async def _with_oauth2(
        self, facts: Facts, credential: Credential, refused: Authentication | None
    ) -> Authentication:
        services, style = self._services, facts.oauth2
        token = await oauth2.token_data(
            services.http,
            services.credentials,
            credential,
            refused.token if refused else None,
            secret_in_body=style.secret_in_body,
        )
        used = token
        if facts.logs_in:  # it makes another token out of the vendor's
            given = await credential_types.log_in(services, _with_fields(credential, {TOKEN_DATA: token}))
            used = given[TOKEN_DATA] if isinstance(given.get(TOKEN_DATA), dict) else token
        added = with_oauth2(credential, used, str(self._origin), style)
        return replace(added, token=token.get("access_token") or added.token)

    async def _logged_in(self, credential: Credential, refused: Authentication | None) -> Credential:
        fields = await credential_types.session(self._services, self._given, refused.token if refused else None)
        return _with_fields(credential, fields)

    async def _added(self, facts: Facts, credential: Credential, request: Request) -> Authentication:
        origin = str(self._origin)
        if not facts.signs:
            return Authentication(origin)
        options = {"method": request.method, "uri": request.url, "headers": request.headers, "qs": request.query}
        body = _shown_body(request) if facts.signs_by_code else {}
        changes = await credential_types.authenticate(self._services, credential, options | body)
        if changes.url and not same_origin(origin, str(parse_url(changes.url))):
            raise NodeError(f"The credential type {credential.type!r} would send the request to another server")
        added = Authentication(origin, changes.headers, changes.query, changes.fields)
        if changes.is_digest:
            added.digest = to_text(changes.user), to_text(changes.password)
        elif changes.user is not None:
            others = {name: value for name, value in changes.headers.items() if name.lower() != "authorization"}
            added.headers = others | {"Authorization": basic(changes.user, changes.password)}
        if changes.url or changes.dropped_query or changes.text is not None:
            added.rewritten = _rewritten(request, changes)
        return added


async def try_credential(services: NodeServices, credential: Credential) -> str | None:
    """Says what worked, or None if the type offers nothing to try. Raises `NodeError`."""
    facts = await credential_types.facts_of(services, credential)
    if facts.test:
        return await _run_test(services, credential, facts.test)
    if "oAuth2Api" in facts.lineage:
        complete = await credential_types.resolved(services, credential)
        return await oauth2.try_renewal(services.http, services.credentials, complete, facts.oauth2.secret_in_body)
    if facts.session_field:
        held = await services.credentials.current(credential)
        await credential_types.session(services, credential, held.get(facts.session_field))
        return "the vendor accepted its log-in"
    return None


async def _run_test(services: NodeServices, credential: Credential, test: credential_types.Test) -> str:
    request = request_of("helpers.httpRequest", test.request)
    request.timeout_ms = min(request.timeout_ms, _TEST_TIMEOUT_MS)
    request.packages = (credential_types.places_of(credential.type)[credential.type].package,)
    if request.method == "GET":
        request.body = UNDEFINED
    facts = await credential_types.facts_of(services, credential)
    try:
        signer = PackageSigner(services, credential, request.url, is_own_test=True)
        response = await SignedSender(services.http, signer).send(request)
        body = response.json()
        for rule in test.rules:
            found = response.status if rule.type == "responseCode" else get_path(body, rule.properties.key)
            if found == rule.properties.value and response.succeeded != (rule.type == "responseCode"):
                raise NodeError(f"The credential {credential.name!r} failed its test: {rule.properties.message}")
    except NodeError as error:  # some tests have the secret in their URL
        Redactor(_secrets_of(facts, credential.data)).error(error)
        raise
    if not response.succeeded:
        raise NodeError(f"The credential {credential.name!r} failed its test, with status {response.status}")
    return "it passed its type's test"


def _with_fields(credential: Credential, fields: dict[str, Any]) -> Credential:
    return msgspec.structs.replace(credential, data=credential.data | fields)


def _shown_body(request: Request) -> dict[str, Any]:
    body = request.body
    if isinstance(body, bytes):
        return {"bodyBytes": b64encode(body).decode()} if len(body) <= _LARGEST_SIGNED_FILE else {}
    if body is UNDEFINED or request.body_kind == "multipart":
        return {}
    return {"form" if request.body_kind == "form" else "body": body}


def _rewritten(request: Request, changes: credential_types.Changes) -> Request:
    """A type that signs the whole request, as AWS's does, writes out the URL and the body that it signed."""
    query = {name: value for name, value in request.query.items() if name not in changes.dropped_query}
    rewritten = replace(request, url=changes.url or request.url, query=query, headers=dict(request.headers))
    if changes.text is not None:
        rewritten.body = changes.text
        if request.body_kind == "json" and not isinstance(request.body, str | bytes):
            rewritten.suggest_header("content-type", "application/json")
    return rewritten


def _secrets_of(facts: Facts, data: dict[str, Any]) -> set[str]:
    marked = [data.get(each.name) for each in facts.fields if each.is_secret or each.name == facts.session_field]
    return {*texts_in(marked), *credential_types.secrets_in(data)} - {""}


def _carriers(added: Authentication, secrets: set[str]) -> Iterator[str]:
    """What the type made of the secrets. Its other additions, such as the API's version, may be data too."""
    for name, value in (*added.headers.items(), *added.query.items(), *added.body.items()):
        for text in () if is_public_header(name) else texts_in(value):
            is_named_so = any(credential_types.secrets_in({name: text}))
            if is_named_so or any(secret in text for secret in secrets if len(secret) >= SHORTEST_SECRET):
                yield text
