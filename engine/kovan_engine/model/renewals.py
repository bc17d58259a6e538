"""Where the fields that a credential gains while it is used are kept: refreshed tokens and session tokens."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from kovan_engine.errors import NodeError

Fields = dict[str, Any]
Renew = Callable[[Fields], Awaitable[Fields]]


class Revision(NamedTuple):
    """A credential as the operator gave it."""

    digest: str
    is_irreplaceable: bool  # its tokens come from a user's consent. Others can be fetched again if they are lost


class CredentialsUnavailable(NodeError):
    """The store of credentials, or its key, cannot be used."""

    @property
    def explanation(self) -> str:
        return f"{self.message} {self.description or ''}".rstrip()


class Renewals:
    """One tenant's renewed fields, by their credential's revision. Here in memory; a host with a store overrides it."""

    def __init__(self) -> None:
        self._fields: dict[str, Fields] = {}

    async def read(self, revision: Revision) -> Fields:
        return self._fields.get(revision.digest, {})

    async def renew(self, revision: Revision, refused: Fields, renew: Renew) -> Fields:
        """Add what `renew` gives to the stored fields, unless those have changed from `refused`. Returns them all."""
        if not is_outdated(refused, stored := await self.read(revision)):
            stored = self._fields[revision.digest] = stored | await renew(stored)
        return stored


def is_outdated(refused: Fields, stored: Fields) -> bool:
    """Whether someone else has renewed the credential since the caller read `refused`."""
    return bool(stored) and stored != refused
