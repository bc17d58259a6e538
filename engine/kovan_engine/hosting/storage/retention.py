"""Deletes what is no longer wanted. An execution that has not finished is never deleted, nor anything it needs."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

from kovan_engine.hosting.storage.database import Database, Session, Values
from kovan_engine.hosting.storage.executions import LARGEST_ID
from kovan_engine.hosting.storage.files import FileShelf

# Small, because a write on SQLite holds up the event loop.
BATCH = 50
# A file or a workflow version may be stored a little before the execution that refers to it.
UNREFERENCED_GRACE_MS = 3_600_000


@dataclass(frozen=True)
class Retention:
    """0 means no limit."""

    max_age_ms: int = 0
    max_count: int = 0


async def prune(database: Database, files: FileShelf, retention: Retention, now: int) -> int:
    """Return the number of executions deleted."""

    async def select(query: str, values: Values) -> list[Any]:
        return [row[0] for row in await database.scan(lambda session: session.rows(query, values))]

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
    await database.write(lambda session: session.many("delete_version", versions))
    await files.remove(await database.scan(partial(_without_executions, await files.families(before))))
    return deleted


def _delete_executions(executions: list[dict[str, int]], session: Session) -> None:
    for query in ("delete_execution", "drop_node_runs", "drop_resume_calls"):
        session.many(query, executions)


def _without_executions(families: list[tuple[str, int]], session: Session) -> list[tuple[str, int]]:
    alive = {family for (family,) in session.many("living_family", ({"family": each[1]} for each in families))}
    return [each for each in families if each[1] not in alive]
