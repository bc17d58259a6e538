"""What Python does as it exits, and scripts rely on. A sandbox never exits: the runner kills it."""

import _thread
import atexit
import contextlib
import gc
import io
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

_BUFFERING = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def finish_threads_and_handlers() -> None:
    """The interpreter's own two steps. Merely joining the threads would wait for ever for an idle thread pool."""
    if _thread._count() and (threading := sys.modules.get("threading")):
        threading._shutdown()
    atexit._run_exitfuncs()


def flush(candidates: Iterable[Any]) -> int:
    """Flush those that are files open for writing, and count them."""
    count = 0
    for file in candidates:
        if type(file) in _BUFFERING:
            with contextlib.suppress(ValueError, OSError):
                file.flush()
                count += file.writable() and file.fileno() > 2
    return count


def save_open_files(main: ModuleType | None) -> None:
    """Flush every file, wherever the script keeps it. `main` is given if its variables are no longer needed."""
    if flush(gc.get_objects()) and main:
        # A compressed file or an archive gets its end only when it is closed, as it is when it is dropped.
        vars(main).clear()
        gc.collect()
        flush(gc.get_objects())
