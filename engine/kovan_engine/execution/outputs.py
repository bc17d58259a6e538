"""What the engine does to a node's outputs before it records them."""

from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Item, Items, Outputs, pairs
from kovan_engine.model.sizes import encode_within

_ERROR_KEYS = {"error", "message", "details"}


def route_errors(outputs: Outputs, declared: int, inputs: list[Items]) -> Outputs:
    """Move failed items to an output after the declared ones, each laid over the item that it came from."""
    regular = [*outputs[:declared], *([] for _ in range(len(outputs), declared))]
    failed = [_over_its_input(item, inputs) for items in regular for item in items if _is_error(item)]
    if failed:
        regular = [[item for item in items if not _is_error(item)] for items in regular]
    return [*regular, failed, *outputs[declared + 1 :]]


def refuse_files(outputs: Outputs) -> None:
    """For a workflow with `binaryMode: combined`, where n8n would move each file into its item's `json`."""
    if any(item.get("binary") for items in outputs for item in items):
        raise NodeError(
            "The node gave a file, and kovan has no files in a workflow whose binaryMode is combined",
            "Set the workflow's binaryMode to separate, and read files from `$binary`.",
        )


def with_error(items: Items, message: str) -> Items:
    return [{**item, "json": _fields(item) | {"error": message}} for item in items]


def _is_error(item: Item) -> bool:
    fields = _fields(item)
    return _is_set(item.get("error")) or (_is_set(fields.get("error")) and fields.keys() <= _ERROR_KEYS)


def _fields(item: Item) -> dict[str, Any]:
    """A few nodes, such as Function Item, can make a list or a scalar an item's `json`."""
    fields = item["json"]
    return fields if isinstance(fields, dict) else {}


def _is_set(value: object) -> bool:
    return value not in (None, False, "")  # JavaScript's truth, where 0 is False too and {} is not


def _over_its_input(item: Item, inputs: list[Items]) -> Item:
    pair = item.get("pairedItem")
    if isinstance(pair, list) and pair:
        pair = pair[0]
    if not isinstance(pair, dict):
        return item
    try:
        origin = inputs[pair.get("input") or 0][pair["item"]]
    except (LookupError, TypeError):  # user code can write any `pairedItem`
        return item
    return {**item, "json": _fields(origin) | _fields(item)}


def check_growth(outputs: Outputs, limit_mib: int) -> int:
    """Fail a node whose outputs, in a loop, have grown past the limit.

    Items share their parts, so a loop can double one at no cost, until its record could never be written.
    Returns how many passes may go by before the next check.
    """
    fields = [item["json"] for items in outputs for item in items]
    if (text := encode_within(fields, limit_mib << 20, 100 * len(fields))) is None:
        raise NodeError(
            f"The node gave more than {limit_mib} MiB in one pass of a loop, which is the limit",
            "Work on less at a time, or look for a field that takes in its own earlier value.",
        )
    return 8 if len(text) < 512 else 4 if len(text) < 16_384 else 1


def looks_failed(outputs: Outputs | None) -> bool:
    """Whether `retryOnFail` tries again after a run that did not throw."""
    error = _fields(outputs[0][0]).get("error") if outputs and outputs[0] else None
    return error is not None and error is not False


def pair_unpaired(outputs: Outputs, inputs: list[Items]) -> Outputs:
    """Pair the items that their node did not, where the counts leave no doubt."""
    if len(inputs) != 1:
        return outputs
    received = len(inputs[0])
    if received == 1 or (received and len(outputs) == 1 == len(outputs[0])):
        [first] = pairs(1)
        return [
            [item if "pairedItem" in item else {**item, "pairedItem": first} for item in items] for items in outputs
        ]
    if len(outputs) == 1 and len(outputs[0]) == received:
        paired = zip(outputs[0], pairs(received), strict=True)
        return [[item if "pairedItem" in item else {**item, "pairedItem": pair} for item, pair in paired]]
    return outputs


def never_empty(outputs: Outputs | None, inputs: list[Items]) -> Outputs:
    """`alwaysOutputData`: an empty first output gets one empty item, paired to every input item."""
    if outputs and outputs[0]:
        return outputs
    everything = [{"item": item, "input": index} for index, items in enumerate(inputs) for item in range(len(items))]
    return [[{"json": {}, "pairedItem": everything}], *(outputs or ())[1:]]


def show_errors(outputs: Outputs) -> Outputs:
    """An item that carries an `error` shows only its message."""
    for items in outputs:
        for item in items:
            if "error" in item:
                return [[_shown(item) if "error" in item else item for item in items] for items in outputs]
    return outputs


def _shown(item: Item) -> Item:
    error = item["error"]
    return {**item, "json": {"error": error["message"]} if isinstance(error, dict) and "message" in error else {}}
