"""The few ICU functions that PyICU does not bind, called in the very library that it has loaded."""

import ctypes
import weakref
from functools import cache
from typing import Any

import icu
from icu import _icu_

_library = ctypes.CDLL(_icu_.__file__)
_LONGEST_RESULT = 512


@cache
def _function(name: str) -> Any:
    return _library[f"{name}_{icu.ICU_VERSION.partition('.')[0]}"]


def call(name: str, *arguments: Any, returns: Any = ctypes.c_int) -> Any:
    """Call a function whose last parameter is ICU's status."""
    called, status = _function(name), ctypes.c_int()
    called.restype = returns
    result = called(*arguments, ctypes.byref(status))
    if status.value > 0:
        raise icu.ICUError(status.value, f"{name} failed")
    return result


def utf16(text: str) -> tuple[bytes, int]:
    """Text as ICU takes it: the characters, and how many they are."""
    units = text.encode("utf-16-le")
    return units, len(units) // 2


def text_from(name: str, *arguments: Any, after: tuple[Any, ...] = ()) -> str:
    """Call a function that writes text into a buffer, which comes between `arguments` and `after`."""
    buffer = ctypes.create_string_buffer(2 * _LONGEST_RESULT)
    length = call(name, *arguments, buffer, _LONGEST_RESULT, *after)
    return buffer.raw[: 2 * length].decode("utf-16-le")


class Handle:
    """An ICU object, closed when Python drops it. It can be passed as an argument."""

    def __init__(self, opener: str, closer: str, *arguments: Any) -> None:
        self._as_parameter_ = ctypes.c_void_p(call(opener, *arguments, returns=ctypes.c_void_p))
        weakref.finalize(self, _function(closer), self._as_parameter_)


def listed(opener: str, *arguments: Any) -> list[str]:
    """Call a function that gives an enumeration, and read it."""
    names = Handle(opener, "uenum_close", *arguments)
    return [name.decode() for name in iter(lambda: call("uenum_next", names, None, returns=ctypes.c_char_p), None)]
