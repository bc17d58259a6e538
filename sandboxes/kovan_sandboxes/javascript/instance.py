"""An instance of the guest, and the five functions through which it reaches out. `guest/c/host.c` is the other end."""

import ctypes
import os
import struct
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from kovan_common import json_text
from kovan_sandboxes.javascript import wasmtime_api as api
from kovan_sandboxes.javascript.host import Crashed, HostCall, HostError, OutOfMemory, crash, reply_to
from kovan_sandboxes.javascript.image import Image
from kovan_sandboxes.javascript.machine_code import engine, native_stack
from kovan_sandboxes.javascript.memory_creator import slots_in_use
from kovan_sandboxes.javascript.memory_slot import Changes, MemorySlot
from kovan_sandboxes.javascript.wasmtime_api import I32, I64

_PART = struct.Struct("<III")
_PYTHON_BYTES_PER_JSON_BYTE = 32  # at worst, once decoded
_LOW_HALF = 0xFFFF_FFFF

_running: list["Instance"] = []  # a host call may run a second instance


class Guest:
    """A compiled guest, ready to be instantiated."""

    def __init__(self, module: ctypes.c_void_p, image: Image | None) -> None:
        # The second is for an instance that a host call runs.
        self.slots = [MemorySlot(image), MemorySlot(image)]
        linker = api.linker_new(engine())
        for (namespace, name), (arguments, results, callback) in _IMPORTS.items():
            api.define(linker, namespace, name, arguments, results, callback)
        # The C library also names files and the environment. There are none.
        api.check(api.linker_define_traps(linker, module))
        self.linked = ctypes.c_void_p()
        api.check(api.linker_instantiate_pre(linker, module, ctypes.byref(self.linked)))


class Instance:
    """Instances are closed in the reverse of the order in which they were made."""

    def __init__(self, guest: Guest, entry: str, changes: Changes | None = None) -> None:
        self.outside_reads = 0  # of the clock and of random bytes
        self.memory = guest.slots[len(slots_in_use)]
        if changes:
            self.memory.apply(changes)
        slots_in_use.append(self.memory)
        self._store = api.store_new(engine(), None, None)
        self._context = api.store_context(self._store)
        self._handle, self._trap = api.InstanceHandle(), (ctypes.c_void_p * 1)()
        api.check(api.instantiate(guest.linked, self._context, self._handle, self._trap), self._trap[0])
        self._entry = api.Extern()
        api.export_get(self._context, self._handle, entry.encode(), len(entry), ctypes.byref(self._entry))
        self._longest_request = _LOW_HALF
        self._calls: Mapping[str, HostCall] = {}
        self._uncollected: json_text.Bytes = b""
        self._stopped_by: BaseException | None = None

    def run_within(self, memory_limit: int, calls: Mapping[str, HostCall]) -> None:
        """Call an entry point that runs JavaScript, with a new seed for `Math.random`."""
        api.store_limiter(self._store, self.memory.initial_size + memory_limit, -1, -1, -1, -1)
        self._longest_request = memory_limit // _PYTHON_BYTES_PER_JSON_BYTE
        self.run(calls, int.from_bytes(os.urandom(8)), memory_limit, native_stack())

    def run(self, calls: Mapping[str, HostCall], *arguments: int) -> None:
        """Call the entry point. Raises what a host call stopped it with, or `Crashed`."""
        self._calls = calls
        values = api.RawValues()
        values[: 2 * len(arguments) : 2] = list(arguments)
        _running.append(self)
        error = api.func_call(self._context, self._entry.of, values, len(arguments), self._trap)
        _running.pop()
        try:
            api.check(error, self._trap[0])
        except api.WasmtimeError as failure:
            raise self._stopped_by or Crashed(str(failure)) from None

    def close(self) -> None:
        self._calls, self._stopped_by, self._uncollected = {}, None, b""
        api.store_delete(self._store)
        self.memory.restore()
        slots_in_use.pop()

    def read(self, start: int, length: int) -> memoryview:
        """A window on the guest's memory. Every address from the guest passes through here."""
        if start + length > self.memory.size:
            raise Crashed("it named memory that it does not have")
        return self.memory.bytes[start : start + length]

    def _call(self, values: Any) -> None:
        parts = _PART.iter_unpack(self.read(values[0] & _LOW_HALF, (values[2] & _LOW_HALF) * _PART.size))
        encoded = self.read(*next(parts)[1:])
        if len(encoded) > self._longest_request:
            raise OutOfMemory
        attached = [(position, self.read(start, length)) for position, start, length in parts]
        kind, reply = reply_to(self._calls, encoded, attached)
        length = len(reply)
        if length <= values[6] & _LOW_HALF:
            self.read(values[4] & _LOW_HALF, length)[:] = reply
        elif length < 1 << 31:
            self._uncollected = reply
        else:
            raise OutOfMemory
        values[0] = kind << 32 | length

    def _collect(self, values: Any) -> None:
        self.read(values[0] & _LOW_HALF, len(self._uncollected))[:] = self._uncollected
        self._uncollected = b""

    def _out_of_memory(self, values: Any) -> None:
        raise OutOfMemory

    def _clock(self, values: Any) -> None:
        self.outside_reads += 1
        now = time.monotonic_ns() if values[0] & _LOW_HALF else time.time_ns()
        self.read(values[4] & _LOW_HALF, 8)[:] = now.to_bytes(8, "little")
        values[0] = 0

    def _random(self, values: Any) -> None:
        self.outside_reads += 1
        target = self.read(values[0] & _LOW_HALF, values[2] & _LOW_HALF)
        target[:] = os.urandom(len(target))
        values[0] = 0


def compile_script(guest: Guest, source: bytes, filename: str, is_module: bool = False) -> bytes:
    """Bytecode, made in an instance where no user code has run, so that it can be trusted and kept."""
    compiled = bytearray()
    calls: dict[str, HostCall] = {
        "source": lambda: source,
        "filename": lambda: filename,
        "compiled": compiled.extend,
        "crashed": crash,
    }
    with closing(Instance(guest, "compile")) as instance:
        try:
            instance.run(calls, is_module)
        except Crashed as failure:
            message = " ".join(str(failure).removeprefix("SyntaxError: ").split())
            raise HostError(message, kind="SyntaxError") from None
    return bytes(compiled)


def _imported(method: Callable[[Instance, Any], None]) -> Any:
    def callback(_data: int, _caller: int, values: Any, _count: int) -> int:
        try:
            method(_running[-1], values)
        except BaseException as reason:  # it cannot pass through wasm, so a trap goes in its place
            _running[-1]._stopped_by = reason
            trap: int = api.trap_new(b"stopped", 7)
            return trap
        return 0

    return api.Callback(callback)


_WASI = b"wasi_snapshot_preview1"
_IMPORTS: dict[tuple[bytes, bytes], tuple[list[int], list[int], Any]] = {
    (b"kovan", b"call"): ([I32] * 4, [I64], _imported(Instance._call)),
    (b"kovan", b"collect"): ([I32], [], _imported(Instance._collect)),
    (b"kovan", b"out_of_memory"): ([], [], _imported(Instance._out_of_memory)),
    (_WASI, b"clock_time_get"): ([I32, I64, I32], [I32], _imported(Instance._clock)),
    (_WASI, b"random_get"): ([I32, I32], [I32], _imported(Instance._random)),
}
