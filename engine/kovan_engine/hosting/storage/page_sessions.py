"""Which sessions of the pages are open. Servers that share the store agree on it, so a sign-out holds on all."""

from kovan_engine.hosting.storage.database import Database, Session, statement
from kovan_engine.hosting.storage.records import now_ms

# The rows count toward no quota, so a script that signs in for each request must not pile them up.
MOST_FOR_A_TENANT = 1000


class PageSessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def open(self, session_id: str, tenant: str | None, expires_at: int) -> None:
        """It also drops the sessions that have expired, and the tenant's oldest beyond the limit."""
        values = {"id": session_id, "tenant": tenant or "", "expires_at": expires_at}

        async def work(session: Session) -> None:
            await session("drop_old_page_sessions", values | {"now": now_ms(), "kept": MOST_FOR_A_TENANT - 1})
            await session("open_page_session", values)

        await self._database.write(work)

    async def is_open(self, session_id: str) -> bool:
        return bool(await self._database.read("page_session", {"id": session_id, "now": now_ms()}))

    async def end(self, session_id: str) -> None:
        await self._database.write(statement("end_page_session", {"id": session_id}), flush=True)
