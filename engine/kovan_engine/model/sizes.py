"""Limits on how large items may grow.

Items share their parts, so a few nodes can make, at no cost, a value whose text would not fit any memory.
"""

from typing import Any

import msgspec

from kovan_common import json_text
from kovan_engine.errors import NodeError
from kovan_engine.model.run import Run

MAX_ITEMS = 2_000_000
MAX_FIELDS = 50_000_000
# The encoder's depth is limited, and a record nests its items further. Items are tried inside this many lists, so that
# one which passes can also be written as part of a record, from deep in the call stack.
_LEVELS_AROUND_ITEMS = 40
_SMALLEST_BUFFER = 4096
_TOO_SHORT_TO_BE_DEEP = 1024  # bytes, of which each level takes two
_encoder = msgspec.json.Encoder(enc_hook=str.__str__)  # a date is a subclass of `str`


class Allowance:
    """What a store takes of one execution's items."""

    def __init__(self, run: Run, node_mib: int, execution_mib: int) -> None:
        self._run = run
        self._node_mib = node_mib
        self._execution_mib = execution_mib
        self._last = 0

    def check(self, items: Any) -> bytes:
        """One node run's items as JSON. Raises `NodeError`."""
        if (text := encode_within(items, self._node_mib << 20, self._last)) is None:
            raise NodeError(
                f"The node gave more than {self._node_mib} MiB of items, which is the limit",
                "Work on less at a time, or look for a large field that is copied into every item.",
            )
        self._last = len(text)
        return text

    def spend(self, items: Any) -> bytes:
        """`check`, and count them."""
        text = self.check(items)
        if self._run.stored_bytes + len(text) > self._execution_mib << 20:
            raise NodeError(
                f"The execution's nodes gave more than {self._execution_mib:,} MiB of items, which is the limit",
                "Drop large fields early, or hand parts of the work to a sub-workflow.",
            )
        self._run.stored_bytes += len(text)
        return text


def check_amount(items: int, fields: int, remedy: str) -> None:
    """For a node that multiplies its input, before it makes that many items with that many fields in all."""
    for count, limit, things in ((items, MAX_ITEMS, "items"), (fields, MAX_FIELDS, "fields")):
        if count > limit:
            raise NodeError(f"These inputs would give {count:,} {things}, and the limit is {limit:,}.", remedy)


def encode_within(value: Any, limit: int, expected: int = 0) -> bytes | None:
    """None if the text is longer than `limit` bytes. A good guess at its size saves time.

    Raises `NodeError` if a record that held the value would be too deep to write.
    """
    if expected < _TOO_SHORT_TO_BE_DEEP <= limit and (short := _encode_if_short(value)):
        return short
    for _ in range(_LEVELS_AROUND_ITEMS):
        value = [value]
    limit += 2 * _LEVELS_AROUND_ITEMS
    try:
        try:
            text = _encode_in_growing_buffers(value, limit, 2 * expected + _SMALLEST_BUFFER)
        except UnicodeEncodeError:  # a lone surrogate. `json_text` takes those, but cannot stop at a limit
            text = json_text.encode(value) if _least_size(value, {}) <= limit else None
    except RecursionError:
        raise too_deep() from None
    if text is None or len(text) > limit:
        return None
    return bytes(memoryview(text)[_LEVELS_AROUND_ITEMS:-_LEVELS_AROUND_ITEMS])


def check_depth(value: Any) -> None:
    """Refuse a value that is too deep to record. Size is not limited, so it must share no parts, as after parsing."""
    encode_within(value, 2**62)


def too_deep() -> NodeError:
    return NodeError("An item is nested too deeply", "Flatten it, or look for a loop that wraps it again and again.")


def _encode_if_short(value: Any) -> bytes | None:
    """None unless the text is too short to be deep. Most are, and need no test of their depth."""
    buffer = bytearray(_TOO_SHORT_TO_BE_DEEP)
    try:
        with memoryview(buffer):
            _encoder.encode_into(value, buffer)
    except (BufferError, UnicodeEncodeError, RecursionError):
        return None
    return bytes(buffer)


def _encode_in_growing_buffers(value: Any, limit: int, size: int) -> bytes | bytearray | None:
    while True:
        buffer = bytearray(min(size, limit))
        try:
            with memoryview(buffer):  # it cannot be resized while there is a view, so the encoder stops at its end
                _encoder.encode_into(value, buffer)
            return buffer
        except BufferError:
            if size >= limit:
                return None
        del buffer
        size *= 4


def _least_size(value: Any, known: dict[int, int]) -> int:
    """A lower bound on the size of its JSON. Shared parts are measured once, so a huge value is still quick."""
    if not isinstance(value, (dict, list)):
        return len(value) + 2 if isinstance(value, str) else 1
    if id(value) not in known:
        size = 1
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            size += _least_size(part, known) + 1
        known[id(value)] = size
    return known[id(value)]
