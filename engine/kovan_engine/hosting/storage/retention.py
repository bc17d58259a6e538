"""Deletes what is no longer wanted. An execution that has not finished is never deleted, nor anything it needs.

It goes in small transactions with pauses between them, because a write on SQLite holds up all others.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from kovan_common.constants import MIB
from kovan_engine.errors import UnknownFormat
from kovan_engine.hosting.storage.database import Session, Values, statement
from kovan_engine.hosting.storage.executions import LARGEST_ID
from kovan_engine.hosting.storage.quotas import PRUNE_ABOVE
from kovan_engine.hosting.storage.runs import without_data
from kovan_engine.hosting.storage.store import Store
from kovan_engine.model.run import Run

BATCH = 50
BYTES_IN_A_STEP = 2 * MIB
NODE_RUNS_IN_A_STEP = 500
PAUSE_S = 0.002
# Pruning by size goes this far below its mark, so that it does not start again with the next execution.
PRUNE_DOWN_TO = PRUNE_ABOVE - 0.05
OVERSIZED_PART_OF_QUOTA = 0.25
# A file or a workflow version may be stored a little before the execution that refers to it.
UNREFERENCED_GRACE_MS = 3_600_000


@dataclass(frozen=True)
class Retention:
    """0 means no limit."""

    max_age_ms: int = 0
    max_count: int = 0
    by_size: bool = False


class _Finished(NamedTuple):
    id: int
    tenant: str
    family: int
    stored_bytes: int  # with the files that it has stored as the first of its family
    node_run_bytes: int


async def prune(store: Store, retention: Retention, now: int) -> int:
    """By age and count. Returns the number of executions deleted."""
    database, files = store.database, store.files

    async def select(query: str, values: Values) -> list[Any]:
        return [row[0] for row in await database.scan(query, values)]

    before = now - retention.max_age_ms if retention.max_age_ms else 0
    [up_to_id] = (retention.max_count and await select("newest_id_beyond", {"count": retention.max_count})) or [0]
    # Ids grow with time, so the search can end at the first execution that is young enough.
    [young_id] = await select("oldest_id_since", {"before": before}) or [LARGEST_ID]
    wanted = {"before": before, "up_to_id": up_to_id, "after_id": 0, "last_id": max(up_to_id, young_id), "limit": BATCH}
    deleted = 0
    while ids := await select("prunable_executions", wanted):
        wanted["after_id"], deleted = ids[-1], deleted + await delete(store, ids)

    await store.ai_memories.delete_expired(now)
    before = now - UNREFERENCED_GRACE_MS
    versions = [{"version": each, "before": before} for each in await select("prunable_versions", {"before": before})]
    await database.write(statement("delete_version", *versions))
    await database.write(statement("delete_spent_retries", {}))
    await database.write(statement("delete_spent_stops", {}))
    await store.search_index.drop_spent_groups()
    await _remove_files_of_the_dead(store, await files.families(before))
    for tenant, writer in await database.scan("usage_rows_of_connections", {}):
        await database.write(partial(_fold_usage, {"tenant": tenant, "writer": writer}))
    return deleted


async def prune_by_size(store: Store, tenant: str) -> int:
    """Bring the tenant under its mark, as far as finished executions allow. Returns the number deleted.

    A runaway execution must not cost a tenant its history. So what is running does not count, and one that has ended
    with a large part of the quota loses its items before any other is touched.
    """

    async def excess_over(mark: float) -> float:
        usage = await store.quotas.usage(tenant)
        [(running,)] = await store.database.read("running_bytes", {"tenant": tenant})
        return float(usage.stored_bytes - running - mark * usage.most_bytes)

    if await excess_over(PRUNE_ABOVE) <= 0:
        return 0
    oversized = int((await store.quotas.usage(tenant)).most_bytes * OVERSIZED_PART_OF_QUOTA)
    for (execution_id,) in await store.database.scan("oversized_executions", {"tenant": tenant, "bytes": oversized}):
        if await excess_over(PRUNE_ABOVE) > 0:
            await _drop_items(store, execution_id)
    if await excess_over(PRUNE_ABOVE) <= 0:
        return 0
    deleted, wanted = 0, {"tenant": tenant, "after_id": 0, "limit": BATCH}
    while (excess := await excess_over(PRUNE_DOWN_TO)) > 0:
        if not (rows := await store.database.scan("oldest_prunable_of_tenant", wanted)):
            break
        ids = []
        for each in await _finished(store, [row[0] for row in rows]):
            if excess > 0:
                ids.append(each.id)
                excess -= each.stored_bytes
        wanted["after_id"], deleted = ids[-1] if ids else rows[-1][0], deleted + await delete(store, ids)
    return deleted


async def delete(store: Store, execution_ids: Sequence[int]) -> int:
    """Delete those that have finished, with the files that no other shares. Returns how many."""
    found = await _finished(store, execution_ids)
    step, step_bytes = list[Values](), 0
    for each in found:
        if each.node_run_bytes > BYTES_IN_A_STEP:
            await _drop_items(store, each.id)
        step.append({"id": each.id})
        step_bytes += each.node_run_bytes
        if step_bytes > BYTES_IN_A_STEP or each is found[-1]:
            await store.database.write(partial(_delete_executions, step))
            step, step_bytes = [], 0
            await asyncio.sleep(PAUSE_S)
    families = ({"tenant": tenant, "family": family} for tenant, family in {(one.tenant, one.family) for one in found})
    await _remove_files_of_the_dead(store, await store.database.read("family_with_files", *families))
    if found:
        await store.search_index.drop_spent_groups(min(execution_ids), max(execution_ids))
    return len(found)


async def delete_family(store: Store, family: int) -> int:
    """Delete its finished executions, the first one last. Returns how many."""
    deleted, wanted = 0, {"family": family, "limit": 100 * BATCH}
    while ids := [row[0] for row in await store.database.scan("finished_of_family", wanted)]:
        for start in range(0, len(ids), BATCH):
            deleted += await delete(store, ids[start : start + BATCH])
    return deleted + await delete(store, [family])


async def _finished(store: Store, execution_ids: Sequence[int]) -> list[_Finished]:
    rows = await store.database.read("size_of_finished", *({"id": each} for each in execution_ids))
    return [_Finished(*row) for row in rows]


async def _drop_items(store: Store, execution_id: int) -> None:
    """Leave it as one that was not to be saved. Its state goes first, so that no retry starts from half of it."""
    if not (found := await store.executions.get(execution_id)):
        return
    own = {"id": execution_id}
    try:
        state = without_data(Run.load(found[1])).dump_state()
    except (ValueError, RecursionError, UnknownFormat):  # nor can a retry read it
        state = found[1]
    await store.database.write(statement("put_state_of_finished", own | {"state": state}))
    # From the end, since a node run may refer to the items of earlier ones.
    while sizes := await store.database.read("last_node_run_sizes", own | {"limit": NODE_RUNS_IN_A_STEP}):
        position, step_bytes = sizes[0][0], 0
        for each, size in sizes:
            if step_bytes < BYTES_IN_A_STEP:
                position, step_bytes = each, step_bytes + size
        await store.database.write(statement("drop_node_runs_from", own | {"position": position}))
        await asyncio.sleep(PAUSE_S)
    await store.database.write(statement("forget_node_run_bytes", own))


async def _delete_executions(executions: list[Values], session: Session) -> None:
    for query in ("delete_execution", "drop_node_runs", "drop_resume_calls", "forget_results_of_children"):
        await session(query, *executions)


async def _remove_files_of_the_dead(store: Store, families: list[tuple[str, int]]) -> None:
    if families:
        alive = set(await store.database.scan("living_family", *({"family": family} for _, family in families)))
        await store.files.remove([(tenant, family) for tenant, family in families if (family,) not in alive])


async def _fold_usage(row: Values, session: Session) -> None:
    """On PostgreSQL each connection counts in a row of its own, and connections come and go."""
    for stored_bytes, backlog in await session("take_usage_row", row):
        await session("add_usage", row | {"bytes": stored_bytes, "backlog": backlog})
