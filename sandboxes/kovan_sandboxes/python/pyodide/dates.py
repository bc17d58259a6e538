"""The part of Luxon's `DateTime` that Pyodide-era code used through `_now` and `_today`. The rest fails by name."""

import calendar
import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, total_ordering
from typing import Any, ClassVar, Self
from zoneinfo import ZoneInfo

from kovan_sandboxes.python.pyodide import date_formats
from kovan_sandboxes.python.pyodide.date_units import (
    DAYS,
    EPOCH,
    FIELDS,
    MILLISECOND,
    MILLISECONDS,
    MONTHS,
    UNITS,
    Duration,
    as_number,
    unavailable,
    unit_named,
)

_FIRST = {"month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0, "millisecond": 0}
_PARTS = ("year", *_FIRST)
# ISO forms that Luxon reads and `datetime` does not: a year or month alone, ordinal days, a time alone, 24:00, [Zone].
_OTHER_ISO = re.compile(r"\d{4}(-?\d\d)?|\d{4}-?\d{3}(T.*)?|\d\d(:.*)?|\S*T24\S*|\S*\]")

Options = dict[str, Any] | None


class InvalidDateTime:
    """Code may ask `isValid`. Anything else fails, where Luxon would go on with NaN."""

    isValid = False

    def __init__(self, cause: str) -> None:
        self.invalidExplanation = cause

    def __getattr__(self, name: str) -> Any:
        raise (AttributeError if name.startswith("_") else ValueError)(f"Invalid DateTime: {self.invalidExplanation}")

    def __str__(self) -> str:
        raise ValueError(f"Invalid DateTime: {self.invalidExplanation}")


class _DateTimeType(type):
    def __getattr__(cls, name: str) -> Any:
        raise AttributeError(unavailable(f"DateTime.{name}"))


@total_ordering
class DateTime(metaclass=_DateTimeType):
    default_zone: ClassVar[str]
    isValid = True

    def __init__(self, moment: datetime) -> None:
        # Through UTC, so that a wall-clock time which the zone skipped moves forward, as in Luxon.
        moment = moment.replace(microsecond=moment.microsecond // 1000 * 1000)
        self._moment = moment.astimezone(UTC).astimezone(moment.tzinfo)

    @classmethod
    def now(cls) -> Self:
        return cls(datetime.now(_zone(cls.default_zone)))

    @classmethod
    def local(cls, *parts: int) -> "Self | InvalidDateTime":
        return cls.fromObject(dict(zip(_PARTS, parts, strict=False)))

    @classmethod
    def utc(cls, *parts: int) -> "Self | InvalidDateTime":
        return cls.fromObject(dict(zip(_PARTS, parts, strict=False)), zone="UTC")

    @classmethod
    def fromObject(cls, values: dict[str, int], options: Options = None, **more: Any) -> "Self | InvalidDateTime":
        return cls._from_parts(
            {_part_named(name): value for name, value in values.items()}, cls._zone_in(options, more)
        )

    @classmethod
    def fromFormat(cls, text: str, pattern: str, options: Options = None, **more: Any) -> "Self | InvalidDateTime":
        if (parts := date_formats.read(text, pattern)) is None:
            return InvalidDateTime(f"{text!r} cannot be read as {pattern}")
        zone = cls._zone_in(options, more)
        found = cls._from_parts(parts, parts.pop("offset", zone))
        return found if isinstance(found, InvalidDateTime) else cls(found._moment.astimezone(zone))

    @classmethod
    def _from_parts(cls, given: dict[str, int], zone: tzinfo) -> "Self | InvalidDateTime":
        """Units above the largest that is given are today's, and those below it are their first."""
        now, is_below = datetime.now(zone), False
        parts: dict[str, Any] = {}
        for unit in _PARTS:
            is_below = is_below or unit in given
            parts[unit] = given.get(unit, _FIRST.get(unit) if is_below else FIELDS[unit](now))
        parts["microsecond"] = parts.pop("millisecond") * 1000
        try:
            return cls._at_wall_clock(datetime(**parts, tzinfo=zone))
        except ValueError as error:
            return InvalidDateTime(str(error))

    @classmethod
    def fromISO(cls, text: str, options: Options = None, **more: Any) -> "Self | InvalidDateTime":
        if found := _OTHER_ISO.fullmatch(text):
            raise NotImplementedError(unavailable(f"reading of {found[0]!r} by fromISO"))
        try:
            moment = datetime.fromisoformat(text) if " " not in text else None
        except ValueError:
            moment = None
        if moment is None:
            return InvalidDateTime(f"{text!r} cannot be read as ISO 8601")
        zone = cls._zone_in(options, more)
        return cls(moment.astimezone(zone)) if moment.tzinfo else cls._at_wall_clock(moment.replace(tzinfo=zone))

    @classmethod
    def _at_wall_clock(cls, wall: datetime) -> Self:
        """Luxon starts from the zone's present offset."""
        return cls(cls(datetime.now(wall.tzinfo))._near(wall))

    @classmethod
    def fromJSDate(cls, moment: datetime, options: Options = None, **more: Any) -> Self:
        return cls(moment.astimezone(cls._zone_in(options, more)))

    @classmethod
    def fromMillis(cls, milliseconds: float, options: Options = None, **more: Any) -> Self:
        return cls((EPOCH + milliseconds * MILLISECOND).astimezone(cls._zone_in(options, more)))

    @classmethod
    def fromSeconds(cls, seconds: float, options: Options = None, **more: Any) -> Self:
        return cls.fromMillis(seconds * 1000, options, **more)

    @classmethod
    def _zone_in(cls, options: Options, more: dict[str, Any]) -> tzinfo:
        options = (options or {}) | more
        if others := options.keys() - {"zone"}:
            raise NotImplementedError(unavailable(f"option {min(others)}"))
        return _zone(options.get("zone", cls.default_zone))

    def __getattr__(self, name: str) -> Any:
        if name not in FIELDS:
            raise AttributeError(unavailable(f"DateTime.{name}"))
        return FIELDS[name](self._moment)

    def plus(self, amounts: dict[str, float] | float | None = None, **more: float) -> Self:
        return self._moved(amounts, more, 1)

    def minus(self, amounts: dict[str, float] | float | None = None, **more: float) -> Self:
        return self._moved(amounts, more, -1)

    def _moved(self, amounts: dict[str, float] | float | None, more: dict[str, float], sign: int) -> Self:
        """Months and days move the wall clock. Hours and less, and fractions of a day, move the instant."""
        named = {"millisecond": amounts} if isinstance(amounts, int | float) else (amounts or {}) | more
        months, days, milliseconds = 0, 0, 0.0
        for name, size in named.items():
            unit, amount = unit_named(name), sign * size
            if unit in MILLISECONDS:
                milliseconds += amount * MILLISECONDS[unit]
            elif unit in DAYS:
                days += int(amount) * DAYS[unit]
                milliseconds += (amount - int(amount)) * DAYS[unit] * 86_400_000
            elif amount == int(amount):
                months += int(amount) * MONTHS[unit]
            else:
                raise NotImplementedError(unavailable(f"fraction of a {unit}"))
        year, month = divmod(self.year * 12 + self.month - 1 + months, 12)
        wall = self._near(self._replaced({"year": year, "month": month + 1}) + timedelta(days=days))
        return type(self)((wall.astimezone(UTC) + milliseconds * MILLISECOND).astimezone(wall.tzinfo))

    def set(self, values: dict[str, int] | None = None, **more: int) -> Self:
        parts: dict[str, Any] = {_part_named(name): value for name, value in ((values or {}) | more).items()}
        if "millisecond" in parts:
            parts["microsecond"] = parts.pop("millisecond") * 1000
        return type(self)(self._near(self._replaced(parts)))

    def _replaced(self, parts: dict[str, Any]) -> datetime:
        last_day = calendar.monthrange(parts.get("year", self.year), parts.get("month", self.month))[1]
        return self._moment.replace(**{"day": min(self.day, last_day)} | parts)

    def _near(self, wall: datetime) -> datetime:
        """Of a wall-clock time that happens twice, Luxon takes the one with this value's offset."""
        first, second = wall.replace(fold=0), wall.replace(fold=1)
        is_twice = first.timestamp() < second.timestamp()
        return second if is_twice and second.utcoffset() == self._moment.utcoffset() else first

    def startOf(self, name: str) -> Self:
        unit = unit_named(name)
        if unit == "week":
            return self.minus(days=self.weekday - 1).startOf("day")
        if unit == "quarter":
            return self.set(month=self.quarter * 3 - 2).startOf("month")
        return self.set(dict(list(_FIRST.items())[_PARTS.index(unit) :]))

    def endOf(self, name: str) -> Self:
        return self.plus({name: 1}).startOf(name).minus(1)

    def hasSame(self, other: "DateTime", name: str) -> bool:
        """On the wall clock, whatever the two zones."""
        moved = type(self)(self._moment.replace(tzinfo=other._moment.tzinfo))
        return moved.startOf(name) <= other <= moved.endOf(name)

    def equals(self, other: object) -> bool:
        return isinstance(other, DateTime) and self == other and self.zoneName == other.zoneName

    def diff(self, other: "DateTime", names: str | list[str] = "milliseconds") -> Duration:
        asked = set(map(unit_named, [names] if isinstance(names, str) else names))
        sign = -1 if other > self else 1
        amounts = min(self, other)._amounts_until(
            other if sign < 0 else self, [unit for unit in UNITS if unit in asked]
        )
        return Duration({unit: sign * amount for unit, amount in amounts.items()})

    def diffNow(self, names: str | list[str] = "milliseconds") -> Duration:
        return self.diff(self.now(), names)

    def _amounts_until(self, later: "DateTime", units: list[str]) -> dict[str, float]:
        """As many whole ones of each unit as fit, the largest first. The last takes the rest, as a fraction."""
        amounts: dict[str, float] = {}
        for unit in units:
            amounts[unit] = self.plus(amounts)._boundaries_until(later, unit)
            next_whole = self.plus(amounts).plus({unit: 1})
            while (reached := self.plus(amounts)) > later:
                next_whole = reached
                amounts[unit] -= 1
        start = reached.toMillis()
        amounts[units[-1]] += (later.toMillis() - start) / (next_whole.toMillis() - start)
        return amounts

    def _boundaries_until(self, later: "DateTime", unit: str) -> int:
        """By the calendar, so it may be one more than fits."""
        start, end = self._moment, later._moment
        if unit in MONTHS:
            first, last = ((each.year * 12 + each.month - 1) // MONTHS[unit] for each in (start, end))
            return last - first
        if unit in DAYS:
            return int((end.date() - start.date()).days / DAYS[unit])
        return (later.toMillis() - self.toMillis()) // MILLISECONDS[unit]

    def setZone(self, name: str) -> Self:
        return type(self)(self._moment.astimezone(_zone(name)))

    def toUTC(self) -> Self:
        return self.setZone("UTC")

    def toFormat(self, pattern: str) -> str:
        return date_formats.write(self._moment, pattern)

    def toLocaleString(self) -> str:
        return self.toFormat("D")

    def toRFC2822(self) -> str:
        return self.toFormat("EEE, dd LLL yyyy HH:mm:ss ZZZ")

    def toHTTP(self) -> str:
        return self.toUTC().toFormat("EEE, dd LLL yyyy HH:mm:ss 'GMT'")

    def toObject(self) -> dict[str, int]:
        return {unit: FIELDS[unit](self._moment) for unit in _PARTS}

    def toISO(self) -> str:
        return f"{self.toISODate()}T{self.toISOTime()}"

    toJSON = toString = __str__ = toISO

    def toISODate(self) -> str:
        return self._moment.date().isoformat()

    toSQLDate = toISODate

    def toISOTime(self) -> str:
        return self.toFormat("HH:mm:ss.SSS") + ("Z" if self._moment.tzinfo is UTC else self.toFormat("ZZ"))

    def toMillis(self) -> int:
        return (self._moment - EPOCH) // MILLISECOND

    valueOf = __hash__ = toMillis

    def toSeconds(self) -> float:
        return as_number(self.toMillis() / 1000)

    def toUnixInteger(self) -> int:
        return self.toMillis() // 1000

    def toJSDate(self) -> datetime:
        return self._moment

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DateTime) and self.toMillis() == other.toMillis()

    def __lt__(self, other: "DateTime") -> bool:
        return self.toMillis() < other.toMillis()

    def __repr__(self) -> str:
        return self.toISO()


@cache
def date_time_class(zone: str) -> type[DateTime]:
    return type("DateTime", (DateTime,), {"default_zone": zone})


def _part_named(name: str) -> str:
    if (unit := name.lower().removesuffix("s")) not in _PARTS:
        raise NotImplementedError(unavailable(f"setting of {name}"))
    return unit


def _zone(name: str) -> tzinfo:
    return UTC if name.upper() in ("UTC", "GMT") else ZoneInfo(name)
