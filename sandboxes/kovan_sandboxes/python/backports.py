"""On Python 3.11, the two things of 3.12 that Code nodes written for n8n's 3.13 most rely on."""

import itertools
import math
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

IS_OLDER = sys.version_info < (3, 12)
_F_STRING = re.compile(r"\bf['\"]|f-string")
_OLDER_F_STRINGS = (
    "This is Python 3.11, where an f-string's {} cannot hold its own kind of quote, a backslash or a line break. "
    "Use a variable, or ask the operator to run kovan on Python 3.13."
)


def compensated_sum(iterable: Iterable[Any], /, start: Any = 0) -> Any:
    """`sum([0.1] * 10)` is 1.0 since 3.12, which keeps the rounding error of each step (Neumaier's method)."""
    if type(iterable) in (list, tuple, range) and type(plain := sum(iterable, start)) is not float:
        return plain
    values, total = iter(iterable), start
    if type(total) is int:
        for value in values:
            total = total + value
            if type(total) is not int:
                break
    return _sum_floats(values, total) if type(total) is float else sum(values, total)


def _sum_floats(values: Iterator[Any], total: float) -> Any:
    lost = 0.0
    for value in values:
        if type(value) is float:
            before, total = total, total + value
            lost += (before - total) + value if abs(before) >= abs(value) else (value - total) + before
        elif isinstance(value, int):
            total += value
        else:
            return sum(values, _restored(total, lost) + value)
    return _restored(total, lost)


def _restored(total: float, lost: float) -> float:
    return total + lost if lost and math.isfinite(lost) else total


def batched(iterable: Iterable[Any], n: int, *, strict: bool = False) -> Iterator[tuple[Any, ...]]:
    if n < 1:
        raise ValueError("n must be at least one")
    values = iter(iterable)
    while batch := tuple(itertools.islice(values, n)):
        if strict and len(batch) < n:
            raise ValueError("batched(): incomplete batch")
        yield batch


BUILTINS = {"sum": compensated_sum} if IS_OLDER else {}
vars(itertools).setdefault("batched", batched)


def newer_syntax_hint(error: SyntaxError) -> str | None:
    return _OLDER_F_STRINGS if IS_OLDER and _F_STRING.search(f"{error} {error.text}") else None
