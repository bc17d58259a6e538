"""What only a credential's type knows: its default values, how it signs a request, logs in, and is tested.

A type is code of the package that describes it, so each question is a job for that package's process. Refresh tokens
never go there.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from kovan_common import json_text
from kovan_engine.errors import NodeError
from kovan_engine.http.oauth2 import TokenStyle
from kovan_engine.http.redaction import texts_in
from kovan_engine.integrations import jobs
from kovan_engine.integrations.requests import Requests
from kovan_engine.model import packages
from kovan_engine.model.credentials import TOKEN_DATA, Credential, Field
from kovan_engine.model.packages import PackageUnreadable, Place
from kovan_engine.node.services import NodeServices

_REFRESH_TOKENS = ("refresh_token", "refreshToken")
_MOST_REMEMBERED = 256
_SECRET_FIELD = re.compile(r"key|token|secret|pass|auth|json|value|connection", re.IGNORECASE)
_PLAIN_FIELD = re.compile(r"(?:url|type|method|authentication|scope|id)$", re.IGNORECASE)


class _Condition(msgspec.Struct):
    value: Any = None
    key: str = ""
    message: str = ""


class _Rule(msgspec.Struct):
    """The test fails with a message if the status (`responseCode`), or a key of a successful body, has a value."""

    type: str
    properties: _Condition


class Test(msgspec.Struct):
    request: dict[str, Any]  # in the options of `helpers.httpRequest`
    rules: list[_Rule] = []


class Facts(msgspec.Struct, rename="camel"):
    """What a type says about one credential. See `js/credential-jobs.js`."""

    data: dict[str, Any]  # with defaults filled in
    lineage: list[str]  # the type and its ancestors, such as oAuth2Api
    fields: list[Field]
    signs: bool  # whether `authenticate` adds anything
    session_field: str | None = None  # set if the credential has to log in first
    signs_by_code: bool = False  # and may then read the request's body
    logs_in: bool = False
    oauth2: TokenStyle = msgspec.field(default_factory=TokenStyle)
    test: Test | None = None


class Changes(msgspec.Struct, rename="camel"):
    """What a type's `authenticate` does to a request."""

    headers: dict[str, Any]
    query: dict[str, Any]
    dropped_query: list[str]
    url: str | None = None
    fields: dict[str, Any] = {}  # for the body
    text: str | None = None  # in place of the body
    user: Any = None
    password: Any = None
    is_digest: bool = False


_known: dict[bytes, Facts] = {}


def places_of(kind: str, near: str | None = None) -> dict[str, Place]:
    """See `Packages.credential_places`. Raises `NodeError`."""
    try:
        if installed := packages.installed():
            return installed.credential_places(kind, near)
    except PackageUnreadable as problem:
        raise NodeError(str(problem)) from None
    raise NodeError(f"The credential type {kind!r} needs an integration package, and this engine was given none.")


def for_sandbox(fields: dict[str, Any]) -> dict[str, Any]:
    """A credential's data or renewed fields, without the refresh token."""
    if isinstance(token := fields.get(TOKEN_DATA), str):
        token = json_text.decode(token.encode()) if token.startswith("{") else {}
    return fields | {TOKEN_DATA: _without_refresh_tokens(token)} if isinstance(token, dict) else fields


def secrets_in(fields: dict[str, Any]) -> Iterator[str]:
    """The values of those of a credential's fields, and of its token's, whose names suggest a secret."""
    token = fields.get(TOKEN_DATA)
    for name, value in (fields | token if isinstance(token, dict) else fields).items():
        if name != TOKEN_DATA and _SECRET_FIELD.search(name) and not _PLAIN_FIELD.search(name):
            yield from texts_in(value)


def passwords_in(credential: Credential, places: dict[str, Place]) -> Iterator[str]:
    """The values of the fields that its type, whose `places_of` these are, marks as secret."""
    installed = packages.installed()
    for kind, place in places.items():
        if entry := installed and installed.credential_type(kind, place.package):
            yield from texts_in([credential.data.get(name) for name in entry.passwords])


async def facts_of(services: NodeServices, credential: Credential, near: str | None = None) -> Facts:
    key = json_text.encode([credential.type, credential.data, near])
    if key not in _known:
        answer = await _ask(services, "resolveCredential", credential, near)
        if len(_known) >= _MOST_REMEMBERED:
            _known.clear()
        try:
            _known[key] = msgspec.convert(answer, Facts)
        except msgspec.ValidationError as error:
            raise NodeError(f"The credential type {credential.type!r} is malformed: {error}") from None
    return _known[key]


async def resolved(services: NodeServices, credential: Credential, near: str | None = None) -> Credential:
    """The credential with its type's defaults, such as the address of the token server."""
    data = (await facts_of(services, credential, near)).data
    own_token = {TOKEN_DATA: credential.data[TOKEN_DATA]} if TOKEN_DATA in credential.data else {}
    return replace(credential, data=data | own_token)


async def session(
    services: NodeServices, credential: Credential, refused: str | None = None, near: str | None = None
) -> dict[str, Any]:
    """The fields that a log-in gave, for a type with a `session_field`. `refused` is a token that no longer works."""
    facts, held = await facts_of(services, credential, near), await services.credentials.current(credential)
    if held.get(facts.session_field or "") not in (None, "", refused):
        return held
    return await services.credentials.renewed(
        credential, held, lambda stored: log_in(services, replace(credential, data=facts.data | stored), near)
    )


async def log_in(services: NodeServices, credential: Credential, near: str | None = None) -> dict[str, Any]:
    """The fields that the type's `preAuthentication` gives. `credential` is `resolved`."""
    given = await _ask(services, "logIn", credential, near)
    return given if isinstance(given, dict) else {}


async def authenticate(services: NodeServices, credential: Credential, options: dict[str, Any]) -> Changes:
    """`options` are those of `helpers.request`. `credential` is `resolved`, with any session."""
    try:
        return msgspec.convert(await _ask(services, "authenticate", credential, None, options=options), Changes)
    except msgspec.ValidationError as error:
        raise NodeError(f"The credential type {credential.type!r} gave a malformed request: {error}") from None


async def _ask(services: NodeServices, operation: str, credential: Credential, near: str | None, **more: Any) -> Any:
    places = places_of(credential.type, near)
    package = places[credential.type].package
    job = {"type": credential.type, "places": places, "data": for_sandbox(credential.data), **more}
    calls = {"http.request": Requests(services.http.for_packages({package})).send} if operation == "logIn" else None
    return await jobs.perform(services, [package], operation, job, calls=calls)


def _without_refresh_tokens(token: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_refresh_tokens(value) if isinstance(value, dict) else value
        for name, value in token.items()
        if name not in _REFRESH_TOKENS
    }
