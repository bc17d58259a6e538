"""Why a question about the execution has no answer."""


class ViewError(Exception):
    """User code sees `message` as its error. `description` gives the remedy."""

    def __init__(self, message: str, description: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.description = description

    def as_json(self) -> dict[str, str | None]:
        return {"message": self.message, "description": self.description}


class DeadEnd(ViewError):
    """An item's trail ends without meeting the node. In n8n that is an ordinary error, which a template swallows."""

    def __init__(self, name: str, cause: str) -> None:
        # The engine's `node/expressions/js/errors.js` recognises this error by the first words of its message.
        super().__init__(
            f"The item does not descend from '{name}': {cause}", f"Use $('{name}').first(), .last() or .all()."
        )


def unknown_node(name: str) -> ViewError:
    # Workflows branch on this text and the next, so both are n8n's.
    return ViewError("Referenced node doesn't exist", f"The workflow has no node named '{name}'. Check the spelling.")


def not_executed(name: str) -> ViewError:
    return ViewError(f"Node '{name}' hasn't been executed", f"Test $('{name}').isExecuted before reading its items.")


def not_upstream(name: str, current: str) -> ViewError:
    return ViewError(
        f"No connection leads from '{name}' to '{current}'",
        f"Connect the two, or read $('{name}').first() or $('{name}').all().",
    )
