"""The life of a stored execution. A change is one transaction, and the database decides every race.

new -> running -> success | error | crashed
 ^       |
 +--- waiting          and from each of the three, canceled
"""

import asyncio
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import asdict, replace

from kovan_common import log
from kovan_engine.hosting.storage.database import (
    LIST_FILTERS,
    Database,
    QuotaExceeded,
    Row,
    Session,
    Values,
    list_query_name,
    statement,
)
from kovan_engine.hosting.storage.pieces import joined
from kovan_engine.hosting.storage.quotas import REFUSE_ABOVE, usage_of
from kovan_engine.hosting.storage.records import (
    FINAL_STATUSES,
    Execution,
    ExecutionFilter,
    LaterTry,
    NodeRun,
    NodeRunSummary,
    Progress,
    Ready,
    RecentExecution,
    Submission,
    now_ms,
)

LARGEST_ID = 2**63 - 1
NO_LIMIT = 2**31 - 1
LARGEST_ID_BLOCK = 1024
ID_BLOCK_LIFE_S = 1.0
# An execution that is claimed so often in a row without progress may be what stops the processes that claim it.
SUSPECT_AT_CLAIM = 4
# Error workflows may fill the backlog this many times over, so that a flood of calls does not silence them.
BACKLOGS_FOR_FOLLOW_UPS = 2
CANCELED_IN_A_STEP = 100


class LeaseLost(BaseException):
    """The execution was canceled, or given to another process. Not an `Exception`, so that no node outlives it."""


class ResumeRefused(Exception):
    """The execution is not going to take this resume call. The text says why."""


class RetryRefused(Exception):
    """The retry could repeat what another retry of the same execution does, or did. The text says which."""


class _Save(NamedTuple):
    execution: Execution
    progress: Progress
    follow_ups: Sequence[Submission] = ()


class ExecutionStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._ids = iter(range(0))
        self._id_block = 1
        self._ids_expire_at = 0.0
        self._id_lock = asyncio.Lock()

    async def new_id(self) -> int:
        """An id that no process has used. Busy processes reserve them in blocks, which leaves gaps."""
        if time.monotonic() < self._ids_expire_at and (reserved := next(self._ids, None)):
            return reserved
        async with self._id_lock:
            # A block is short-lived so that ids stay in order of time across processes.
            fresh = time.monotonic() < self._ids_expire_at
            if fresh and (reserved := next(self._ids, None)):
                return reserved
            count = min(2 * self._id_block, LARGEST_ID_BLOCK) if fresh else max(self._id_block // 2, 1)
            [(last,)] = await self._database.write(statement("reserve_ids", {"count": count}))
            self._ids, self._id_block = iter(range(last - count + 1, last + 1)), count
            self._ids_expire_at = time.monotonic() + ID_BLOCK_LIFE_S
            return next(self._ids)

    async def add(self, submission: Submission, tick: tuple[str, int] | None = None) -> bool:
        """Store a `new` execution. False if its schedule's `tick`, or its parent's call, has one already."""

        async def work(session: Session) -> bool:
            if tick and not await session("take_tick", {"schedule": tick[0], "tick": tick[1]}):
                return False
            return (await add_all(session, [submission]))[0]

        if tick or submission.progress.node_runs:
            return await self._database.write(work, flush=True)
        return await self._database.write_batched(
            add_all, submission.execution.id, submission, flush=True, one_query=True
        )

    async def add_detached(self, submission: Submission, *, nested: bool) -> list[Ready]:
        """Store a sub-workflow that its caller does not await. Raises `QuotaExceeded`.

        Each execution that ends makes room for another, so workflows that detach each other would go on at the quota
        for ever. So once a call is refused that is `nested`, made by a sub-workflow, so are all of its family's.
        """
        execution = submission.execution
        family = {"family": execution.family}

        async def work(session: Session) -> str | None:
            for (reason,) in await session("why_family_is_stopped", family):
                return str(reason)
            usage = await usage_of(session, execution.tenant)
            refusal = usage.why_backlogged() or usage.why_full(REFUSE_ABOVE)
            if not refusal:
                await add_all(session, [submission])
            elif nested:
                await session("stop_family", family | {"reason": refusal})
            return refusal

        if refusal := await self._database.write(work, flush=True):
            raise QuotaExceeded(refusal)
        return [Ready(execution.id, execution.tenant)]

    async def add_retry(self, submission: Submission, *, force: bool) -> None:
        """Store a `new` execution that is a retry. Raises `RetryRefused`, unless it is forced.

        Retries of an execution, and retries of those, are numbered. Each is checked against all before it, and the
        table's key lets only one have the next number.
        """
        execution = submission.execution
        nodes_done = len(submission.progress.node_runs)

        async def work(session: Session) -> None:
            [(first_try,)] = await session("first_try_of", {"id": execution.retry_of}) or [(execution.retry_of,)]
            values = {"id": execution.id, "first_try": first_try, "number": 0}
            while not values["number"] or not await session("number_retry", values):
                values["number"] = 1
                for number, other, status, done in await session("retries_of", values):
                    values["number"] = number + 1
                    if not force and (objection := _objection_to_retry(status, done > nodes_done)):
                        raise RetryRefused(f"Execution {other} is a retry of the same work, and {objection}.")
            await session("restart_family", {"family": execution.family})
            await add_all(session, [submission])

        await self._database.write(work, flush=True)

    async def claim(self, execution_id: int, lease_until: int) -> tuple[Execution, bytes] | None:
        """Take a `new` execution, with its state. None if another has, or it is not ready."""
        values = {"id": execution_id, "now": now_ms(), "lease_until": lease_until, "suspect_at": SUSPECT_AT_CLAIM}
        return await self._database.write_batched(_claim_all, execution_id, values, one_query=True)

    async def count_claim(self, execution: Execution) -> None:
        """Store its `claims_without_progress`, which a claim raises no further than to `SUSPECT_AT_CLAIM`."""
        await self._database.write(statement("count_claim", asdict(execution)))

    async def save(
        self, execution: Execution, progress: Progress, follow_ups: Sequence[Submission] = (), *, flush: bool = False
    ) -> list[Ready]:
        """Write progress and the execution's status, with the executions that follow from it.

        Returns those that became ready: follow-ups, a waiting parent, or this one if its wait is over already.
        """

        async def with_relatives(session: Session) -> list[Ready] | None:
            parent = await _lock_parent(session, execution)
            awaited = parent and progress.drops_node_runs and str(execution.parent_call).startswith("awaited")
            kept = replace(progress, drops_node_runs=False) if awaited else progress
            [ready] = await _save_all(session, [_Save(execution, kept, follow_ups)])
            if ready is None:
                return None
            if awaited:
                await session("keep_result_for_parent", {"id": execution.id, "parent_id": execution.parent_id})
            if execution.status == "canceled":
                await _cancel_children(session, execution.id)
            return ready + await _wake_parent(session, parent, execution.id)

        if execution.status == "canceled" or (execution.parent_id and execution.finished):
            ready = await self._database.write(with_relatives, flush=flush)
        else:
            save = _Save(execution, progress, follow_ups)
            ready = await self._database.write_batched(_save_all, execution.id, save, flush=flush)
        if ready is None:
            raise LeaseLost
        execution.fencing_token = execution.fencing_token or 1
        return ready

    async def put_piece(self, execution: Execution, content: bytes) -> int:
        """Store a piece of an output that the next `save` will name, and return its position."""
        values = {"id": execution.id, "fencing_token": execution.fencing_token, "bytes": len(content)}

        async def work(session: Session) -> list[Row]:
            is_held = await session("count_piece", values)
            return is_held and await session("insert_piece", values | {"nothing": b"", "content": content})

        if not (stored := await self._database.write(work)):
            raise LeaseLost
        return int(stored[0][0])

    async def renew(self, held: Sequence[Execution], lease_until: int) -> list[int]:
        """Extend leases. Returns the ids that are no longer this process's to run."""
        claims = sorted((each.id, each.fencing_token) for each in held)
        leases = ({"id": each, "fencing_token": token, "lease_until": lease_until} for each, token in claims)
        renewed = set(await self._database.write(statement("renew_lease", *leases)))
        return [claim[0] for claim in claims if claim not in renewed]

    async def release_expired(self, now: int) -> list[Ready]:
        """Make `new` again what is running on a lease that ended before `now`."""
        return _ready(await self._database.write(statement("release_expired", {"now": now})))

    async def wake_due(self, now: int, limit: int) -> list[Ready]:
        values = {"now": now, "limit": limit}
        return _ready(await self._database.write(statement("wake_due", values)))

    async def ready(self, after_id: int, limit: int) -> list[Ready]:
        values = {"after_id": after_id, "limit": limit}
        return _ready(await self._database.scan("ready_executions", values))

    async def ready_of(self, tenant: str, after_id: int, last_id: int, limit: int) -> list[Ready]:
        values = {"tenant": tenant, "after_id": after_id, "last_id": last_id, "limit": limit}
        return _ready(await self._database.scan("ready_of_tenant", values))

    async def cancel(self, execution_id: int) -> tuple[list[int], list[Ready]]:
        """Cancel an execution and the children it awaits. Returns their ids, and its parent if that was waiting."""

        async def work(session: Session) -> tuple[list[int], list[Ready]]:
            found = _first(await session("get_execution", {"id": execution_id}))
            parent = await _lock_parent(session, found[0]) if found else None
            canceled = await _cancel(session, execution_id)
            return canceled, await _wake_parent(session, parent, execution_id) if canceled else []

        return await self._database.write(work, flush=True)

    async def cancel_family(self, family: int) -> list[int]:
        """Cancel an execution with all its sub-workflows, error workflows and retries. It takes many transactions."""

        async def work(ids: list[int], session: Session) -> list[int]:
            return [each for execution_id in ids for each in await _cancel(session, execution_id)]

        values, canceled = {"family": family, "reason": "The execution's tree was canceled."}, []
        await self._database.write(statement("stop_family", values), flush=True)
        while ids := sorted(row[0] for row in await self._database.scan("unfinished_of_family", values)):
            for start in range(0, len(ids), CANCELED_IN_A_STEP):
                canceled += await self._database.write(
                    partial(work, ids[start : start + CANCELED_IN_A_STEP]), flush=True
                )
        return canceled

    async def offer_resume(
        self, execution_id: int, node: str, ports: bytes, *, repeatable: bool, may_be_early: bool = True
    ) -> list[Ready]:
        """Keep a call for the Wait `node`, and wake the execution if it waits there. Raises `ResumeRefused`.

        A call that comes early is refused if the node has had its call, unless it is `repeatable` (in a loop).
        """

        async def work(session: Session) -> list[Ready]:
            found = _first(await session("lock_execution", {"id": execution_id}))
            if not found:
                raise ResumeRefused("has finished already")
            waits_here = found[0].status == "waiting" and found[0].last_node == node
            calls: dict[str, bytes | None] = dict(await session("resume_calls", {"id": execution_id}))
            may_be_kept = may_be_early and not any(calls.values()) and (repeatable or node not in calls)
            if calls.get(node) or not (waits_here or may_be_kept):
                raise ResumeRefused("is running already")
            await session("put_resume_call", {"id": execution_id, "node": node, "ports": ports})
            return await _wake(session, execution_id) if waits_here else []

        return await self._database.write(work, flush=True)

    async def resume_calls(self, execution_id: int) -> dict[str, bytes | None]:
        """The call for each Wait node that has had one: its ports, or None once it is taken in."""
        return dict(await self._database.read("resume_calls", {"id": execution_id}))

    async def get(self, execution_id: int) -> tuple[Execution, bytes] | None:
        """The execution and its state."""
        return _first(await self._database.read("get_execution", {"id": execution_id}))

    async def later_tries(self, execution_ids: Sequence[int]) -> dict[int, list[LaterTry]]:
        """For each, the retries of the same work that were started after it, oldest first."""
        found: dict[int, list[LaterTry]] = {each: [] for each in execution_ids}
        rows = await self._database.scan("later_tries", *({"id": each} for each in found)) if found else []
        for earlier, *later in rows:
            found[earlier].append(LaterTry(*later))
        return found

    async def unfinished_retry(self, execution_id: int) -> tuple[Execution, bytes] | None:
        """The newest retry that carries on a finished execution's work, and its state."""
        tries = (await self.later_tries([execution_id]))[execution_id]
        unfinished = [each.id for each in tries if each.status not in FINAL_STATUSES]
        return await self.get(unfinished[-1]) if unfinished else None

    async def recent(
        self, workflows: Sequence[tuple[str, str]], limit: int
    ) -> dict[tuple[str, str], list[RecentExecution]]:
        """The newest executions of each workflow, which is given as its tenant and its id."""
        found: dict[tuple[str, str], list[RecentExecution]] = {each: [] for each in workflows}
        values = [{"tenant": tenant, "workflow_id": workflow_id, "limit": limit} for tenant, workflow_id in found]
        for tenant, workflow_id, *row in await self._database.scan("recent_of_workflow", *values) if values else ():
            found[tenant, workflow_id].append(RecentExecution(*row))
        return found

    async def small_states(self, execution_ids: Sequence[int], most_bytes: int) -> dict[int, bytes]:
        values = [{"id": each, "most_bytes": most_bytes} for each in execution_ids]
        return dict(await self._database.scan("small_state", *values)) if values else {}

    async def get_all(self, execution_ids: Iterable[int]) -> list[tuple[Execution, bytes]]:
        """Those that exist, in the same order."""
        rows = await self._database.read("get_execution", *({"id": each} for each in execution_ids))
        return [(_execution(row), row[-2]) for row in rows]

    async def states_with_custom_data(self, execution_ids: Iterable[int]) -> dict[int, bytes]:
        values = ({"id": each, "text": b'"custom_data":'} for each in execution_ids)
        return dict(await self._database.read("state_that_holds", *values))

    async def find_child(self, parent_id: int, parent_call: str) -> tuple[Execution, bytes] | None:
        values = {"parent_id": parent_id, "parent_call": parent_call}
        return _first(await self._database.read("find_child", values))

    async def children(self, parent_id: int, position: int, limit: int) -> list[Execution]:
        """The first executions that the parent's node run at `position` started."""
        values = {"id": parent_id, "limit": limit} | {kind: f"{kind}:{position}:%" for kind in ("awaited", "detached")}
        rows = await self._database.scan("children_of_node_run", values)
        return [_execution(row) for row in rows]

    async def node_runs(self, execution_id: int, position: int = 0, limit: int = NO_LIMIT) -> list[NodeRun]:
        return await joined(self, execution_id, await self.node_run_rows(execution_id, position, limit))

    async def node_run_rows(self, execution_id: int, position: int, limit: int) -> list[NodeRun]:
        """As they are stored: see `pieces.py`."""
        values = {"id": execution_id, "position": position, "limit": limit}
        return [NodeRun(*row) for row in await self._database.read("node_runs", values)]

    async def node_run_summaries(
        self, execution_id: int, position: int = 0, limit: int = NO_LIMIT
    ) -> list[NodeRunSummary]:
        values = {"id": execution_id, "position": position, "limit": limit}
        rows = await self._database.scan("node_run_summaries", values)
        return [NodeRunSummary(*row) for row in rows]

    async def search(self, wanted: ExecutionFilter) -> list[Execution]:
        """Executions that match, newest first."""
        query = list_query_name(name for name in LIST_FILTERS if getattr(wanted, name) is not None)
        values = asdict(wanted) | {"before_id": wanted.before_id or LARGEST_ID}
        return [_execution(row) for row in await self._database.scan(query, values)]

    async def last_unredacted_id(self) -> int:
        """Executions up to this one are from release 0.1, which stored their `error` with any secret in it."""
        return max((value for (value,) in await self._database.read("last_unredacted_id", {})), default=0)

    async def count_unfinished(self) -> list[tuple[str, str, int, int]]:
        """Tenant, status, how many there are, and for `new` ones since when the oldest has been ready."""
        return await self._database.scan("count_unfinished", {})

    async def count_ready(self) -> list[tuple[str, int, int]]:
        """For each tenant with `new` executions: how many have never run, and the largest id of all."""
        return await self._database.scan("count_ready", {})

    async def final_statuses(self, execution_ids: Iterable[int]) -> dict[int, str]:
        """Of those that have finished."""
        values = [{"id": each} for each in execution_ids]
        return dict(await self._database.read("final_status", *values))

    async def count_overdue(self, before: int) -> int:
        [(count,)] = await self._database.scan("count_overdue", {"before": before})
        return int(count)


def _first(rows: list[Row]) -> tuple[Execution, bytes] | None:
    return (_execution(rows[0]), rows[0][-2]) if rows else None


def _execution(row: Row) -> Execution:
    return Execution(*(*row[:-2], row[-1]))


def _ready(rows: list[Row]) -> list[Ready]:
    return [Ready(*row) for row in rows]


def _row(execution: Execution, progress: Progress) -> Values:
    values = asdict(execution)
    values["state"] = progress.state
    # What this write adds. One whose commit got through unseen counts twice, until the execution is deleted.
    values["node_run_bytes"] = 0 if progress.drops_node_runs else progress.node_run_bytes
    return values


def _objection_to_retry(status: str | None, got_further: bool) -> str | None:
    """Given the status of another retry, which is None once that is pruned."""
    if status in (None, "success"):
        return "has succeeded" if status else "is no longer stored"
    if status not in FINAL_STATUSES:
        return "has not finished"
    return "got further before it failed, so retry that one" if got_further else None


async def _claim_all(session: Session, claims: list[Values]) -> list[tuple[Execution, bytes] | None]:
    claimed = {row[0]: _first([row]) for row in await session("claim_execution", *claims)}
    return [claimed.get(each["id"]) for each in claims]


async def add_all(session: Session, submissions: Sequence[Submission]) -> list[bool]:
    results = await _save_all(session, [_Save(each.execution, each.progress) for each in submissions])
    return [each is not None for each in results]


async def _save_all(session: Session, saves: list[_Save]) -> list[list[Ready] | None]:
    """For each, the executions that became ready, or None if its row is not this process's to write."""
    inserts, updates = list[Values](), list[Values]()
    for execution, progress, _ in saves:
        (updates if execution.fencing_token else inserts).append(_row(execution, progress))
    written = await session("insert_execution", *inserts) if inserts else []
    written += await session("update_execution", *updates) if updates else []
    results, node_runs = list[list[Ready] | None](), list[Values]()
    for save in saves:
        execution, progress, _ = save
        if (execution.id,) not in written:
            results.append(None)
            continue
        results.append(await _write_consequences(session, *save))
        if not progress.drops_node_runs:
            node_runs += [asdict(node_run) | {"id": execution.id} for node_run in progress.node_runs]
    await session("insert_node_run", *node_runs)
    return results


async def _write_consequences(
    session: Session, execution: Execution, progress: Progress, follow_ups: Sequence[Submission]
) -> list[Ready]:
    """What only some saves need."""
    own, ready = {"id": execution.id}, []
    if progress.static_data is not None or progress.unlocks_static_data:
        holder = None if progress.unlocks_static_data else execution.id
        await session("put_static_data", asdict(execution) | {"data": progress.static_data, "holder": holder})
    if progress.resumed_node is not None:
        await session("put_resume_call", own | {"node": progress.resumed_node, "ports": None})
    if progress.drops_node_runs and progress.first_position:
        await session("drop_node_runs", own)
        await session("forget_node_run_bytes", own)
    if progress.drops_results_of_children:
        await _drop_results_of_children(session, execution.id)
    if follow_ups and (refusal := (await usage_of(session, execution.tenant)).why_backlogged(BACKLOGS_FOR_FOLLOW_UPS)):
        log.error("error_workflow_skipped", message=refusal, execution=execution.id)
    elif follow_ups:
        added = zip(follow_ups, await add_all(session, follow_ups), strict=True)
        ready = [Ready(each.execution.id, each.execution.tenant) for each, is_new in added if is_new]
    if execution.status == "waiting" and await _wait_is_over(session, execution):
        ready += await _wake(session, execution.id)
    return ready


async def _drop_results_of_children(session: Session, parent_id: int) -> None:
    children = await session("forget_results_of_children", {"id": parent_id})
    for query in ("drop_node_runs", "forget_node_run_bytes"):
        await session(query, *({"id": child} for (child,) in children))


async def _wake(session: Session, execution_id: int) -> list[Ready]:
    return _ready(await session("wake_execution", {"id": execution_id, "now": now_ms()}))


async def _wait_is_over(session: Session, execution: Execution) -> bool:
    """Whether what the execution waits for came before the wait was stored."""
    if execution.awaited_child:
        child = _first(await session("get_execution", {"id": execution.awaited_child}))
        return child is None or child[0].finished
    calls = await session("resume_calls", {"id": execution.id})
    return any(node == execution.last_node and ports for node, ports in calls)


async def _lock_parent(session: Session, child: Execution) -> Execution | None:
    """The parent, if it has not finished. It is locked before its child, as a cancellation locks them."""
    found = _first(await session("lock_execution", {"id": child.parent_id})) if child.parent_id else None
    return found[0] if found else None


async def _wake_parent(session: Session, parent: Execution | None, child_id: int) -> list[Ready]:
    return await _wake(session, parent.id) if parent and parent.awaited_child == child_id else []


async def _cancel(session: Session, execution_id: int) -> list[int]:
    values = {"id": execution_id, "now": now_ms(), "error": "The execution was cancelled manually"}
    if not await session("cancel_execution", values):
        return []
    await _drop_results_of_children(session, execution_id)
    return [execution_id, *await _cancel_children(session, execution_id)]


async def _cancel_children(session: Session, parent_id: int) -> list[int]:
    children = await session("unfinished_children", {"id": parent_id})
    return [each for (child,) in children for each in await _cancel(session, child)]
