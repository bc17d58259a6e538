"""What Remove Duplicates remembers between executions. It is kept, and stored, with the workflow's static data."""

import base64
import hashlib
from collections.abc import Callable
from typing import Any

from kovan_engine.call import Call
from kovan_engine.errors import NodeError
from kovan_engine.expressions.parameters import Values
from kovan_engine.items import Items, Outputs
from kovan_engine.values.dates import parse_date
from kovan_engine.values.kinds import is_nullish, keys
from kovan_engine.values.numbers import to_number
from kovan_engine.values.text import to_text

FORMAT = 1
# Each way to tell old items from new ones, and the parameter that holds an item's value.
LOGICS = {
    "removeItemsWithAlreadySeenKeyValues": "dedupeValue",
    "removeItemsUpToStoredIncrementalKey": "incrementalDedupeValue",
    "removeItemsUpToStoredDate": "dateDedupeValue",
}


class History:
    def __init__(self, call: Call, values: Values) -> None:
        self._call, self._values = call, values
        scope = values.get("options.scope", 0, "node")
        if scope not in ("node", "workflow"):
            raise NodeError(f"The scope '{to_text(scope)}' is not supported", "Use node or workflow.")
        self._key = "seen" if scope == "workflow" else f"seen:{call.node.id or call.node.name}"

    def clear(self) -> None:
        self._store({key: value for key, value in self._call.run.static_data.items() if key != self._key})

    def sift(self, logic: str) -> Outputs:
        """The new items, then those seen before. Items with the same value stay together."""
        stored = self._call.run.static_data.get(self._key) or {"format": FORMAT, "logic": logic, "seen": None}
        if (stored["format"], stored["logic"]) != (FORMAT, logic):
            raise NodeError(
                "The history was saved with another setting of 'Keep Items Where'",
                "Run the operation 'Clear Deduplication History' first.",
            )
        parameter = LOGICS[logic]
        groups = self._groups(parameter)
        if parameter == "dedupeValue":
            new, old, seen = self._by_membership(keys(groups), stored["seen"] or [])
        else:
            new, old, seen = _by_rank(keys(groups), stored["seen"], _date if "date" in parameter else _number)
        if new:
            self._store(self._call.run.static_data | {self._key: stored | {"seen": seen}})
        return [[item for text in texts for item in groups[text]] for texts in (new, old)]

    def _groups(self, parameter: str) -> dict[str, Items]:
        groups: dict[str, Items] = {}
        for index, item in enumerate(self._call.items):
            value = self._values.get(parameter, index, "")
            text = "" if is_nullish(value) else to_text(value)
            if parameter != "dedupeValue" and not text:
                raise NodeError("The value to dedupe on is empty", "Give every item one.", item=index)
            groups.setdefault(to_text(_number(text)) if parameter.startswith("incremental") else text, []).append(item)
        return groups

    def _by_membership(self, texts: list[str], seen: list[str]) -> tuple[list[str], list[str], Any]:
        if len(seen) + self._call.count > to_number(self._values.get("options.historySize", 0, 10_000)):
            raise NodeError(
                "The number of items to be processed exceeds the maximum history size",
                "Raise the option 'History Size', or clear the history.",
            )
        known, digests = set(seen), {text: _digest(text) for text in texts}
        new = [text for text in texts if digests[text] not in known]
        return new, [text for text in texts if digests[text] in known], seen + [digests[text] for text in new]

    def _store(self, static_data: dict[str, Any]) -> None:
        self._call.run.static_data, self._call.run.static_data_changed = static_data, True


def _by_rank(texts: list[str], highest: float | None, rank: Callable[[str], float]) -> tuple[list[str], list[str], Any]:
    ranks = {text: rank(text) for text in texts}
    if highest is None:
        return texts, [], max(ranks.values(), default=None)
    rising = sorted(texts, key=ranks.__getitem__)
    new = [text for text in rising if ranks[text] > highest]
    return new, rising[: len(rising) - len(new)], max([highest, *ranks.values()])


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=15).digest()).decode()


def _number(text: str) -> float:
    number = to_number(text)
    if number != number:
        raise NodeError(f"The value '{text}' is not a number. Please provide a number.")
    return number


def _date(text: str) -> float:
    if (moment := parse_date(text)) is None:
        raise NodeError(f"The value '{text}' is not a valid date. Please provide a valid date.")
    return moment
