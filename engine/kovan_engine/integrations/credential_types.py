"""What only a credential's type knows: its default values, how it signs a request, logs in, and is tested.

A type is code of the package that describes it, so each question is a job for that package's process. Refresh tokens
never go there.
"""

from typing import Any

import msgspec
from msgspec.structs import replace

from kovan_common import json_text
from kovan_engine.errors import NodeError
from kovan_engine.integrations import jobs
from kovan_engine.integrations.requests import Requests
from kovan_engine.model import packages
from kovan_engine.model.credentials import TOKEN_DATA, Credential
from kovan_engine.model.packages import PackageUnreadable, Place
from kovan_engine.node.services import NodeServices

_REFRESH_TOKENS = ("refresh_token", "refreshToken")
_MOST_REMEMBERED = 256


class Facts(msgspec.Struct, rename="camel"):
    """What a type says about one credential. See `js/credential-jobs.js`."""

    data: dict[str, Any]  # with defaults filled in
    lineage: list[str]  # the type and its ancestors, such as oAuth2Api
    fields: list[str]
    signs: bool  # whether `authenticate` adds anything
    session_field: str | None = None  # set if the credential has to log in first
    test: dict[str, Any] | None = None  # a `request`, in the options of `helpers.httpRequest`, and n8n's `rules`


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

    async def log_in(stored: dict[str, Any]) -> dict[str, Any]:
        given = await _ask(services, "logIn", replace(credential, data=facts.data | stored), near)
        return given if isinstance(given, dict) else {}

    return await services.credentials.renewed(credential, held, log_in)


async def authenticate(services: NodeServices, credential: Credential, options: dict[str, Any]) -> dict[str, Any]:
    """The options of `helpers.httpRequest`, as the type signs them. `credential` is `resolved`, with any session."""
    signed = await _ask(services, "authenticate", credential, None, options=options)
    if not isinstance(signed, dict):
        raise NodeError(f"The credential type {credential.type!r} gave no request to send")
    return signed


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
