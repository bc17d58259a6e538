"""Luxon's format tokens, in English: for writing a `datetime` and for reading one."""

import calendar
import re
from datetime import datetime
from typing import Any

from kovan_sandboxes.python.pyodide.date_units import EPOCH, FIELDS, MILLISECOND, unavailable

_TOKEN = re.compile(r"'([^']*)'|(([A-Za-z])\3*)|.", re.DOTALL)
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

_MONTH_NAMES = {name.lower(): number % 13 for number, name in enumerate([*calendar.month_abbr, *calendar.month_name])}
_ONE_OR_TWO, _TWO = r"\d{1,2}", r"\d{2}"
_READ = {
    "yyyy": ("year", r"\d{4}"), "yy": ("short year", r"\d{2,4}"), "y": ("year", r"\d{1,6}"),
    **dict.fromkeys("ML", ("month", _ONE_OR_TWO)), **{letter * 2: ("month", _TWO) for letter in "ML"},
    **{letter * 3: ("month name", "|".join(calendar.month_abbr[1:])) for letter in "ML"},
    **{letter * 4: ("month name", "|".join(calendar.month_name[1:])) for letter in "ML"},
    "d": ("day", _ONE_OR_TWO), "dd": ("day", _TWO), "H": ("hour", _ONE_OR_TWO), "HH": ("hour", _TWO),
    "h": ("hour12", _ONE_OR_TWO), "hh": ("hour12", _TWO), "a": ("half", "am|pm"),
    "m": ("minute", _ONE_OR_TWO), "mm": ("minute", _TWO), "s": ("second", _ONE_OR_TWO), "ss": ("second", _TWO),
    "S": ("millisecond", r"\d{1,3}"), "SSS": ("millisecond", r"\d{3}"),
    "ZZ": ("offset", r"[+-]\d{2}:\d{2}"), "ZZZ": ("offset", r"[+-]\d{4}"),
}  # fmt: skip
_LAST_SHORT_YEAR = 60  # of this century


def write(moment: datetime, pattern: str) -> str:
    def written(found: re.Match[str]) -> str:
        return _TOKENS[found[2]].format_map(_Parts(moment)) if found[2] in _TOKENS else _literal(found)

    return _TOKEN.sub(written, pattern)


def read(text: str, pattern: str) -> dict[str, Any] | None:
    """The units that `text` names, and perhaps its `offset` as a tzinfo. None if it does not fit the pattern."""
    tokens = list(_TOKEN.finditer(pattern))
    expression = "".join(f"({_READ[each[2]][1]})" if each[2] in _READ else re.escape(_literal(each)) for each in tokens)
    if not (found := re.fullmatch(expression, text, re.IGNORECASE | re.ASCII)):
        return None
    texts = dict(zip((_READ[each[2]][0] for each in tokens if each[2] in _READ), found.groups(), strict=True))
    units: dict[str, Any] = {name: int(digits) for name, digits in texts.items() if digits.isdigit()}
    if "month name" in texts:
        units["month"] = _MONTH_NAMES[texts["month name"].lower()]
    if (year := units.pop("short year", None)) is not None:
        units["year"] = year if year > 99 else year + (1900 if year > _LAST_SHORT_YEAR else 2000)
    if (hour := units.pop("hour12", None)) is not None:
        half = texts.get("half", "").lower()
        units["hour"] = hour + 12 if half == "pm" and hour < 12 else 0 if half == "am" and hour == 12 else hour
    if "offset" in texts:
        units["offset"] = datetime.strptime(texts["offset"], "%z").tzinfo
    return units


def _literal(found: re.Match[str]) -> str:
    if found[1] is not None:
        return found[1] or "'"
    if found[2] and (found[2] in _TOKENS or found[3] in _LUXON_LETTERS):
        raise NotImplementedError(unavailable(f"format token {found[2]}"))
    return found[0]


class _Parts:
    """What a token's template can name: Luxon's fields, and a few more."""

    def __init__(self, moment: datetime) -> None:
        self._moment = moment

    def __getitem__(self, name: str) -> Any:
        moment = self._moment
        match name:
            case "moment":
                return moment
            case "hour12":
                return moment.hour % 12 or 12
            case "zone":
                return f"{moment:%z}"[:3] + ":" + f"{moment:%z}"[3:5]
            case "seconds":
                return (moment - EPOCH) // MILLISECOND // 1000
            case "milliseconds":
                return (moment - EPOCH) // MILLISECOND
        return FIELDS[name](moment)
