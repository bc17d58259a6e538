"""The credentials in the store, encrypted. Only a process that holds the store has a vault; a tenant's never does."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import anyio
from msgspec.structs import replace

from kovan_common import json_text
from kovan_engine.hosting.storage.database import (
    Database,
    Row,
    Session,
    Transaction,
    Values,
    retrying,
    statement,
)
from kovan_engine.hosting.storage.encryption import Key, KeySource
from kovan_engine.model.credentials import Credential, Stored, revision_of
from kovan_engine.model.renewals import CredentialsUnavailable

T = TypeVar("T")

PATIENCE_S = 60  # with a store that is unavailable


class Vault:
    """Every method raises `CredentialsUnavailable` if the key is wrong or the store stays unavailable."""

    def __init__(self, database: Database, keys: KeySource) -> None:
        self._database = database
        self._keys = keys

    async def key(self) -> Key | None:
        """None if nothing has been encrypted yet."""
        rows = await self.read("key_fingerprint", {})
        return self._keys.matching(rows[0][0]) if rows else None

    async def key_to_write(self) -> Key:
        while not (key := await self.key()):
            await self.write(statement("put_key_fingerprint", {"fingerprint": self._keys.first().fingerprint}))
        return key

    async def changes(self) -> int:
        """A number that grows with each change of any tenant's credentials."""
        return int((await self.read("credential_changes", {}))[0][0])

    async def credentials(self, tenant: str) -> Stored:
        """One that cannot be decrypted is left out, and the reason given: the others, and files, still work."""
        found, unreadable = [], []
        rows = await self.read("credentials_of_tenant", {"tenant": tenant})
        fingerprints = await self.read("key_fingerprint", {}) if rows else []
        key = problem = None
        for identifier, kind, name, encrypted in rows:
            credential = Credential(kind, {}, name, identifier)
            try:
                key = key or self._keys.matching(fingerprints[0][0] if fingerprints else "")
                data = json_text.decode(key.decrypt(encrypted, _place(tenant, credential)))
            except CredentialsUnavailable as error:
                problem = error.explanation
                unreadable.append(credential)
            else:
                credential = replace(credential, data=data)
                found.append(replace(credential, revision=revision_of(credential)))
        return Stored(found, unreadable, problem)

    async def put(self, tenant: str, credentials: Iterable[Credential]) -> None:
        """All or none. Each takes the place of the one with its id."""
        key = await self.key_to_write()
        rows = [
            {"tenant": tenant, "id": str(each.id), "type": each.type, "name": each.name}
            | {"encrypted": key.encrypt(json_text.encode(each.data), _place(tenant, each))}
            for each in credentials
        ]
        await self._change(("put_credential", rows))

    async def remove(self, tenant: str, credential: Credential) -> None:
        await self._change(("delete_credential", [{"tenant": tenant, "id": str(credential.id)}]))

    async def forget_renewals(self, tenant: str, revisions: Iterable[str]) -> None:
        if (revisions := list(revisions)) and (key := await self.key()):
            rows = ({"tenant": tenant, "revision": key.blind(each)} for each in revisions)
            await self.write(statement("delete_renewal", *rows))

    async def reset(self) -> None:
        """Delete all that was encrypted, of every tenant, so that the store accepts a new key."""
        await self._change(
            ("delete_all_credentials", [{}]), ("delete_all_renewals", [{}]), ("delete_key_fingerprint", [{}])
        )

    async def read(self, query: str, values: Values) -> list[Row]:
        return await _patiently(lambda: self._database.read(query, values))

    async def write(self, work: Transaction[T], *, flush: bool = True) -> T:
        """The work must be harmless to repeat."""
        return await _patiently(lambda: self._database.write(work, flush=flush))

    async def _change(self, *statements: tuple[str, list[dict[str, Any]]]) -> None:
        async def work(session: Session) -> None:
            await session("count_credential_change", {})
            for query, rows in statements:
                await session(query, *rows)

        await self.write(work)


def _place(tenant: str, credential: Credential) -> str:
    return f"{credential.type} credential {credential.id} of the tenant {tenant}"


async def _patiently(action: Callable[[], Awaitable[T]]) -> T:
    with anyio.move_on_after(PATIENCE_S):
        return await retrying(action)
    raise CredentialsUnavailable(f"The store of credentials has been unavailable for {PATIENCE_S} s.")
