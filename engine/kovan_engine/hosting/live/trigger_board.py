"""Where triggers that act by themselves say when they are next due, and whether they are failing.

A trigger that fails starts no execution, so no list of executions shows it. Whatever drives a trigger, such as the
loop of a schedule, holds an `entry` while it runs. The page of workflows and the API read them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.storage.records import now_ms


@dataclass(eq=False)
class TriggerEntry:
    """Times are milliseconds since 1970. The workflow's tenant reads `problem`, so it must hold no secret."""

    due_at: int | None = None
    problem: str | None = None
    failing_since: int | None = None

    def fail(self, problem: str) -> None:
        self.problem, self.failing_since = problem, self.failing_since or now_ms()

    def recover(self) -> None:
        self.problem = self.failing_since = None


class TriggerBoard:
    def __init__(self) -> None:
        self._entries: dict[tuple[str, str, str], list[TriggerEntry]] = {}

    @contextmanager
    def entry(self, deployed: Deployed, node: str, earlier: TriggerEntry | None = None) -> Iterator[TriggerEntry]:
        """It outlasts edits of the workflow. A node may have several, as a schedule has one for each rule."""
        key, entry = _key(deployed, node), earlier or TriggerEntry()
        self._entries.setdefault(key, []).append(entry)
        try:
            yield entry
        finally:
            self._entries[key].remove(entry)
            if not self._entries[key]:
                del self._entries[key]

    def failing(self) -> list[tuple[str, str, str]]:
        """The tenant, the workflow's id and the node of each trigger that is."""
        return [key for key, entries in self._entries.items() if any(each.problem for each in entries)]

    def entries(self, deployed: Deployed, node: str) -> list[TriggerEntry]:
        return self._entries.get(_key(deployed, node), [])


def _key(deployed: Deployed, node: str) -> tuple[str, str, str]:
    return deployed.stored.tenant, deployed.stored.workflow_id, node
