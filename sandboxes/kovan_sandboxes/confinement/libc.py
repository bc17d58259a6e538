"""Calls of the C library that `os` does not have, or lacks in a Python built for old systems, as conda-forge's is."""

import ctypes
import os
from collections.abc import Callable

library = ctypes.CDLL(None, use_errno=True)

_PROT_READ, _MAP_PRIVATE = 1, 2
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434  # the same on every architecture

Prepared = Callable[[], int]


def prepare(name: str, *arguments: object) -> Prepared:
    """Do the look-up and conversions of a call now, so that a fresh child touches little memory to make it.

    Whole numbers go as `long`, which variadic functions read. A result of -1 raises `OSError`.
    """
    function = getattr(library, name)
    converted = tuple(ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    return lambda: checked(function(*converted))


def call(name: str, *arguments: object) -> int:
    return prepare(name, *arguments)()


def checked(result: int) -> int:
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def memfd_create(name: str) -> int:
    return call("memfd_create", name.encode(), _MFD_CLOEXEC | _MFD_ALLOW_SEALING)


def pidfd_open(pid: int) -> int:
    return call("syscall", _PIDFD_OPEN, pid, 0)


def pidfd_send_signal(pidfd: int, number: int) -> None:
    call("syscall", _PIDFD_SEND_SIGNAL, pidfd, number, 0, 0)


def map_file(descriptor: int, size: int) -> int:
    """Map a file to be read, for good, and give the address. Unlike `mmap.mmap`, this keeps no descriptor."""
    map_memory = ctypes.CDLL(None, use_errno=True).mmap
    map_memory.restype = ctypes.c_ssize_t
    return checked(map_memory(None, ctypes.c_size_t(size), _PROT_READ, _MAP_PRIVATE, descriptor, ctypes.c_long(0)))
