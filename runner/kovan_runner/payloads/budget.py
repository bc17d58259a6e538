"""A bound on the bytes that one tenant's large frames occupy in the runner."""

from collections import deque
from collections.abc import Callable


class Budget:
    """A result larger than the whole budget is let through alone, so whatever is under the output limit arrives."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self._waiting: deque[tuple[int, Callable[[], None]]] = deque()

    def take(self, size: int) -> bool:
        if self.used and self.used + size > self.limit:
            return False
        self.used += size
        return True

    def take_when_free(self, size: int, granted: Callable[[], None]) -> None:
        self._waiting.append((size, granted))
        self._grant()

    def withdraw(self, granted: Callable[[], None]) -> None:
        self._waiting = deque(entry for entry in self._waiting if entry[1] != granted)
        self._grant()

    def give_back(self, size: int) -> None:
        self.used -= size
        self._grant()

    def _grant(self) -> None:
        while self._waiting and self.take(self._waiting[0][0]):
            self._waiting.popleft()[1]()
