"""How an expression fails."""


class ExpressionError(Exception):
    """An expression failed for one item. It is kept in that item's place until a node reads the value."""

    def __init__(self, message: str, description: str | None = None) -> None:
        self.message = message
        self.description = description
        super().__init__(message)
