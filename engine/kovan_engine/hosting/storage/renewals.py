"""Renewed tokens in the store, and the lease that lets one process of all renew a credential while the others wait.

The holder extends its lease while it waits for the token server, so one that dies holds the others up for `LEASE_S` at
most. The lease is taken before the server is asked: a token is never spent unless the key and the store are at hand.
"""

import secrets
from contextlib import suppress

import anyio

from kovan_common import json_text
from kovan_common.background import background_tasks
from kovan_engine.hosting.storage.database import Values, statement
from kovan_engine.hosting.storage.encryption import Key
from kovan_engine.hosting.storage.records import now_ms
from kovan_engine.hosting.storage.vault import Vault
from kovan_engine.model.renewals import CredentialsUnavailable, Fields, Renew, Renewals, Revision, is_outdated

LEASE_S = 10.0
_FIRST_POLL_S, _LONGEST_POLL_S = 0.02, 0.25
_RELEASE_S = 1


class StoredRenewals(Renewals):
    def __init__(self, vault: Vault, tenant: str) -> None:
        self._vault = vault
        self._tenant = tenant

    async def read(self, revision: Revision) -> Fields:
        if not (key := await self._vault.key()):
            return {}
        rows = await self._vault.read("get_renewal", row := self._row(key, revision))
        return _decrypted(key, row, rows[0][0] if rows else None)

    async def renew(self, revision: Revision, refused: Fields, renew: Renew) -> Fields:
        key, pause_s = await self._vault.key_to_write(), _FIRST_POLL_S
        lease = self._row(key, revision) | {"holder": secrets.token_hex(16)}
        while not is_outdated(refused, stored := await self.read(revision)):
            # A cancellation in here would leave the lease held, or lose a token that the server has already replaced.
            with anyio.CancelScope(shield=True):
                if taken := await self._vault.write(statement("lease_renewal", lease | _term()), flush=False):
                    await self._renew_under(lease, key, *taken[0], refused=refused, renew=renew)
                    return await self.read(revision)
            await anyio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_POLL_S)
        return stored

    async def _renew_under(
        self, lease: Values, key: Key, version: int, encrypted: bytes | None, *, refused: Fields, renew: Renew
    ) -> None:
        try:
            if is_outdated(refused, stored := _decrypted(key, lease, encrypted)):
                return
            async with background_tasks() as tasks:
                tasks.start_soon(self._keep, lease)
                encrypted = key.encrypt(json_text.encode(stored | await renew(stored)), _place(lease))
                # The version decides, not the lease: a holder that stalled may still have the only valid token.
                await self._vault.write(statement("put_renewal", lease | {"version": version, "encrypted": encrypted}))
        finally:
            with anyio.move_on_after(_RELEASE_S):
                await self._vault.write(statement("release_renewal", lease), flush=False)

    async def _keep(self, lease: Values) -> None:
        while True:
            await anyio.sleep(LEASE_S / 5)
            with suppress(CredentialsUnavailable):
                await self._vault.write(statement("extend_renewal_lease", lease | _term()), flush=False)

    def _row(self, key: Key, revision: Revision) -> Values:
        return {"tenant": self._tenant, "revision": key.blind(revision.digest)}


def _term() -> Values:
    return {"now": (now := now_ms()), "lease_until": now + int(LEASE_S * 1000)}


def _place(row: Values) -> str:
    return f"token {row['revision']} of the tenant {row['tenant']}"


def _decrypted(key: Key, row: Values, encrypted: bytes | None) -> Fields:
    fields: Fields = json_text.decode(key.decrypt(encrypted, _place(row))) if encrypted else {}
    return fields
