"""The rows of the search index. `hosting/search` says how it works.

A set of a group's executions is a *mask*, with a bit for each. The group's hashes are stored in *sections*, one for
each mask, so the place at which a hash is found tells which executions have it.
"""

import struct
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from itertools import accumulate, chain

from msgspec import Struct

from kovan_common import json_text
from kovan_engine.hosting.storage.database import Database, statement
from kovan_engine.hosting.storage.records import Execution, ExecutionFilter

GROUP_SIZE = 64
GROUPS_IN_A_PAGE = 128  # in the first, which often has enough
MOST_GROUPS_IN_A_PAGE = 1024
MOST_SHARED_SECTIONS = 128
HASHES_IN_THE_QUERY = 8
_HASH_BYTES = 4
_NO_BOUND = 2**62


class _Members(Struct, gc=False):
    """A group's column `ids`."""

    ids: list[int]
    ends: list[int]  # of sections, in hashes: first one for each execution alone, then those of `shared`
    shared: list[int]  # masks

    def having(self, places: Iterable[int]) -> list[int]:
        """The ids that may have all the hashes whose first bytes are at these places, which count from 1."""
        mask, alone = -1, len(self.ids)
        for place in places:
            number, offset = divmod(place - 1, _HASH_BYTES)
            # Bytes across two hashes say nothing of the real one, which may come later.
            if not offset and (section := bisect_right(self.ends, number)) < len(self.ends):
                mask &= 1 << section if section < alone else self.shared[section - alone]
        return [each for at, each in enumerate(self.ids) if mask >> at & 1] if mask else []


def _contents(ids: list[int], masks: Mapping[int, int]) -> dict[str, bytes]:
    of_masks = defaultdict[int, list[int]](list)
    for each, mask in masks.items():
        of_masks[mask].append(each)
    sections = [of_masks.pop(1 << at, []) for at in range(len(ids))]
    # The commonest words come first. Those beyond the last section count as every execution's.
    shared = sorted(of_masks, key=int.bit_count, reverse=True)[:MOST_SHARED_SECTIONS]
    sections += map(of_masks.pop, shared)
    return {
        "ids": json_text.encode(_Members(ids, list(accumulate(map(len, sections))), shared)),
        "hashes": struct.pack(f"<{len(masks)}I", *chain(*sections, *of_masks.values())),
    }


class SearchIndex:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def unindexed(self, limit: int) -> list[tuple[int, int]]:
        """The oldest notes: an execution's id, and a number for the time that it came to rest."""
        return await self._database.read("unindexed", {"limit": limit})

    async def tick_off(self, notes: list[tuple[int, int]]) -> None:
        await self._database.write(statement("tick_off", *({"id": each, "rest": rest} for each, rest in notes)))

    async def newest_id(self) -> int:
        [(newest,)] = await self._database.read("newest_execution_id", {})
        return int(newest or 0)

    async def add_group(self, executions: list[Execution], masks: Mapping[int, int]) -> None:
        """They are one tenant's. `masks` says for each hash which of them have it."""
        ids, starts = [each.id for each in executions], [each.started_at or each.created_at for each in executions]
        contents = _contents(ids, masks)
        bounds = {"first_id": min(ids), "last_id": max(ids), "first_start": min(starts), "last_start": max(starts)}
        # The checksum tells apart groups that end with the same execution, as one that has waited may be in several.
        own = {"tenant": executions[0].tenant, "checksum": zlib.crc32(b"".join(contents.values()))}
        await self._database.write(statement("add_search_group", own | contents | bounds))

    async def in_no_group(self, tenant: str | None, before_id: int, limit: int) -> tuple[set[int], int]:
        """The newest ids below `before_id`, and the id down to which they are all, which is 0 if there are no more."""
        values = {"tenant": tenant or "", "before_id": before_id, "limit": limit}
        # In the order of an execution's life, so that one that moves on meanwhile is not missed.
        lists = [await self._database.scan("ids_with_status", values | {"status": each}) for each in ("new", "running")]
        lists.append(await self._database.scan("unindexed_ids", values))
        least_id = max((rows[-1][0] for rows in lists if len(rows) == limit), default=0)
        return {each for rows in lists for (each,) in rows if each >= least_id}, least_id

    async def in_groups(
        self, wanted: ExecutionFilter, hashes: list[int], least_id: int, before_id: int
    ) -> AsyncIterator[tuple[set[int], int]]:
        """The ids that may have the hashes, in pages. With each comes an id above which no later page has any."""
        packed = [struct.pack("<I", each) for each in hashes] + [b""] * HASHES_IN_THE_QUERY
        values = {f"hash_{number}": packed[number] for number in range(HASHES_IN_THE_QUERY)} | {
            "tenant": wanted.tenant or "",
            "least_id": least_id,
            "before_id": before_id,
            "after": -_NO_BOUND if wanted.started_after is None else wanted.started_after,
            "before": _NO_BOUND if wanted.started_before is None else wanted.started_before,
        }
        last_id, checksum, limit = _NO_BOUND, 0, GROUPS_IN_A_PAGE
        while last_id:
            page = {"last_id": last_id, "checksum": checksum, "limit": limit}
            groups, ids = await self._database.scan("search_groups", values | page), list[int]()
            for _, _, stored, *places in groups:
                ids += json_text.decode(stored, _Members).having(places[: len(hashes)])
            last_id, checksum = groups[-1][:2] if len(groups) == limit else (0, 0)
            limit = min(2 * limit, MOST_GROUPS_IN_A_PAGE)
            yield {each for each in ids if least_id <= each < before_id}, last_id

    async def outputs(self, executions: list[Execution], most_bytes: int) -> dict[int, dict[int, bytes]]:
        """For each id, the stored outputs by position: in order, each that still fits into `most_bytes`."""
        ranges = [
            {"id": each.id, "first": 0, "last": 2**31 - 1}
            for each in executions
            if each.finished and each.node_run_bytes <= most_bytes
        ]
        for execution in (each for each in executions if not each.finished or each.node_run_bytes > most_bytes):
            room = most_bytes
            for position, size in await self._database.read("output_sizes", {"id": execution.id}):
                if size <= room:
                    ranges.append({"id": execution.id, "first": position, "last": position})
                    room -= size
        outputs: dict[int, dict[int, bytes]] = {each.id: {} for each in executions}
        for execution_id, position, ports in await self._database.read("outputs_between", *ranges):
            outputs[execution_id][position] = ports
        return outputs

    async def drop_spent_groups(self, first_id: int = 0, last_id: int = _NO_BOUND) -> None:
        """Those whose executions are all deleted, of the groups around these ids."""
        # Most groups end soon after they begin. One that does not is left to a call without bounds.
        bounds = {"first_id": first_id, "last_id": last_id, "horizon": last_id + GROUP_SIZE**2}
        spent = await self._database.scan("spent_search_groups", bounds)
        for start in range(0, len(spent), GROUP_SIZE):
            keys = ({"last_id": each, "checksum": checksum} for each, checksum in spent[start : start + GROUP_SIZE])
            await self._database.write(statement("drop_search_group", *keys))
