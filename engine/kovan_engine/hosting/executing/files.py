"""The file store of a stored execution: small files stay in their items, and large ones go to the store."""

from kovan_engine.errors import NodeError
from kovan_engine.hosting.storage.database import retrying
from kovan_engine.hosting.storage.files import FileStorage
from kovan_engine.model.files import Descriptor, FileStore

INLINE_BYTES = 64 * 1024
ELSEWHERE = "filesystem-v2"  # what n8n puts in `data` when the bytes are not there


class StoredFiles(FileStore):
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
        return await retrying(super().keep, descriptor, content)

    async def read(self, descriptor: Descriptor) -> bytes:
        return await retrying(super().read, descriptor)
