"""What is particular to the store on PostgreSQL. The tests of the store itself run on both databases."""

import asyncio
import random
import re

import pytest
from msgspec.structs import replace

from kovan.errors import UsageError
from kovan.stores import open_store
from kovan_engine.hosting.storage.database import StorageUnavailable, load_queries
from kovan_engine.hosting.storage.executions import LeaseLost
from kovan_engine.hosting.storage.files import PIECE_BYTES
from kovan_engine.hosting.storage.records import Execution, ExecutionFilter, NodeRun, Progress, Ready, Submission
from tests.support.backends import address_in, new_database, store_for_fixture
from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import FINAL, output_of, serving

STATE = Progress(b"{}")


@pytest.fixture
async def store(tmp_path):
    async with store_for_fixture(tmp_path, address_in(new_database())) as opened:
        yield opened


async def running(store, execution_id, **columns):
    execution = replace(Execution(execution_id, "default", "w", "v", "webhook", "new", 1), **columns)
    await store.executions.add(Submission(execution, STATE))
    return (await store.executions.claim(execution_id, lease_until=100))[0]


async def test_postgresql_understands_every_statement(store):
    async with store.database.connection() as connection:
        for sql in load_queries("asyncpg")[0].values():
            assert len((await connection.prepare(sql)).get_parameters()) == len(set(re.findall(r"\$\d+", sql)))


async def test_writes_that_come_together_share_a_commit_and_keep_their_own_rows(store):
    executions = await asyncio.gather(*(running(store, number) for number in range(1, 41)))
    runs = {
        each.id: [NodeRun(n, f"{each.id}.{n}", b"[]", b"{}", None) for n in range(each.id % 4)] for each in executions
    }
    await asyncio.gather(*(store.executions.save(each, Progress(b"{}", 0, runs[each.id])) for each in executions))
    assert await asyncio.gather(*map(store.executions.node_runs, runs)) == list(runs.values())
    async with store.database.connection() as connection:
        assert await connection.fetchval("SELECT count(DISTINCT xmin::text) FROM executions") == 1


async def test_a_cancellation_and_a_childs_end_never_deadlock(store, caplog):
    async def end(child):
        try:
            await store.executions.save(replace(child, status="success", finished_at=2), STATE)
        except LeaseLost:
            return "canceled"
        return "success"

    for number in range(1, 100, 2):
        await running(store, number)
        child = await running(store, number + 1, parent_id=number, parent_call="awaited:1")
        status, _ = await asyncio.gather(end(child), store.executions.cancel(number))
        assert (await store.executions.get(child.id))[0].status == status
    assert "transaction_retried" not in caplog.text


@pytest.mark.parametrize(("version", "complaint"), [("999", "newer kovan"), ("ae1027a6acf", "Another program")])
async def test_a_schema_that_is_not_this_releases_is_refused(store, tmp_path, version, complaint):
    async with store.database.connection() as connection:
        await connection.execute("UPDATE alembic_version SET version_num = $1", version)
    with pytest.raises(UsageError, match=complaint):
        async with open_store(tmp_path, store.database.address):
            pass


async def test_a_process_that_stops_in_a_transaction_loses_its_locks(store, tmp_path):
    await running(store, 1)
    async with open_store(tmp_path, replace(store.database.address, idle_transaction_s=0.5)) as frozen:
        with pytest.raises(StorageUnavailable):
            async with frozen.database.connection() as connection:
                await connection.execute("BEGIN; UPDATE executions SET status = 'waiting'")
                assert await store.executions.release_expired(101) == [Ready(1, "default")]
                await connection.execute("COMMIT")


async def test_any_text_stays_text(store):
    odd = "a\0'); DROP TABLE executions; -- :id $1 %s 🐝"
    await running(store, 1, workflow_id=odd)
    assert [each.workflow_id for each in await store.executions.search(ExecutionFilter(workflow_id=odd))] == [odd]
    assert await store.workflows.live_version("default", "\ud83d") is None


@pytest.mark.parametrize("size", [0, PIECE_BYTES, 2 * PIECE_BYTES + 1])
async def test_a_file_comes_back_whole(store, size):
    content = random.Random(size).randbytes(size)
    assert await store.files.get("acme", await store.files.put("acme", 1, content)) == content


async def test_a_moved_store_goes_on_where_it_was_on_a_single_server(tmp_path):
    give_url = node("respondToWebhook", respondWith="text", responseBody="={{ $execution.resumeUrl }}")
    give_file = node("code", "file", jsCode="return $('webhook').all();")
    wait = node("wait", resume="webhook", responseMode="lastNode", responseData="firstEntryBinary")
    count = node("code", jsCode="const s = $getWorkflowStaticData('global'); s.n = (s.n ?? 0) + 1; return { n: s.n };")
    workflows = [
        chain("waits", webhook("waits", "responseNode"), give_url, wait, give_file),
        chain("count", webhook("count"), count),
        chain("cut", webhook("cut", "onReceived"), node("wait", amount=2), assign(a=1)),
    ]
    content, target = random.Random(1).randbytes(300_000), new_database()
    async with serving(tmp_path, workflows) as served:
        url = (await served.request("POST", "/webhook/waits", data=content))[1].decode()
        await served.hook("count")
        counted = await served.reaches("count", "success")
        served.environment |= target
        status, complaint = await served.command("move-store")
        assert status == 2 and "Another `kovan serve`" in complaint
        await served.hook("cut")
        await served.reaches("cut", "running")
        await served.kill()

        status, said = await served.command("move-store")
        assert status == 0 and "Moved 3 executions" in said
        await served.start()
        assert await served.reaches("count", "success") == counted
        assert await served.hook("count") == (200, {"n": 2})
        assert await served.request("GET", url) == (200, content)
        assert output_of(await served.reaches("cut", *FINAL), "set") == [{"a": 1}]

        await served.kill()
        (served.home / "moved-kovan.sqlite").rename(served.home / "kovan.sqlite")
        status, complaint = await served.command("move-store")
        assert status == 2 and "Nothing was moved" in complaint
