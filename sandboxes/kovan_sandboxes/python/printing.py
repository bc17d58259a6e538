"""`print`, `sys.stdout` and `sys.stderr` for user code."""

import io
import json
import sys
from collections.abc import Callable
from typing import Any, TextIO

from kovan_sandboxes.python.results import json_value

MOST_LINES = 100  # as in n8n
_STDERR_KEPT = 4000


class Console(io.TextIOBase):
    """Stands in for standard output. Each `print` is sent at once, so it shows even if the task is then stopped."""

    encoding = "utf-8"

    def __init__(self, log: Callable[[list[str]], None]) -> None:
        self._log = log
        self._lines = 0
        self._unfinished: list[str] = []

    def print(
        self, *values: Any, sep: str | None = None, end: str | None = None, file: TextIO | None = None, flush: Any = 0
    ) -> None:
        if (file or sys.stdout) is not self or sep is not None or end is not None:
            print(*values, sep=sep, end=end, file=file, flush=flush)
        else:
            self._send(values)

    def write(self, text: str) -> int:
        finished, newline, rest = text.rpartition("\n")
        if newline:
            self._send(("".join(self._unfinished) + finished,))
            self._unfinished.clear()
        if rest and self._lines < MOST_LINES:
            self._unfinished.append(rest)
        return len(text)

    def finish(self) -> None:
        if self._unfinished:
            self.write("\n")
        if self._lines > MOST_LINES:
            self._log([f"[Output truncated - {self._lines - MOST_LINES} more print statements]"])

    def _send(self, values: tuple[Any, ...]) -> None:
        self._lines += 1
        if self._lines <= MOST_LINES:
            self._log([_shown(value) for value in values])


class ErrorStream(io.TextIOBase):
    """Keeps the end of what was written, for the description of a failure."""

    text = ""

    def write(self, text: str) -> int:
        self.text = (self.text + text)[-_STDERR_KEPT:]
        return len(text)


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return f"'{value}'"
    if value is None or isinstance(value, int | float):
        return str(value)
    try:
        return json.dumps(value, default=json_value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):  # a cycle, or a key that JSON cannot hold
        return repr(value)
