"""The part of Luxon's `DateTime` that Pyodide-era code used through `_now` and `_today`. The rest fails by name."""

import calendar
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, total_ordering
from typing import Any, ClassVar, Self
from zoneinfo import ZoneInfo

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAYS = {"week": 7, "day": 1}
_MILLISECONDS = {"hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}
_FIRST = {"month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0, "millisecond": 0}
_TOKEN = re.compile(r"'([^']*)'|(([A-Za-z])\3*)")


def _unavailable(what: str) -> str:
    return f"Luxon's {what} is not available in Python. `.toJSDate()` gives a datetime, or use a JavaScript node"


class _DateTimeType(type):
    def __getattr__(cls, name: str) -> Any:
        raise AttributeError(_unavailable(f"DateTime.{name}"))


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
    def fromISO(cls, text: str, options: dict[str, Any] | None = None, **more: Any) -> Self:
        zone, moment = cls._zone_in(options, more), datetime.fromisoformat(text)
        return cls(moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone))

    @classmethod
    def fromMillis(cls, milliseconds: float, options: dict[str, Any] | None = None, **more: Any) -> Self:
        return cls((_EPOCH + milliseconds * _MILLISECOND).astimezone(cls._zone_in(options, more)))

    @classmethod
    def fromSeconds(cls, seconds: float, options: dict[str, Any] | None = None, **more: Any) -> Self:
        return cls.fromMillis(seconds * 1000, options, **more)

    @classmethod
    def _zone_in(cls, options: dict[str, Any] | None, more: dict[str, Any]) -> tzinfo:
        options = (options or {}) | more
        if others := options.keys() - {"zone"}:
            raise NotImplementedError(_unavailable(f"option {min(others)}"))
        return _zone(options.get("zone", cls.default_zone))

    def __getattr__(self, name: str) -> Any:
        if name not in _FIELDS:
            raise AttributeError(_unavailable(f"DateTime.{name}"))
        return _FIELDS[name](self._moment)

    def plus(self, amounts: dict[str, float] | float | None = None, **more: float) -> Self:
        return self._moved(amounts, more, 1)

    def minus(self, amounts: dict[str, float] | float | None = None, **more: float) -> Self:
        return self._moved(amounts, more, -1)

    def _moved(self, amounts: dict[str, float] | float | None, more: dict[str, float], sign: int) -> Self:
        """Months and days move the wall clock. Hours and less, and fractions of a day, move the instant."""
        named = {"millisecond": amounts} if isinstance(amounts, int | float) else (amounts or {}) | more
        months, days, milliseconds = 0, 0, 0.0
        for name, size in named.items():
            unit, amount = _unit(name), sign * size
            if unit in _MILLISECONDS:
                milliseconds += amount * _MILLISECONDS[unit]
            elif unit in _DAYS:
                days += int(amount) * _DAYS[unit]
                milliseconds += (amount - int(amount)) * _DAYS[unit] * 86_400_000
            elif amount == int(amount):
                months += int(amount) * _MONTHS[unit]
            else:
                raise NotImplementedError(_unavailable(f"fraction of a {unit}"))
        year, month = divmod(self.year * 12 + self.month - 1 + months, 12)
        wall = self._near(self._replaced({"year": year, "month": month + 1}) + timedelta(days=days))
        return type(self)((wall.astimezone(UTC) + milliseconds * _MILLISECOND).astimezone(wall.tzinfo))

    def set(self, values: dict[str, int] | None = None, **more: int) -> Self:
        parts: dict[str, Any] = {_unit(name): value for name, value in ((values or {}) | more).items()}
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
        unit = _unit(name)
        if unit == "week":
            return self.minus(days=self.weekday - 1).startOf("day")
        if unit == "quarter":
            return self.set(month=self.quarter * 3 - 2).startOf("month")
        return self.set(dict(list(_FIRST.items())[["year", *_FIRST].index(unit) :]))

    def endOf(self, name: str) -> Self:
        return self.plus({name: 1}).startOf(name).minus(1)

    def setZone(self, name: str) -> Self:
        return type(self)(self._moment.astimezone(_zone(name)))

    def toUTC(self) -> Self:
        return self.setZone("UTC")

    def toFormat(self, pattern: str) -> str:
        def written(found: re.Match[str]) -> str:
            if found[2] is None:
                return found[1] or "'"
            if found[2] in _TOKENS:
                return _TOKENS[found[2]].format_map(_Parts(self))
            if found[3] in _LUXON_LETTERS:
                raise NotImplementedError(_unavailable(f"format token {found[2]}"))
            return found[2]

        return _TOKEN.sub(written, pattern)

    def toISO(self) -> str:
        return f"{self.toISODate()}T{self.toISOTime()}"

    toJSON = toString = __str__ = toISO

    def toISODate(self) -> str:
        return self._moment.date().isoformat()

    def toISOTime(self) -> str:
        return self.toFormat("HH:mm:ss.SSS") + ("Z" if self._moment.tzinfo is UTC else self.toFormat("ZZ"))

    def toMillis(self) -> int:
        return (self._moment - _EPOCH) // _MILLISECOND

    valueOf = __hash__ = toMillis

    def toSeconds(self) -> float:
        return self.toMillis() / 1000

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


def _zone(name: str) -> tzinfo:
    return UTC if name.upper() in ("UTC", "GMT") else ZoneInfo(name)


def _unit(name: str) -> str:
    unit = name.lower().removesuffix("s")
    if unit not in _MONTHS | _DAYS | _MILLISECONDS:
        raise ValueError(f"Invalid unit {name}")
    return unit


_FIELDS: dict[str, Callable[[datetime], Any]] = {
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
    "monthLong": lambda moment: f"{moment:%B}",
    "monthShort": lambda moment: f"{moment:%b}",
    "weekdayLong": lambda moment: f"{moment:%A}",
    "weekdayShort": lambda moment: f"{moment:%a}",
    "zoneName": lambda moment: str(moment.tzinfo),
    "offset": lambda moment: (moment.utcoffset() or timedelta()) // timedelta(minutes=1),
}


class _Parts:
    """What a token's template can name: Luxon's fields, and a few more."""

    def __init__(self, date: DateTime) -> None:
        self._date = date

    def __getitem__(self, name: str) -> Any:
        date, moment = self._date, self._date.toJSDate()
        match name:
            case "moment":
                return moment
            case "hour12":
                return date.hour % 12 or 12
            case "zone":
                return f"{moment:%z}"[:3] + ":" + f"{moment:%z}"[3:5]
            case "seconds":
                return date.toUnixInteger()
            case "milliseconds":
                return date.toMillis()
        return getattr(date, name)


_TOKENS = {
    "y": "{year}", "yy": "{moment:%y}", "yyyy": "{year:04}", "q": "{quarter}", "qq": "{quarter:02}",
    "M": "{month}", "MM": "{month:02}", "MMM": "{monthShort}", "MMMM": "{monthLong}",
    "L": "{month}", "LL": "{month:02}", "LLL": "{monthShort}", "LLLL": "{monthLong}",
    "d": "{day}", "dd": "{day:02}", "o": "{ordinal}", "ooo": "{ordinal:03}",
    "E": "{weekday}", "EEE": "{weekdayShort}", "EEEE": "{weekdayLong}",
    "c": "{weekday}", "ccc": "{weekdayShort}", "cccc": "{weekdayLong}",
    "W": "{weekNumber}", "WW": "{weekNumber:02}", "kkkk": "{weekYear:04}",
    "H": "{hour}", "HH": "{hour:02}", "h": "{hour12}", "hh": "{hour12:02}", "a": "{moment:%p}",
    "m": "{minute}", "mm": "{minute:02}", "s": "{second}", "ss": "{second:02}",
    "S": "{millisecond}", "SSS": "{millisecond:03}", "ZZ": "{zone}", "ZZZ": "{moment:%z}", "z": "{zoneName}",
    "X": "{seconds}", "x": "{milliseconds}",
    "D": "{month}/{day}/{year}", "DD": "{monthShort} {day}, {year}", "DDD": "{monthLong} {day}, {year}",
    "DDDD": "{weekdayLong}, {monthLong} {day}, {year}", "T": "{hour:02}:{minute:02}",
    "TT": "{hour:02}:{minute:02}:{second:02}",
}  # fmt: skip
# Luxon writes any other run of letters as it is.
_LUXON_LETTERS = "uZEcLMyGkntTfFi"
