"""Large files of executions, kept outside their rows."""

import asyncio
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from kovan_engine.hosting.storage.database import StorageUnavailable

_FILE_ID = re.compile(r"\d+/[0-9a-f]{32}")


class FileShelf(Protocol):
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


class FolderShelf:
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
