"""The zone of `datetime.now()` and `time.localtime()`, which the C library keeps."""

import os
import time

import tzdata

_ZONES = os.path.join(os.path.dirname(tzdata.__file__), "zoneinfo")
_current = ""


def use_zone(name: str, *, may_open: bool) -> None:
    """`putenv` reaches the C library, and leaves `os.environ` empty."""
    global _current
    if name != _current:
        path = os.path.join(_ZONES, name)
        os.putenv("TZ", f":{path}" if may_open else _present_rule(path))
        time.tzset()
        _current = name


def _present_rule(path: str) -> str:
    """A zone file ends with its present rule, which the C library takes as it is, without opening a file."""
    with open(path, "rb") as zone:
        return zone.read().splitlines()[-1].decode()
