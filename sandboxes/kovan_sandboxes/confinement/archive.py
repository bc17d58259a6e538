"""Stands in for files on a host without Landlock, where the filter lets a sandbox open none.

The fork server loads every native module, and copies the other files into sealed memory that its children inherit.
Python's ways of reading a file are then pointed at that copy. None of this is a guard: the kernel is.
"""

import builtins
import contextlib
import ctypes
import fcntl
import io
import os
import posix
import struct
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from typing import Any

from kovan_sandboxes.confinement import libc, readable
from kovan_sandboxes.protocol.startup import WorkerFiles

# Tests, tools and screens: nothing that a sandbox could use.
_LEFT_OUT_OF_STDLIB = ("test", "site-packages", "config-", "idlelib", "turtledemo", "tkinter", "ensurepip", "lib2to3")
_LEFT_OUT_NATIVE = ("_test", "_ctypes_test", "xx", "_xx", "_tkinter", "_curses", "readline", "_dbm", "_gdbm", "nis")
_LEFT_OUT_FOLDERS = ("tests", "node_modules", "guest", "build", "right", "posix")
_LEFT_OUT_FILES = (".pyi", ".pyx", ".pxd", ".h", ".a", ".cwasm", ".image", ".opt-1.pyc", ".opt-2.pyc")
_NPM_LEFT_OUT_FILES = (".ts", ".mts", ".cts", ".map", ".md", ".node")
_NATIVE = tuple(EXTENSION_SUFFIXES)
_F_ADD_SEALS, _SEALS = 1033, 0xF  # F_SEAL_SEAL, _SHRINK, _GROW and _WRITE, which not every `fcntl` module names


class Archive:
    """Make it before the worker is imported: some modules keep the `open` that they first saw."""

    def __init__(self) -> None:
        self._places: dict[str, slice] = {}
        self._folders: dict[str, list[str]] = {}
        self._bytes = memoryview(b"")
        self._real_open, self._real_listdir = io.open, os.listdir
        builtins.open = io.open = self.open
        os.listdir = posix.listdir = self.listdir
        SourceFileLoader.get_data = lambda _, path: self._read_module(path)  # type: ignore[assignment,method-assign]

    def fill(self, files: WorkerFiles) -> None:
        paths = [path for path in _python_files(files.packages) if not path.endswith(_LEFT_OUT_FILES)]
        for path in paths:
            if path.endswith(_NATIVE):
                _load_native(path)
        paths += [path for root in files.paths for path in _walk(root, ()) if not path.endswith(_NPM_LEFT_OUT_FILES)]
        with open(libc.memfd_create("files"), "wb", buffering=0) as memory:
            places = {path: place for path in paths if (place := _copy(path, memory))}
            fcntl.fcntl(memory, _F_ADD_SEALS, _SEALS)
            self._bytes, self._places = _map_without_descriptor(memory.fileno(), memory.tell()), places
        for path in paths:
            self._list(path)

    def open(self, file: Any, mode: str = "r", buffering: int = -1, *text: Any, **options: Any) -> Any:
        path = os.path.abspath(os.fsdecode(file)) if isinstance(file, str | bytes | os.PathLike) else ""
        if path in self._places and not mode.strip("rbt"):
            content = io.BytesIO(self._bytes[self._places[path]])
            content.name = path
            return content if "b" in mode else io.TextIOWrapper(content, *text, **options)
        if os.path.dirname(path) in self._folders and not mode.strip("rbt"):
            os.stat(path)  # a missing file must not read as a denied one
        return self._real_open(file, mode, buffering, *text, **options)

    def listdir(self, path: Any = ".") -> Any:
        names = None if isinstance(path, int) else self._folders.get(os.path.abspath(path))
        return self._real_listdir(path) if names is None else list(names)

    def _read_module(self, path: str) -> bytes:
        try:
            with self.open(path, "rb") as file:
                return bytes(file.read())
        except PermissionError:
            if not path.endswith(".py"):
                raise
        raise ImportError(f"This host has no Landlock, so the operator must list by name the package of {path}")

    def _list(self, path: str) -> None:
        folder, name = os.path.split(path)
        if folder not in self._folders and folder != "/":
            self._list(folder)
        self._folders.setdefault(folder, []).append(name)


def _python_files(packages: Iterable[str]) -> Iterator[str]:
    loaded = {name.partition(".")[0] for name in sys.modules}
    wanted = {"tzdata", *packages, *loaded} - sys.stdlib_module_names
    roots = [*readable.OWN_PACKAGES, readable.SYSTEM_ZONES]
    for folder in readable.interpreter_folders():
        roots += [f"{folder}/{name}" for name in os.listdir(folder) if not name.startswith(_LEFT_OUT_OF_STDLIB)]
    for folder in readable.package_folders():
        # `six.py`, `_cffi_backend.cpython-311.so` and `pandas-3.0.dist-info` go by their first word.
        for within in filter(os.path.isdir, (folder, f"{folder}/__pycache__")):
            roots += [f"{within}/{name}" for name in os.listdir(within) if name.split(".")[0].split("-")[0] in wanted]
    yield from dict.fromkeys(path for root in roots for path in _walk(root, _LEFT_OUT_FOLDERS))


def _walk(root: str, left_out: tuple[str, ...]) -> Iterator[str]:
    if os.path.isfile(root):
        yield root
    for folder, folders, files in os.walk(root):
        is_package = "__init__.py" in files
        if os.path.basename(folder) in left_out and (not is_package or folder.endswith("/tests")):
            folders.clear()
        else:
            yield from (f"{folder}/{name}" for name in files)


def _load_native(path: str) -> None:
    """The loader knows a loaded library by its path, so a later import opens nothing."""
    if not os.path.basename(path).startswith(_LEFT_OUT_NATIVE):
        with contextlib.suppress(OSError):  # importing it will fail too, and say why
            ctypes.CDLL(path)


def _has_current_bytecode(path: str) -> bool:
    """The import system then only looks at the source's time and size."""
    folder, name = os.path.split(path.removesuffix(".py"))
    try:
        with open(f"{folder}/__pycache__/{name}.{sys.implementation.cache_tag}.pyc", "rb", buffering=0) as cached:
            header = cached.read(16)
    except OSError:
        return False
    source = os.stat(path)
    return header[4:] == struct.pack("<III", 0, int(source.st_mtime) & 0xFFFFFFFF, source.st_size)


def _copy(path: str, memory: io.FileIO) -> slice | None:
    if path.endswith(_NATIVE) or (path.endswith(".py") and _has_current_bytecode(path)):
        return None
    start = memory.tell()
    try:
        with open(path, "rb", buffering=0) as file:
            return slice(start, start + memory.write(file.readall()))
    except (FileNotFoundError, PermissionError):  # a broken link, or not ours to read
        return None


def _map_without_descriptor(descriptor: int, size: int) -> memoryview:
    """`mmap.mmap` keeps a descriptor, whose offset all children would share and could signal through."""
    address = libc.map_file(descriptor, size)
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B").toreadonly()
