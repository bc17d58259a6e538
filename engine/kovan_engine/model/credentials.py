"""Credentials, kept apart by tenant. They are read where they are used, and never enter a record or a log.

A document is what `n8n export:credentials --decrypted` writes: `{id, name, type, data}`, or a list of those.

kovan never changes a document. Tokens that it fetches later are *renewed fields*, kept apart under the credential's
*revision*, a digest of what it was given. So a credential that the operator replaces starts afresh.
"""

import asyncio
import hashlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import msgspec
from msgspec.structs import replace

from kovan_common import json_text, log
from kovan_common.constants import DEFAULT_TENANT, variable_suffix
from kovan_engine.errors import NodeError
from kovan_engine.model.renewals import CredentialsUnavailable, Fields, Renew, Renewals, Revision
from kovan_engine.model.values.text import to_text

VARIABLE = "KOVAN_CREDENTIALS"
TOKEN_DATA = "oauthTokenData"
REREAD_AFTER_S = 2.0
LONGEST_RENEWAL_S = 60


class CredentialMissing(NodeError):
    """A node names a credential that its tenant lacks. The text holds no secret."""


class Credential(msgspec.Struct, frozen=True):
    type: str
    data: dict[str, Any]
    name: str = ""
    id: str | int | None = None
    revision: str = ""  # set when it is read, so that a copy with defaults filled in is still the same credential

    @property
    def is_granted_by_user(self) -> bool:
        """Whether its tokens come from a user's consent to OAuth. Types of OAuth2 are named so by convention."""
        is_oauth = "oauth2" in self.type.lower() or "grantType" in self.data or TOKEN_DATA in self.data
        return is_oauth and self.data.get("grantType") != "clientCredentials"

    def __repr__(self) -> str:
        return f"Credential(type={self.type!r}, name={self.name!r})"


class Field(msgspec.Struct, frozen=True, rename="camel"):
    """One field of a type of credential."""

    name: str
    default: Any = ""
    choices: Sequence[Any] = ()
    is_secret: bool = False
    is_asked: bool = True  # false for one that the type fills, or that is not a plain value
    # It applies while each of these other fields has one of the values, and none of those has.
    shown_if: dict[str, list[Any]] = {}
    hidden_if: dict[str, list[Any]] = {}


class Stored(NamedTuple):
    """What a host has read from its store for one tenant."""

    credentials: Sequence[Credential] = ()
    unreadable: Sequence[Credential] = ()  # without their data
    problem: str | None = None


class NotConnected(NodeError):
    """An OAuth credential that no user has granted access yet. Its message is n8n's."""

    def __init__(self, credential: Credential, remedy: str = "Run `kovan credentials connect` for it.") -> None:
        super().__init__("OAuth credentials not connected", f"{credential.name!r} has no token. {remedy}")


@dataclass(slots=True)
class _Renewal:
    """What this process knows of one credential's renewed fields."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    fields: Fields = field(default_factory=dict)
    stale_at: float = 0
    attempts: int = 0
    failure: NodeError | None = None  # of the last attempt

    def remember(self, fields: Fields) -> None:
        self.fields, self.stale_at = fields, time.monotonic() + REREAD_AFTER_S


class Credentials:
    """One tenant's credentials: its variable, the `*.json` files of its folder, and then those that are stored.

    Changed files are noticed. A host with a store keeps `stored` current, and replaces `renewals`.
    """

    def __init__(self, folder: Path | None, environment: Mapping[str, str], tenant: str = DEFAULT_TENANT) -> None:
        own = tenant != DEFAULT_TENANT
        self._folder = folder / tenant if folder and own else folder
        self._variable = VARIABLE + variable_suffix(tenant)
        self._from_variable = environment.get(self._variable)
        self._documents: dict[str, bytes] = {}
        self._given: dict[str, list[Credential]] = {}
        self._stale_at = 0.0
        self._renewed: dict[str, _Renewal] = {}
        self._unstored = Renewals()  # for replaceable tokens, while the store cannot take them
        self.renewals = Renewals()
        self.stored = Stored()

    def for_node(self, node: str, references: Mapping[str, Any], kind: str) -> Credential:
        """The credential of type `kind` that a node's `credentials` name: by id, or else by name."""
        reference = references.get(kind)
        if not reference:
            raise CredentialMissing(f"Node {node!r} needs a credential of type {kind}, and names none.")
        # Old exports give the name alone.
        wanted = reference if isinstance(reference, dict) else {"name": reference}
        found = self.find(kind, wanted.get("id"), wanted.get("name"))
        if len(found) == 1 and found[0] not in self.stored.unreadable:
            return found[0]
        uses = f"Node {node!r} uses the {kind} credential {wanted.get('name')!r}"
        if self.stored.problem and len(found) <= 1 and (found or not self.stored.unreadable):
            raise CredentialMissing(f"{uses}, which cannot be read. {self.stored.problem}")
        place = f"a file in {self._folder} or " if self._folder else ""
        raise CredentialMissing(
            f"{uses}, and {'several have' if found else 'none has'} that id or name. "
            f"Give it once: with `kovan credentials`, or in {place}the variable {self._variable}."
        )

    def find(self, kind: str | None, identifier: object, name: object) -> list[Credential]:
        """Those with the id, or else those with the name. A file or the variable overrides the store."""
        given = [each for listed in self.given().values() for each in listed]
        places = [
            [each for each in place if kind in (None, each.type)]
            for place in (given, [*self.stored.credentials, *self.stored.unreadable])
        ]
        by_id = (
            [each for each in place if each.id is not None and str(each.id) == str(identifier)] for place in places
        )
        by_name = ([each for each in place if each.name == name] for place in places)
        return next(filter(None, chain(by_id, by_name)), [])

    def given(self) -> dict[str, list[Credential]]:
        """Those of the variable and the files, by their source."""
        if time.monotonic() >= self._stale_at:
            self._stale_at = time.monotonic() + REREAD_AFTER_S
            if (documents := dict(self._read())) != self._documents:
                self._documents = documents
                self._given = {origin: _parse(origin, text) for origin, text in documents.items()}
        return self._given

    async def current(self, credential: Credential) -> Fields:
        """The fields that earlier renewals stored for the credential."""
        revision, renewal = self._renewal_of(credential)
        if time.monotonic() >= renewal.stale_at:
            async with renewal.lock:
                if time.monotonic() >= renewal.stale_at:
                    renewal.remember(await self._read_renewed(revision))
        return renewal.fields

    async def renewed(self, credential: Credential, refused: Fields | None, renew: Renew) -> Fields:
        """The fields to use in place of `refused`, which `current` gave and which no longer work.

        `renew` gets the stored fields, and gives those to add. It is called once for all who wait, and not at all if
        the stored fields have changed meanwhile. What it gives is stored before anyone gets it.
        """
        revision, renewal = self._renewal_of(credential)
        attempts = renewal.attempts

        async def to_the_end(stored: Fields) -> Fields:
            # A server may accept a refresh token only once, so its answer must be stored even if the run is cancelled.
            with anyio.move_on_after(LONGEST_RENEWAL_S, shield=True):
                return await renew(stored)
            raise NodeError(f"The credential {credential.name!r} got no new token within {LONGEST_RENEWAL_S} s")

        async with renewal.lock:
            if renewal.attempts == attempts:
                try:
                    renewal.remember(await self._renew(revision, refused or {}, to_the_end))
                except NodeError as error:
                    renewal.attempts, renewal.failure = attempts + 1, error
                    raise
                renewal.attempts, renewal.failure = attempts + 1, None
            elif failure := renewal.failure:  # each gets an error of its own, since the engine adds the item to it
                raise NodeError(failure.message, failure.description, **failure.details)
            return renewal.fields

    async def _read_renewed(self, revision: Revision) -> Fields:
        try:
            return await self.renewals.read(revision) or await self._unstored.read(revision)
        except CredentialsUnavailable:
            if revision.is_irreplaceable:
                raise
            return await self._unstored.read(revision)

    async def _renew(self, revision: Revision, refused: Fields, renew: Renew) -> Fields:
        try:
            return await self.renewals.renew(revision, refused, renew)
        except CredentialsUnavailable:
            if revision.is_irreplaceable:
                raise
            return await self._unstored.renew(revision, refused, renew)

    def _renewal_of(self, credential: Credential) -> tuple[Revision, _Renewal]:
        digest = credential.revision or revision_of(credential)
        revision = Revision(digest, is_irreplaceable=credential.is_granted_by_user)
        return revision, self._renewed.get(digest) or self._renewed.setdefault(digest, _Renewal())

    def _read(self) -> Iterator[tuple[str, bytes]]:
        if self._from_variable:
            yield self._variable, self._from_variable.encode()
        for path in sorted(self._folder.glob("*.[jJ][sS][oO][nN]")) if self._folder else ():
            try:
                yield str(path), path.read_bytes()
            except OSError as error:
                log.error("credentials_ignored", message=error.strerror, source=str(path))


def revision_of(credential: Credential) -> str:
    # Two accounts at one vendor may differ in nothing but their ids, until they are connected.
    data = [credential.name if credential.id is None else str(credential.id), credential.data]
    # A refresh token may be spent at its first use. So while it stays, other edits keep the tokens that followed it.
    if isinstance(token := credential.data.get(TOKEN_DATA), dict) and token.get("refresh_token"):
        data = [to_text(credential.data.get("clientId")), token]
    return hashlib.sha256(json.dumps([credential.type, data], sort_keys=True, default=str).encode()).hexdigest()


def _parse(origin: str, text: bytes) -> list[Credential]:
    try:
        parsed = json_text.decode(text.decode(json.detect_encoding(text)).encode(), list[Credential] | Credential)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        # msgspec names a kind and a place. A codec's message would quote a piece of a secret.
        cause = "It is not UTF-8 or UTF-16 text" if isinstance(error, UnicodeError) else error
        message = f"{cause}. Give JSON like {{name, type, data}}, decrypted."
        log.error("credentials_ignored", message=message, source=str(origin))
        return []
    return [replace(each, revision=revision_of(each)) for each in (parsed if isinstance(parsed, list) else [parsed])]
