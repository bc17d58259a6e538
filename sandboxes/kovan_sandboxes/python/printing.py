"""`print`, `sys.stdout` and `sys.stderr` for user code."""

import _thread
import io
import json
import sys
import time
from contextlib import suppress
from typing import Any, TextIO

from kovan_common.bounded_log import BoundedLog, shortened
from kovan_sandboxes.python.requester import Requester
from kovan_sandboxes.python.results import json_value

_FIRST_LINES = 100  # as in n8n
_LAST_LINES = 20
# Any later line may turn out to be one of the last, so each is formatted, and that must be cheap.
_LATE_CHARACTERS, _LATE_ENTRIES = 2000, 200
_DEPOSIT_EVERY_S = 0.1
_STDERR_KEPT = 4000

_as_json = json.JSONEncoder(default=json_value, ensure_ascii=False).encode


class Console(io.TextIOBase):
    """Stands in for standard output.

    The first lines are sent at once, and the last when the task ends. A task that is killed cannot send them, so
    meanwhile a thread deposits them with the runner.
    """

    encoding = "utf-8"

    def __init__(self, requester: Requester) -> None:
        self._requester = requester
        self._late: BoundedLog[list[str]] = BoundedLog(0, _LAST_LINES)
        self._unfinished: list[str] = []
        self._count = 0
        self._finishing = _thread.allocate_lock()

    def print(
        self, *values: Any, sep: str | None = None, end: str | None = None, file: TextIO | None = None, flush: Any = 0
    ) -> None:
        if (file or sys.stdout) is not self or sep is not None or end is not None:
            print(*values, sep=sep, end=end, file=file, flush=flush)
        else:
            self._add(values)

    def write(self, text: str) -> int:
        finished, newline, rest = text.rpartition("\n")
        if newline:
            self._add(("".join(self._unfinished) + finished,))
            self._unfinished.clear()
        if rest:
            self._unfinished.append(rest)
        return len(text)

    def finish(self) -> None:
        if self._unfinished:
            self.write("\n")
        if self._count > _FIRST_LINES:
            self._finishing.acquire()  # for good: no deposit may follow these lines
            for line in self._last_lines():
                self._requester.log(line)

    def _add(self, values: tuple[Any, ...]) -> None:
        self._count += 1
        if self._count <= _FIRST_LINES:
            self._requester.log(list(map(_shown, values)))
            return
        self._late.add(list(map(_shown_briefly, values[:_LATE_ENTRIES])))
        if self._count == _FIRST_LINES + 1:
            with suppress(RuntimeError):  # no room for a thread
                _thread.start_new_thread(self._deposit_last_lines, ())

    def _last_lines(self) -> list[list[str]]:
        gap = [[f"[Output truncated - {self._late.left_out} more print statements]"]] if self._late.left_out else []
        return gap + self._late.last

    def _deposit_last_lines(self) -> None:
        deposited = None
        with suppress(MemoryError):
            while True:
                time.sleep(_DEPOSIT_EVERY_S)
                with self._finishing:
                    if (lines := self._last_lines()) != deposited:
                        self._requester.deposit_log(deposited := lines)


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
        return _as_json(value)
    except (TypeError, ValueError, RecursionError):  # a cycle, or a key that JSON cannot hold
        return repr(value)


def _shown_briefly(value: Any) -> str:
    if type(value) in (list, dict) and len(value) > _LATE_ENTRIES:
        return f"[a {type(value).__name__} of {len(value):,} entries]"
    return shortened(_shown(value), _LATE_CHARACTERS)
