"""The zone of `datetime.now()` and `time.localtime()`, which the C library keeps."""

import os
import time

import tzdata

_ZONES = os.path.join(os.path.dirname(tzdata.__file__), "zoneinfo")
_current = ""


def use_zone(name: str) -> None:
    """`putenv` reaches the C library, and leaves `os.environ` empty."""
    global _current
    if name != _current:
        os.putenv("TZ", "UTC0" if name == "UTC" else f":{os.path.join(_ZONES, name)}")
        time.tzset()
        _current = name
