"""The store's credentials for a process that does not keep the store open: `kovan run`, and `kovan credentials`.

Loading the store's code takes a good part of a start, so nothing of it is imported unless there is a store to read.
"""

from __future__ import annotations

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from kovan.errors import UsageError
from kovan.settings.variables import Variables
from kovan_engine.hosting.storage.schema import DATABASE_FILE
from kovan_engine.model.credentials import REREAD_AFTER_S, Credentials, Stored
from kovan_engine.model.renewals import CredentialsUnavailable, Fields, Renew, Renewals, Revision

if TYPE_CHECKING:
    from kovan_engine.hosting.storage.vault import Vault


class StoreVisitor(Renewals):
    """Opens the store for each use, and creates it only for what could not be had again."""

    def __init__(self, variables: Variables, home: Path, tenant: str) -> None:
        self._variables = variables
        self._home = home
        self._tenant = tenant
        self._stale_at = 0.0

    async def load_into(self, credentials: Credentials) -> None:
        """A store that cannot be read fails only the nodes whose credentials are nowhere else."""
        if time.monotonic() < self._stale_at:
            return
        try:
            credentials.stored = await self.stored()
        except CredentialsUnavailable as error:
            credentials.stored = Stored(problem=error.explanation)
        self._stale_at = time.monotonic() + REREAD_AFTER_S

    async def stored(self) -> Stored:
        if not self.has_store():
            return Stored()
        async with self.vault() as vault:
            return await vault.credentials(self._tenant)

    async def read(self, revision: Revision) -> Fields:
        if not self.has_store():
            return {}
        async with self._renewals() as renewals:
            return await renewals.read(revision)

    async def renew(self, revision: Revision, refused: Fields, renew: Renew) -> Fields:
        if not revision.is_irreplaceable and not self.has_store():
            raise CredentialsUnavailable("There is no store.")
        async with self._renewals() as renewals:
            return await renewals.renew(revision, refused, renew)

    def has_store(self) -> bool:
        from kovan.settings.queue import postgres_address

        try:
            return bool(postgres_address(self._variables)) or (self._home / DATABASE_FILE).exists()
        except (UsageError, OSError) as error:
            raise CredentialsUnavailable(str(error)) from None

    @asynccontextmanager
    async def vault(self) -> AsyncIterator[Vault]:
        from kovan.settings.encryption import key_source
        from kovan.settings.queue import postgres_address
        from kovan.stores import open_store
        from kovan_engine.hosting.storage.vault import Vault

        try:
            keys = key_source(self._variables, self._home)
            async with open_store(self._home, postgres_address(self._variables)) as store:
                yield Vault(store.database, keys)
        except UsageError as error:
            raise CredentialsUnavailable(str(error)) from None

    @asynccontextmanager
    async def _renewals(self) -> AsyncIterator[Renewals]:
        from kovan_engine.hosting.storage.renewals import StoredRenewals

        async with self.vault() as vault:
            yield StoredRenewals(vault, self._tenant)
