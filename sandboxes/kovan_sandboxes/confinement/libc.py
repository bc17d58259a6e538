"""Calls of the C library that `os` does not have."""

import ctypes
import os
from collections.abc import Callable

library = ctypes.CDLL(None, use_errno=True)

Prepared = Callable[[], int]


def prepare(name: str, *arguments: object) -> Prepared:
    """Do the look-up and conversions of a call now, so that a fresh child touches little memory to make it.

    Whole numbers go as `long`, which variadic functions read. A result of -1 raises `OSError`.
    """
    function = getattr(library, name)
    converted = tuple(ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)

    def make_call() -> int:
        result: int = function(*converted)
        if result == -1:
            number = ctypes.get_errno()
            raise OSError(number, os.strerror(number))
        return result

    return make_call


def call(name: str, *arguments: object) -> int:
    return prepare(name, *arguments)()
