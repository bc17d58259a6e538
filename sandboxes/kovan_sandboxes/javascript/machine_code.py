"""Turns a wasm file into machine code once, and keeps that for later starts."""

import contextlib
import ctypes
import os
import resource
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from kovan_sandboxes.fork_server.launch import JAVASCRIPT_STACK
from kovan_sandboxes.javascript import wasmtime_api as api
from kovan_sandboxes.javascript.image import Image
from kovan_sandboxes.javascript.memory_creator import use_slots

_USUAL_STACK, _STACK_FOR_PYTHON = 8 << 20, 1 << 20
_PIECE = 1 << 16  # Linux caches a file in the pieces in which it was written, and a page fault maps a whole one


@cache
def native_stack() -> int:
    """How much of the main thread's stack wasm may use. Linux can enlarge it, which V8's depth of recursion needs."""
    size, most = (JAVASCRIPT_STACK if limit < 0 else limit for limit in resource.getrlimit(resource.RLIMIT_STACK))
    if sys.platform != "linux":
        return min(size, _USUAL_STACK) - _STACK_FOR_PYTHON
    if size < (reachable := min(most, JAVASCRIPT_STACK)):
        resource.setrlimit(resource.RLIMIT_STACK, (reachable, resource.getrlimit(resource.RLIMIT_STACK)[1]))
    return reachable - _STACK_FOR_PYTHON


@cache
def engine(*, parallel: bool = False) -> int:
    """Compiling in parallel leaves threads behind, which a process that forks must not have."""
    config = api.config_new()
    api.configure(
        config,
        parallel_compilation=parallel,
        async_stack_size=JAVASCRIPT_STACK,
        max_wasm_stack=native_stack(),
        native_unwind_info=False,
        macos_use_mach_ports=False,  # they do not survive a fork
    )
    use_slots(config)
    # The guest gains nothing from these, and code that counts on them is refused by most other processors.
    if os.uname().machine == "x86_64":
        for feature in b"avx512f avx512dq avx512vl avx512vbmi avx512bitalg avx512vnni avx_vnni apx".split():
            api.compiler_flag_set(config, b"has_" + feature, b"false")
    handle: int = api.engine_new(config)
    return handle


def compile_wasm(wasm: bytes, *, parallel: bool) -> bytes:
    module, code = ctypes.c_void_p(), api.Vector()
    api.check(api.module_new(engine(parallel=parallel), wasm, len(wasm), ctypes.byref(module)))
    api.check(api.module_serialize(module, ctypes.byref(code)))
    api.module_delete(module)
    return api.take_bytes(code)


def open_code(path: Path | str) -> ctypes.c_void_p:
    module = ctypes.c_void_p()
    api.check(api.module_deserialize_file(engine(), os.fsencode(path), ctypes.byref(module)))
    return module


def code_name(wasm_hash: str) -> str:
    return f"guest-{wasm_hash}.cwasm"


def load_code(image: Image, folders: Sequence[Path]) -> ctypes.c_void_p:
    """Find the guest's machine code in one of `folders`, or make it and keep it in the last."""
    for folder in folders:
        with contextlib.suppress(api.WasmtimeError):  # absent, or made for another processor
            return open_code(folder / code_name(image.wasm_hash))
    code = compile_wasm(image.wasm(), parallel=False)
    try:
        return open_code(save(folders[-1] / code_name(image.wasm_hash), code))
    except (OSError, api.WasmtimeError):  # a read-only root, or one that forbids running files
        module = ctypes.c_void_p()
        api.check(api.module_deserialize(engine(), code, len(code), ctypes.byref(module)))
        return module


def save(path: Path, content: bytes) -> Path:
    """Replace a file in one step, because running workers have the old one mapped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"draft-{os.urandom(8).hex()}")
    try:
        with draft.open("wb") as file:
            for start in range(0, len(content), _PIECE):
                file.write(content[start : start + _PIECE])
            file.flush()
            os.fsync(file.fileno())
        return draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
