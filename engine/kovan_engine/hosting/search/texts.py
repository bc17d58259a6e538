"""What is searched of an execution: its id, custom data, error message, and the values in its items.

All of it is redacted as the record is, before it is indexed or compared. So neither a search's result nor its speed
tells anything of a secret.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from anyio import to_thread

from kovan_common import json_text
from kovan_common.constants import MIB
from kovan_engine.errors import UnknownFormat
from kovan_engine.hosting.redaction import Redaction
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.storage.search_index import GROUP_SIZE
from kovan_engine.hosting.storage.store import Store
from kovan_engine.model.run import Run

# Of an execution's stored outputs. They are decoded in the server's own process, which must stay quick.
SEARCHED_BYTES = MIB

Stored = tuple[Execution, bytes]  # with its state


class _Parts(NamedTuple):
    execution: Execution
    state: bytes
    settings: dict[str, Any]
    outputs: dict[int, bytes]  # by position
    first_outputs: bytes | None  # they hold the caller's secrets, and are read even if too large to be searched


class TextReader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._settings: dict[str, dict[str, Any]] = {}

    async def texts(self, batch: list[Stored]) -> list[set[str]]:
        """For one of `batches`."""
        outputs = await self._store.search_index.outputs([execution for execution, _ in batch], SEARCHED_BYTES)
        parts = [await self._parts(*stored, outputs[stored[0].id]) for stored in batch]
        return await to_thread.run_sync(lambda: list(map(_texts, parts)))

    async def _parts(self, execution: Execution, state: bytes, outputs: dict[int, bytes]) -> _Parts:
        executions, first = self._store.executions, outputs.get(0)
        if execution.node_run_bytes and not (first and first.startswith(b"[")):  # too large, or stored in pieces
            rows = await executions.node_runs(execution.id, 0, 1)
            first, outputs = (rows[0].ports, outputs) if rows else (None, {})
        if not execution.finished:  # a resume call may have brought items with more secrets since the state was read
            _, state = await executions.get(execution.id) or (execution, b"")
        if execution.version not in self._settings:
            export = json_text.decode((await self._store.workflows.version(execution.version)).export)
            self._settings[execution.version] = export.get("settings") or {}
        return _Parts(execution, state, self._settings[execution.version], outputs, first)


def batches(executions: list[Stored]) -> Iterator[list[Stored]]:
    """In order, as many as make a group or are quick to read."""
    batch, size = list[Stored](), 0
    for stored in executions:
        batch.append(stored)
        size += len(stored[1]) + stored[0].node_run_bytes
        if len(batch) == GROUP_SIZE or size > SEARCHED_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _texts(parts: _Parts) -> set[str]:
    texts = {str(parts.execution.id)}
    with suppress(ValueError, RecursionError, UnknownFormat):  # of a run that cannot be read, no secret is known
        run = Run.load(parts.state)
        redaction = Redaction.of(run, parts.settings, parts.first_outputs)
        texts.update(f"{key} {value}" for key, value in redaction.custom_data(run).items())
        if not redaction.by_policy:
            ports = [entry.items for entry in run.stack] if len(parts.state) <= SEARCHED_BYTES else []
            for stored in map(json_text.decode, set(parts.outputs.values())):
                # The other forms refer to the items of earlier node runs: see `shared_items.py`.
                ports += stored if isinstance(stored, list) else stored.get("outputs", ())
            values = _values([parts.execution.error, *(_searched(item) for port in ports for item in port or ())])
            texts.update(map(redaction.text, values) if redaction else values)
    return texts


def _searched(item: Any) -> Any:
    if not isinstance(item, dict):
        return None
    if not isinstance(files := item.get("binary"), dict):
        return item.get("json")
    return [item.get("json"), *(file.get("fileName") for file in files.values() if isinstance(file, dict))]


def _values(due: list[Any]) -> set[str]:
    """The texts and numbers at any depth."""
    found = set()
    for value in due:
        if (kind := type(value)) is str:
            found.add(value)
        elif kind is dict:
            due += value.values()
        elif kind is list:
            due += value
        elif kind is int or kind is float:
            found.add(str(value))
    return found
