"""The rows of the search index. `hosting/search` says how it works."""

import struct
import zlib
from collections.abc import AsyncIterator, Collection

from kovan_common import json_text
from kovan_engine.hosting.storage.database import Database, statement
from kovan_engine.hosting.storage.records import Execution, ExecutionFilter

GROUP_SIZE = 64
GROUPS_IN_A_PAGE = 128
HASHES_IN_THE_QUERY = 8
_NO_BOUND = 2**62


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

    async def add_group(self, executions: list[Execution], hashes: Collection[int]) -> None:
        """They are one tenant's."""
        ids, starts = [each.id for each in executions], [each.started_at or each.created_at for each in executions]
        contents = {"ids": json_text.encode(ids), "hashes": struct.pack(f"<{len(hashes)}I", *sorted(hashes))}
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
        """The ids in groups that have the hashes, in pages. With each comes an id above which no later page has any."""
        packed = [struct.pack("<I", each) for each in hashes] + [b""] * HASHES_IN_THE_QUERY
        values = {f"hash_{number}": packed[number] for number in range(HASHES_IN_THE_QUERY)} | {
            "tenant": wanted.tenant or "",
            "least_id": least_id,
            "before_id": before_id,
            "after": -_NO_BOUND if wanted.started_after is None else wanted.started_after,
            "before": _NO_BOUND if wanted.started_before is None else wanted.started_before,
            "limit": GROUPS_IN_A_PAGE,
        }
        last_id, checksum = _NO_BOUND, 0
        while last_id:
            groups = await self._database.scan("search_groups", values | {"last_id": last_id, "checksum": checksum})
            last_id, checksum = groups[-1][:2] if len(groups) == GROUPS_IN_A_PAGE else (0, 0)
            ids = (each for *_, listed in groups for each in json_text.decode(listed))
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
