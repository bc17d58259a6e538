"""Large files of executions, kept outside their rows."""

import asyncio
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from kovan_engine.hosting.storage.database import (
    Database,
    QuotaExceeded,
    Session,
    StorageUnavailable,
    Values,
    statement,
)
from kovan_engine.hosting.storage.quotas import usage_of
from kovan_engine.hosting.storage.records import now_ms

FILES_FOLDER = "files"
_FILE_ID = re.compile(r"\d+/[0-9a-f]{32}")
# In a table a file is cut into rows, so that neither the database nor the driver holds a second copy of a large one.
PIECE_BYTES = 4 * 2**20


class FileStorage(Protocol):
    """A file belongs to a tenant, and to a family: an execution with its children and retries."""

    async def put(self, tenant: str, family: int, content: bytes) -> str:
        """Store the content so that it survives a power cut, and return its id."""

    async def get(self, tenant: str, file_id: str) -> bytes | None:
        """The id may come from user code."""

    async def families(self, unchanged_since_ms: int) -> list[tuple[str, int]]:
        """The tenant and family of the files that were stored before then."""

    async def remove(self, families: Sequence[tuple[str, int]]) -> None: ...


def new_file_id(family: int) -> str:
    return f"{family}/{os.urandom(16).hex()}"


class MeteredStorage:
    """Counts the files of another storage toward their tenants' quotas. `put` raises `QuotaExceeded`."""

    def __init__(self, storage: FileStorage, database: Database) -> None:
        self._storage = storage
        self._database = database

    async def put(self, tenant: str, family: int, content: bytes) -> str:
        if refusal := (await usage_of(self._database.read, tenant)).why_full(adding=len(content)):
            raise QuotaExceeded(refusal)
        file_id = await self._storage.put(tenant, family, content)
        await self._database.write(statement("count_file", {"tenant": tenant, "family": family, "bytes": len(content)}))
        return file_id

    async def get(self, tenant: str, file_id: str) -> bytes | None:
        return await self._storage.get(tenant, file_id)

    async def families(self, unchanged_since_ms: int) -> list[tuple[str, int]]:
        return await self._storage.families(unchanged_since_ms)

    async def remove(self, families: Sequence[tuple[str, int]]) -> None:
        # The count goes first: files that a kill leaves behind are found again, and a count would not be.
        for tenant, family in families:
            await self._database.write(statement("forget_files", {"tenant": tenant, "family": family}))
            await self._storage.remove([(tenant, family)])


class FolderStorage:
    """Beside SQLite: a file for each."""

    def __init__(self, root: Path) -> None:
        self._root = root

    async def put(self, tenant: str, family: int, content: bytes) -> str:
        file_id = new_file_id(family)
        await asyncio.to_thread(self._write, self._root / tenant / file_id, content)
        return file_id

    async def get(self, tenant: str, file_id: str) -> bytes | None:
        if not _FILE_ID.fullmatch(file_id):
            return None
        try:
            return await asyncio.to_thread((self._root / tenant / file_id).read_bytes)
        except FileNotFoundError:
            return None

    async def families(self, unchanged_since_ms: int) -> list[tuple[str, int]]:
        def find() -> list[tuple[str, int]]:
            folders = (each for each in self._root.glob("*/*") if each.name.isdecimal())
            old = (each for each in folders if each.stat().st_mtime * 1000 < unchanged_since_ms)
            return [(each.parent.name, int(each.name)) for each in old]

        return await asyncio.to_thread(find)

    async def remove(self, families: Sequence[tuple[str, int]]) -> None:
        for tenant, family in families:
            await asyncio.to_thread(shutil.rmtree, self._root / tenant / str(family), ignore_errors=True)

    @staticmethod
    def _write(path: Path, content: bytes) -> None:
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            path.unlink(missing_ok=True)
            raise StorageUnavailable(f"A file cannot be written: {error.strerror}") from None


class TableStorage:
    """On PostgreSQL: rows, which every server and worker can reach."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def put(self, tenant: str, family: int, content: bytes) -> str:
        async def work(session: Session) -> None:
            for row in file_rows(tenant, family, file_id, content):
                await session("put_file_piece", row)

        file_id = new_file_id(family)
        await self._database.write(work)
        return file_id

    async def get(self, tenant: str, file_id: str) -> bytes | None:
        pieces = await self._database.read("file_pieces", {"tenant": tenant, "file_id": file_id})
        return b"".join(piece for (piece,) in pieces) if pieces else None

    async def families(self, unchanged_since_ms: int) -> list[tuple[str, int]]:
        return await self._database.scan("old_families", {"before": unchanged_since_ms})

    async def remove(self, families: Sequence[tuple[str, int]]) -> None:
        for tenant, family in families:
            await self._database.write(statement("delete_files", {"tenant": tenant, "family": family}))


def file_rows(tenant: str, family: int, file_id: str, content: bytes) -> list[Values]:
    about, whole = {"tenant": tenant, "family": family, "file_id": file_id, "stored_at": now_ms()}, memoryview(content)
    return [
        about | {"position": start, "content": whole[start : start + PIECE_BYTES]}
        for start in range(0, len(content) or 1, PIECE_BYTES)
    ]
