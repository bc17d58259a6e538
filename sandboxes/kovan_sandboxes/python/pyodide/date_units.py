"""Luxon's units and calendar fields, on `datetime`."""

import calendar
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
MONTHS = {"year": 12, "quarter": 3, "month": 1}
DAYS = {"week": 7, "day": 1}
MILLISECONDS = {"hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}
UNITS = (*MONTHS, *DAYS, *MILLISECONDS)


def unavailable(what: str) -> str:
    return f"Luxon's {what} is not available in Python. `.toJSDate()` gives a datetime, or use a JavaScript node"


def unit_named(name: str) -> str:
    unit = name.lower().removesuffix("s")
    if unit not in UNITS:
        raise ValueError(f"Invalid unit {name}")
    return unit


def as_number(value: float) -> float:
    """Pyodide gave JavaScript's whole numbers as `int`."""
    return int(value) if value == int(value) else value


FIELDS: dict[str, Callable[[datetime], Any]] = {
    "year": lambda moment: moment.year,
    "quarter": lambda moment: (moment.month + 2) // 3,
    "month": lambda moment: moment.month,
    "day": lambda moment: moment.day,
    "hour": lambda moment: moment.hour,
    "minute": lambda moment: moment.minute,
    "second": lambda moment: moment.second,
    "millisecond": lambda moment: moment.microsecond // 1000,
    "weekday": lambda moment: moment.isoweekday(),
    "weekNumber": lambda moment: moment.isocalendar().week,
    "weekYear": lambda moment: moment.isocalendar().year,
    "ordinal": lambda moment: moment.timetuple().tm_yday,
    "daysInMonth": lambda moment: calendar.monthrange(moment.year, moment.month)[1],
    "isInLeapYear": lambda moment: calendar.isleap(moment.year),
    "isWeekend": lambda moment: moment.isoweekday() > 5,
    "monthLong": lambda moment: f"{moment:%B}",
    "monthShort": lambda moment: f"{moment:%b}",
    "weekdayLong": lambda moment: f"{moment:%A}",
    "weekdayShort": lambda moment: f"{moment:%a}",
    "zoneName": lambda moment: str(moment.tzinfo),
    "offset": lambda moment: (moment.utcoffset() or timedelta()) // timedelta(minutes=1),
}
