"""Answers the calls of n8n's Simple Memory and Simple Vector Store, which `js/memories.js` makes for them.

A call names its node, and the node's type decides what it may reach. A conversation belongs to one workflow, and a
vector store to the whole tenant, as in n8n.
"""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from kovan_common import json_text
from kovan_common.constants import MIB
from kovan_engine.errors import NodeError
from kovan_engine.model.ai_memories import Entry, Memory, Reading, Span
from kovan_engine.model.packages import AI
from kovan_engine.node import Call

MOST_MESSAGES = 2000
MOST_CONVERSATION_BYTES = 8 * MIB
MOST_VECTOR_STORE_BYTES = 256 * MIB
MOST_BYTES_AT_ONCE = 4 * MIB  # one transaction

_CONVERSATION = f"{AI}.memoryBufferWindow"
_VECTOR_STORES = tuple(f"{AI}.vectorStoreInMemory{suffix}" for suffix in ("", "Insert", "Load"))
_MS_IN_HOUR = 3_600_000


class MemoryCalls:
    def __init__(self, call: Call, type_of: Callable[[str], str]) -> None:
        self._call = call
        self._memories = call.services.ai_memories
        self._type_of = type_of
        self.table: dict[str, Callable[..., Awaitable[Any]]] = {
            "memory.latest": self._latest,
            "memory.page": self._page,
            "memory.append": self._append,
            "memory.forget": self._forget,
        }

    async def _latest(self, node: str, key: str, count: int | None) -> dict[str, Any]:
        """Of a vector store this tells only how far it goes, since all of it would not fit one answer."""
        memory = self._memory(node, key)
        most = memory.most_entries or 0
        return _answer(await self._memories.latest(memory, most if count is None else min(max(int(count), 0), most)))

    async def _page(self, node: str, key: str, start: int) -> dict[str, Any]:
        return _answer(await self._memories.page(self._memory(node, key), _position(start)))

    async def _append(self, node: str, key: str, given: list[tuple[Any, str]], dropping: list[int] | None) -> None:
        memory = self._memory(node, key)
        entries = [Entry(json_text.encode(content), b64decode(vector)) for content, vector in given]
        if sum(entry.size for entry in entries) > MOST_BYTES_AT_ONCE:
            raise NodeError(
                f"One turn of a conversation, or one document, may take {MOST_BYTES_AT_ONCE // MIB} MiB.",
                "Shorten the text or the tools' results, or split the document.",
            )
        span = Span(*map(_position, dropping)) if dropping and memory.most_entries else None
        if evicted := await self._memories.append(memory, entries, span):
            limits = f"{MOST_MESSAGES:,} messages or {MOST_CONVERSATION_BYTES // MIB} MiB"
            self._call.hint("node", f"A conversation holds {limits}, so {node} dropped the oldest {evicted:,}.")

    async def _forget(self, node: str, key: str) -> None:
        await self._memories.forget(self._memory(node, key))

    def _memory(self, node: str, key: str) -> Memory:
        kind, hours = self._type_of(node), self._call.services.ai_lifetimes
        if kind == _CONVERSATION:
            name = _name("conversation", self._call.workflow.description["id"], key)
            return Memory(name, round(hours.conversation * _MS_IN_HOUR), MOST_CONVERSATION_BYTES, MOST_MESSAGES)
        if kind in _VECTOR_STORES:
            return Memory(_name("vectors", key), round(hours.vector_store * _MS_IN_HOUR), MOST_VECTOR_STORE_BYTES)
        raise NodeError("Of a package's nodes, only n8n's Simple Memory and Simple Vector Store reach kovan's store.")


def _name(*parts: Any) -> str:
    """A session's id comes from a caller. It may be of any length, and is all that guards the conversation."""
    return hashlib.sha256(json_text.encode(parts)).hexdigest()


def _position(given: int) -> int:
    if not 0 <= given <= 2**53:
        raise ValueError("a position is out of range")
    return int(given)


def _answer(reading: Reading) -> dict[str, Any]:
    """Each entry is its position, the position after it, its content and its vector."""
    generation, _, end = reading.span or (None, 0, 0)
    entries = [
        (position, position + entry.size, msgspec.Raw(entry.content), b64encode(entry.vector).decode())
        for position, entry in reading.entries
    ]
    return {"generation": generation, "end": end, "entries": entries}
