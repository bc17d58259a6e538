"""What can go wrong in the engine.

WorkflowRefused     an export cannot run, for the `Refusal`s that it lists
Unsupported         a node type, while it is built, meets something that it lacks
NodeError           a node, or one of its items, failed during a run
  ExpressionError   the failure was an expression's
UnknownFormat       a stored run was written by a later kovan
"""

from typing import Any, NamedTuple


class Refusal(NamedTuple):
    node: str | None  # None when the fault is the whole file's
    cause: str
    type: str | None = None

    def __str__(self) -> str:
        return self.cause if self.node is None else f"Node {self.node!r}: {self.cause}"


class WorkflowRefused(Exception):
    def __init__(self, *refusals: Refusal | str) -> None:
        self.refusals = [Refusal(None, each) if isinstance(each, str) else each for each in refusals]
        super().__init__("\n".join(map(str, self.refusals)))


class Unsupported(Exception):
    """The text names the parameter and value, and the remedy. The engine adds the node's name."""


class NodeError(Exception):
    """`message` is what workflows see in `json.error`; `details` are further keys of the recorded error."""

    def __init__(
        self, message: str, description: str | None = None, *, item: int | None = None, **details: Any
    ) -> None:
        self.message = message
        self.description = description
        self.item = item
        self.details = details
        super().__init__(message)

    def record(self, node: str | None = None) -> dict[str, Any]:
        """The error in the shape of n8n's execution record."""
        error = {"name": "NodeOperationError", **self.details, "message": self.message, "description": self.description}
        if node is not None:
            error["node"] = {"name": node}
        if self.item is not None:
            error["context"] = {"itemIndex": self.item}
        return error


class ExpressionError(NodeError):
    """An expression failed for one item. It is kept in that item's place until a node reads the value."""

    def __init__(self, message: str, description: str | None = None) -> None:
        super().__init__(message, description, name="ExpressionError")


class UnknownFormat(Exception):
    def __init__(self, *, found: int, known: int) -> None:
        self.found = found
        self.known = known
        super().__init__(f"This run is stored in format {found}, and this kovan reads up to {known}. Upgrade kovan.")
