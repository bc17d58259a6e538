"""The loop that runs a workflow."""

from kovan_engine.execution.loop import Execution, execute

__all__ = ["Execution", "execute"]
