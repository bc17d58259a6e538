"""Whether a Code task's result will count as items. The requester decides that, and never tells the runner.

The requester's own rules are applied here, to an outline of the result: each entry's keys, with stand-ins for their
values. The two usual shapes are recognised without even that.
"""

from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from kovan_common.protocol import Json
from kovan_common.tasks import results
from kovan_common.tasks.errors import InvalidResult
from kovan_runner.payloads.large import decode_part

# The runner's loop serves all tenants. These keep the least usual result from holding it for much over 10 ms.
LARGEST_EXAMINED = 128 << 10
_MOST_OUTLINED = 1000

T = TypeVar("T")


class _Done(Struct, Generic[T], gc=False):
    result: T


class _AnyObject(Struct, gc=False):
    pass


class _Item(Struct, forbid_unknown_fields=True, gc=False):
    json: _AnyObject
    binary: _AnyObject | msgspec.UnsetType = msgspec.UNSET
    pairedItem: Raw = Raw()


_ReservedKeys = msgspec.defstruct("_ReservedKeys", [(key, Raw, Raw()) for key in results.RESERVED_KEYS], gc=False)
_ITEMS: Any = _Done[list[_Item]]
_ROWS: Any = _Done[list[_ReservedKeys]]  # type: ignore[valid-type]
_ENTRIES: Any = _Done[list[dict[str, Raw]] | dict[str, Raw]]


def is_items(done: Json, *, per_item: bool) -> bool:
    """`done` is the data of a `TaskDone`, and valid JSON."""
    with suppress(msgspec.ValidationError):
        decode_part(done, _ITEMS)
        return True
    with suppress(msgspec.ValidationError):
        rows = decode_part(done, _ROWS).result
        if rows.count(_ReservedKeys()) == len(rows):
            return True
    try:
        result = decode_part(done, _ENTRIES).result
        outline = _outline(result) if isinstance(result, dict) else list(map(_outline, result[:_MOST_OUTLINED]))
        (results.each_item if per_item else results.all_items)(outline, "javascript")
    except (msgspec.ValidationError, InvalidResult):
        return False
    return True


def _outline(entry: dict[str, Raw]) -> dict[str, Any]:
    return {key: _stand_in(value) if key in results.RESERVED_KEYS else None for key, value in entry.items()}


def _stand_in(value: Raw) -> Any:
    """The rules ask only whether a value is an object, and whether it is truthy."""
    opening = bytes(memoryview(value)[:5])
    return {} if opening[:1] == b"{" else opening not in (b"null", b"false", b"0", b'""')
