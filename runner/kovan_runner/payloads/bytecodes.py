"""Python that sandboxes have compiled, kept unread for later tasks of the same tenant."""

from kovan_common.constants import MIB

_MOST_BYTES = 16 * MIB
_ENTRY_BYTES = 256  # what keeping one costs, however short

Key = tuple[str, int]  # a tenant's name, and a hash of the code


class Bytecodes:
    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._kept: dict[Key, bytes] = {}  # the least recently used first
        self._room = most_bytes

    def find(self, key: Key) -> bytes | None:
        if (found := self._kept.pop(key, None)) is not None:
            self._kept[key] = found
        return found

    def keep(self, key: Key, bytecode: bytes) -> None:
        if key not in self._kept:
            self._kept[key] = bytecode
            self._room -= len(bytecode) + _ENTRY_BYTES
        while self._room < 0:
            self._room += len(self._kept.pop(next(iter(self._kept)))) + _ENTRY_BYTES
