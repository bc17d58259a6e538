"""Deletes what is no longer wanted. An execution that has not finished is never deleted, nor anything it needs."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

from kovan_engine.hosting.storage.database import Database, Session, Values, statement
from kovan_engine.hosting.storage.executions import LARGEST_ID
from kovan_engine.hosting.storage.files import FileStorage

# Small, because a write on SQLite holds up the event loop.
BATCH = 50
# A file or a workflow version may be stored a little before the execution that refers to it.
UNREFERENCED_GRACE_MS = 3_600_000


@dataclass(frozen=True)
class Retention:
    """0 means no limit."""

    max_age_ms: int = 0
    max_count: int = 0


async def prune(database: Database, files: FileStorage, retention: Retention, now: int) -> int:
    """Return the number of executions deleted."""

    async def select(query: str, values: Values) -> list[Any]:
        return [row[0] for row in await database.scan(query, values)]

    before = now - retention.max_age_ms if retention.max_age_ms else 0
    [up_to_id] = (retention.max_count and await select("newest_id_beyond", {"count": retention.max_count})) or [0]
    # Ids grow with time, so the search can end at the first execution that is young enough.
    [young_id] = await select("oldest_id_since", {"before": before}) or [LARGEST_ID]
    wanted = {"before": before, "up_to_id": up_to_id, "after_id": 0, "last_id": max(up_to_id, young_id), "limit": BATCH}
    deleted = 0
    while ids := await select("prunable_executions", wanted):
        await database.write(partial(_delete_executions, [{"id": each} for each in ids]))
        wanted["after_id"], deleted = ids[-1], deleted + len(ids)
        await asyncio.sleep(0.002)

    before = now - UNREFERENCED_GRACE_MS
    versions = [{"version": each, "before": before} for each in await select("prunable_versions", {"before": before})]
    await database.write(statement("delete_version", *versions))
    await database.write(statement("delete_spent_retries", {}))
    families = await files.families(before)
    alive = set(await database.scan("living_family", *({"family": family} for _, family in families)))
    await files.remove([(tenant, family) for tenant, family in families if (family,) not in alive])
    return deleted


async def _delete_executions(executions: list[Values], session: Session) -> None:
    for query in ("delete_execution", "drop_node_runs", "drop_resume_calls", "forget_results_of_children"):
        await session(query, *executions)
