"""Large files in a table, where every server and worker can reach them."""

from collections.abc import Sequence

from kovan_engine.hosting.storage.database import Database
from kovan_engine.hosting.storage.files import new_file_id
from kovan_engine.hosting.storage.records import now_ms

# A file is cut into rows, so that neither the database nor the driver holds a second copy of a large one.
PIECE_BYTES = 4 * 2**20


class TableShelf:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def put(self, tenant: str, family: int, content: bytes) -> str:
        file_id = new_file_id(family)
        rows = file_rows(tenant, family, file_id, content, now_ms())
        await self._database.write(lambda session: [session.change("put_file_piece", row) for row in rows])
        return file_id

    async def get(self, tenant: str, file_id: str) -> bytes | None:
        values = {"tenant": tenant, "file_id": file_id}
        pieces = await self._database.read(lambda session: session.rows("file_pieces", values))
        return b"".join(piece for (piece,) in pieces) if pieces else None

    async def families(self, unchanged_since_ms: int) -> list[tuple[str, int]]:
        return await self._database.scan(lambda session: session.rows("old_families", {"before": unchanged_since_ms}))

    async def remove(self, families: Sequence[tuple[str, int]]) -> None:
        for tenant, family in families:
            await self._remove({"tenant": tenant, "family": family})

    async def _remove(self, owner: dict[str, object]) -> None:
        await self._database.write(lambda session: session.change("delete_files", owner))


def file_rows(tenant: str, family: int, file_id: str, content: bytes, stored_at: int) -> list[dict[str, object]]:
    about, whole = {"tenant": tenant, "family": family, "file_id": file_id, "stored_at": stored_at}, memoryview(content)
    return [
        about | {"position": start, "content": whole[start : start + PIECE_BYTES]}
        for start in range(0, len(content) or 1, PIECE_BYTES)
    ]
