"""What is stored about integration packages' triggers: static data, registrations with vendors, and their health.

One server at a time, the *leader*, drives them all, under a lease. Its writes name it as the `holder`, so those of a
server that has lost the lease unawares change nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from kovan_common import json_text
from kovan_engine.hosting.storage.database import Database, QuotaExceeded, Session, Values, statement
from kovan_engine.hosting.storage.executions import add_all
from kovan_engine.hosting.storage.quotas import REFUSE_ABOVE, usage_of
from kovan_engine.hosting.storage.records import Submission, column_text, now_ms


class NotLeader(Exception):
    """Another server drives the triggers now."""


class TriggerKey(NamedTuple):
    tenant: str
    workflow_id: str
    node: str


class Registration(Struct, frozen=True):
    """A webhook that a vendor may know of. It is stored before the vendor is asked, so that none is forgotten."""

    version: str  # of the workflow
    identity: str  # changes with all that the vendor was told
    type: str
    file: str
    urls: dict[str, str]  # by the webhook's name
    is_under_way: bool = False  # the vendor is being asked


class StoredTrigger(NamedTuple):
    registration: Registration | None
    due_at: int | None
    problem: str | None
    failing_since: int | None


class TriggerStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def take_lease(self, holder: str, lease_until: int, *, ended_before: int) -> bool:
        """Take or extend it, unless another's lasts until `ended_before`."""
        values = {"holder": holder, "lease_until": lease_until, "now": ended_before}
        return bool(await self._database.write(statement("take_trigger_lease", values)))

    async def release_lease(self, holder: str) -> None:
        await self._database.write(statement("release_trigger_lease", {"holder": holder}))

    async def all(self) -> dict[TriggerKey, StoredTrigger]:
        rows = await self._database.scan("trigger_states", {})
        return {TriggerKey(*row[:3]): StoredTrigger(_registration(row[3]), *row[4:]) for row in rows}

    async def static_data(self, key: TriggerKey) -> bytes:
        """Empty if none is stored."""
        rows = await self._database.read("trigger_data", key._asdict())
        return bytes(rows[0][0]) if rows else b""

    async def commit(
        self,
        key: TriggerKey,
        holder: str | None,
        old: bytes,
        new: bytes,
        submissions: Sequence[Submission],
        *,
        needs_room: bool = True,
    ) -> bool:
        """Replace the static data, and store the executions that it accounts for, all or nothing.

        False if the data is no longer `old`. It is harmless to repeat. Raises `NotLeader` or `QuotaExceeded`.
        """

        async def work(session: Session) -> bool | str:
            if submissions and needs_room:
                usage = await usage_of(session, key.tenant)
                if refusal := usage.why_backlogged() or usage.why_full(REFUSE_ABOVE):
                    return refusal
            if new != old:
                if await _reserve(session, key, holder) not in (old, new):
                    return False
                await session("put_trigger_data", key._asdict() | {"data": new})
            else:
                await _require_lease(session, holder)
            await add_all(session, submissions)
            return True

        if isinstance(outcome := await self._database.write(work, flush=bool(submissions)), str):
            raise QuotaExceeded(outcome)
        return outcome

    async def registration(self, key: TriggerKey) -> Registration | None:
        rows = await self._database.read("trigger_registration", key._asdict())
        return _registration(rows[0][0]) if rows else None

    async def note_registration(self, key: TriggerKey, holder: str, registration: Registration) -> None:
        values = {"version": registration.version, "registration": json_text.encode(registration)}
        await self._change(key, holder, "put_trigger_registration", values, flush=True)

    async def forget(self, key: TriggerKey, holder: str) -> None:
        await self._change(key, holder, "delete_trigger", {})

    async def note_due(self, key: TriggerKey, holder: str, due_at: int | None) -> None:
        await self._change(key, holder, "put_trigger_due", {"due_at": due_at})

    async def note_problem(self, key: TriggerKey, holder: str, problem: str) -> bool:
        """Says whether the trigger was well until now."""
        values = {"problem": column_text(problem), "now": now_ms()}
        return await self._change(key, holder, "put_trigger_problem", values) == [(values["now"],)]

    async def note_recovery(self, key: TriggerKey, holder: str) -> None:
        await self._change(key, holder, "clear_trigger_problem", {})

    async def statuses(self, key: TriggerKey, execution_ids: Sequence[int]) -> dict[int, tuple[str, str | None]]:
        """The status and the error of each that is an execution of the trigger's workflow, and is still stored."""
        rows = await self._database.read("execution_status", *(key._asdict() | {"id": each} for each in execution_ids))
        return {each: (status, error) for each, status, error in rows}

    async def _change(
        self, key: TriggerKey, holder: str, query: str, values: Values, *, flush: bool = False
    ) -> list[tuple[int, ...]]:
        async def work(session: Session) -> list[tuple[int, ...]]:
            await _reserve(session, key, holder)
            return await session(query, key._asdict() | values)

        return await self._database.write(work, flush=flush)


async def _reserve(session: Session, key: TriggerKey, holder: str | None) -> bytes:
    [(data,)] = await session("reserve_trigger", key._asdict() | {"nothing": b""})
    await _require_lease(session, holder)
    return bytes(data)


async def _require_lease(session: Session, holder: str | None) -> None:
    if holder and not await session("holds_trigger_lease", {"holder": holder}):
        raise NotLeader


def _registration(stored: bytes | None) -> Registration | None:
    return json_text.decode(stored, Registration) if stored else None
