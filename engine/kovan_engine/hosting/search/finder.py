"""Answers a search, a page at a time."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

from kovan_engine.hosting.search.texts import TextReader, batches
from kovan_engine.hosting.search.words import Query, hash_of_column
from kovan_engine.hosting.storage.database import LIST_FILTERS
from kovan_engine.hosting.storage.executions import LARGEST_ID
from kovan_engine.hosting.storage.records import Execution, ExecutionFilter
from kovan_engine.hosting.storage.search_index import GROUP_SIZE, SearchIndex
from kovan_engine.hosting.storage.store import Store

# A search that the index helps little gives what it has after this long, and its caller may go on from there.
LONGEST_SEARCH_S = 3
UNINDEXED_AT_ONCE = 4096


class Page(NamedTuple):
    """Newest first. There may be more below `next_before_id`, also if the page is not full."""

    executions: list[Execution]
    next_before_id: int | None


async def find(store: Store, wanted: ExecutionFilter) -> Page:
    if wanted.is_search:
        found, stopped_at = await _search(store, wanted, Query(wanted.text))
    else:
        found, stopped_at = await store.executions.search(replace(wanted, limit=wanted.limit + 1)), None
    return Page(found[: wanted.limit], found[wanted.limit - 1].id if found[wanted.limit :] else stopped_at)


async def _search(store: Store, wanted: ExecutionFilter, query: Query) -> Page:
    """It tries for one more than the limit."""
    if query.is_signs_alone:
        return Page([], None)
    columns = {name: value for name in LIST_FILTERS if (value := getattr(wanted, name)) is not None}
    hashes = [hash_of_column(name, value) for name, value in columns.items() if name != "tenant"] + query.hashes()
    found, reader, ends_at = list[Execution](), TextReader(store), monotonic() + LONGEST_SEARCH_S
    async with aclosing(_candidates(store.search_index, wanted, hashes)) as candidates:
        async for ids in candidates:
            fitting = [
                (execution, state)
                for execution, state in await store.executions.get_all(ids)
                if all(getattr(execution, name) == value for name, value in columns.items())
                and _started_in_time(execution, wanted)
            ]
            for batch in batches(fitting):
                texts = await reader.texts(batch) if query else [set[str]()] * len(batch)
                found += [execution for (execution, _), own in zip(batch, texts, strict=True) if query.is_in(own)]
            if len(found) > wanted.limit or monotonic() > ends_at:
                return Page(found, ids[-1])
    return Page(found, None)


async def _candidates(
    index: SearchIndex, wanted: ExecutionFilter, hashes: list[int]
) -> AsyncGenerator[list[int], None]:
    """Ids that may match, from the newest down."""
    before_id = wanted.before_id or LARGEST_ID
    while before_id:
        # The unindexed are read first: one that is indexed meanwhile is then found among the groups.
        due, least_id = await index.in_no_group(wanted.tenant, before_id, UNINDEXED_AT_ONCE)
        async for ids, complete_above in index.in_groups(wanted, hashes, least_id, before_id):
            due |= ids
            ready = sorted((each for each in due if each > complete_above), reverse=True)
            due.difference_update(ready)
            for start in range(0, len(ready), GROUP_SIZE):
                yield ready[start : start + GROUP_SIZE]
        before_id = least_id


def _started_in_time(execution: Execution, wanted: ExecutionFilter) -> bool:
    after, before, started = wanted.started_after, wanted.started_before, execution.started_at
    if started is None:
        return after is None and before is None
    return (after is None or after <= started) and (before is None or started <= before)
