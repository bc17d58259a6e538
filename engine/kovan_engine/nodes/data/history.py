"""What Remove Duplicates remembers between executions."""

import base64
import hashlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from kovan_engine.model.values.dates import parse_date
from kovan_engine.model.values.kinds import keys
from kovan_engine.node import Call, Items, NodeError, Outputs, Values, is_nullish, to_number, to_text

FORMAT = 1
_EMPTY = json.dumps({"format": FORMAT})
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

    async def clear(self) -> None:
        await self._update(lambda stored: (_EMPTY, []))

    async def partition(self, logic: str) -> Outputs:
        """The new items, then those seen before. Items with the same value stay together."""
        groups = await self._call.compute(lambda: self._groups(LOGICS[logic]))
        return await self._update(lambda stored: self._partitioned(groups, logic, stored))

    async def _update(self, change: Callable[[str], tuple[str, Outputs]]) -> Outputs:
        """Start over whenever another execution has changed the history in between."""
        call = self._call
        while True:
            old = await call.recall(self._key)
            new, outputs = await call.compute(partial(change, old or _EMPTY))
            if new == (old or _EMPTY) or await call.remember(self._key, old, new):
                return outputs

    def _partitioned(self, groups: dict[str, Items], logic: str, text: str) -> tuple[str, Outputs]:
        stored = json.loads(text)
        if stored["format"] != FORMAT or stored.get("logic", logic) != logic:
            raise NodeError(
                "The history was saved with another setting of 'Keep Items Where', or by a later kovan",
                "Run the operation 'Clear Deduplication History' first.",
            )
        if LOGICS[logic] == "dedupeValue":
            new, old, seen = self._by_membership(keys(groups), stored.get("seen", []))
        else:
            new, old, seen = _by_rank(keys(groups), stored.get("seen"), _date if logic.endswith("Date") else _number)
        outputs = [[item for value in values for item in groups[value]] for values in (new, old)]
        return json.dumps({"format": FORMAT, "logic": logic, "seen": seen}), outputs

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
