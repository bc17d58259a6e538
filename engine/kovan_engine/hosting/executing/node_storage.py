"""What nodes keep in the store: their large files, and their memory between executions."""

from kovan_engine.errors import NodeError
from kovan_engine.hosting.storage.ai_memories import AiMemoryStore
from kovan_engine.hosting.storage.database import CommitUncertain, QuotaExceeded, retrying
from kovan_engine.hosting.storage.files import FileStorage
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.storage.workflows import WorkflowStore
from kovan_engine.model.ai_memories import Entry, Memory, Reading, Span
from kovan_engine.model.files import Descriptor, FileStore
from kovan_engine.model.run import Run
from kovan_engine.node.services import NodeMemory

INLINE_BYTES = 64 * 1024
ELSEWHERE = "filesystem-v2"  # what n8n puts in `data` when the bytes are not there


class StoredFiles(FileStore):
    """Small files stay in their items."""

    def __init__(self, storage: FileStorage, tenant: str, family: int) -> None:
        self._storage = storage
        self._tenant = tenant
        self._family = family

    async def keep(self, descriptor: Descriptor, content: bytes) -> Descriptor:
        if len(content) <= INLINE_BYTES:
            return await super().keep(descriptor, content)
        return descriptor | {"data": ELSEWHERE, "id": await self._storage.put(self._tenant, self._family, content)}

    async def read(self, descriptor: Descriptor) -> bytes:
        if not descriptor.get("id"):
            return await super().read(descriptor)
        content = await self._storage.get(self._tenant, str(descriptor["id"]))
        if content is None:
            raise NodeError(f"The file {descriptor['id']!r} does not exist. Its execution may have been pruned.")
        return content


class RetryingFiles(StoredFiles):
    """For an execution that runs. A request that is still being accepted is refused instead."""

    async def keep(self, descriptor: Descriptor, content: bytes) -> Descriptor:
        try:
            return await retrying(super().keep, descriptor, content)
        except QuotaExceeded as refusal:
            raise NodeError(f"A file was not stored. {refusal}", "Delete executions to make room.") from None

    async def read(self, descriptor: Descriptor) -> bytes:
        return await retrying(super().read, descriptor)


class StoredMemory(NodeMemory):
    """What a node such as Remove Duplicates remembers, shared at once by all executions of its workflow."""

    def __init__(self, execution: Execution, store: WorkflowStore) -> None:
        self._owner = (execution.tenant, execution.workflow_id)
        self._store = store

    async def read(self, run: Run, key: str) -> str | None:
        content = await retrying(self._store.memory, *self._owner, key)
        return None if content is None else content.decode(errors="surrogatepass")

    async def swap(self, run: Run, key: str, old: str | None, new: str) -> bool:
        before = None if old is None else _encoded(old)
        return await retrying(self._swap, key, before, _encoded(new))

    async def _swap(self, key: str, old: bytes | None, new: bytes) -> bool:
        try:
            return await self._store.swap_memory(*self._owner, key, old, new)
        except CommitUncertain:
            raise NodeError(
                "The database was lost while this node stored its items as seen.",
                "They may count as duplicates now. Check before you retry the execution.",
            ) from None


class StoredAiMemories:
    """See `model.ai_memories.AiMemories`."""

    def __init__(self, store: AiMemoryStore, tenant: str) -> None:
        self._store = store
        self._tenant = tenant

    async def latest(self, memory: Memory, count: int) -> Reading:
        return await retrying(self._store.latest, self._tenant, memory, count)

    async def page(self, memory: Memory, start: int) -> Reading:
        return await retrying(self._store.page, self._tenant, memory, start)

    async def forget(self, memory: Memory) -> None:
        await retrying(self._store.forget, self._tenant, memory)

    async def append(self, memory: Memory, entries: list[Entry], dropping: Span | None = None) -> int:
        return await retrying(self._append, memory, entries, dropping)

    async def _append(self, memory: Memory, entries: list[Entry], dropping: Span | None) -> int:
        try:
            return await self._store.append(self._tenant, memory, entries, dropping)
        except QuotaExceeded as refusal:
            remedy = "Clear a vector store, let conversations expire sooner, or raise the quota."
            raise NodeError(f"There is no room to remember this. {refusal}", remedy) from None
        except CommitUncertain:
            raise NodeError(
                "The database was lost during a write to a conversation or a vector store, which may have got through."
            ) from None


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
