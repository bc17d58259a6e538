"""One tenant's credentials as the operator sees and changes them."""

import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from kovan.credentials.visitor import StoreVisitor
from kovan.errors import UsageError
from kovan_engine.model.credentials import TOKEN_DATA, Credential, Credentials, Stored, revision_of
from kovan_engine.model.renewals import CredentialsUnavailable, Fields

STORE = "store"


class Keyring:
    def __init__(self, credentials: Credentials, store: StoreVisitor, tenant: str) -> None:
        self.credentials = credentials
        self._store = credentials.renewals = store
        self._tenant = tenant

    async def load(self) -> None:
        self.credentials.stored = await self._store.stored()

    def listed(self) -> Iterator[tuple[str, Credential]]:
        """Each with its source: the store, a file or a variable."""
        for source, given in self.credentials.given().items():
            yield from ((source, each) for each in given)
        yield from ((STORE, each) for each in self._stored())

    def source_of(self, credential: Credential) -> str:
        return next(source for source, each in self.listed() if each is credential)

    def named(self, name: str) -> Credential:
        """The one that a node with this id or name would get."""
        credential = _only(self.credentials.find(None, name, name), name)
        if credential in self.credentials.stored.unreadable:
            raise UsageError(str(self.credentials.stored.problem))
        return credential

    def earlier(self, credential: Credential) -> Credential | None:
        """The stored one that it would replace: that with its id or, if it has none, with its type and name."""
        if credential.id is not None:
            return next((each for each in self._stored() if each.id == credential.id), None)
        found = [each for each in self._stored() if (each.type, each.name) == (credential.type, credential.name)]
        return _only(found, credential.name) if found else None

    async def put(self, credentials: Sequence[Credential]) -> list[Credential]:
        """All or none. Returns them with their ids."""
        keys = Counter((each.type, each.name) if each.id is None else each.id for each in credentials)
        if twice := next((key for key, count in keys.items() if count > 1), None):
            raise UsageError(f"Two credentials are both {twice!r}. Give each an id of its own.")
        if any("\0" in (text := f"{each.id}{each.type}{each.name}") or not _is_utf8(text) for each in credentials):
            raise UsageError("A credential's id, type or name holds a character that cannot be stored. Rename it.")
        identified = [each if each.id is not None else replace(each, id=self._id_for(each)) for each in credentials]
        identified = [await self._with_earlier_grant(each) for each in identified]
        async with self._store.vault() as vault:
            await vault.put(self._tenant, identified)
        await self._reload_and_tidy()
        return identified

    async def remove(self, name: str) -> Credential:
        found = [each for each in self._stored() if each.id == name]
        found = found or [each for each in self._stored() if each.name == name]
        if not found and (given := self.credentials.find(None, name, name)):
            raise UsageError(
                f"{name!r} is not in the store. It comes from {self.source_of(given[0])}: delete it there."
            )
        credential = _only(found, name)
        async with self._store.vault() as vault:
            await vault.remove(self._tenant, credential)
        await self._reload_and_tidy()
        return credential

    async def prepare_to_store(self) -> None:
        """Raises if there is no store or key that could take a secret."""
        async with self._store.vault() as vault:
            await vault.key_to_write()

    async def keep_token(self, credential: Credential, token: dict[str, Any]) -> None:
        """It is kept as a renewal, apart from what the operator gave, so that giving that again does not undo it."""

        async def granted(_: Fields) -> Fields:
            return {TOKEN_DATA: token}

        credential = replace(credential, data=credential.data | {TOKEN_DATA: token})
        held = await self.credentials.current(credential)
        while held.get(TOKEN_DATA) != token:  # a server may refresh the old token meanwhile
            held = await self.credentials.renewed(credential, held, granted)

    async def reset(self) -> None:
        if self._store.has_store():
            async with self._store.vault() as vault:
                await vault.reset()

    def _stored(self) -> list[Credential]:
        return [*self.credentials.stored.credentials, *self.credentials.stored.unreadable]

    async def _with_earlier_grant(self, credential: Credential) -> Credential:
        """A replacement for the same client that brings no token, as when a secret is rotated, stays connected."""
        earlier = self.earlier(credential)
        if (
            earlier not in self.credentials.stored.credentials
            or not (earlier and credential.is_granted_by_user)
            or credential.data.get(TOKEN_DATA)
            or (earlier.type, earlier.data.get("clientId")) != (credential.type, credential.data.get("clientId"))
            or earlier.revision == revision_of(credential)
        ):
            return credential
        token = (earlier.data | await self.credentials.current(earlier)).get(TOKEN_DATA)
        return replace(credential, data=credential.data | {TOKEN_DATA: token}) if token else credential

    def _id_for(self, credential: Credential) -> str:
        return str(earlier.id) if (earlier := self.earlier(credential)) else secrets.token_hex(8)

    async def _reload_and_tidy(self) -> None:
        """Delete the tokens of the credentials that are gone."""
        before: Stored = self.credentials.stored
        await self.load()
        gone = {each.revision for each in before.credentials} - {each.revision for _, each in self.listed()}
        if gone:
            async with self._store.vault() as vault:
                await vault.forget_renewals(self._tenant, gone)

    async def state_of(self, credential: Credential) -> str:
        if credential in self.credentials.stored.unreadable:
            return "unreadable"
        if not credential.is_granted_by_user:
            return ""
        try:
            fields = credential.data | await self.credentials.current(credential)
        except CredentialsUnavailable:
            return "unreadable"
        return "connected" if fields.get(TOKEN_DATA) else "not connected"


def _only(found: Sequence[Credential], name: str) -> Credential:
    if not found:
        raise UsageError(f"No credential has the id or name {name!r}. `kovan credentials list` shows them.")
    if len(found) > 1:
        choices = ", ".join(f"{each.id!r} ({each.type})" for each in found)
        raise UsageError(f"Several credentials are called {name!r}. Name one by its id: {choices}.")
    return found[0]


def _is_utf8(text: str) -> bool:
    return text.encode(errors="replace").decode() == text
