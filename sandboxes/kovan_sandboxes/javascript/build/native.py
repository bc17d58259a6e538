"""Compiles QuickJS-ng and our glue to wasm."""

import importlib.metadata
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kovan_sandboxes.javascript.build.bundle import node_modules
from kovan_sandboxes.javascript.build.patches import patched
from kovan_sandboxes.javascript.build.stages import SOURCES, execute, stage

_ZIG = (sys.executable, "-m", "ziglang")
_TARGET = ("-target", "wasm32-wasi", "-mcpu=generic+simd128+bulk_memory+sign_ext+nontrapping_fptoint")
_C_FLAGS = ("-O3", "-g0", "-DNDEBUG", "-D_GNU_SOURCE", "-fno-strict-aliasing", "-fwrapv")
_LINK_FLAGS = ("-mexec-model=reactor", "-O3", f"-Wl,-z,stack-size={4 << 20}")
_OPTIMISER_FLAGS = ("--strip-dwarf", "-O3", "--debuginfo")  # which keeps the names of functions, for profiles
_QUICKJS_UNITS = ("dtoa.c", "libunicode.c")  # our `engine.c` and `regexp.c` include the others
_GLUE = SOURCES / "c"


def engine_wasm() -> Path:
    """QuickJS and the glue, with no JavaScript in it yet."""
    with ThreadPoolExecutor(4) as pool:
        packages, libc = pool.submit(node_modules), pool.submit(_compile_libc)
        quickjs = patched()
        units = [*sorted(_GLUE.glob("*.c")), *sorted(_GLUE.glob("*.zig")), *(quickjs / name for name in _QUICKJS_UNITS)]
        objects = list(pool.map(lambda unit: _object(unit, quickjs), units))
        libc.result()

    def link(folder: Path) -> None:
        execute(*_ZIG, "cc", *_TARGET, *_LINK_FLAGS, *objects, "-o", folder / "engine.wasm")

    linked = stage("engine", [*objects, *_LINK_FLAGS], link) / "engine.wasm"

    def optimise(folder: Path) -> None:
        execute(packages.result() / ".bin" / "wasm-opt", linked, *_OPTIMISER_FLAGS, "-o", folder / "engine.wasm")

    return stage("optimised", [linked, *_OPTIMISER_FLAGS], optimise) / "engine.wasm"


def _compile_libc() -> None:
    """Zig compiles its C library during the first link, which takes as long as QuickJS. This link can run beside it."""

    def link_nothing(folder: Path) -> None:
        (folder / "empty.c").touch()
        execute(*_ZIG, "cc", *_TARGET, *_LINK_FLAGS, "empty.c", "-o", "empty.wasm", folder=folder)

    stage("libc", [*_TARGET, *_LINK_FLAGS, importlib.metadata.version("ziglang")], link_nothing)


def _object(unit: Path, quickjs: Path) -> Path:
    """A unit may include `guest.h`, and whatever is in the folder of its name."""
    included = [_GLUE / "guest.h", *sorted((_GLUE / unit.stem).glob("*"))]

    def compile_unit(folder: Path) -> None:
        if unit.suffix == ".zig":
            execute(*_ZIG, "build-obj", unit, *_TARGET, "-OReleaseFast", "-fstrip", "-femit-bin=unit.o", folder=folder)
        else:
            execute(*_ZIG, "cc", *_TARGET, *_C_FLAGS, "-I", quickjs, "-I", _GLUE, "-c", unit, "-o", folder / "unit.o")

    inputs: list[Path | str] = [unit, quickjs, *included, *_TARGET, *_C_FLAGS, importlib.metadata.version("ziglang")]
    return stage(unit.name, inputs, compile_unit) / "unit.o"
