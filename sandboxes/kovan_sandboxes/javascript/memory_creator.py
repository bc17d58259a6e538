"""Makes wasmtime take each instance's memory from a `MemorySlot` of ours."""

import ctypes
from typing import Any

from kovan_sandboxes.javascript import wasmtime_api as api
from kovan_sandboxes.javascript.memory_slot import ADDRESS_SPACE, GUARD, MemorySlot

# The slots that instances have now. A new instance takes the last, and wasmtime knows each by its position.
slots_in_use: list[MemorySlot] = []


def _describe(position: int, size: Any, capacity: Any) -> int:
    size[0], capacity[0] = slots_in_use[position].size, ADDRESS_SPACE
    return slots_in_use[position].address


def _grow(position: int, size: int) -> Any:
    try:
        slots_in_use[position].grow(size)
    except OSError:
        return api.error_new(b"the host has no more memory")
    return 0


def _create(_data: int, request: Any, memory: Any) -> Any:
    wanted = request[0]
    if wanted.reserved > ADDRESS_SPACE or wanted.guard > GUARD:
        return api.error_new(b"the compiled code counts on a larger guard than a slot has")
    position = len(slots_in_use) - 1
    memory[0] = api.LinearMemory(position, _DESCRIBE, _GROW)
    return _grow(position, wanted.minimum) if wanted.minimum > slots_in_use[position].size else 0


_CALLBACKS = api.GetMemory(_describe), api.GrowMemory(_grow), api.NewMemory(_create)
_DESCRIBE, _GROW, _CREATE = (ctypes.cast(callback, ctypes.c_void_p).value for callback in _CALLBACKS)


def use_slots(config: int) -> None:
    api.configure(
        config, memory_reservation=ADDRESS_SPACE, memory_guard_size=GUARD, memory_may_move=False, memory_init_cow=False
    )
    api.memory_creator_set(config, ctypes.byref(api.MemoryCreator(new_memory=_CREATE)))
