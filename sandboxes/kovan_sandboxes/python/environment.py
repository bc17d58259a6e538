"""Fits the standard library to a process that has no host files or programs. It guards nothing: the kernel does."""

import ctypes
import errno
import importlib
import mimetypes
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import tzdata

from kovan_sandboxes.confinement import libc, readable
from kovan_sandboxes.confinement.scratch import place
from kovan_sandboxes.confinement.scratch.calls import WORKING_FOLDER
from kovan_sandboxes.python.import_hooks import adapt_on_import
from kovan_sandboxes.python.network import sockets, tls

_ZONES = os.path.join(os.path.dirname(tzdata.__file__), "zoneinfo")
# Native libraries would start a thread and reserve memory for each core of the host, where a task has a share of one.
_POOL_SIZES = """OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS NUMBA_NUM_THREADS
    RAYON_NUM_THREADS POLARS_MAX_THREADS OPENCV_FOR_THREADS_NUM"""
_NATIVE_THREAD_STACK = 2 << 20  # for pools that ask no variable. It counts as memory, and glibc would take 8 MiB

_zone = ""

_IN_SCRATCH = re.compile(f"{WORKING_FOLDER}/|.*/{place.PREFIX}")
_real_stat = os.stat
_roots = tuple(f"{path}/" for path in readable.for_every_sandbox())


def adapt_standard_library() -> None:
    os.stat = _stat
    for supporting in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        supporting.add(_stat)
    os.system = _deny  # the real one reports its failure only as a status, which most code ignores
    os.environ.update(dict.fromkeys(_POOL_SIZES.split(), "1"), USER="kovan")  # /etc/passwd cannot be read
    _limit_native_stacks()
    mimetypes.knownfiles[:] = [os.path.join(os.path.dirname(__file__), "mime.types")]
    adapt_on_import(_ADAPTERS)


@contextmanager
def for_loading_packages() -> Iterator[None]:
    # matplotlib reads its list of fonts only as it is imported. Built in the home, it would be copied for every task.
    if "HOME" in os.environ:
        os.environ["MPLCONFIGDIR"] = os.path.abspath("../matplotlib")
    yield
    os.environ.pop("MPLCONFIGDIR", None)
    if tempfile := sys.modules.get("tempfile"):
        tempfile.tempdir = None  # type: ignore[attr-defined]


def use_zone(name: str, *, may_open: bool) -> None:
    """Set the zone of `datetime.now()`. `putenv` tells the C library."""
    global _zone
    if name == _zone:
        return
    if not may_open:  # the C library would say nothing, and use UTC
        raise RuntimeError(f"This host has no Landlock, and the fork server did not load the zone {name}")
    os.putenv("TZ", f":{os.path.join(_ZONES, name)}")
    time.tzset()
    _zone = name


def _stat(path: Any, **options: Any) -> os.stat_result:
    """The kernel says that a host file exists, so `mimetypes` and others would try to open one, and fail."""
    if not isinstance(path, int) and not options.get("dir_fd"):
        whole = f"{os.path.abspath(os.fsdecode(path))}/"
        if not (whole.startswith(_roots) or _IN_SCRATCH.match(whole)):
            raise FileNotFoundError(errno.ENOENT, "The sandbox shows no host files", os.fspath(path))
    return _real_stat(path, **options)


def _limit_native_stacks() -> None:
    if hasattr(libc.library, "pthread_setattr_default_np"):
        attributes = ctypes.create_string_buffer(128)
        libc.call("pthread_attr_init", attributes)
        libc.call("pthread_attr_setstacksize", attributes, _NATIVE_THREAD_STACK)
        libc.call("pthread_setattr_default_np", attributes)


def _deny(*_: Any, **__: Any) -> NoReturn:
    raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))


def _find_library(name: str) -> str | None:
    """The real one runs `ldconfig` or a compiler."""
    folders = [root for root in _roots if os.path.isdir(root)]
    found = [file for folder in folders for file in os.listdir(folder) if file.startswith(f"lib{name}.so.")]
    return min(found, key=len, default=None)


def _keep_sqlite_in_memory(sqlite: Any) -> None:
    """SQLite would sort a large table in a temporary file, which the scratch folder may have no room for."""
    real_connect = sqlite.connect

    def connect(*arguments: Any, **options: Any) -> Any:
        connection = real_connect(*arguments, **options)
        connection.execute("PRAGMA temp_store = MEMORY")
        return connection

    sqlite.connect = connect


def _use_thread_locks(context: Any) -> None:
    """Even a `ThreadPool` makes locks between processes, which are shared memory. A sandbox is one process."""
    threading = importlib.import_module("threading")
    for name in ("Lock", "RLock", "Condition", "Semaphore", "BoundedSemaphore", "Event", "Barrier"):
        setattr(context.BaseContext, name, staticmethod(getattr(threading, name)))
    # Packages try one as they are imported, to learn whether they can use processes. A fork server must not say yes.
    native: Any = importlib.import_module("_multiprocessing")
    native.SemLock = type("SemLock", (native.SemLock,), {"__new__": _deny})


_ADAPTERS: dict[str, Callable[[Any], None]] = {
    "socket": sockets.adapt,
    "ssl": tls.adapt,
    "aiohttp.resolver": sockets.adapt_aiohttp,
    "sqlite3.dbapi2": _keep_sqlite_in_memory,
    "multiprocessing.context": _use_thread_locks,
    "ctypes.util": lambda util: setattr(util, "find_library", _find_library),
}
