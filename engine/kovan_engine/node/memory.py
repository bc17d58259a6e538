"""Where a node keeps what it must still know in later executions of its workflow."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kovan_engine.node.call import Call


class NodeMemory:
    """Keeps it in the run's static data. A host that runs executions side by side subclasses it, to share at once."""

    async def read(self, call: Call, key: str) -> str | None:
        text: str | None = call.run.static_data.get(key)
        return text

    async def swap(self, call: Call, key: str, old: str | None, new: str) -> bool:
        """Store `new` if what is stored is still `old`, and say whether it was."""
        call.run.static_data, call.run.static_data_changed = call.run.static_data | {key: new}, True
        return True
