"""Items' files. An item holds a descriptor, `{data, mimeType, fileName?, ...}`, and a store holds the bytes."""

import base64
import posixpath
from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Item

Descriptor = dict[str, Any]


class FileStore:
    """Keeps the bytes in the descriptor, as base64. Another store overrides `keep` and `read`.

    User code can write any descriptor, so a store must check that an `id` is one which this execution may read.
    """

    async def keep(self, descriptor: Descriptor, content: bytes) -> Descriptor:
        """A new descriptor, with `data` and, if the bytes are kept elsewhere, an `id`."""
        inline = {key: value for key, value in descriptor.items() if key != "id"}
        return {**inline, "data": base64.b64encode(content).decode()}

    async def read(self, descriptor: Descriptor) -> bytes:
        if descriptor.get("id"):
            raise NodeError(f"The file {descriptor['id']!r} is in another store. Give its content as base64 in `data`.")
        try:
            return base64.b64decode(descriptor["data"] + "==", altchars=b"-_")
        except (KeyError, TypeError, ValueError):
            raise NodeError("The file's `data` is not base64 text.") from None

    async def replace(self, descriptor: Descriptor, content: bytes) -> Descriptor:
        """The same file with other content."""
        return await self.keep({**descriptor, "fileSize": _size_text(len(content)), "bytes": len(content)}, content)

    async def write(self, content: bytes, path: str | None = None, mime_type: str | None = None) -> Descriptor:
        """A new file. Its type comes from `mime_type`, else from the name, else from the content."""
        from kovan_engine.model.file_types import describe

        descriptor = describe(content, path, mime_type)
        if path:
            directory, name = posixpath.split(path)
            if directory:
                descriptor["directory"] = directory
            descriptor["fileName"] = name
        return await self.replace(descriptor, content)


def descriptor_of(item: Item, name: str, index: int) -> Descriptor:
    """The file `name` of the item at `index`."""
    files = item.get("binary") or {}
    if not isinstance(files.get(name), dict):
        found = f"Its files are: {', '.join(files)}." if files else "It has no files."
        message = (
            f"The item has no binary field '{name}' [item {index}]"
            if files
            else f"This operation expects the node's input data to contain a binary file '{name}', "
            f"but none was found [item {index}]"
        )
        raise NodeError(message, found, item=index)
    descriptor: Descriptor = files[name]
    return descriptor


def _size_text(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, 4)
    return f"{float(f'{size / 1000**power:.3g}'):g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"
