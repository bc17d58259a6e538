"""What is stored about workflows: their versions, which are live, static data, nodes' memory and schedule ticks."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from kovan_engine.hosting.storage.database import Database, Session, Values, statement
from kovan_engine.hosting.storage.records import WorkflowVersion, now_ms


class WorkflowStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def publish(self, live: Sequence[WorkflowVersion]) -> None:
        """Make these the live workflows, in place of all others."""

        async def work(session: Session) -> None:
            now = {"now": now_ms()}
            rows = [asdict(version) | now for version in live]
            await session("reserve_ids", {"count": 0})  # as a lock: several servers publish at once
            await session("touch_live_versions", now)
            await session("clear_live_workflows", {})
            await session("put_version", *rows)
            await session("put_live_workflow", *rows)

        await self._database.write(work)

    async def add_version(self, version: WorkflowVersion) -> None:
        """Keep a workflow that has no file, such as one written into an Execute Workflow node."""
        await self._database.write(statement("put_version", asdict(version) | {"now": now_ms()}))

    async def version(self, version: str) -> WorkflowVersion:
        [row] = await self._database.read("get_version", {"version": version})
        return WorkflowVersion(*row)

    async def name(self, version: str) -> str:
        return str(await self._value("version_name", {"version": version}))

    async def live_version(self, tenant: str, workflow_id: str) -> str | None:
        version: str | None = await self._value("live_version", {"tenant": tenant, "workflow_id": workflow_id})
        return version

    async def static_data(self, tenant: str, workflow_id: str) -> bytes:
        """As last stored, whoever holds its lock. Empty if none is stored."""
        return await self._value("get_static_data", {"tenant": tenant, "workflow_id": workflow_id}) or b""

    async def lock_static_data(self, tenant: str, workflow_id: str, execution_id: int) -> bytes | None:
        """Lock it for the execution and return it, or None if another holds the lock. Empty if none is stored."""
        values = {"tenant": tenant, "workflow_id": workflow_id, "id": execution_id}

        async def work(session: Session) -> bytes | None:
            await session("reserve_static_data", values | {"data": b""})
            if await session("static_data_holder", values):
                return None
            data: bytes = (await session("lock_static_data", values))[0][0]
            return data

        return await self._database.write(work)

    async def static_data_holder(self, tenant: str, workflow_id: str, other_than: int) -> tuple[int, str] | None:
        """The id and the status of the execution that holds the lock."""
        values = {"tenant": tenant, "workflow_id": workflow_id, "id": other_than}
        return next(iter(await self._database.read("static_data_holder", values)), None)

    async def memory(self, tenant: str, workflow_id: str, name: str) -> bytes | None:
        content: bytes | None = await self._value(
            "get_memory", {"tenant": tenant, "workflow_id": workflow_id, "name": name}
        )
        return content

    async def swap_memory(self, tenant: str, workflow_id: str, name: str, old: bytes | None, new: bytes) -> bool:
        """Store `new` if what is stored is still `old`, and say whether it was."""
        values = {"tenant": tenant, "workflow_id": workflow_id, "name": name, "old": old, "new": new}
        query = "start_memory" if old is None else "swap_memory"
        return bool(await self._database.write(statement(query, values)))

    async def last_tick(self, schedule: str) -> int | None:
        tick: int | None = await self._value("last_tick", {"schedule": schedule})
        return tick

    async def _value(self, query: str, values: Values) -> Any:
        rows = await self._database.read(query, values)
        return rows[0][0] if rows else None
