"""Conditions, as If, Filter and Switch use them. Each is decided for many items at once."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from kovan_engine.node import Call, NodeError, Program, Values

_REGEX = Program(__file__, "regex.js")
# For one item: whether it passes, or why that cannot be said.
Outcome = bool | NodeError
Indexes = Sequence[int]


class Condition(Protocol):
    async def outcomes(self, call: Call, values: Values, indexes: Indexes) -> list[Outcome]:
        """One for each of these items."""


class Group:
    """All, or any, of some conditions. As with `&&` and `||`, an item meets no condition after it is decided."""

    def __init__(self, conditions: Sequence[Condition], *, needs_all: bool) -> None:
        self._conditions = conditions
        self._needs_all = needs_all

    async def outcomes(self, call: Call, values: Values, indexes: Indexes) -> list[Outcome]:
        undecided = self._needs_all
        results: dict[int, Outcome] = dict.fromkeys(indexes, undecided)
        for condition in self._conditions:
            found = await condition.outcomes(call, values, indexes)
            results.update(zip(indexes, found, strict=True))
            indexes = [index for index, outcome in zip(indexes, found, strict=True) if outcome is undecided]
            if not indexes:
                break
        return list(results.values())


class Evaluated:
    """n8n evaluates a whole parameter before it reads any part, so any failed expression in it fails the item."""

    def __init__(self, path: str, condition: Condition) -> None:
        self._path = path
        self._condition = condition

    async def outcomes(self, call: Call, values: Values, indexes: Indexes) -> list[Outcome]:
        if not values.failed:
            return await self._condition.outcomes(call, values, indexes)
        results = dict(zip(indexes, cells(values, self._path, indexes), strict=True))
        sound = [index for index, whole in results.items() if not isinstance(whole, NodeError)]
        results.update(zip(sound, await self._condition.outcomes(call, values, sound), strict=True))
        return list(results.values())


def cells(values: Values, path: str, indexes: Indexes, default: Any = None) -> list[Any]:
    column = values.column(path, default)
    return column if len(column) == len(indexes) else [column[index] for index in indexes]


def attempts(work: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
    """`map`, with each `NodeError` in the place of its result.

    `Call.each` will not do: a condition sees only the items that are still undecided, and its failures must not end
    the node before the node has put them in item order.
    """
    results: list[Any] = []
    remaining = map(work, *columns)
    while True:
        try:
            results.extend(remaining)
        except NodeError as error:
            results.append(error)
        else:
            return results


async def match_patterns(call: Call, operands: list[tuple[str, str] | NodeError], *, wanted: bool) -> list[Outcome]:
    """Test each (text, pattern). That is done in the sandbox, where a runaway pattern stalls only its own task."""
    pairs = [pair for pair in operands if isinstance(pair, tuple)]
    patterns = [pattern for _, pattern in pairs]
    arguments = {"texts": [text for text, _ in pairs], "patterns": patterns[:1] if len({*patterns}) == 1 else patterns}
    try:
        answers = await call.run_program(_REGEX, arguments, []) if pairs else []
    except NodeError as error:
        raise NodeError(f"A regular expression could not be tested: {error.message}", error.description) from None
    found = (NodeError(answer) if isinstance(answer, str) else answer is wanted for answer in answers)
    return [next(found) if isinstance(pair, tuple) else pair for pair in operands]
