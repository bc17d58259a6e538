"""Turns a wasm file into machine code once, and keeps that for later starts."""

import contextlib
import ctypes
import os
import pwd
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from kovan_sandboxes.javascript import wasmtime_api as api

BUILT = Path(__file__).parent / "dist"
GUEST = BUILT / "guest.wasm"
# A built guest begins with a section whose name is the hash of all that went into it.
IDENTITY = slice(11, 43)

_NATIVE_STACK = 7 << 20


class GuestMissing(Exception):
    def __init__(self) -> None:
        super().__init__("The JavaScript sandbox has not been built. Run: python -m kovan_sandboxes.javascript.build")


def user_cache(base: str | None = None) -> Path:
    """kovan's folder in the user's cache. A fork server has no environment, so it is told `base` or has none."""
    if base := base or os.environ.get("XDG_CACHE_HOME"):
        return Path(base) / "kovan"
    try:
        home = os.environ.get("HOME") or pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:  # containers often run as a user who has no name
        home = "/"
    return Path(home) / ".cache" / "kovan"


@cache
def engine(*, parallel: bool = False) -> int:
    """Compiling in parallel leaves threads behind, which a process that forks must not have."""
    config = api.config_new()
    api.configure(
        config,
        parallel_compilation=parallel,
        async_stack_size=_NATIVE_STACK + (1 << 20),
        max_wasm_stack=_NATIVE_STACK,
        native_unwind_info=False,
        memory_may_move=False,
        macos_use_mach_ports=False,  # they do not survive a fork
    )
    handle: int = api.engine_new(config)
    return handle


def compile_wasm(wasm: bytes, *, parallel: bool) -> bytes:
    module, code = ctypes.c_void_p(), api.Vector()
    api.check(api.module_new(engine(parallel=parallel), wasm, len(wasm), ctypes.byref(module)))
    api.check(api.module_serialize(module, ctypes.byref(code)))
    api.module_delete(module)
    return api.take_bytes(code)


def open_code(path: Path | str) -> ctypes.c_void_p:
    """Map a file of machine code. Instances share its pages, the snapshot's included, until they write to them."""
    module = ctypes.c_void_p()
    api.check(api.module_deserialize_file(engine(), os.fsencode(path), ctypes.byref(module)))
    return module


def code_name(wasm_start: bytes) -> str:
    return f"guest-{wasm_start[IDENTITY].decode()}.cwasm"


def load_guest(folders: Sequence[Path]) -> ctypes.c_void_p:
    """Find the guest's machine code in one of `folders`, or make it and keep it in the last."""
    try:
        wasm_file = GUEST.open("rb", buffering=0)
    except FileNotFoundError:
        raise GuestMissing from None
    with wasm_file:
        start = wasm_file.read(IDENTITY.stop)
        for folder in folders:
            with contextlib.suppress(api.WasmtimeError):  # absent, or made for another processor
                return open_code(folder / code_name(start))
        code = compile_wasm(start + wasm_file.read(), parallel=False)
    try:
        return open_code(save(folders[-1] / code_name(start), code))
    except (OSError, api.WasmtimeError):  # a read-only root, or one that forbids running files
        return _open_unsaved(code)


def save(path: Path, content: bytes) -> Path:
    """Replace a file in one step, because running workers have the old one mapped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    os.chmod(draft.name, 0o644)
    os.replace(draft.name, path)
    return path


def _open_unsaved(code: bytes) -> ctypes.c_void_p:
    with open(os.memfd_create("guest"), "wb") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file:
        file.write(code)
        file.flush()
        return open_code(f"/dev/fd/{file.fileno()}")
