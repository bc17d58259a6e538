"""The operator's defaults for executions, and the settings by which a workflow overrides them. The rules are n8n's."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ExecutionPolicy:
    """A timeout of 0 or less is none."""

    saves_successes: bool = True
    saves_failures: bool = True
    saves_progress: bool = False
    timeout_s: float = -1
    max_timeout_s: float = 3600

    def saves(self, settings: dict[str, Any], status: str) -> bool:
        """Whether an execution that has ended keeps its items."""
        succeeded = status == "success"
        chosen = settings.get("saveDataSuccessExecution" if succeeded else "saveDataErrorExecution")
        if chosen in ("all", "none"):
            return bool(chosen == "all")
        return self.saves_successes if succeeded else self.saves_failures

    def saves_each_node(self, settings: dict[str, Any]) -> bool:
        chosen = settings.get("saveExecutionProgress")
        return chosen if isinstance(chosen, bool) else self.saves_progress

    def timeout_of(self, settings: dict[str, Any]) -> float | None:
        chosen = settings.get("executionTimeout")
        timeout_s = self.timeout_s if chosen is None else float(chosen)
        if timeout_s <= 0:
            return None
        return min(timeout_s, self.max_timeout_s) if self.max_timeout_s > 0 else timeout_s
