"""How Merge makes one item of several, and settles fields that clash."""

from collections.abc import Iterable
from typing import Any

from kovan_engine.model.sizes import check_amount
from kovan_engine.model.values.kinds import in_key_order, is_index
from kovan_engine.node import Item, Items


def check_combinations(count: int, fields: int = 0) -> None:
    check_amount(count, fields, "Filter the inputs first, or match on fields that tell the items apart.")


def check_all_pairs(first: Items, second: Items) -> None:
    check_combinations(len(first) * len(second), len(first) * count_fields(second) + len(second) * count_fields(first))


def count_fields(items: Iterable[Item]) -> int:
    return sum(len(item["json"]) for item in items)


class Clashes:
    """The `clashHandling` option."""

    def __init__(self, chosen: dict[str, Any] | None) -> None:
        self.rule: str | None = None if chosen is None else chosen.get("resolveClash", "")
        self.adds_suffix = self.rule == "addSuffix"
        if chosen is None or self.adds_suffix:
            chosen = {}
        self._deep = chosen.get("mergeMode") != "shallowMerge"
        self._skips_empty = bool(chosen.get("overrideEmpty"))

    def suffixed(self, items: Items, input_index: int) -> Items:
        if not self.adds_suffix:
            return items
        suffix = f"_{input_index + 1}"
        return [{**item, "json": {key + suffix: value for key, value in item["json"].items()}} for item in items]

    def combine(self, *items: Item) -> Item:
        """The last wins."""
        fields = items[0]["json"]
        for item in items[1:]:
            fields = self._merge(fields, item["json"])
        combined = {"json": fields, "pairedItem": [item["pairedItem"] for item in items]}
        for item in items:
            if item.get("binary"):
                combined["binary"] = self._merge(combined.get("binary", {}), item["binary"])
        return combined

    def _merge(self, under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
        merged = under | over
        if len(merged) < len(under) + len(over):
            for key in under.keys() & over.keys():
                merged[key] = self._settle(under[key], over[key])
        # JavaScript lists whole-number keys first. `over` is in that order, so its first key shows whether it has any.
        return in_key_order(merged) if next(iter(over), "").isdigit() else merged

    def _settle(self, under: Any, over: Any) -> Any:
        """lodash's `merge`: objects key by key, and lists position by position."""
        if self._skips_empty and over in (None, ""):
            return under
        if self._deep and isinstance(under, dict) and isinstance(over, dict):
            return self._merge(under, over)
        if self._deep and isinstance(under, list) and isinstance(over, list):
            return [*map(self._settle, under, over), *under[len(over) :], *over[len(under) :]]
        if self._deep and isinstance(under, list) and isinstance(over, dict):
            return self._into_list(under, over)
        return over

    def _into_list(self, under: list[Any], over: dict[str, Any]) -> list[Any]:
        """The list stays a list, so only the keys that are its positions show."""
        merged = list(under)
        for at in sorted(int(key) for key in over if is_index(key)):
            check_combinations(at)
            if at < len(merged):
                merged[at] = self._settle(merged[at], over[str(at)])
            else:
                merged += [*[None] * (at - len(merged)), over[str(at)]]
        return merged
