"""Fits the standard library to a process that has no host files or programs. It guards nothing: the kernel does."""

import errno
import importlib
import mimetypes
import os
import sys
import time
from typing import Any, NoReturn

import tzdata

from kovan_sandboxes.confinement import readable

_ZONES = os.path.join(os.path.dirname(tzdata.__file__), "zoneinfo")

_zone = ""
_real_stat = os.stat
_roots = tuple(f"{path}/" for path in readable.for_every_sandbox())


def adapt_standard_library() -> None:
    os.stat = _stat
    os.system = _system
    mimetypes.knownfiles[:] = [os.path.join(os.path.dirname(__file__), "mime.types")]
    sys.meta_path.insert(0, _ImportWatcher())


def use_zone(name: str, *, may_open: bool) -> None:
    """Set the zone of `datetime.now()`. `putenv` tells the C library, and leaves `os.environ` empty."""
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
        if not whole.startswith((*_roots, f"{os.environ.get('HOME')}/")):
            raise FileNotFoundError(errno.ENOENT, "The sandbox shows no host files", os.fspath(path))
    return _real_stat(path, **options)


def _system(command: Any) -> NoReturn:
    """The real one reports its failure only as a status, which most code ignores."""
    raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))


class _ImportWatcher:
    """Adapts modules that are too large to load for every task, when code first imports them. It finds none itself."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "sqlite3.dbapi2":
            _keep_sqlite_in_memory()
        elif name == "multiprocessing.pool":
            _use_thread_locks()


def _keep_sqlite_in_memory() -> None:
    """SQLite would sort a large table in a temporary file."""
    native: Any = importlib.import_module("_sqlite3")
    real_connect = native.connect

    def connect(*arguments: Any, **options: Any) -> Any:
        connection = real_connect(*arguments, **options)
        connection.execute("PRAGMA temp_store = MEMORY")
        return connection

    native.connect = connect


def _use_thread_locks() -> None:
    """Even a `ThreadPool` makes locks between processes, which are files. A sandbox is one process."""
    context: Any = importlib.import_module("multiprocessing.context")
    context.BaseContext.Lock = staticmethod(importlib.import_module("threading").Lock)
