"""Why a task gave no result.

TaskError
├── CodeFailed          the code, or the runner on its behalf, reported a failure
│   └── LimitExceeded   it passed a limit of time, memory or output
├── InvalidResult       what the code returned is not items
├── InvalidTask         the task itself is malformed or too large
├── Unauthorized        the token belongs to no tenant
├── Overloaded          the tenant's queue is full; nothing ran
├── NoRunner            no runner took the task in time; nothing ran
├── RunnerLost          the runner went away while the task ran
├── SessionLost         a session has ended, with its variables and files
└── BrokerUnavailable   the broker is stopping, or cannot be reached
"""

from typing import Any, ClassVar, Self

from kovan_common.protocol import Usage


class TaskError(Exception):
    """`error` is the failure as n8n's error object: `message`, and perhaps `description`, `lineNumber` and more."""

    kind: ClassVar[str] = "error"

    def __init__(self, message: str, description: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.error: dict[str, Any] = {"message": message, "description": description, **details}
        self.usage = Usage()
        self.logs: list[str] = []
        # What a script gave before it failed.
        self.stdout = self.stderr = ""
        self.files: dict[str, bytes] = {}
        self.images: list[bytes] = []

    @classmethod
    def from_object(cls, error: Any) -> Self:
        """Wrap an error object from the wire, which may be of any shape."""
        fields = error if isinstance(error, dict) else {}
        message = fields.get("message")
        failure = cls(message if isinstance(message, str) else "Unknown error")
        failure.error = {**fields, "message": str(failure)}
        return failure

    @property
    def message(self) -> str:
        return str(self)

    @property
    def description(self) -> str | None:
        description = self.error.get("description")
        return description if isinstance(description, str) else None


class CodeFailed(TaskError):
    kind = "code_failed"

    @property
    def type(self) -> str | None:
        """The class of the exception that a script raised."""
        name = self.error.get("type")
        return name if isinstance(name, str) else None

    @property
    def line(self) -> int | None:
        """The line of the user's code, where the runner knows it."""
        line = self.error.get("lineNumber")
        return line if isinstance(line, int) else None

    @property
    def traceback(self) -> str | None:
        """The frames of the user's code, as its language shows them."""
        stack = self.error.get("stack")
        return stack if isinstance(stack, str) else None


class LimitExceeded(CodeFailed):
    kind = "limit_exceeded"

    @property
    def limit(self) -> str:
        """`time`, `memory` or `output`."""
        return str(self.error.get("limit"))


class InvalidResult(TaskError):
    kind = "invalid_result"


class InvalidTask(TaskError):
    kind = "invalid_task"


class Unauthorized(TaskError):
    kind = "unauthorized"


class Overloaded(TaskError):
    kind = "overloaded"


class NoRunner(TaskError):
    kind = "no_runner"


class RunnerLost(TaskError):
    kind = "runner_lost"


class SessionLost(TaskError):
    kind = "session_lost"


class BrokerUnavailable(TaskError):
    kind = "broker_unavailable"


KINDS: dict[str, type[TaskError]] = {
    kind.kind: kind for kind in [*TaskError.__subclasses__(), *CodeFailed.__subclasses__()]
}


class CallFailed(Exception):
    """Raised by a host to fail one RPC. The code that made the call receives `data`, and may go on."""

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.data: dict[str, Any] = {"message": message, **details}
