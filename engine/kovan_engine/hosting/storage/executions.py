"""The life of a stored execution. Each method is one transaction, and the database decides every race.

new -> running -> success | error | crashed
 ^       |
 +--- waiting          and from each of the three, canceled
"""

import asyncio
import time
from collections.abc import Iterable, Sequence

from msgspec.structs import asdict

from kovan_engine.hosting.storage.database import LIST_FILTERS, Database, Row, Session, Share, list_query_name
from kovan_engine.hosting.storage.records import (
    Execution,
    ExecutionFilter,
    NodeRun,
    NodeRunSummary,
    Progress,
    Ready,
    Submission,
    now_ms,
)

LARGEST_ID = 2**63 - 1
NO_LIMIT = 2**31 - 1
LARGEST_ID_BLOCK = 1024
ID_BLOCK_LIFE_S = 1.0


class LeaseLost(BaseException):
    """The execution was canceled, or given to another process. Not an `Exception`, so that no node outlives it."""


class ResumeRefused(Exception):
    """The execution is not going to take this resume call. The text says why."""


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
            [(last,)] = await self._database.write(lambda session: session.rows("reserve_ids", {"count": count}))
            self._ids, self._id_block = iter(range(last - count + 1, last + 1)), count
            self._ids_expire_at = time.monotonic() + ID_BLOCK_LIFE_S
            return next(self._ids)

    async def add(self, submission: Submission, tick: tuple[str, int] | None = None) -> bool:
        """Store a `new` execution. False if its schedule's `tick`, or its parent's call, has one already."""

        def work(session: Session) -> bool:
            if tick and not session.change("take_tick", {"schedule": tick[0], "tick": tick[1]}):
                return False
            return _insert(session, submission.execution, submission.progress)

        share = None if tick else Share("add", submission.execution.id, not submission.progress.node_runs)
        return await self._database.write(work, flush=True, share=share)

    async def claim(self, execution_id: int, lease_until: int) -> tuple[Execution, bytes] | None:
        """Take a `new` execution, with its state. None if another has, or it is not ready."""
        values = {"id": execution_id, "now": now_ms(), "lease_until": lease_until}
        share = Share("claim", execution_id, one_statement=True)
        return _first(await self._database.write(lambda session: session.rows("claim_execution", values), share=share))

    async def save(
        self, execution: Execution, progress: Progress, follow_ups: Sequence[Submission] = (), *, flush: bool = False
    ) -> list[Ready]:
        """Write progress and the execution's status, with the executions that follow from it.

        Returns those that became ready: follow-ups, a waiting parent, or this one if its wait is over already.
        """

        def work(session: Session) -> list[Ready]:
            parent = _lock_parent(session, execution) if execution.finished else None
            if not execution.fence:
                held = _insert(session, execution, progress)
            elif held := bool(session.change("update_execution", asdict(execution) | {"state": progress.state})):
                if progress.drops_node_runs:
                    session.change("drop_node_runs", {"id": execution.id})
                _write_progress(session, execution, progress)
            if not held:
                raise _NotHeld
            added = [each.execution for each in follow_ups if _insert(session, each.execution, each.progress)]
            ready = [Ready(each.id, each.tenant) for each in added]
            if execution.status == "waiting" and _wait_is_over(session, execution):
                ready += _wake(session, execution.id)
            ready += _wake_parent(session, parent, execution.id)
            if execution.status == "canceled":
                _cancel_children(session, execution.id)
            return ready

        locks_others = execution.status == "canceled" or (execution.parent_id and execution.finished)
        share = None if locks_others or progress.static_data is not None else Share("save", execution.id)
        try:
            ready = await self._database.write(work, flush=flush, share=share)
        except _NotHeld:
            raise LeaseLost from None
        execution.fence = execution.fence or 1
        return ready

    async def renew(self, held: Sequence[Execution], lease_until: int) -> list[int]:
        """Extend leases. Returns the ids that are no longer this process's to run."""
        claims = sorted((each.id, each.fence) for each in held)
        leases = [{"id": execution_id, "fence": fence, "lease_until": lease_until} for execution_id, fence in claims]
        renewed = set(await self._database.write(lambda session: session.many("renew_lease", leases)))
        return [claim[0] for claim in claims if claim not in renewed]

    async def release_expired(self, now: int) -> list[Ready]:
        """Make `new` again what is running on a lease that ended before `now`."""
        return _ready(await self._database.write(lambda session: session.rows("release_expired", {"now": now})))

    async def wake_due(self, now: int, limit: int) -> list[Ready]:
        values = {"now": now, "limit": limit}
        return _ready(await self._database.write(lambda session: session.rows("wake_due", values)))

    async def ready(self, after_id: int, limit: int) -> list[Ready]:
        values = {"after_id": after_id, "limit": limit}
        return _ready(await self._database.scan(lambda session: session.rows("ready_executions", values)))

    async def ready_of(self, tenant: str, after_id: int, last_id: int, limit: int) -> list[Ready]:
        values = {"tenant": tenant, "after_id": after_id, "last_id": last_id, "limit": limit}
        return _ready(await self._database.scan(lambda session: session.rows("ready_of_tenant", values)))

    async def cancel(self, execution_id: int) -> tuple[list[int], list[Ready]]:
        """Cancel an execution and the children it awaits. Returns their ids, and its parent if that was waiting."""

        def work(session: Session) -> tuple[list[int], list[Ready]]:
            found = _first(session.rows("get_execution", {"id": execution_id}))
            parent = _lock_parent(session, found[0]) if found else None
            canceled = _cancel(session, execution_id)
            return [each.id for each in canceled], _wake_parent(session, parent, execution_id) if canceled else []

        return await self._database.write(work, flush=True)

    async def offer_resume(self, execution_id: int, node: str, ports: bytes, *, repeatable: bool) -> list[Ready]:
        """Keep a call for the Wait `node`, and wake the execution if it waits there. Raises `ResumeRefused`.

        A call that comes early is refused if the node has had its call, unless it is `repeatable` (in a loop).
        """

        def work(session: Session) -> list[Ready]:
            found = _first(session.rows("lock_execution", {"id": execution_id}))
            if not found:
                raise ResumeRefused("has finished already")
            waits_here = found[0].status == "waiting" and found[0].last_node == node
            calls: dict[str, bytes | None] = dict(session.rows("resume_calls", {"id": execution_id}))
            if any(calls.values()) or (node in calls and not waits_here and not repeatable):
                raise ResumeRefused("is running already")
            session.change("put_resume_call", {"id": execution_id, "node": node, "ports": ports})
            return _wake(session, execution_id) if waits_here else []

        return await self._database.write(work, flush=True)

    async def resume_calls(self, execution_id: int) -> dict[str, bytes | None]:
        """The call for each Wait node that has had one: its ports, or None once it is taken in."""
        return dict(await self._database.read(lambda session: session.rows("resume_calls", {"id": execution_id})))

    async def get(self, execution_id: int) -> tuple[Execution, bytes] | None:
        """The execution and its state."""
        return _first(await self._database.read(lambda session: session.rows("get_execution", {"id": execution_id})))

    async def find_child(self, parent_id: int, parent_call: str) -> tuple[Execution, bytes] | None:
        values = {"parent_id": parent_id, "parent_call": parent_call}
        return _first(await self._database.read(lambda session: session.rows("find_child", values)))

    async def children(self, parent_id: int, position: int, limit: int) -> list[Execution]:
        """The first executions that the parent's node run at `position` started."""
        values = {"id": parent_id, "limit": limit} | {kind: f"{kind}:{position}:%" for kind in ("awaited", "detached")}
        rows = await self._database.scan(lambda session: session.rows("children_of_node_run", values))
        return [Execution(*row[:-1]) for row in rows]

    async def node_runs(self, execution_id: int, position: int = 0, limit: int = NO_LIMIT) -> list[NodeRun]:
        values = {"id": execution_id, "position": position, "limit": limit}
        return [NodeRun(*row) for row in await self._database.read(lambda session: session.rows("node_runs", values))]

    async def node_run_summaries(
        self, execution_id: int, position: int = 0, limit: int = NO_LIMIT
    ) -> list[NodeRunSummary]:
        values = {"id": execution_id, "position": position, "limit": limit}
        rows = await self._database.scan(lambda session: session.rows("node_run_summaries", values))
        return [NodeRunSummary(*row) for row in rows]

    async def search(self, wanted: ExecutionFilter) -> list[Execution]:
        """Executions that match, newest first."""
        query = list_query_name(name for name in LIST_FILTERS if getattr(wanted, name) is not None)
        values = asdict(wanted) | {"before_id": wanted.before_id or LARGEST_ID}
        return [Execution(*row[:-1]) for row in await self._database.scan(lambda session: session.rows(query, values))]

    async def count_unfinished(self) -> list[tuple[str, str, int, int]]:
        """Tenant, status, how many there are, and for `new` ones since when the oldest has been ready."""
        return await self._database.scan(lambda session: session.rows("count_unfinished", {}))

    async def count_ready(self) -> list[tuple[str, int, int]]:
        """For each tenant with `new` executions: how many have never run, and the largest id of all."""
        return await self._database.scan(lambda session: session.rows("count_ready", {}))

    async def final_statuses(self, execution_ids: Iterable[int]) -> dict[int, str]:
        """Of those that have finished."""
        values = [{"id": each} for each in execution_ids]
        return dict(await self._database.read(lambda session: session.many("final_status", values)))

    async def count_overdue(self, before: int) -> int:
        [(count,)] = await self._database.scan(lambda session: session.rows("count_overdue", {"before": before}))
        return int(count)


class _NotHeld(Exception):
    """Rolls a transaction back."""


def _first(rows: list[Row]) -> tuple[Execution, bytes] | None:
    return (Execution(*rows[0][:-1]), rows[0][-1]) if rows else None


def _ready(rows: list[Row]) -> list[Ready]:
    return [Ready(*row) for row in rows]


def _insert(session: Session, execution: Execution, progress: Progress) -> bool:
    values = asdict(execution)
    values["state"], values["fence"] = progress.state, 1
    if not session.change("insert_execution", values):
        return False
    _write_progress(session, execution, progress)
    return True


def _write_progress(session: Session, execution: Execution, progress: Progress) -> None:
    session.many("insert_node_run", [asdict(node_run) | {"id": execution.id} for node_run in progress.node_runs])
    if progress.static_data is not None:
        owner = {"tenant": execution.tenant, "workflow_id": execution.workflow_id}
        session.change("put_static_data", owner | {"data": progress.static_data})
    if progress.resumed_node is not None:
        session.change("put_resume_call", {"id": execution.id, "node": progress.resumed_node, "ports": None})


def _wake(session: Session, execution_id: int) -> list[Ready]:
    return _ready(session.rows("wake_execution", {"id": execution_id, "now": now_ms()}))


def _wait_is_over(session: Session, execution: Execution) -> bool:
    """Whether what the execution waits for came before the wait was stored."""
    if execution.awaited_child:
        child = _first(session.rows("get_execution", {"id": execution.awaited_child}))
        return child is None or child[0].finished
    return any(
        node == execution.last_node and ports for node, ports in session.rows("resume_calls", {"id": execution.id})
    )


def _lock_parent(session: Session, child: Execution) -> Execution | None:
    """The parent, if it has not finished. It is locked before its child, as a cancellation locks them."""
    found = _first(session.rows("lock_execution", {"id": child.parent_id})) if child.parent_id else None
    return found[0] if found else None


def _wake_parent(session: Session, parent: Execution | None, child_id: int) -> list[Ready]:
    return _wake(session, parent.id) if parent and parent.awaited_child == child_id else []


def _cancel(session: Session, execution_id: int) -> list[Execution]:
    values = {"id": execution_id, "now": now_ms(), "error": "The execution was cancelled manually"}
    found = _first(session.rows("cancel_execution", values))
    return [found[0], *_cancel_children(session, execution_id)] if found else []


def _cancel_children(session: Session, parent_id: int) -> list[Execution]:
    children = session.rows("unfinished_children", {"id": parent_id})
    return [each for (child,) in children for each in _cancel(session, child)]
