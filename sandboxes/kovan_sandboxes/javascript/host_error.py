"""How a host call fails."""


class HostError(Exception):
    """Reaches user code as an error of the class `kind`, with Node's `code` if there is one."""

    def __init__(self, message: str, kind: str = "Error", code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.kind = kind
        self.code = code
