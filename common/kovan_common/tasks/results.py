"""n8n's rules for a Code node that its requester applies: how work is cut, and what counts as items."""

import re
from collections.abc import Iterator
from typing import Any

from kovan_common.tasks.errors import CodeFailed, InvalidResult
from kovan_common.tasks.requester import Language

Item = dict[str, Any]

CHUNK_ITEMS = 1000
RESERVED_KEYS = frozenset({"json", "binary", "pairedItem", "error", "index"})
_WHOLE_INPUT_METHOD = re.compile(r"\$input\.(first|last|all|itemMatching)")
_AN_OBJECT = {"javascript": "an object", "python": "a dictionary"}


def code_settings(code: str, workflow_mode: str, *, per_item: bool, continue_on_fail: bool) -> dict[str, Any]:
    node_mode = "runOnceForEachItem" if per_item else "runOnceForAllItems"
    return {"code": code, "nodeMode": node_mode, "workflowMode": workflow_mode, "continueOnFail": continue_on_fail}


def tasks_of(
    language: Language, settings: dict[str, Any], items: list[Any]
) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    """The settings and items of each task of one node run. Per-item JavaScript takes one for each chunk, in turn."""
    if language == "python" or settings["nodeMode"] != "runOnceForEachItem":
        yield settings, items
        return
    _check_per_item_code(settings["code"])
    for start in range(0, len(items), CHUNK_ITEMS):
        part = items[start : start + CHUNK_ITEMS]
        yield settings | {"chunk": {"startIndex": start, "count": len(part)}}, part


def items_of(language: Language, settings: dict[str, Any], result: Any) -> list[Item]:
    """The items that the result of one of those tasks stands for."""
    if settings["nodeMode"] != "runOnceForEachItem":
        return all_items(result, language)
    return each_item(result, language, settings["chunk"]["startIndex"] if "chunk" in settings else 0)


def _check_per_item_code(code: str) -> None:
    """Refuse per-item JavaScript that reads the whole input, of which a task holds only a chunk."""
    if not (found := _WHOLE_INPUT_METHOD.search(code)):
        return
    method = found[1]
    # n8n looks for the bare word on every line that does not start as a comment.
    for number, line in enumerate(code.split("\n"), 1):
        if method in line and not line.lstrip().startswith(("//", "/*", "*")):
            raise CodeFailed(
                f"Can't use .{method}() here [line {number}, for item 0]",
                f"$input.{method}() needs the whole input. Switch the mode to 'Run Once for All Items'.",
                lineNumber=number,
                itemIndex=0,
            )


def all_items(result: Any, language: Language) -> list[Item]:
    """The items that an all-items task's result stands for. The result's own objects are reused."""
    if isinstance(result, dict):
        items = [result] if _is_truthy(result.get("json")) else [{"json": result}]
    elif _are_bare_items(result):
        return result  # type: ignore[no-any-return]
    elif isinstance(result, list) and all(isinstance(entry, dict) for entry in result):
        if not all(map(RESERVED_KEYS.isdisjoint, result)):
            for index, entry in enumerate(result):
                _check_keys(entry, index)
        items = _normalised(result)
    else:
        raise InvalidResult(
            "Code doesn't return items properly", f"Return a list that holds {_AN_OBJECT[language]} for each item."
        )
    for index, item in enumerate(items):
        _check_parts(item, index, language)
    return items


def each_item(result: Any, language: Language, start: int = 0) -> list[Item]:
    """The items of a per-item task's result. `start` is the index of the chunk's first item."""
    if _are_bare_items(result):
        return result  # type: ignore[no-any-return]
    if not isinstance(result, list):
        raise InvalidResult("The runner did not return one value for each item")
    items = []
    for index, entry in enumerate(result, start):
        if not isinstance(entry, dict):
            raise _invalid(f"Code doesn't return {_AN_OBJECT[language]}", "Return one item for each item.", index)
        (item,) = _normalised([entry])
        _check_parts(item, index, language)
        _check_keys(item, index)
        items.append(item)
    return items


def _are_bare_items(result: Any) -> bool:
    """Whether each entry has `json` and at most `pairedItem`. Most results do, and need no further check."""
    if type(result) is not list:
        return False
    for entry in result:
        if type(entry) is not dict or type(entry.get("json")) is not dict or len(entry) != 1 + ("pairedItem" in entry):
            return False
    return True


def _normalised(entries: list[dict[str, Any]]) -> list[Item]:
    if _all_or_none_have("json", entries):
        return entries
    if _all_or_none_have("binary", entries):
        return [
            {"json": {key: value for key, value in entry.items() if key != "binary"}, "binary": entry["binary"]}
            for entry in entries
        ]
    return [{"json": entry} for entry in entries]


def _all_or_none_have(key: str, entries: list[dict[str, Any]]) -> bool:
    count = sum(key in entry for entry in entries)
    if 0 < count < len(entries):
        raise InvalidResult("Inconsistent item format", f"Give every item a '{key}' key, or none of them.")
    return count > 0


def _check_keys(entry: dict[str, Any], index: int) -> None:
    if RESERVED_KEYS.issuperset(entry):
        return
    remedy = "Put the item's fields under its 'json' key."
    if reserved := next((key for key in entry if key in RESERVED_KEYS), None):
        raise _invalid("Invalid output format", f"'{reserved}' is a reserved key of an item. {remedy}", index)
    raise _invalid(f"Unknown top-level item key: {next(iter(entry))}", remedy, index)


def _check_parts(item: Item, index: int, language: Language) -> None:
    for key in ("json", "binary"):
        if key in item and not isinstance(item[key], dict):
            wanted = _AN_OBJECT[language]
            raise _invalid(f"A '{key}' property isn't {wanted}", f"Make each item's '{key}' {wanted}.", index)


def _invalid(message: str, description: str, index: int) -> InvalidResult:
    return InvalidResult(f"{message} [item {index}]", description, itemIndex=index)


def _is_truthy(value: Any) -> bool:
    return isinstance(value, dict | list) or bool(value)
