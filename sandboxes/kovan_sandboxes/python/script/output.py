"""A script's standard output and error. Descriptors 1 and 2 are pipes that the runner reads.

A script that passes a limit is killed without warning, so nothing is buffered here: what it wrote is in the pipe.
"""

import builtins
import ctypes
import io
import os
import sys
from typing import Any

from kovan_sandboxes.confinement import libc

_UNBUFFERED = 2  # _IONBF


class _Pipe(io.RawIOBase):
    def __init__(self, descriptor: int, name: str) -> None:
        self.name = name
        self._descriptor = descriptor

    def fileno(self) -> int:
        return self._descriptor

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """It stays open. Dropping a wrapper of `sys.stdout.buffer` would otherwise silence a session for good."""

    def write(self, data: Any) -> int:
        """Writes all of it. Pausing a sandbox cuts a long write short, which `TextIOWrapper` would not notice."""
        whole = data if type(data) is bytes else memoryview(data).tobytes()
        written = os.write(self._descriptor, whole)
        while written < len(whole):
            written += os.write(self._descriptor, memoryview(whole)[written:])
        return written


STREAMS = stdout, stderr = [
    io.TextIOWrapper(_Pipe(descriptor, name), "utf-8", errors, "\n", write_through=True)
    for descriptor, name, errors in ((1, "<stdout>", "strict"), (2, "<stderr>", "backslashreplace"))
]


def print(*values: Any, sep: Any = None, end: Any = None, file: Any = None, flush: Any = False) -> None:
    """Python's `print`, but in one write, so that the lines of several threads stay whole."""
    file = sys.stdout if file is None else file
    if file is not stdout and file is not stderr:
        builtins.print(*values, sep=sep, end=end, file=file, flush=flush)
    elif sep is None and end is None:
        file.write(" ".join(map(str, values)) + "\n")
    else:
        builtins.print(*values, sep=sep, end=end, file=(line := io.StringIO()))
        file.write(line.getvalue())


def unbuffer_c_library() -> None:
    """For the fork server. C's `stdout` would keep its text until an exit, which no sandbox makes."""
    libc.library.setvbuf(ctypes.c_void_p.in_dll(libc.library, "stdout"), None, _UNBUFFERED, ctypes.c_size_t(0))


def connect(pipes: list[int], *, is_script: bool) -> None:
    """Takes the pipes of `ExpectScript`. Nobody reads those of a Code node's task, so they are only closed."""
    if is_script:
        if len(pipes) != len(STREAMS):
            raise OSError("the runner could not pass it the pipes for its output")
        for pipe, stream in zip(pipes, STREAMS, strict=True):
            os.dup2(pipe, stream.fileno())
    for pipe in pipes:
        os.close(pipe)
