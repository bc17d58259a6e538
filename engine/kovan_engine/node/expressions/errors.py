"""How an expression fails."""

from kovan_engine.errors import NodeError


class ExpressionError(NodeError):
    """An expression failed for one item. It is kept in that item's place until a node reads the value."""

    def __init__(self, message: str, description: str | None = None) -> None:
        super().__init__(message, description, name="ExpressionError")
