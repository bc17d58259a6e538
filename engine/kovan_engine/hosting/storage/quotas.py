"""How much of the store each tenant may take, and how much it has taken.

Quotas and usage are both rows. A server writes the quotas when it starts, and triggers keep the usage in step with
the rows that it counts, so every process sees the same figures and a kill cannot make them drift.

Three marks on the quota of bytes keep a tenant going. Above `PRUNE_ABOVE`, retention deletes its oldest finished
executions. Above `REFUSE_ABOVE`, its new work is refused. The rest is room for what it has been promised already, and
only at the quota itself is an execution stopped, if it keeps adding.
"""

from collections.abc import Mapping
from typing import NamedTuple

from kovan_common.constants import MIB
from kovan_engine.hosting.storage.database import Database, Session

PRUNE_ABOVE = 0.75
REFUSE_ABOVE = 0.9
# An execution may add this much whatever its tenant's usage, so that ordinary ones that were accepted can finish.
ALWAYS_ALLOWED_BYTES = MIB
CHECK_EVERY_BYTES = MIB // 4
# Without `stored_mib`, tenants divide half of the disk. They seldom all fill their parts, so none gets under an eighth.
PART_OF_DISK = 0.5
MOST_PARTS = 8
SMALLEST_DEFAULT_BYTES = 16 * MIB
DEFAULT_BYTES_OF_UNKNOWN_DISK = 10 * 1024 * MIB


class Quota(NamedTuple):
    """As the operator gives it. Without `stored_bytes`, that is fitted to the disk."""

    backlog: int
    stored_bytes: int | None = None


class Usage(NamedTuple):
    """The backlog is the executions that are stored and have never started."""

    tenant: str
    most_bytes: int
    most_backlog: int
    stored_bytes: int
    backlog: int

    def why_full(self, mark: float = 1, adding: int = 0) -> str | None:
        if self.stored_bytes + adding <= mark * self.most_bytes:
            return None
        return (
            f"Tenant {self.tenant!r} has no room left in its quota of {self.most_bytes // MIB:,} MiB of stored "
            "executions, files, tables and memories (KOVAN_STORED_MIB, or `stored_mib` in kovan.toml)."
        )

    def why_backlogged(self, times: int = 1) -> str | None:
        if self.backlog < times * max(self.most_backlog, 1):
            return None
        return (
            f"{self.backlog} executions of tenant {self.tenant!r} wait for their turn, which is the limit "
            "(KOVAN_BACKLOG, or `backlog` in kovan.toml)."
        )


async def usage_of(session: Session, tenant: str) -> Usage:
    """A tenant that no server has named has no quota."""
    rows = await session("usage_of_tenant", {"tenant": tenant})
    return Usage(*rows[0]) if rows else Usage(tenant, 2**62, 2**62, 0, 0)


class Quotas:
    """Webhook calls are admitted by `latest`, so that they cost no query. A server calls `refresh` often."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.latest: dict[str, Usage] = {}
        self.refusal_for_all: str | None = None

    async def publish(self, quotas: Mapping[str, Quota], free_bytes: int | None) -> None:
        """Put the quotas in force for every process. `free_bytes` is the disk's room, if that is known."""

        async def work(session: Session) -> None:
            default = DEFAULT_BYTES_OF_UNKNOWN_DISK
            if free_bytes is not None:
                [(stored,)] = await session("all_stored_bytes", {})
                part = (free_bytes + stored) * PART_OF_DISK / min(len(quotas), MOST_PARTS)
                default = max(int(part), SMALLEST_DEFAULT_BYTES)
            for tenant, quota in sorted(quotas.items()):
                # An upgrade, a move or a new tenant must not cost a tenant what it has stored within its last quota.
                last = await usage_of(session, tenant)
                most_bytes = quota.stored_bytes or max(default, min(last.most_bytes, 2 * last.stored_bytes))
                await session("put_quota", {"tenant": tenant, "bytes": most_bytes, "backlog": quota.backlog})

        await self._database.write(work)
        await self.refresh()

    async def refresh(self) -> None:
        self.latest = {row[0]: Usage(*row) for row in await self._database.read("usage_of_all", {})}

    async def usage(self, tenant: str) -> Usage:
        return await usage_of(self._database.read, tenant)

    def refusal(self, tenant: str) -> str | None:
        """Why the store has no room for the tenant's next execution, if so."""
        usage = self.latest.get(tenant)
        return self.refusal_for_all or (usage.why_full(REFUSE_ABOVE) if usage else None)

    def most_backlog(self, tenant: str) -> int:
        return self.latest[tenant].most_backlog if tenant in self.latest else 2**62


class Meter:
    """Counts what a running execution writes, with the sub-workflows that it awaits, and says when it must stop."""

    def __init__(self, quotas: Quotas, tenant: str) -> None:
        self._quotas = quotas
        self._tenant = tenant
        self._until_check = ALWAYS_ALLOWED_BYTES
        self.refusal: str | None = None

    def count(self, written_bytes: int) -> bool:
        """Whether it is time for `look`."""
        self._until_check -= written_bytes
        return self._until_check < 0

    async def look(self) -> None:
        self.refusal = (await self._quotas.usage(self._tenant)).why_full()
        self._until_check = CHECK_EVERY_BYTES
