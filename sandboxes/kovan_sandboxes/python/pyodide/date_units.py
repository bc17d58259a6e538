"""Luxon's units, its calendar fields on `datetime`, and durations in those units."""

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
_LENGTHS = MILLISECONDS | {unit: days * 86_400_000 for unit, days in DAYS.items()}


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


class Duration:
    """What `DateTime.diff` gives."""

    isValid = True

    def __init__(self, amounts: dict[str, float]) -> None:
        self._amounts = amounts

    def __getattr__(self, name: str) -> Any:
        if name == "as":  # a keyword, so reached by getattr
            return self.as_
        if not name.endswith("s") or name[:-1] not in UNITS:
            raise AttributeError(unavailable(f"Duration.{name}"))
        return as_number(self._amounts.get(name[:-1], 0))

    def toObject(self) -> dict[str, float]:
        return {f"{unit}s": as_number(amount) for unit, amount in self._amounts.items()}

    def as_(self, name: str) -> float:
        if calendar_units := {unit_named(name), *self._amounts} - _LENGTHS.keys():
            raise NotImplementedError(unavailable(f"conversion of {min(calendar_units)}s"))
        total = sum(amount * _LENGTHS[unit] for unit, amount in self._amounts.items())
        return as_number(total / _LENGTHS[unit_named(name)])

    def toMillis(self) -> float:
        return self.as_("milliseconds")

    def __str__(self) -> str:
        raise NotImplementedError(unavailable("text of a Duration"))
