"""Credentials, kept apart by tenant. They are read where they are used, and never enter a record or a log.

A document is what `n8n export:credentials --decrypted` writes: `{id, name, type, data}`, or a list of those.

kovan never changes a document. Tokens that it fetches later are *renewed fields*, kept apart under the credential's
*revision*, a digest of what it was given. So a credential that the operator replaces starts afresh.
"""

import asyncio
import hashlib
import json
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
import msgspec
from msgspec.structs import replace

from kovan_common import json_text, log
from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.errors import NodeError
from kovan_engine.model.renewals import Fields, Renew, Renewals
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

    def __repr__(self) -> str:
        return f"Credential(type={self.type!r}, name={self.name!r})"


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
    """One tenant's credentials: the `*.json` files of its folder, and its variable. Changed files are noticed."""

    def __init__(self, folder: Path | None, environment: Mapping[str, str], tenant: str = DEFAULT_TENANT) -> None:
        own = tenant != DEFAULT_TENANT
        self._folder = folder / tenant if folder and own else folder
        self._variable = variable_of(tenant)
        self._from_variable = environment.get(self._variable)
        self._documents: dict[str, bytes] = {}
        self._known: list[Credential] = []
        self._stale_at = 0.0
        self._renewed: dict[str, _Renewal] = {}
        self.renewals = Renewals()

    def for_node(self, node: str, references: Mapping[str, Any], kind: str) -> Credential:
        """The credential of type `kind` that a node's `credentials` name: by id, or else by name."""
        reference = references.get(kind)
        if not reference:
            raise CredentialMissing(f"Node {node!r} needs a credential of type {kind}, and names none.")
        # Old exports give the name alone.
        wanted = reference if isinstance(reference, dict) else {"name": reference}
        candidates = [each for each in self._all() if each.type == kind]
        found = [each for each in candidates if each.id is not None and str(each.id) == str(wanted.get("id"))]
        found = found or [each for each in candidates if each.name == wanted.get("name")]
        if len(found) != 1:
            place = f"a file in {self._folder} or " if self._folder else ""
            raise CredentialMissing(
                f"Node {node!r} uses the {kind} credential {wanted.get('name')!r}, and "
                f"{'several have' if found else 'none has'} that id or name. "
                f"Give it once, in {place}the variable {self._variable}."
            )
        return found[0]

    async def current(self, credential: Credential) -> Fields:
        """The fields that earlier renewals stored for the credential."""
        revision, renewal = self._renewal_of(credential)
        if time.monotonic() >= renewal.stale_at:
            async with renewal.lock:
                if time.monotonic() >= renewal.stale_at:
                    renewal.remember(await self.renewals.read(revision))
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
                    renewal.remember(await self.renewals.renew(revision, refused or {}, to_the_end))
                except NodeError as error:
                    renewal.attempts, renewal.failure = attempts + 1, error
                    raise
                renewal.attempts, renewal.failure = attempts + 1, None
            elif failure := renewal.failure:  # each gets an error of its own, since the engine adds the item to it
                raise NodeError(failure.message, failure.description, **failure.details)
            return renewal.fields

    def _renewal_of(self, credential: Credential) -> tuple[str, _Renewal]:
        revision = credential.revision or revision_of(credential)
        return revision, self._renewed.get(revision) or self._renewed.setdefault(revision, _Renewal())

    def _all(self) -> list[Credential]:
        if time.monotonic() >= self._stale_at:
            self._stale_at = time.monotonic() + REREAD_AFTER_S
            if (documents := dict(self._read())) != self._documents:
                self._documents = documents
                self._known = [each for origin, text in documents.items() for each in _parse(origin, text)]
        return self._known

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


def variable_of(tenant: str) -> str:
    return VARIABLE if tenant == DEFAULT_TENANT else f"{VARIABLE}_{re.sub(r'[^A-Z0-9]', '_', tenant.upper())}"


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
