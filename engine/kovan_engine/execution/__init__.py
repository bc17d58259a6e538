"""The loop that runs a workflow."""

from kovan_engine.execution.hooks import Hooks
from kovan_engine.execution.loop import Execution, execute

__all__ = ["Execution", "Hooks", "execute"]
