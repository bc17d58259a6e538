"""The zone of `datetime.now()` and `time.localtime()`, which the C library keeps."""

import os
import time

import tzdata

_ZONES = os.path.join(os.path.dirname(tzdata.__file__), "zoneinfo")
_current = ""


def use_zone(name: str, *, may_open: bool) -> None:
    """`putenv` reaches the C library, and leaves `os.environ` empty."""
    global _current
    if name == _current:
        return
    if not may_open:  # the C library would say nothing, and use UTC
        raise RuntimeError(f"This host has no Landlock, and the fork server did not load the zone {name}")
    os.putenv("TZ", f":{os.path.join(_ZONES, name)}")
    time.tzset()
    _current = name
