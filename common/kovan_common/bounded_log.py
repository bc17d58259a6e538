"""The rule for every log that has a bound: keep its first lines and its last, and count those between.

The first lines show how a run began, and the last explain how it failed.
"""

from collections import deque
from typing import Generic, TypeVar

Line = TypeVar("Line")


class BoundedLog(Generic[Line]):
    """`first` and `last` are the room at each end, in the unit of `add`'s `size`: lines, unless that is given."""

    def __init__(self, first: int, last: int) -> None:
        self.first: list[Line] = []
        self.left_out = 0
        self._first_room = first
        self._last_room = last
        self._last: deque[tuple[Line, int]] = deque()

    @property
    def last(self) -> list[Line]:
        return [line for line, _ in self._last.copy()]  # the copy is atomic, and another thread may be adding

    def add(self, line: Line, size: int = 1) -> bool:
        """True if it is one of the first lines, whose place is final."""
        self._first_room -= size
        if self._first_room >= 0:
            self.first.append(line)
            return True
        self._last.append((line, size))
        self._last_room -= size
        while self._last_room < 0:
            self._last_room += self._last.popleft()[1]
            self.left_out += 1
        return False

    def lines(self) -> list[Line | str]:
        gap = [f"… ({self.left_out:,} {'line' if self.left_out == 1 else 'lines'} left out)"] if self.left_out else []
        return [*self.first, *gap, *self.last]


def shortened(text: str, most: int) -> str:
    """The same rule for one text: `most` characters, from both its ends."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}… ({len(text) - most:,} characters left out) …{text[most // 2 - most :]}"
