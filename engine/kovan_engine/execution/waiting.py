"""The deliveries that wait at one join, in numbered rows with a place for each input."""

from heapq import heappop, heappush

from kovan_engine.model.run import Source

Row = list[Source | None]


class WaitingRows:
    """Works on the run's own `rows`. A loop can leave thousands there, so heaps find the lowest.

    A heap may hold numbers that no longer belong in it. They are dropped when they come to the top.
    """

    def __init__(self, rows: dict[int, Row], width: int) -> None:
        self.rows = rows
        self._free = [sorted(number for number, row in rows.items() if row[index] is None) for index in range(width)]
        self._as_text = sorted(map(str, rows))

    def fill(self, index: int, source: Source) -> int:
        """Put a delivery into the lowest row that has this input free, or a new one, and return the row's number."""
        rows, free = self.rows, self._free[index]
        while free and (free[0] not in rows or rows[free[0]][index] is not None):
            heappop(free)
        number = free[0] if free else self._open()
        rows[number][index] = source
        return number

    def first(self) -> int:
        """The row that a sweep takes. n8n sorts the numbers as text, so 10 goes before 2."""
        while int(self._as_text[0]) not in self.rows:
            heappop(self._as_text)
        return int(self._as_text[0])

    def _open(self) -> int:
        # n8n always numbers a new row by the count, and loses the row that has that number already.
        number = max(self.rows) + 1 if len(self.rows) in self.rows else len(self.rows)
        self.rows[number] = [None] * len(self._free)
        heappush(self._as_text, str(number))
        for free in self._free:
            heappush(free, number)
        return number
