"""Each search runs before and after indexing, and must find the same."""

import random
import sqlite3
import struct
from contextlib import closing

import pytest

from kovan_common import json_text
from kovan_engine.hosting.search import finder, indexer, texts
from kovan_engine.hosting.search.finder import find
from kovan_engine.hosting.search.indexer import Indexer
from kovan_engine.hosting.search.words import Query
from kovan_engine.hosting.storage import pieces, retention, search_index
from kovan_engine.hosting.storage.database import statement
from kovan_engine.hosting.storage.quotas import Quota
from kovan_engine.hosting.storage.records import Execution, ExecutionFilter, WorkflowVersion
from kovan_engine.hosting.storage.runs import RunWriter
from kovan_engine.hosting.storage.schema import DATABASE_FILE
from kovan_engine.model.run import FORMAT, Run
from tests.support.backends import BACKENDS, address_in, store_for_fixture
from tests.support.serving import migrated_home

SECRET = "tok-93KsecretX"


async def publish(store):
    exports = {"plain": {}, "private": {"settings": {"redactionPolicy": "all"}}}
    await store.workflows.publish([WorkflowVersion(v, "a", v, v, json_text.encode(e)) for v, e in exports.items()])


async def stored(store, number, *outputs, tenant="a", workflow="plain", status="success", error=None, **fields):
    """Each of the outputs is the one item of a node run. It started at 1000 times its number."""
    run = Run(format=FORMAT, id=str(number), mode="webhook", **fields)
    for position, item in enumerate(outputs):
        run.add(f"node {position}", {"data": {"main": [[item if "json" in item else {"json": item}]]}})
    execution = Execution(number, tenant, workflow, workflow, "webhook", status, 1, 1000 * number, error=error)
    execution.finished_at = 1 if execution.finished else None
    await store.executions.save(execution, RunWriter(run).progress())
    return execution, run


async def ids(store, text="", **wanted):
    found, wanted = [], ExecutionFilter(text=text, **wanted)
    while True:
        page, wanted.before_id = await find(store, wanted)
        found += [each.id for each in page]
        if not wanted.before_id:
            return found


async def index(store):
    await Indexer(store).catch_up(to_the_last=True)
    assert not await store.search_index.unindexed(1)


async def test_what_is_searched_and_what_is_not(store, monkeypatch):
    monkeypatch.setattr(texts, "SEARCHED_BYTES", 5000)
    await publish(store)
    request = {"headers": {"authorization": f"Bearer {SECRET}"}}
    await stored(store, 1, {"a": [{"url": "/orders/ORD-2024-17.pdf"}], "total": 19.5}, {"who": "Zoë STRAßE\n山田太郎"})
    await stored(store, 2, {"order": "ORD-17-2024"}, custom_data={"customer": "acme"}, status="error", error="No stock")
    await stored(
        store, 3, {"json": {"odd": "a\0b\ud83d"}, "binary": {"data": {"fileName": "scan.png", "data": "QUJD"}}}
    )
    await stored(store, 4, request, {"copy": f"sent {SECRET} along"}, custom_data={"key": SECRET}, error=SECRET)
    await stored(store, 5, request | {"pad": "huge " * 2000}, {"copy": f"later {SECRET}"})
    await stored(store, 6, {"who": "patient"}, workflow="private", custom_data={"case": "c9"}, error="patient")
    await stored(store, 7, {"order": "ORD-2024-17"}, tenant="b")
    await stored(store, 8, {"step": "halfway"}, status="running")
    await stored(store, 9, request | {"pad": "x" * pieces.LARGEST_WHOLE_BYTES}, custom_data={"upload": f"u9 {SECRET}"})
    expected = {"ord-2024-17": [1], "2024 17": [2, 1], "19.5": [1], "zoë strasse": [1], "田太": [1], "3": [3]}
    expected |= {"customer=acme": [2], "stock": [2], "scan.png": [3], "along": [4], "later": [5], "c9": [6]}
    expected |= {"halfway": [8], "u9": [9], "' OR 1=1 --": []}
    expected |= {
        text: [] for text in (SECRET, "93KsecretX", "huge", "patient", "total", "202", "QUJD", "%", "zoë acme")
    }
    for _ in range(2):
        assert {text: await ids(store, text, tenant="a") for text in expected} == expected
        assert await ids(store, "ORD-2024-17") == [7, 1] and await ids(store, "ORD-2024-17", tenant="b") == [7]
        await index(store)
    groups = store.search_index.in_groups(ExecutionFilter(), Query(SECRET).hashes(), 0, 100)
    assert [found async for found, _ in groups] == [set()]


async def test_one_that_was_indexed_while_it_waited_is_found_by_what_it_did_later(store):
    await publish(store)
    execution, run = await stored(store, 1, {"step": "early"}, status="waiting")
    notes = await store.search_index.unindexed(10)
    await index(store)
    await store.database.write(lambda session: session("wake_execution", {"id": 1, "now": 1}))
    execution, _ = await store.executions.claim(1, 100)
    run.add("last", {"data": {"main": [[{"json": {"step": "late"}}]]}})
    execution.status, execution.finished_at = "success", 2
    await store.executions.save(execution, RunWriter(run).progress(1))
    await store.search_index.tick_off(notes)  # as a second server would, that is slower
    for _ in range(2):
        assert await ids(store, "early") == await ids(store, "early late", status="success") == [1]
        assert await ids(store, "early", status="waiting") == []
        await index(store)


async def test_pages_filters_and_times_miss_and_repeat_nothing_and_deleting_frees_the_index(store, monkeypatch):
    small = [(texts, "GROUP_SIZE", 3), (search_index, "GROUPS_IN_A_PAGE", 2), (indexer, "AT_ONCE", 7)]
    for module, name, value in (*small, (finder, "UNINDEXED_AT_ONCE", 4), (finder, "LONGEST_SEARCH_S", 0)):
        monkeypatch.setattr(module, name, value)
    await publish(store)
    await store.quotas.publish({tenant: Quota(10, 2**30) for tenant in "ab"}, None)
    chance = random.Random(2)
    made = {
        n: (chance.choice("ab"), chance.choice(["red", "blue"]), chance.choice(["success", "error"]))
        for n in range(40, 0, -1)
    }
    for count, number in enumerate(chance.sample(list(made), len(made))):
        await stored(store, number, {"colour": made[number][1]}, tenant=made[number][0], status=made[number][2])
        if count in (10, 28):
            await index(store)
    assert await ids(store, "red", limit=3) == [n for n in made if made[n][1] == "red"]
    assert await ids(store, "blue", tenant="b", status="error") == [
        n for n in made if made[n] == ("b", "blue", "error")
    ]
    assert await ids(store, started_after=7000, started_before=30_000, limit=5) == list(range(30, 6, -1))
    for number in made:
        await retention.delete(store, [number])
    await index(store)
    assert [(await store.quotas.usage(tenant)).stored_bytes for tenant in "ab"] == [0, 0]


async def candidates(store, text):
    pages = store.search_index.in_groups(ExecutionFilter(), Query(text).hashes(), 0, 1000)
    return {each async for found, _ in pages for each in found}


@pytest.mark.parametrize("most_shared", [search_index.MOST_SHARED_SECTIONS, 1])
async def test_the_index_tells_which_executions_of_a_group_have_the_words(store, monkeypatch, most_shared):
    monkeypatch.setattr(search_index, "MOST_SHARED_SECTIONS", most_shared)
    await publish(store)
    numbers = range(1, 71)
    for n in numbers:
        await stored(store, n, {"colour": "red" if n % 2 else "blue", "lot": f"lot{n // 10}", "order": f"ORD-{n}"})
    await index(store)
    expected = {"red blue": [], "ORD-64 blue": [64], "ORD-64 red": [], "lot1 red": [19, 17, 15, 13, 11]}
    assert {text: await ids(store, text) for text in expected} == expected
    if most_shared > 1:
        assert {text: sorted(await candidates(store, text), reverse=True) for text in expected} == expected


async def test_a_word_is_found_however_its_accents_and_capitals_are_written(store):
    await publish(store)
    for number, text in enumerate(("Zoe\u0308 from İstanbul", "Zoë from Isparta", "Zoe"), 1):
        await stored(store, number, {"text": text})
    expected = {"zoë": [2, 1], "ZOE\u0308": [2, 1], "zoe": [3], "istanbul": [1], "ısparta": [2]}
    for _ in range(2):
        assert {text: await ids(store, text) for text in expected} == expected
        await index(store)


async def test_bytes_that_only_look_like_a_hash_hide_no_execution(store):
    await publish(store)
    executions = [(await stored(store, number, {}))[0] for number in (1, 2)]
    # The first execution's two hashes, 00 00 01 02 and 03 04 00 09, have the second's across their border.
    await store.search_index.add_group(executions, {0x02010000: 1, 0x09000403: 1, 0x04030201: 2})
    [found] = [found async for found, _ in store.search_index.in_groups(ExecutionFilter(), [0x04030201], 0, 100)]
    assert 2 in found


async def test_a_search_for_signs_alone_ends_at_once(store, monkeypatch):
    monkeypatch.setattr(finder, "LONGEST_SEARCH_S", 0)
    await publish(store)
    await stored(store, 1, {"rate": "5 %"})
    assert await find(store, ExecutionFilter(text="%")) == ([], None)


async def test_words_that_differ_in_their_vowel_signs_are_different_words(store):
    await publish(store)
    for number, text in enumerate(("मेरी किताब।", "कुतुब मीनार"), 1):
        await stored(store, number, {"text": text})
    for _ in range(2):
        assert [await ids(store, text) for text in ("किताब", "कुतुब", "मेरी-किताब", "ब")] == [[1], [2], [1], []]
        await index(store)


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
async def test_an_index_of_schema_8_is_built_again(backend, tmp_path):
    place = migrated_home(tmp_path / "home"), address_in(BACKENDS[backend]())
    group = {"tenant": "a", "checksum": 0, "first_id": 1, "last_id": 2, "first_start": 1000, "last_start": 2000}
    async with store_for_fixture(*place) as store:
        await publish(store)
        for number, colour in enumerate(("red", "blue"), 1):
            await stored(store, number, {"colour": colour})
        hashes = struct.pack("<2I", *Query("red blue").hashes())
        await store.database.write(statement("add_search_group", group | {"ids": b"[1,2]", "hashes": hashes}))
        await store.search_index.tick_off(await store.search_index.unindexed(1))
        await set_schema_version(store, place[0], 8)
    async with store_for_fixture(*place) as store:
        for _ in range(2):
            assert [await ids(store, text) for text in ("red", "blue", "red blue")] == [[1], [2], []]
            await index(store)


async def set_schema_version(store, home, version):
    change = f"UPDATE alembic_version SET version_num = '{version}'"
    if hasattr(store.database, "address"):
        async with store.database.connection() as connection:
            await connection.execute(change)
    else:
        with closing(sqlite3.connect(home / DATABASE_FILE)) as database, database:
            database.execute(change)
