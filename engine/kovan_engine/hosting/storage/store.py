"""Everything that outlives a process, in one handle."""

from kovan_engine.hosting.storage.ai_memories import AiMemoryStore
from kovan_engine.hosting.storage.database import Database
from kovan_engine.hosting.storage.executions import ExecutionStore
from kovan_engine.hosting.storage.files import FileStorage, MeteredStorage
from kovan_engine.hosting.storage.page_sessions import PageSessions
from kovan_engine.hosting.storage.quotas import Quotas
from kovan_engine.hosting.storage.search_index import SearchIndex
from kovan_engine.hosting.storage.sqlite_file import SqliteFile
from kovan_engine.hosting.storage.tables import TableStore
from kovan_engine.hosting.storage.triggers import TriggerStore
from kovan_engine.hosting.storage.workflows import WorkflowStore


class Store:
    def __init__(self, database: Database, files: FileStorage, sqlite_file: SqliteFile | None = None) -> None:
        self.database = database
        self.files = MeteredStorage(files, database)
        self.sqlite_file = sqlite_file
        self.page_sessions = PageSessions(database)
        self.quotas = Quotas(database)
        # Owns the executions and writes that run beside their callers, so that none outlives the store.
        self.tasks = database.tasks
        self.executions = ExecutionStore(database)
        self.workflows = WorkflowStore(database)
        self.tables = TableStore(database)
        self.triggers = TriggerStore(database)
        self.search_index = SearchIndex(database)
        self.ai_memories = AiMemoryStore(database)
