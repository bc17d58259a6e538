"""Stores a large output in pieces, each in a transaction of its own, so that other writes need not wait for all of it.

A piece is a row of `node_runs` at a negative position, so it is counted, copied and deleted with its execution. The
pieces go first. The node run's own row then names them in place of its outputs, as `{"pieces": [-1, -2]}`. A kill in
between leaves pieces that nothing names, and no node run that lacks one.
"""

from typing import Protocol

from msgspec.structs import replace

from kovan_common import json_text
from kovan_engine.hosting.storage.records import Execution, NodeRun, Progress

PIECE_BYTES = 2**19
LARGEST_WHOLE_BYTES = 3 * PIECE_BYTES
_OPENING = b'{"pieces":'


class Rows(Protocol):
    async def put_piece(self, execution: Execution, content: bytes) -> int: ...

    async def node_run_rows(self, execution_id: int, position: int, limit: int) -> list[NodeRun]: ...


class Splitter:
    """For one write of an execution that has its row already. If the store fails, `split` goes on where it stopped."""

    def __init__(self, execution: Execution, progress: Progress) -> None:
        self.progress = progress
        self._execution = execution
        self._stored: dict[int, list[int]] = {}

    async def split(self, store: Rows) -> Progress:
        """Store the pieces, and return what is left to write."""
        return replace(self.progress, node_runs=[await self._split(store, row) for row in self.progress.node_runs])

    async def _split(self, store: Rows, row: NodeRun) -> NodeRun:
        if not row.ports or len(row.ports) <= LARGEST_WHOLE_BYTES:
            return row
        positions = self._stored.setdefault(row.position, [])
        for start in range(len(positions) * PIECE_BYTES, len(row.ports), PIECE_BYTES):
            positions.append(await store.put_piece(self._execution, row.ports[start : start + PIECE_BYTES]))
        return replace(row, ports=json_text.encode({"pieces": positions}))


async def joined(store: Rows, execution_id: int, rows: list[NodeRun]) -> list[NodeRun]:
    """The rows with their outputs whole. They end early if the execution is being deleted."""
    for index, row in enumerate(rows):
        if row.ports and row.ports.startswith(_OPENING):
            pieces = []
            for position in json_text.decode(row.ports)["pieces"]:
                found = await store.node_run_rows(execution_id, position, 1)
                if not found or found[0].position != position:
                    return rows[:index]
                pieces.append(found[0].ports or b"")
            row.ports = b"".join(pieces)
    return rows
