"""Stops the clock for a workflow's test. The process runs one task and ends, so nothing is ever put back."""

import ctypes
import gc
import time
from collections.abc import Callable
from datetime import UTC, date, datetime
from itertools import count
from typing import Any

# Code that has asked this often is waiting for time to pass, and would never end. Each further read takes 1 ms.
_READS_OF_A_BUSY_WAIT = 100_000


def stop_clock(milliseconds: float) -> None:
    """From now on the time is this one. Only `time.sleep` moves it, and returns at once."""
    reads = count()

    def now() -> float:
        nonlocal milliseconds
        milliseconds += next(reads) >= _READS_OF_A_BUSY_WAIT
        return milliseconds / 1000

    def sleep(seconds: float) -> None:
        nonlocal milliseconds
        real_sleep(min(seconds, 0))  # it refuses a negative length, and lets other threads run
        milliseconds += seconds * 1000

    def by_default_now(convert: Callable[[float], Any]) -> Callable[..., Any]:
        # Like the real ones, it must not become a method in a class, as it does in `logging.Formatter`.
        return staticmethod(lambda seconds=None: convert(now() if seconds is None else seconds))

    real_sleep, real_strftime, real_asctime = time.sleep, time.strftime, time.asctime
    vars(time).update(
        {name: by_default_now(getattr(time, name)) for name in ("gmtime", "localtime", "ctime")},
        time=now,
        time_ns=lambda: round(now() * 1000) * 1_000_000,
        sleep=sleep,
        strftime=lambda layout, moment=None: real_strftime(layout, moment or time.localtime()),
        asctime=lambda moment=None: real_asctime(moment or time.localtime()),
    )
    _replace(date, today=lambda kind: kind.fromtimestamp(now()))
    _replace(
        datetime,
        now=lambda kind, tz=None: kind.fromtimestamp(now(), tz),
        utcnow=lambda kind: kind.fromtimestamp(now(), UTC).replace(tzinfo=None),
    )


def _replace(kind: type, **methods: Callable[..., Any]) -> None:
    """Types that are written in C refuse assignment, and a subclass would miss the modules that are loaded."""
    [attributes] = gc.get_referents(vars(kind))
    attributes.update({name: classmethod(method) for name, method in methods.items()})
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
