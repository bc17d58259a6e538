"""Everything that outlives a process, in one handle."""

from kovan_engine.hosting.storage.database import Database
from kovan_engine.hosting.storage.executions import ExecutionStore
from kovan_engine.hosting.storage.files import FileStorage
from kovan_engine.hosting.storage.workflows import WorkflowStore


class Store:
    def __init__(self, database: Database, files: FileStorage) -> None:
        self.database = database
        self.files = files
        # Owns the executions and writes that run beside their callers, so that none outlives the store.
        self.tasks = database.tasks
        self.executions = ExecutionStore(database)
        self.workflows = WorkflowStore(database)
