import asyncio
import random

import pytest

from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing import data_tables
from kovan_engine.hosting.executing.data_tables import StoredTables
from kovan_engine.hosting.storage.quotas import Quota
from kovan_engine.model.tables import ID, Condition, Filter, new_table
from kovan_engine.nodes.tables.finding import find_table, names_of


async def filled(store, *rows, tenant="a", name="t", table_id=None):
    tables = StoredTables(store.tables, tenant)
    table = await tables.create(new_table(name, [("text", "string"), ("number", "number")], table_id))
    await tables.insert(table, [table.row_of(dict(enumerate(row))) for row in rows])
    return tables, table


async def selected(tables, table, *conditions, needs_all=False):
    return [row async for page in tables.select(table, Filter(list(conditions), needs_all)) for row in page]


async def test_upserts_that_race_make_one_row_for_each_key(store):
    tables, table = await filled(store)
    keys = [f"key {number % 3}" for number in range(24)]
    # `like` is not looked up by hash, so both ways of finding rows are in the race.
    wanted = [Filter([Condition(0, ("eq", "like")[number % 2], key)]) for number, key in enumerate(keys)]
    await asyncio.gather(
        *(tables.change(table, one, {0: key}, or_insert=True) for one, key in zip(wanted, keys, strict=True))
    )
    assert sorted(row[0] for row in await selected(tables, table)) == keys[:3]


async def test_of_updates_that_race_for_a_row_one_gets_it(store):
    tables, table = await filled(store, ("free", 0))
    claims = (tables.change(table, Filter([Condition(0, "eq", "free")]), {0: "taken", 1: each}) for each in range(8))
    [[won]] = filter(None, await asyncio.gather(*claims))
    assert await selected(tables, table) == [won]


async def test_lookups_and_the_quota_agree_with_the_rows_after_changes_in_many_steps(store, monkeypatch):
    monkeypatch.setattr(data_tables, "BYTES_IN_A_STEP", 3000)
    monkeypatch.setattr("kovan_engine.hosting.storage.tables.BLOCK_ROWS", 8)
    monkeypatch.setattr("kovan_engine.hosting.storage.tables.IDS_AT_ONCE", 128)
    await store.quotas.publish({"a": Quota(10, 2**30)}, None)
    chance, texts = random.Random(1), ["'; DROP TABLE data_rows; --", "a\0b", "é", "", None]
    tables, table = await filled(store, *((chance.choice(texts), chance.randrange(4)) for _ in range(150)))
    for _ in range(8):
        cells = chance.choice([None, {0: chance.choice(texts)}, {1: chance.randrange(4)}])
        wanted = Filter([Condition(0, "eq", chance.choice(texts)), Condition(1, "lte", chance.randrange(4))], True)
        before = wanted.matching(await selected(tables, table))
        assert [row[ID] for row in await tables.change(table, wanted, cells)] == [row[ID] for row in before]
    rows = await selected(tables, table)
    for text in texts:
        both = Condition(0, "eq", text), Condition(1, "eq", 2)
        assert await selected(tables, table, *both) == [row for row in rows if row[0] == text or row[1] == 2]
        assert await selected(tables, table, *both, needs_all=True) == [row for row in rows if row[:2] == [text, 2]]
    [listed] = await tables.all()
    assert listed.row_count == len(rows) > 50 and listed.stored_bytes == (await store.quotas.usage("a")).stored_bytes
    await tables.remove(table)
    assert (await store.quotas.usage("a")).stored_bytes == 0
    with pytest.raises(NodeError, match="was removed"):
        await tables.insert(table, [table.row_of({})])


async def test_rows_beyond_the_quota_are_refused_as_a_whole_and_deleting_still_works(store):
    await store.quotas.publish({"a": Quota(10, 2**21)}, None)
    tables, table = await filled(store, ("first", 1))
    with pytest.raises(NodeError, match="KOVAN_STORED_MIB"):
        await tables.insert(table, [table.row_of({0: "x" * 100_000})] * 11)
    await store.quotas.publish({"a": Quota(10, 1)}, None)
    assert await tables.clear(table) == 1


async def test_a_table_is_found_by_id_then_by_its_cached_name_and_never_by_another_tenant(store):
    tables, orders = await filled(store, name="Orders", table_id="fromN8n")
    _, old = await filled(store, name="Orders old")

    async def found(mode, value, cached="", tables=tables):
        return (await find_table(tables, *names_of({"mode": mode, "value": value, "cachedResultName": cached}))).id

    assert await found("list", "fromN8n", "Orders old") == await found("name", "orders") == orders.id
    assert await found("list", "other", "Orders old") == await found("name", "old") == old.id
    with pytest.raises(NodeError, match="Several data tables"):
        await found("name", "order")
    with pytest.raises(NodeError) as missing:
        await found("list", "fromN8n", "Orders old", StoredTables(store.tables, "b"))
    assert missing.value.description.endswith("kovan tables import 'Orders old' FILE.csv --id fromN8n --tenant b")
