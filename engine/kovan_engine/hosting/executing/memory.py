"""What a node such as Remove Duplicates remembers, shared at once by all executions of its workflow."""

from kovan_engine.errors import NodeError
from kovan_engine.hosting.storage.database import CommitUncertain, retrying
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.storage.workflows import WorkflowStore
from kovan_engine.model.run import Run
from kovan_engine.node.services import NodeMemory


class StoredMemory(NodeMemory):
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


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
