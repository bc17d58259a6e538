"""Items whose content stays encoded, so that a shared broker's memory follows bytes, whatever their shape."""

import itertools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import msgspec
from msgspec import UNSET, Raw, UnsetType

from kovan_common import json_text
from kovan_common.tasks.results import RESERVED_KEYS

MAX_ITEMS = 1_000_000

# Text with a lone surrogate is decoded twice and then copied, so an entry may be counted three times.
_MOST_COUNTED = 3 * MAX_ITEMS

_counter: ContextVar[Iterator[int]] = ContextVar("counter")


class TooManyItems(Exception):
    pass


class _Counted(msgspec.Struct, gc=False):
    """Any object. Counting while decoding stops a long list before it has filled memory."""

    def __post_init__(self) -> None:
        if (counter := _counter.get(None)) and next(counter) > _MOST_COUNTED:
            raise TooManyItems


class EncodedItem(_Counted, forbid_unknown_fields=True):
    json: Raw
    binary: Raw | UnsetType = UNSET
    pairedItem: Raw | UnsetType = UNSET


class _Pair(msgspec.Struct, gc=False):
    item: int


class _Item(msgspec.Struct, gc=False):
    json: Any
    binary: Any
    pairedItem: _Pair


_ITEM_KEYS = frozenset(EncodedItem.__struct_fields__)
# An object with any reserved key fails to decode as this.
_PlainRow: Any = msgspec.defstruct("_PlainRow", [(key, UnsetType, UNSET) for key in RESERVED_KEYS], bases=(_Counted,))


def of_input(text: Raw) -> list[EncodedItem] | None:
    """Items as they stand, or else each object as an item's `json`. None if `text` is not a list of objects."""
    return _read(text, _Counted)


def of_rows(rows: list[Any]) -> list[Any] | None:
    """What `of_input` would make of `rows` as JSON, paired to their positions. None where only their JSON can tell."""
    if len(rows) > MAX_ITEMS or set(map(type, rows)) != {dict}:
        return None
    if not all("json" in row and _ITEM_KEYS.issuperset(row) for row in rows):
        return [_Item(row, UNSET, _Pair(index)) for index, row in enumerate(rows)]
    items = [_Item(row["json"], row.get("binary", UNSET), _Pair(index)) for index, row in enumerate(rows)]
    are_objects = all(type(item.json) is dict and (item.binary is UNSET or type(item.binary) is dict) for item in items)
    return items if are_objects else None


def of_result(text: Raw) -> list[EncodedItem] | None:
    """What `results.all_items` gives for the usual results: items, or rows with no reserved key. None for the rest."""
    return _read(Raw(b"".join((b"[", memoryview(text), b"]"))) if is_object(text) else text, _PlainRow)


def is_object(value: Raw) -> bool:
    return memoryview(value)[0] == ord("{")


def _read(text: Raw, row: type[_Counted]) -> list[EncodedItem] | None:
    items: list[EncodedItem] | None = _list_of(EncodedItem, text)
    if items is not None:
        parts = (part for item in items for part in (item.json, item.binary) if part is not UNSET)
        if all(map(is_object, parts)):
            return items
    if _list_of(row, text) is None:
        return None
    return [EncodedItem(entry) for entry in json_text.decode(text, list[Raw])]


def _list_of(entry: Any, text: Raw) -> Any:
    counting = _counter.set(itertools.count(1))
    try:
        entries = json_text.decode(text, list[entry])
    except msgspec.ValidationError:
        return None
    finally:
        _counter.reset(counting)
    if len(entries) > MAX_ITEMS:
        raise TooManyItems
    return entries
