"""Code that reads `_items` only at fixed positions, as in `_items[0]`, needs no other item decoded."""

import re
from typing import Any

from msgspec import Raw

from kovan_common import json_text

_WORTH_IT = 1 << 16  # bytes of input
_HINT = re.compile(rb"_items\[-?\d")
_HARMLESS_USE = re.compile(r"\b_items\[(-?[0-9]{1,9})\]|(?<![\w.])len\(_items\)")
# Another use of the list, a shift in it, another meaning for `len`, or a way to find the list without naming it.
_OTHER_USE = re.compile(
    r"_items|\blen\b(?!\()|def len|globals|locals|vars|modules|builtins|eval|exec|inspect|\b(?:gc|del)\b"
)


def seem_read(settings: memoryview) -> bool:
    """A guess from the start of large settings, where the code is, before any of them is decoded."""
    return len(settings) > _WORTH_IT and _HINT.search(settings, 0, _WORTH_IT) is not None


def decode(code: str, encoded: json_text.Bytes) -> list[Any] | None:
    """The items, with those that `code` cannot reach still encoded. None if it may reach any."""
    if len(encoded) <= _WORTH_IT or _OTHER_USE.search(_HARMLESS_USE.sub(" ", code)):
        return None
    items: list[Any] = json_text.decode(encoded, list[Raw])
    for index in map(int, filter(None, _HARMLESS_USE.findall(code))):
        if -len(items) <= index < len(items) and type(items[index]) is Raw:
            items[index] = json_text.decode(items[index])
    return items
