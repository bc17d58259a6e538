"""Conversations and vector stores in the store, and those of a run without one."""

import asyncio

import pytest

from kovan.stores import open_store
from kovan_common.constants import MIB
from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.node_storage import StoredAiMemories
from kovan_engine.hosting.storage.database import statement
from kovan_engine.hosting.storage.postgres.copying import copy_from_sqlite, copy_to_sqlite
from kovan_engine.hosting.storage.postgres.database import PostgresDatabase
from kovan_engine.hosting.storage.quotas import Quota
from kovan_engine.hosting.storage.records import now_ms
from kovan_engine.hosting.storage.retention import Retention, prune
from kovan_engine.model.ai_memories import Entry, Memory, UnstoredMemories
from tests.support.backends import address_in, new_database
from tests.support.serving import migrated_home

HOUR_MS = 3_600_000
CHAT = Memory("chat", HOUR_MS, 1000, 4)
VECTORS = Memory("vectors", 0, 5 * MIB)
LARGE = Entry(b"{}", bytes(MIB))


def entries(*texts):
    return [Entry(text.encode()) for text in texts]


async def texts_in(memories, memory=CHAT, count=100):
    return [entry.content.decode() for _, entry in (await memories.latest(memory, count)).entries]


async def check_limits(memories):
    assert await memories.append(CHAT, entries(*"123")) == 0
    assert await memories.append(CHAT, entries(*"45")) == 1
    assert (await texts_in(memories), await texts_in(memories, count=1)) == (list("2345"), ["5"])
    span, read = await memories.latest(CHAT, 2)
    await memories.append(CHAT, entries("6"), span._replace(start=read[0][0]))
    assert await texts_in(memories) == list("236")
    assert await memories.append(CHAT, entries("7" * 850)) == 2
    await memories.forget(CHAT)
    await memories.append(CHAT, entries("8"), span)  # of a generation that is gone
    assert await texts_in(memories) == ["8"]

    await memories.append(VECTORS, [LARGE] * 3)
    with pytest.raises(NodeError, match="may take 5 MiB"):
        await memories.append(VECTORS, [LARGE] * 2)
    first, second = await memories.page(VECTORS, 0), await memories.page(VECTORS, 2 * LARGE.size)
    assert first.entries + second.entries == [(number * LARGE.size, LARGE) for number in range(3)]


async def test_limits_without_a_store():
    await check_limits(UnstoredMemories())


async def test_limits_quota_expiry_and_tenants(store):
    async def used():
        return (await store.quotas.usage("acme")).stored_bytes

    await store.quotas.publish({"acme": Quota(10, 16 * MIB)}, None)
    acme, zeta = (StoredAiMemories(store.ai_memories, tenant) for tenant in ("acme", "zeta"))
    await check_limits(acme)
    assert await texts_in(zeta) == [] and 3 * MIB < await used() < 3 * MIB + 2000
    with pytest.raises(NodeError, match="a quarter of its quota of 16 MiB"):
        await acme.append(VECTORS, [LARGE])

    roomy = CHAT._replace(name="busy", most_entries=100, most_bytes=MIB)
    await asyncio.gather(*(acme.append(roomy, entries(text, text)) for text in "abcdef"))
    read = await texts_in(acme, roomy)
    assert read[::2] == read[1::2] and sorted(read[::2]) == list("abcdef")

    generation = (await acme.latest(CHAT, 0)).span.generation
    await store.database.write(statement("prolong_ai_memory", {"generation": generation, "expires_at": 1}))
    assert await texts_in(acme) == []
    await acme.append(CHAT, entries("9"))
    assert await texts_in(acme) == ["9"]

    await prune(store, Retention(), now_ms() + 2 * HOUR_MS)
    assert await texts_in(acme) == [] and len((await acme.page(VECTORS, 0)).entries) == 2
    vectors = (await acme.latest(VECTORS, 0)).span.generation
    await acme.forget(VECTORS)
    left = ({"generation": each, "limit": 1} for each in (generation, vectors))
    assert (await used(), await store.database.read("oldest_ai_entries", *left)) == (0, [])


async def test_memories_come_through_a_backup_and_a_move(tmp_path):
    async def held(home, address=None):
        async with open_store(home, address) as store:
            memories = StoredAiMemories(store.ai_memories, "acme")
            await memories.append(CHAT, entries("x"))
            return await texts_in(memories), (await store.quotas.usage("acme")).stored_bytes

    home, address = migrated_home(tmp_path / "home"), address_in(new_database())
    async with open_store(home, None) as store:
        await store.quotas.publish({"acme": Quota(10, 16 * MIB)}, None)
    _, size = await held(home)
    async with PostgresDatabase.open(address) as target:
        await copy_from_sqlite(home, target)
    assert await held(home, address) == (["x"] * 2, size + Entry(b"x").size)
    await copy_to_sqlite(address, backup := migrated_home(tmp_path / "backup"))
    assert await held(backup) == (["x"] * 3, size + 2 * Entry(b"x").size)
