"""What AI workflows remember. A *memory* is a conversation or a vector store: a named list that grows at its end.

An entry's *position* is the size of all that was added before it, so a range of positions is also a number of bytes.
A memory that starts anew, after it was cleared or has expired, is another *generation*. Whoever keeps a copy of one
can thus tell whether the copy still holds, and fetch only what it lacks.
"""

import secrets
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from kovan_common.constants import CONVERSATION_TTL_HOURS, MIB, VECTOR_STORE_TTL_HOURS
from kovan_engine.errors import NodeError

ENTRY_OVERHEAD_BYTES = 64  # its keys, and their entry in the index
PAGE_BYTES = 2 * MIB


class Lifetimes(NamedTuple):
    """For how many hours a memory is kept after its last use. 0 means for ever."""

    conversation: float = CONVERSATION_TTL_HOURS
    vector_store: float = VECTOR_STORE_TTL_HOURS


class Entry(NamedTuple):
    content: bytes  # JSON: a message or a document
    vector: bytes = b""

    @property
    def size(self) -> int:
        return len(self.content) + len(self.vector) + ENTRY_OVERHEAD_BYTES


class Memory(NamedTuple):
    """With `most_entries`, the oldest entries make way at either limit. Without, new ones are refused."""

    name: str
    lifetime_ms: int
    most_bytes: int
    most_entries: int | None = None

    def excess(self, sizes: list[int], entries: int, total_bytes: int) -> int:
        """How many of the oldest entries, whose `sizes` these are, must go."""
        count = 0
        while count < len(sizes) and self.is_overfull(entries - count, total_bytes):
            count, total_bytes = count + 1, total_bytes - sizes[count]
        return count

    def is_overfull(self, entries: int, total_bytes: int) -> bool:
        """Raises `NodeError` if nothing may make way."""
        if self.most_entries is not None:
            return entries > self.most_entries or total_bytes > self.most_bytes
        if total_bytes > self.most_bytes:
            raise NodeError(
                f"A simple vector store may take {self.most_bytes // MIB} MiB, and this one is full.",
                "Turn on Clear Store, spread the documents over several keys, or use a vector database.",
            )
        return False


class Span(NamedTuple):
    """The entries of one generation from the position `start` up to, but without, `end`."""

    generation: int
    start: int
    end: int


class Reading(NamedTuple):
    span: Span | None  # of the whole memory, if there is one
    entries: list[tuple[int, Entry]]  # each after its position


class AiMemories(Protocol):
    """One tenant's. Every use starts a memory's lifetime anew, and any method may raise `NodeError`."""

    async def latest(self, memory: Memory, count: int) -> Reading:
        """The last `count` entries, in their order."""

    async def page(self, memory: Memory, start: int) -> Reading:
        """The entries whose positions are within `PAGE_BYTES` from `start`."""

    async def append(self, memory: Memory, entries: list[Entry], dropping: Span | None = None) -> int:
        """All or nothing. Returns the number of old entries that had to make way."""

    async def forget(self, memory: Memory) -> None: ...


def new_generation() -> int:
    return secrets.randbits(53)  # what a number of JavaScript holds


@dataclass
class _Held:
    generation: int = field(default_factory=new_generation)
    end: int = 0
    bytes: int = 0
    entries: list[tuple[int, Entry]] = field(default_factory=list)


class UnstoredMemories:
    """For one execution with no store, and its sub-workflows. Nothing outlives it, so nothing expires."""

    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}

    async def latest(self, memory: Memory, count: int) -> Reading:
        span, entries = self._whole(memory)
        return Reading(span, entries[-count:] if count else [])

    async def page(self, memory: Memory, start: int) -> Reading:
        span, entries = self._whole(memory)
        return Reading(span, [each for each in entries if start <= each[0] < start + PAGE_BYTES])

    async def append(self, memory: Memory, entries: list[Entry], dropping: Span | None = None) -> int:
        held = self._held.setdefault(memory.name, _Held())
        memory.is_overfull(0, held.bytes + sum(entry.size for entry in entries))
        if dropping and dropping.generation == held.generation:
            held.entries = [each for each in held.entries if not dropping.start <= each[0] < dropping.end]
            held.bytes = sum(entry.size for _, entry in held.entries)
        for entry in entries:
            held.entries.append((held.end, entry))
            held.end, held.bytes = held.end + entry.size, held.bytes + entry.size
        if not memory.is_overfull(len(held.entries), held.bytes):
            return 0
        sizes = [entry.size for _, entry in held.entries]
        excess = memory.excess(sizes, len(sizes), held.bytes)
        del held.entries[:excess]
        held.bytes -= sum(sizes[:excess])
        return excess

    async def forget(self, memory: Memory) -> None:
        self._held.pop(memory.name, None)

    def _whole(self, memory: Memory) -> Reading:
        held = self._held.get(memory.name)
        return Reading(Span(held.generation, 0, held.end), held.entries) if held else Reading(None, [])
