"""Reading dates as n8n does: Luxon's ISO and SQL forms first, then whatever `Date.parse` takes."""

import re
import time
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from kovan_engine.model import clock
from kovan_engine.model.values.date_parse import date_parse, to_milliseconds
from kovan_engine.model.values.kinds import Date, DateTime
from kovan_engine.model.values.text import to_text, trim

__all__ = ["date_parse", "iso_text", "parse_date"]

_CLOCK = r"(?P<hour>\d\d)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,30}))?)?)?"
_OFFSET = r"(?P<offset>[Zz]|[+-]\d\d(?::?\d\d)?)"
_ZONE = r"(?P<zone>[\w+-]{1,256}(?:/[\w+-]{1,256}){0,2})"
_ISO_TIME = rf"{_CLOCK}{_OFFSET}?(?:\[{_ZONE}\])?"
_SQL_TIME = rf"{_CLOCK} ?(?:{_OFFSET}|{_ZONE})?"
_ISO_FORMS = [
    re.compile(form, re.ASCII)
    for form in (
        rf"(?P<year>\d{{4}}|\+00\d{{4}})(?:-?(?P<month>\d\d)(?:-?(?P<day>\d\d))?)?(?:[Tt]{_ISO_TIME})?",
        rf"(?P<year>\d{{4}})-?W(?P<week>\d\d)(?:-?(?P<day>\d))?(?:[Tt]{_ISO_TIME})?",
        rf"(?P<year>\d{{4}})-?(?P<ordinal>\d{{3}})(?:[Tt]{_ISO_TIME})?",
        _ISO_TIME,
    )
]
_SQL_FORMS = [
    re.compile(form, re.ASCII) for form in (rf"(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d) {_SQL_TIME}", _SQL_TIME)
]


def parse_date(value: Any, zone: tzinfo | None = None) -> int | None:
    """Milliseconds since 1970, or None. ISO and SQL text without an offset is read in `zone`, else the process's."""
    if isinstance(value, (Date, DateTime)):
        return int(value.number)
    text = trim(to_text(value))
    for forms in (_ISO_FORMS, _SQL_FORMS):
        if found := next(filter(None, (form.fullmatch(text) for form in forms)), None):
            try:
                return _moment(found.groupdict(), zone)
            except (ValueError, LookupError, OverflowError, OSError):
                continue
    # This reads the HTTP and RFC 2822 forms too.
    return date_parse(text)


def iso_text(moment_ms: int | None = None) -> str:
    """As JavaScript's `toISOString`, by default of now. Raises `OverflowError` outside the years 1 to 9999."""
    since_1970 = timedelta(milliseconds=time.time_ns() // 1_000_000 if moment_ms is None else moment_ms)
    return (datetime(1970, 1, 1) + since_1970).isoformat(timespec="milliseconds") + "Z"


def _moment(parts: dict[str, str | None], zone: tzinfo | None) -> int:
    if name := parts["zone"]:
        zone = UTC if name.lower() in ("utc", "gmt") else ZoneInfo(name)
    if offset := parts["offset"]:
        digits = offset[1:].replace(":", "").ljust(4, "0")
        zone = timezone(timedelta(hours=int(digits[:2]), minutes=int(digits[2:])) * (-1 if offset[0] == "-" else 1))
    hour, minute, second = (int(parts[unit] or 0) for unit in ("hour", "minute", "second"))
    millisecond = int((parts["fraction"] or "").ljust(3, "0")[:3])
    day = _day(parts, zone)
    if (hour, minute, second, millisecond) == (24, 0, 0, 0):
        day, hour = day + timedelta(days=1), 0
    return to_milliseconds(datetime(day.year, day.month, day.day, hour, minute, second, 1000 * millisecond, zone))


def _day(parts: dict[str, str | None], zone: tzinfo | None) -> date:
    if not (year := parts.get("year")):
        return datetime.fromtimestamp(clock.now(), zone).date()
    if week := parts.get("week"):
        return date.fromisocalendar(int(year), int(week), int(parts["day"] or 1))
    if ordinal := parts.get("ordinal"):
        day = date(int(year), 1, 1) + timedelta(days=int(ordinal) - 1)
        if day.year != int(year):
            raise ValueError(f"{year} has no day {ordinal}")
        return day
    return date(int(year), int(parts["month"] or 1), int(parts["day"] or 1))
