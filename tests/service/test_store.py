import asyncio
import sqlite3

import pytest
from msgspec.structs import replace

from kovan_engine.hosting.storage.executions import ExecutionStore, LeaseLost, ResumeRefused
from kovan_engine.hosting.storage.quotas import Quota
from kovan_engine.hosting.storage.records import (
    Execution,
    ExecutionFilter,
    NodeRun,
    Progress,
    Ready,
    Submission,
    now_ms,
)
from kovan_engine.hosting.storage.retention import Retention, delete, prune
from kovan_engine.hosting.storage.schema import DATABASE_FILE, SCHEMA_VERSION, VERSION_QUERY, SchemaError
from kovan_engine.hosting.storage.sqlite import migrate

STATE = Progress(b"{}")
MIB = 2**20
DAY_MS = 86_400_000


def submission(execution_id, **columns):
    return Submission(replace(Execution(execution_id, "default", "w", "v", "webhook", "new", 1), **columns), STATE)


async def running(store, execution_id, **columns):
    await store.executions.add(submission(execution_id, **columns))
    return (await store.executions.claim(execution_id, lease_until=100))[0]


def finished(execution, at=2):
    return replace(execution, status="success", finished_at=at)


async def stored_ids(store, **wanted):
    return [each.id for each in await store.executions.search(ExecutionFilter(**wanted))]


async def test_of_two_claims_one_wins(store):
    await store.executions.add(submission(1))
    claims = await asyncio.gather(*(store.executions.claim(1, 100) for _ in range(2)))
    assert sorted(map(bool, claims)) == [False, True]


async def test_a_holder_whose_lease_was_given_away_cannot_write(store):
    first = await running(store, 1)
    assert await store.executions.release_expired(100) == []
    assert await store.executions.release_expired(101) == [Ready(1, "default")]
    second, _ = await store.executions.claim(1, 200)
    with pytest.raises(LeaseLost):
        await store.executions.save(finished(first), Progress(b"{}", 0, [NodeRun(0, "a", b"[]", b"{}", None)]))
    assert await store.executions.renew([first, second], 300) == [1]
    assert await store.executions.node_runs(1) == []
    await store.executions.save(finished(second), STATE)


async def test_an_execution_gets_one_final_status(store):
    execution = await running(store, 1)
    assert await store.executions.cancel(1) == ([1], [])
    with pytest.raises(LeaseLost):
        await store.executions.save(finished(execution), STATE, [submission(2)])
    assert await store.executions.cancel(1) == ([], [])
    assert await stored_ids(store) == await stored_ids(store, status="canceled") == [1]


async def test_a_failed_write_takes_no_other_of_its_commit_along(store):
    lost, kept = replace(await running(store, 1), fencing_token=99), await running(store, 2)

    async def save(execution):
        try:
            return await store.executions.save(finished(execution), STATE)
        except LeaseLost:
            return "lost"

    assert await asyncio.gather(save(kept), save(lost)) == [[], "lost"]
    assert await stored_ids(store, status="success") == [2]


async def test_a_tick_and_a_call_of_a_child_start_one_execution_each(store):
    offers = [store.executions.add(submission(number), ("rule", tick)) for number, tick in ((1, 60), (2, 60))]
    assert sorted(await asyncio.gather(*offers)) == [False, True]
    assert not await store.executions.add(submission(3), ("rule", 59))
    assert await store.executions.add(submission(4, parent_id=1, parent_call="awaited:1"))
    assert not await store.executions.add(submission(5, parent_id=1, parent_call="awaited:1"))


async def test_children_are_found_by_the_node_run_that_started_them(store):
    for number, call in enumerate(("detached:1:0:1", "awaited:11:1:1", "awaited:1:1:1", "awaited:1:2:1"), 2):
        await store.executions.add(submission(number, parent_id=1, parent_call=call))
    assert [each.id for each in await store.executions.children(1, position=1, limit=2)] == [2, 4]


async def test_a_resume_call_before_the_wait_is_stored_wakes_it_at_once(store):
    execution = await running(store, 1)
    assert await store.executions.offer_resume(1, "wait", b"[1]", repeatable=False) == []
    with pytest.raises(ResumeRefused):
        await store.executions.offer_resume(1, "wait", b"[2]", repeatable=False)
    assert await store.executions.save(replace(execution, status="waiting", last_node="wait"), STATE) == [
        Ready(1, "default")
    ]
    assert await store.executions.resume_calls(1) == {"wait": b"[1]"}


@pytest.mark.parametrize("child_first", [True, False])
async def test_a_childs_end_wakes_its_parent_whichever_is_stored_first(store, child_first):
    parent, child = await running(store, 1), await running(store, 2, parent_id=1, parent_call="awaited:1")
    writes = [replace(parent, status="waiting", awaited_child=2), finished(child)]
    woken = [await store.executions.save(each, STATE) for each in (writes[::-1] if child_first else writes)]
    assert woken == [[], [Ready(1, "default")]]


async def test_only_due_waits_wake_and_late_ones_are_counted(store):
    for number, wake_at in ((1, 10), (2, 20), (3, None)):
        await store.executions.save(replace(await running(store, number), status="waiting", wake_at=wake_at), STATE)
    assert await store.executions.count_overdue(15) == 1
    assert await store.executions.wake_due(15, 10) == [Ready(1, "default")]
    assert await store.executions.wake_due(15, 10) == []


async def test_a_woken_execution_counts_as_ready_since_it_woke_and_not_against_the_backlog(store):
    await store.executions.save(replace(await running(store, 1), status="waiting", wake_at=10), STATE)
    await store.executions.wake_due(5000, 10)
    assert await store.executions.count_unfinished() == [("default", "new", 1, 5000)]
    assert await store.executions.count_ready() == [("default", 0, 1)]


async def test_a_write_may_be_made_twice_and_a_later_one_may_drop_its_node_runs(store):
    execution, progress = await running(store, 1), Progress(b"{}", 0, [NodeRun(0, "a", b"[]", b"{}", None)])
    for _ in range(2):
        await store.executions.save(execution, progress)
    assert await store.executions.node_runs(1) == progress.node_runs
    await store.executions.save(finished(execution), Progress(b"{}", 1, drops_node_runs=True))
    assert await store.executions.node_runs(1) == []


async def test_two_processes_never_get_the_same_id(store):
    stores = [store.executions, ExecutionStore(store.database)]
    ids = await asyncio.gather(*(stores[number % 2].new_id() for number in range(500)))
    assert len(set(ids)) == 500


@pytest.mark.parametrize("retention", [Retention(max_age_ms=DAY_MS), Retention(max_count=1)])
async def test_retention_spares_what_has_not_finished_and_what_that_needs(store, retention):
    later = now_ms() + 2 * DAY_MS
    await store.executions.save(replace(await running(store, 1), status="waiting"), STATE)
    await store.executions.save(finished(await running(store, 2, parent_id=1, parent_call="awaited:1")), STATE)
    await store.executions.save(finished(await running(store, 3)), STATE)
    await store.executions.save(finished(await running(store, 4)), STATE)
    await store.executions.save(finished(await running(store, 5, family=4), at=later), STATE)
    files = [await store.files.put("default", family, b"content") for family in (1, 3, 4)]
    assert await prune(store, retention, later) == 2
    assert await stored_ids(store) == [5, 2, 1]
    assert [await store.files.get("default", each) for each in files] == [b"content", None, b"content"]


async def test_usage_follows_rows_and_files_and_returns_to_nothing(store):
    async def usage():
        return (await store.quotas.usage("default"))[-2:]

    await store.quotas.publish({"default": Quota(backlog=9)}, None)
    await store.executions.add(submission(1))
    assert await usage() == (402, 1)
    execution, _ = await store.executions.claim(1, 100)
    for position in range(3):
        node_run = NodeRun(position, "a", b"[]", b"{}", bytes(MIB))
        await store.executions.save(execution, Progress(b"{}", position, [node_run]))
    file_id = await store.files.put("default", 1, bytes(1000))
    await prune(store, Retention(), now_ms())
    assert await usage() == (402 + 3 * (62 + MIB) + 1000, 0)
    assert await delete(store, [1]) == 0
    await store.executions.save(finished(execution), Progress(b"{}", 3))
    assert await delete(store, [1]) == 1
    assert await usage() == (0, 0)
    assert await store.executions.node_runs(1) == [] and await store.files.get("default", file_id) is None


async def test_a_default_quota_is_a_part_of_the_disk_and_spares_what_is_stored(store):
    async def quota_mib(tenants, free_mib):
        await store.quotas.publish({name: Quota(9) for name in ("default", *tenants)}, free_mib * MIB)
        return store.quotas.latest["default"].most_bytes // MIB

    assert [await quota_mib("a", 4000), await quota_mib("abcdefghijk", 4000)] == [1000, 250]
    await store.files.put("default", 1, bytes(10 * MIB))
    assert await quota_mib("abc", 0) == 20


async def test_error_workflows_stop_at_twice_the_backlog(store):
    await store.quotas.publish({"default": Quota(backlog=1)}, None)
    failed = [await running(store, number) for number in (1, 2, 3)]
    ready = [await store.executions.save(finished(each), STATE, [submission(10 + each.id)]) for each in failed]
    assert ready == [[Ready(11, "default")], [Ready(12, "default")], []]


async def test_a_file_is_out_of_reach_of_other_tenants(store):
    file_id = await store.files.put("acme", 1, b"content")
    assert await store.files.get("other", file_id) is None
    assert await store.files.get("other", f"../acme/{file_id}") is None


async def test_migrations_reach_the_known_version_and_a_newer_one_is_refused(tmp_path):
    home = tmp_path / "a 100% odd? name"
    await migrate(home / DATABASE_FILE)
    with sqlite3.connect(home / DATABASE_FILE) as database:
        assert database.execute(VERSION_QUERY).fetchall() == [(str(SCHEMA_VERSION),)]
        columns = [row[1] for row in database.execute("PRAGMA table_info(executions)")]
        assert columns == [*Execution.__struct_fields__[:-1], "state", "node_run_bytes"]
        database.execute("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(SchemaError, match="999"):
        await migrate(home / DATABASE_FILE)
