"""What the lists say of executions beyond their rows: how a workflow has fared, and which successes hide a failure."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from kovan_common import json_text
from kovan_engine.execution.reasons import CONTINUED
from kovan_engine.hosting.storage.executions import ExecutionStore
from kovan_engine.hosting.storage.records import RecentExecution

RECENT = 20
# The listener decodes these between webhook calls. A finished execution's state is seldom over a kilobyte.
LARGEST_STATE_BYTES = 2**16


class TrackRecord(NamedTuple):
    executions: list[RecentExecution]  # newest first
    succeeded: int
    ended: int  # by themselves, so not canceled
    median_s: float | None  # of those that succeeded
    with_failures: set[int]


class _Reason(Struct):
    kind: str


class _State(Struct):
    reasons: list[_Reason] = []


async def track_records(store: ExecutionStore, workflows: Sequence[tuple[str, str]]) -> list[TrackRecord]:
    """For each workflow, which is given as its tenant and its id."""
    recent = await store.recent(workflows, RECENT)
    succeeded = [each.id for own in recent.values() for each in own if each.status == "success"]
    flawed = await with_failures(store, succeeded)
    return [_track_record(recent[each], flawed) for each in workflows]


def _track_record(executions: list[RecentExecution], flawed: set[int]) -> TrackRecord:
    took_s = [(each.took_ms or 0) / 1000 for each in executions if each.status == "success"]
    failed = sum(each.status in ("error", "crashed") for each in executions)
    own_flawed = {each.id for each in executions} & flawed
    return TrackRecord(executions, len(took_s), len(took_s) + failed, median(took_s) if took_s else None, own_flawed)


async def with_failures(store: ExecutionStore, succeeded: Sequence[int]) -> set[int]:
    """Those in which a node failed, as a whole or on some items, and was set to continue."""
    states = await store.small_states(succeeded, LARGEST_STATE_BYTES)
    return {
        execution_id
        for execution_id, state in states.items()
        if CONTINUED.encode() in state  # it spares decoding almost all
        and any(reason.kind == CONTINUED for reason in json_text.decode(state, _State).reasons)
    }
