"""Everything that outlives a process, in one handle."""

from pathlib import Path
from typing import Self

from kovan_engine.hosting.storage.database import Database
from kovan_engine.hosting.storage.executions import ExecutionStore
from kovan_engine.hosting.storage.files import FileShelf, FolderShelf
from kovan_engine.hosting.storage.sqlite import SqliteDatabase
from kovan_engine.hosting.storage.workflows import WorkflowStore

DATABASE_FILE = "kovan.sqlite"


class Store:
    def __init__(self, database: Database, files: FileShelf) -> None:
        self.database = database
        self.files = files
        self.executions = ExecutionStore(database)
        self.workflows = WorkflowStore(database)

    @classmethod
    async def in_folder(cls, home: Path) -> Self:
        home.mkdir(0o700, parents=True, exist_ok=True)
        return cls(await SqliteDatabase.open(home / DATABASE_FILE), FolderShelf(home / "files"))

    async def close(self) -> None:
        await self.database.close()
