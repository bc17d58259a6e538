"""Intl.DateTimeFormat. ICU chooses the pattern and the words; the offset comes from the same rules as Date's."""

import ctypes
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any

import icu

from kovan_sandboxes.javascript.host import zones
from kovan_sandboxes.javascript.host.intl import c_api, newer_data
from kovan_sandboxes.javascript.host.intl.options import Service, range_error, type_error
from kovan_sandboxes.javascript.host.intl.parts import DATE_FIELDS, Part, parts_of

CALENDARS = """buddhist chinese coptic dangi ethioaa ethiopic gregory hebrew indian islamic islamic-civil islamic-rgsa
islamic-tbla islamic-umalqura iso8601 japanese persian roc""".split()  # noqa: SIM905
HOUR_LETTERS = {"h11": "K", "h12": "h", "h23": "H", "h24": "k"}

# For each option, the skeleton that each of its values asks for.
_FIELDS: dict[str, dict[Any, str]] = {
    "weekday": {"narrow": "EEEEE", "long": "EEEE", "short": "E"},
    "era": {"narrow": "GGGGG", "long": "GGGG", "short": "G"},
    "year": {"2-digit": "yy", "numeric": "y"},
    "month": {"narrow": "MMMMM", "long": "MMMM", "short": "MMM", "2-digit": "MM", "numeric": "M"},
    "day": {"2-digit": "dd", "numeric": "d"},
    "dayPeriod": {"narrow": "BBBBB", "long": "BBBB", "short": "B"},
    "hour": {"2-digit": "jj", "numeric": "j"},
    "minute": {"2-digit": "mm", "numeric": "m"},
    "second": {"2-digit": "ss", "numeric": "s"},
    "fractionalSecondDigits": {3: "SSS", 2: "SS", 1: "S"},
    "timeZoneName": {
        "long": "zzzz",
        "short": "z",
        "longOffset": "OOOO",
        "shortOffset": "O",
        "longGeneric": "vvvv",
        "shortGeneric": "v",
    },
}
_DATE_OPTIONS = {"weekday", "year", "month", "day"}
_TIME_OPTIONS = {"dayPeriod", "hour", "minute", "second", "fractionalSecondDigits"}
_STYLE_OPTIONS: list[str] = ["dateStyle", "timeStyle"]
_STYLES: dict[Any, int] = {"full": 0, "long": 1, "medium": 2, "short": 3, None: -1}

_PART_TYPES = {
    letter: kind
    for letters, kind in {
        "G": "era",
        "yYu": "year",
        "U": "yearName",
        "r": "relatedYear",
        "ML": "month",
        "d": "day",
        "Eec": "weekday",
        "abB": "dayPeriod",
        "hHkK": "hour",
        "m": "minute",
        "s": "second",
        "S": "fractionalSecond",
        "zvVOZXx": "timeZoneName",
    }.items()
    for letter in letters
}
_LETTERS_BY_ICU_FIELD = "GyMdkHmsSEDFwWahKzYeugAZvcLQqVUOXxrbB"
_PATTERN_PIECE = re.compile(r"([A-Za-z])\1*|(?:'[^']*'|[^A-Za-z'])+")

# What a field's text depends on in the Gregorian calendar, and a moment for each value, in the guest's order.
_SUNDAY = datetime(2023, 1, 1, tzinfo=UTC)
_SAMPLES = {
    "month": [_SUNDAY.replace(month=month) for month in range(1, 13)],
    "day": [_SUNDAY + timedelta(days=days) for days in range(31)],
    "weekday": [_SUNDAY + timedelta(days=days) for days in range(7)],
    "hour": [_SUNDAY.replace(hour=hour) for hour in range(24)],
    "minute": [_SUNDAY.replace(minute=minute) for minute in range(60)],
    "second": [_SUNDAY.replace(second=second) for second in range(60)],
    "yearOfCentury": [_SUNDAY.replace(year=year) for year in range(2000, 2100)],
    "nothing": [_SUNDAY],
}
_EARLIEST_S = -8.65e12


class DateTimeFormat(Service):
    """The option `fields` says which method of Date is asking: "date", "time" or "all"."""

    questions = ("parts", "range_parts")

    def __init__(self, tags: Sequence[str], options: dict[str, Any]) -> None:
        super().__init__(tags, options)
        calendar = self.extension("ca", self.keyword_option("calendar"), CALENDARS)
        self.resolved["calendar"] = calendar or calendar_name(icu.Calendar.createInstance(self.locale).getType())
        self.resolved["numberingSystem"] = self.numbering_system()
        self._generator = _generator(self.locale.getName())
        self._hour_cycle = self._choose_hour_cycle()
        zone = zones.proper_name(options["timeZone"])
        if zone is None:
            raise range_error(f"Invalid time zone specified: {options['timeZone']}")
        self._zone = zone
        self.resolved["timeZone"] = canonical_zone(zone)

        styles = {name: self.choice(name, _STYLES) for name in _STYLE_OPTIONS if name in options}
        pattern = self._pattern_of_styles(styles) if styles else self._pattern_of_fields()
        self._locale = self.locale
        self._pattern = newer_data.date_pattern(pattern, self._locale)
        self._pieces = [self._piece(found[0], found[1]) for found in _PATTERN_PIECE.finditer(self._pattern)]
        if "hour" in options or "timeStyle" in options or options.get("fields") in ("time", "all"):
            self.resolved |= {"hourCycle": self._hour_cycle, "hour12": self._hour_cycle in ("h11", "h12")}
        self.resolved |= styles or self._fields_in_pattern()

    def facts(self) -> dict[str, Any]:
        return {"resolved": self.resolved, "layout": self._layout}

    def parts(self, time_ms: float) -> list[Part]:
        offset = zones.offset_ms(self._zone, time_ms)
        parts = []
        for kind, source, formatter in self._pieces:
            if formatter is None:
                text = source
            elif kind == "timeZoneName":
                formatter.setTimeZone(_named_zone(self._zone, time_ms, offset))
                text = self._text(source, formatter, time_ms)
            else:
                text = self._text(source, formatter, time_ms + offset)
            parts.append({"type": kind, "value": text})
        return parts

    def range_parts(self, start_ms: float, end_ms: float) -> list[Part]:
        skeleton = self._generator.staticGetSkeleton(self._pattern)
        locale = self.locale
        locale.setKeywordValue("hours", self._hour_cycle)
        ends = []
        for time_ms in (start_ms, end_ms):
            ends.append(self._calendar(_named_zone(self._zone, time_ms, zones.offset_ms(self._zone, time_ms))))
            ends[-1].setTime(_seconds(time_ms))
        value = icu.DateIntervalFormat.createInstance(skeleton, locale).formatToValue(*ends)
        parts = parts_of(value, DATE_FIELDS, lambda field, _: _PART_TYPES[_LETTERS_BY_ICU_FIELD[field]])
        if all(part["source"] == "shared" for part in parts):
            return [{**part, "source": "shared"} for part in self.parts(start_ms)]
        return parts

    def _text(self, source: str, formatter: icu.SimpleDateFormat, time_ms: float) -> str:
        text = formatter.format(_seconds(time_ms))
        return newer_data.date_part(source, text, self._locale, self.resolved["timeZone"])

    def _choose_hour_cycle(self) -> str:
        option = self.choice("hourCycle", HOUR_LETTERS)
        usual = usual_hour_cycle(self.locale)
        if "hour12" not in self.options:
            return self.extension("hc", option, HOUR_LETTERS) or usual
        if not self.options["hour12"]:
            return "h23"
        return "h11" if self.locale.getCountry() == "JP" else "h12"

    def _pattern_of_fields(self) -> str:
        self.integer("fractionalSecondDigits", 1, 3)
        wanted: dict[str, Any] = {name: self.choice(name, _FIELDS[name]) for name in _FIELDS if name in self.options}
        asker = self.options.get("fields")
        enough = {"date": _DATE_OPTIONS, "time": _TIME_OPTIONS}.get(str(asker), _DATE_OPTIONS | _TIME_OPTIONS)
        if enough.isdisjoint(wanted):
            wanted |= dict.fromkeys(("year", "month", "day") if asker != "time" else (), "numeric")
            wanted |= dict.fromkeys(("hour", "minute", "second") if asker in ("time", "all") else (), "numeric")
        return self._best_pattern("".join(_FIELDS[name][wanted[name]] for name in _FIELDS if name in wanted))

    def _pattern_of_styles(self, styles: dict[str, str | None]) -> str:
        if clash := next((name for name in _FIELDS if name in self.options), None):
            raise type_error(f"Can't set option {clash} when {next(iter(styles))} is used")
        if (unwanted := {"date": "timeStyle", "time": "dateStyle"}.get(str(self.options.get("fields")))) in styles:
            raise type_error(f"Invalid option : {unwanted}")
        date, time = _STYLES[styles.get("dateStyle")], _STYLES[styles.get("timeStyle")]
        pattern: str = icu.DateFormat.createDateTimeInstance(date, time, self.locale).toPattern()
        if _hour_cycle_of(pattern) in (None, self._hour_cycle):
            return pattern
        return self._best_pattern(re.sub("[abB]", "", self._generator.staticGetSkeleton(pattern)))

    def _best_pattern(self, skeleton: str) -> str:
        hour = HOUR_LETTERS[self._hour_cycle]
        keep_length = icu.UDateTimePatternMatchOptions.HOUR_FIELD_LENGTH
        pattern = self._generator.getBestPattern(re.sub("[jhHkK]", hour, skeleton), keep_length)
        return re.sub("('[^']*')|[hHkK]", lambda found: found[1] or hour, pattern)

    def _fields_in_pattern(self) -> dict[str, Any]:
        letters = "".join(source for _, source, formatter in self._pieces if formatter)
        letters = letters.translate(str.maketrans("LcehHkKb", "MEEjjjjB"))
        found = {
            name: next((value for value, skeleton in values.items() if skeleton in letters), None)
            for name, values in _FIELDS.items()
        }
        return {name: value for name, value in found.items() if value}

    def _piece(self, source: str, letter: str | None) -> tuple[str, str, icu.SimpleDateFormat | None]:
        """PyICU cannot tell where fields fall in a formatted date, so each has a formatter of its own."""
        if letter is None:
            return "literal", re.sub("'(')?", r"\1", source), None
        formatter = icu.SimpleDateFormat(source, self.locale)
        formatter.setCalendar(self._calendar(icu.TimeZone.getGMT()))
        return _PART_TYPES[letter], source, formatter

    def _calendar(self, zone: icu.TimeZone) -> icu.Calendar:
        if self.resolved["calendar"] not in ("gregory", "iso8601"):
            return icu.Calendar.createInstance(zone, self.locale)
        calendar = icu.GregorianCalendar(zone, self.locale)
        calendar.setGregorianChange(_EARLIEST_S)  # JavaScript knows no Julian calendar
        return calendar

    @cached_property
    def _layout(self) -> list[tuple[str, str, list[str]]] | None:
        """Every text that ICU gives each part, so that the guest formats a date of our era without a host call.

        None if a part depends on more than one small number.
        """
        if self.resolved["calendar"] != "gregory" or self.resolved["numberingSystem"] != "latn":
            return None
        layout = []
        for kind, source, formatter in self._pieces:
            key = {"yy": "yearOfCentury"}.get(source) or {"G": "nothing", "a": "hour"}.get(source[0], kind)
            if formatter is None:
                layout.append((kind, "nothing", [source]))
            elif source == "y":
                layout.append((kind, "year", []))
            elif key in _SAMPLES:
                texts = [self._text(source, formatter, 1000 * moment.timestamp()) for moment in _SAMPLES[key]]
                layout.append((kind, key, texts))
            else:
                return None
        return layout


def long_zone_name(name: str, time_ms: float) -> str:
    """As in the text of a Date: "Central European Summer Time". V8 uses today's names for all times."""
    known = canonical_zone(zones.proper_name(name) or "UTC")
    zone, english = icu.TimeZone.createTimeZone(known), icu.Locale.getUS()
    is_summer = bool(zone.getOffset(_seconds(time_ms), False)[1])
    return newer_data.date_part("zzzz", zone.getDisplayName(is_summer, zone.LONG, english), english, known)


def canonical_zone(known_name: str) -> str:
    if known_name[0] in "+-":
        return known_name
    try:
        name = c_api.text_from(
            "ucal_getCanonicalTimeZoneID", *c_api.utf16(known_name), after=(ctypes.pointer(ctypes.c_int8()),)
        )
    except icu.ICUError:  # a zone newer than ICU
        return known_name
    return "UTC" if name in ("Etc/UTC", "Etc/GMT") else name


def calendar_name(icu_name: str) -> str:
    return {"gregorian": "gregory", "ethiopic-amete-alem": "ethioaa"}.get(icu_name, icu_name)


def usual_hour_cycle(locale: icu.Locale) -> str:
    return _hour_cycle_of(_generator(locale.getName()).getBestPattern("j")) or "h23"


@lru_cache(maxsize=32)
def _generator(locale_name: str) -> icu.DateTimePatternGenerator:
    return icu.DateTimePatternGenerator.createInstance(icu.Locale(locale_name))


def _hour_cycle_of(pattern: str) -> str | None:
    letters = re.sub("'[^']*'", "", pattern)
    return next((cycle for cycle, letter in HOUR_LETTERS.items() if letter in letters), None)


def _seconds(time_ms: float) -> float:
    """PyICU takes seconds and multiplies them again, which could land just short of the millisecond."""
    return (time_ms + 0.25) / 1000


def _named_zone(known_name: str, time_ms: float, offset_ms: int) -> icu.TimeZone:
    """ICU's zone, for its name; or the bare offset where ICU's older rules would name the wrong one."""
    zone = icu.TimeZone.createTimeZone("UTC" if known_name in ("GMT", "Etc/GMT") else known_name)
    if known_name[0] not in "+-" and sum(zone.getOffset(_seconds(time_ms), False)) == offset_ms:
        return zone
    return icu.SimpleTimeZone(offset_ms, "")
