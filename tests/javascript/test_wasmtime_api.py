"""Our declarations of wasmtime's C API agree with its package's, which are generated from its headers."""

import ctypes

import pytest
from wasmtime import _bindings as theirs
from wasmtime import _ffi

from kovan_sandboxes.javascript import machine_code
from kovan_sandboxes.javascript import wasmtime_api as ours


def layout(struct):
    fields = [getattr(struct, name) for name, _ in struct._fields_]
    return ctypes.sizeof(struct), [(field.offset, field.size) for field in fields]


def sizes(result, arguments):
    return [kind and ctypes.sizeof(kind) for kind in (result, *arguments)]


@pytest.mark.parametrize(
    ("own", "original", "names"),
    [
        (ours.Vector, theirs.wasm_byte_vec_t, "size data"),
        (ours.Vector, theirs.wasm_valtype_vec_t, "size data"),
        (ours.Extern, theirs.wasmtime_extern_t, "kind of"),
        (ours.LinearMemory, theirs.wasmtime_linear_memory_t, "env get_memory grow_memory finalizer"),
        (ours.MemoryCreator, theirs.wasmtime_memory_creator_t, "env new_memory finalizer"),
        (
            ours.MemoryRequest,
            theirs.wasmtime_memory_request_t,
            "ty minimum maximum reserved_size_in_bytes guard_size_in_bytes kind",
        ),
    ],
)
def test_structs_have_wasmtimes_fields_and_layout(own, original, names):
    assert [name for name, _ in original._fields_] == names.split()
    assert layout(own) == layout(original)


def test_handles_and_values_have_wasmtimes_sizes():
    assert ctypes.sizeof(ours.InstanceHandle) == ctypes.sizeof(theirs.wasmtime_instance_t)
    assert ctypes.sizeof(ours.RawValues) == 4 * ctypes.sizeof(theirs.wasmtime_val_raw_t)
    assert (_ffi.WASM_I32.value, _ffi.WASM_I64.value) == (ours.I32, ours.I64)


@pytest.mark.parametrize(
    ("own", "original"),
    [
        (ours.Callback, theirs.wasmtime_func_unchecked_callback_t),
        (ours.GetMemory, theirs.wasmtime_memory_get_callback_t),
        (ours.GrowMemory, theirs.wasmtime_memory_grow_callback_t),
        (ours.NewMemory, theirs.wasmtime_new_memory_callback_t),
    ],
)
def test_callbacks_have_wasmtimes_signatures(own, original):
    assert sizes(own._restype_, own._argtypes_) == sizes(original._restype_, original._argtypes_)


def test_functions_have_wasmtimes_signatures():
    # The settings' functions and the errors' are declared on first use.
    with pytest.raises(ours.WasmtimeError):
        machine_code.compile_wasm(b"not wasm", parallel=False)
    for name, own in ours.declared.items():
        original = getattr(theirs, f"_{name}")
        assert sizes(own.restype, own.argtypes) == sizes(original.restype, original.argtypes), name
