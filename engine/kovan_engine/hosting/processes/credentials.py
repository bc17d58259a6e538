"""Credentials between the supervisor and a tenant's process, which gets its own tenant's secrets and never the key."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import anyio

from kovan_common import log
from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.meter import CpuMeter, current_meter
from kovan_engine.hosting.processes.link import ProcessLink
from kovan_engine.hosting.storage.renewals import StoredRenewals
from kovan_engine.hosting.storage.vault import Vault
from kovan_engine.model.credentials import LONGEST_RENEWAL_S, Stored
from kovan_engine.model.renewals import Fields, Renew, Renewals, Revision

POLL_S = 1.0
_LONGEST_LOAD_S = 10
_PAUSED_S = 30  # how much longer than its own limit a process may take, since it may be paused


class CredentialKeeper:
    """In the supervisor: each tenant's stored credentials, kept current, and the store of their renewals."""

    def __init__(self, vault: Vault, tenants: Iterable[str]) -> None:
        self.stored = dict.fromkeys(tenants, Stored())
        self._vault = vault
        self._changes: int | None = None

    async def load(self, changed: Callable[[str, Stored], None]) -> None:
        """If the store fails, what was loaded stays in use."""
        try:
            with anyio.move_on_after(_LONGEST_LOAD_S):
                await self._load(changed)
        except Exception as error:
            log.internal_error(error)

    async def follow(self, changed: Callable[[str, Stored], None]) -> None:
        while True:
            await anyio.sleep(POLL_S)
            await self.load(changed)

    def renewals(self, tenant: str) -> Renewals:
        return StoredRenewals(self._vault, tenant)

    async def _load(self, changed: Callable[[str, Stored], None]) -> None:
        changes = await self._vault.changes()
        for tenant, old in self.stored.items():
            # A missing key may have been put back.
            if (changes != self._changes or old.problem) and (new := await self._vault.credentials(tenant)) != old:
                if new.problem:
                    log.error("credentials_unreadable", message=new.problem, tenant=tenant)
                self.stored[tenant] = new
                changed(tenant, new)
        self._changes = changes


async def renew_in_process(
    renewals: Renewals, link: ProcessLink, number: int, revision: Revision, refused: Fields
) -> Fields:
    """The supervisor holds the lease while the process asks the token server, so the process's death frees it."""

    async def renew(stored: Fields) -> Fields:
        fields: Fields | None = None
        with anyio.move_on_after(LONGEST_RENEWAL_S + _PAUSED_S):
            fields = await link.call("renew_fields", number, stored)
        if fields is None:
            raise NodeError("The credential's renewal did not finish")
        return fields

    return await renewals.renew(revision, refused, renew)


@dataclass(slots=True)
class _Asked:
    renew: Renew
    meter: CpuMeter
    failure: Exception | None = None


class RemoteRenewals(Renewals):
    """In a tenant's process. A renewal that has begun goes on, and is stored, even if its caller is cancelled."""

    def __init__(self, link: ProcessLink) -> None:
        self._link = link
        self._numbers = itertools.count()
        self._asked: dict[int, _Asked] = {}

    async def read(self, revision: Revision) -> Fields:
        fields: Fields = await self._link.call("renewed_fields", revision, cancellable=True)
        return fields

    async def renew(self, revision: Revision, refused: Fields, renew: Renew) -> Fields:
        asked = self._asked[number := next(self._numbers)] = _Asked(renew, current_meter.get(CpuMeter()))
        try:
            fields: Fields = await self._link.call("renew_credential", number, revision, refused)
        except NodeError as error:
            raise asked.failure or error from None
        finally:
            del self._asked[number]
        return fields

    async def answer(self, number: int, stored: Fields) -> Fields | None:
        """The supervisor has the lease. A failure stays here, since not every exception can cross the link."""
        if not (asked := self._asked.get(number)):
            return None
        token = current_meter.set(asked.meter)
        try:
            return await asked.renew(stored)
        except Exception as error:
            asked.failure = error
            return None
        finally:
            current_meter.reset(token)
