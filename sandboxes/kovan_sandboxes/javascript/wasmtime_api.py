"""The few functions of wasmtime's C library that the guest needs.

The `wasmtime` package supplies the library. Its Python layer is not imported: that takes longer than all the rest of
a worker's start, and each call through it costs more than a small task. The package is pinned to one version, because
these declarations follow its headers. `tests/javascript/test_wasmtime_api.py` compares them with the package's own.
"""

import ctypes
import importlib.util
from ctypes import c_bool, c_char_p, c_int64, c_size_t, c_uint8, c_uint64, c_void_p
from pathlib import Path
from typing import Any

I32, I64 = 0, 1


def _library_path() -> Path:
    package = importlib.util.find_spec("wasmtime")
    assert package and package.origin, "wasmtime is a dependency"
    return next(Path(package.origin).parent.glob("*/_libwasmtime.*"))


LIBRARY_PATH = _library_path()
# The guest runs on the thread that calls it, and no other thread waits for the interpreter's lock.
_library = ctypes.PyDLL(str(LIBRARY_PATH))


class Vector(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("data", c_void_p)]


class Extern(ctypes.Structure):
    _fields_ = [("kind", c_uint8), ("of", c_uint64 * 3)]


class MemoryRequest(ctypes.Structure):
    _fields_ = [(name, c_size_t) for name in ("ty", "minimum", "maximum", "reserved", "guard")] + [("kind", c_uint8)]


class LinearMemory(ctypes.Structure):
    _fields_ = [(name, c_void_p) for name in ("env", "get_memory", "grow_memory", "finalizer")]


class MemoryCreator(ctypes.Structure):
    _fields_ = [(name, c_void_p) for name in ("env", "new_memory", "finalizer")]


GetMemory = ctypes.PYFUNCTYPE(c_size_t, c_size_t, ctypes.POINTER(c_size_t), ctypes.POINTER(c_size_t))
GrowMemory = ctypes.PYFUNCTYPE(c_size_t, c_size_t, c_size_t)
NewMemory = ctypes.PYFUNCTYPE(c_size_t, c_size_t, ctypes.POINTER(MemoryRequest), ctypes.POINTER(LinearMemory))
InstanceHandle = c_uint64 * 2
# Arguments and results share one array, in which each takes two of these words.
RawValues = c_uint64 * 8
Callback = ctypes.PYFUNCTYPE(c_size_t, c_size_t, c_size_t, ctypes.POINTER(c_uint64), c_size_t)


class WasmtimeError(Exception):
    pass


declared: dict[str, Any] = {}


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    function = declared[name] = getattr(_library, name)
    function.restype, function.argtypes = result, arguments
    return function


_P = c_void_p
config_new = _declare("wasm_config_new", _P)
compiler_flag_set = _declare("wasmtime_config_cranelift_flag_set", None, _P, c_char_p, c_char_p)
engine_new = _declare("wasm_engine_new_with_config", _P, _P)
module_new = _declare("wasmtime_module_new", _P, _P, c_char_p, c_size_t, _P)
module_serialize = _declare("wasmtime_module_serialize", _P, _P, _P)
module_deserialize_file = _declare("wasmtime_module_deserialize_file", _P, _P, c_char_p, _P)
module_deserialize = _declare("wasmtime_module_deserialize", _P, _P, c_char_p, c_size_t, _P)
module_delete = _declare("wasmtime_module_delete", None, _P)
linker_new = _declare("wasmtime_linker_new", _P, _P)
linker_define_traps = _declare("wasmtime_linker_define_unknown_imports_as_traps", _P, _P, _P)
linker_instantiate_pre = _declare("wasmtime_linker_instantiate_pre", _P, _P, _P, _P)
store_new = _declare("wasmtime_store_new", _P, _P, _P, _P)
store_context = _declare("wasmtime_store_context", _P, _P)
store_limiter = _declare("wasmtime_store_limiter", None, _P, c_int64, c_int64, c_int64, c_int64, c_int64)
store_delete = _declare("wasmtime_store_delete", None, _P)
instantiate = _declare("wasmtime_instance_pre_instantiate", _P, _P, _P, _P, _P)
export_get = _declare("wasmtime_instance_export_get", c_bool, _P, _P, c_char_p, c_size_t, _P)
error_new = _declare("wasmtime_error_new", c_size_t, c_char_p)
memory_creator_set = _declare("wasmtime_config_host_memory_creator_set", None, _P, _P)
func_call = _declare("wasmtime_func_call_unchecked", _P, _P, _P, _P, c_size_t, _P)
trap_new = _declare("wasmtime_trap_new", c_size_t, c_char_p, c_size_t)

_define = _declare(
    "wasmtime_linker_define_func_unchecked", _P, _P, c_char_p, c_size_t, c_char_p, c_size_t, _P, Callback, _P, _P
)
_valtype_new = _declare("wasm_valtype_new", _P, c_uint8)
_valtype_vector_new = _declare("wasm_valtype_vec_new", None, _P, c_size_t, _P)
_functype_new = _declare("wasm_functype_new", _P, _P, _P)
_bytes_delete = _declare("wasm_byte_vec_delete", None, _P)


def configure(config: int, **settings: bool | int) -> None:
    for name, value in settings.items():
        _declare(f"wasmtime_config_{name}_set", None, _P, c_bool if isinstance(value, bool) else c_uint64)(
            config, value
        )


def define(linker: int, module: bytes, name: bytes, arguments: list[int], results: list[int], callback: Any) -> None:
    signature = _functype_new(_types(arguments), _types(results))
    check(_define(linker, module, len(module), name, len(name), signature, callback, None, None))


def take_bytes(vector: Vector) -> bytes:
    content = ctypes.string_at(vector.data, vector.size)
    _bytes_delete(ctypes.byref(vector))
    return content


def check(error: int | None, trap: int | None = None) -> None:
    """Raise `WasmtimeError` if a function gave an error or a trap."""
    if error or trap:
        kind, message = "wasmtime_error" if error else "wasm_trap", Vector()
        _declare(f"{kind}_message", None, _P, _P)(error or trap, ctypes.byref(message))
        _declare(f"{kind}_delete", None, _P)(error or trap)
        raise WasmtimeError(take_bytes(message).decode(errors="replace").rstrip("\0"))


def _types(kinds: list[int]) -> Any:
    vector = ctypes.pointer(Vector())
    _valtype_vector_new(vector, len(kinds), (_P * len(kinds))(*map(_valtype_new, kinds)))
    return vector
