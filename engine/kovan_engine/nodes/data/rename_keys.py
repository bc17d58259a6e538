"""Rename Keys: by path, and then by regular expression."""

from collections.abc import Iterator
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.kinds import in_key_order, keys
from kovan_engine.model.values.paths import get_path, set_path, unset_path
from kovan_engine.node import UNDEFINED, Call, Fields, Item, Node, NodeError, NodeType, Outputs, Program, Values

_REPLACE_IN_KEYS = Program(__file__, "replaceInKeys.js")
Rule = tuple[str, str, str]  # pattern, flags, replacement


class RenameKeys(NodeType):
    known = ("keys", "additionalOptions.regexReplacement")

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        replacement = (self.parameters.get("additionalOptions") or {}).get("regexReplacement")
        rules = kit.entries(replacement, "replacements", searchRegex="", replaceRegex="", options={})
        self._rule_count = len(rules)
        self.uses_sandbox = bool(rules)
        self.compiled = self.compile(
            {"keys": kit.entries(self.parameters.get("keys"), "key", currentKey="", newKey=""), "rules": rules}
        )

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        received = call.received[0]
        rows: list[Any] = await call.compute(lambda: list(map(_by_paths, received, values.column("keys"))))
        for position in range(self._rule_count):
            rows = await _by_rule(call, values, position, rows)

        return [await call.map_items(lambda i: kit.paired(i, rows[i], received[i].get("binary")), after=rows)]


def _by_paths(item: Item, renames: list[Fields] | NodeError) -> Fields | NodeError:
    if isinstance(renames, NodeError):
        return renames
    fields = kit.copy_of(item["json"])
    for rename in renames:
        old, new = kit.to_text(rename["currentKey"]), kit.to_text(rename["newKey"])
        if old and new and old != new and (value := get_path(item["json"], old)) is not UNDEFINED:
            set_path(fields, new, value)
            unset_path(fields, old)
    return fields


async def _by_rule(call: Call, values: Values, position: int, rows: list[Any]) -> list[Any]:
    """Apply one replacement to every row. Only the distinct keys go to the sandbox, where the pattern runs."""
    settings = values.column(("rules", position))
    rows = [each if isinstance(each, NodeError) else row for row, each in zip(rows, settings, strict=True)]
    plans = {index: _plan(settings[index]) for index, row in enumerate(rows) if not isinstance(row, NodeError)}
    asked: dict[Rule, dict[str, None]] = {}
    for index, (rule, depth) in plans.items():
        asked.setdefault(rule, {}).update(dict.fromkeys(_keys_within(rows[index], depth)))
    answers = await call.run_program(_REPLACE_IN_KEYS, [[*rule, list(names)] for rule, names in asked.items()], [])
    renamings = {
        rule: NodeError(answer) if isinstance(answer, str) else dict(zip(names, map(kit.to_text, answer), strict=True))
        for (rule, names), answer in zip(asked.items(), answers, strict=True)
    }

    def rename_all() -> list[Any]:
        for index, (rule, depth) in plans.items():
            renaming = renamings[rule]
            rows[index] = renaming if isinstance(renaming, NodeError) else _renamed(rows[index], renaming, depth)
        return rows

    return await call.compute(rename_all)


def _plan(setting: Fields) -> tuple[Rule, float]:
    flags = "i" if kit.truthy(setting["options"].get("caseInsensitive")) else ""
    rule = (kit.to_text(setting["searchRegex"]), flags, kit.to_text(setting["replaceRegex"]))
    return rule, kit.to_number(setting["options"].get("depth", -1))


def _keys_within(value: Any, depth: float) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for inner in () if depth == 0 else value.values() if isinstance(value, dict) else value:
        if isinstance(inner, (dict, list)):
            yield from _keys_within(inner, depth - 1)


def _renamed(value: Any, renaming: dict[str, str], depth: float) -> Any:
    if isinstance(value, list):
        return [_renamed(inner, renaming, depth - 1) for inner in value] if depth else value
    if not isinstance(value, dict):
        return value
    fields = {key: _renamed(inner, renaming, depth - 1) for key, inner in value.items()} if depth else value.copy()
    for key in keys(value):
        if renaming[key] != key:
            fields[renaming[key]] = fields.pop(key)
    return in_key_order(fields)
