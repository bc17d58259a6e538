"""Time zone rules for the guest, from the `tzdata` package, so that they are the same on every host."""

import re
from bisect import bisect_left
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from kovan_common.zone_names import known_zone

_SPAN_MS = 2**39  # as in guest/js/platform/zones.js
_LAST_SPAN = 2**14  # covers every time that a Date can hold
_PROBE_S = 3 * 86_400  # no zone has changed its offset and changed it back in less time
_CYCLE_S = 146_097 * 86_400  # the calendar, and so every rule, repeats after 400 years
_BEFORE_ALL_RULES_S = -(10**10)
_LONGEST_NAME = 64
_OFFSET = re.compile(r"([+-])([01]\d|2[0-3])(?::?([0-5]\d))?", re.ASCII)


def offsets(name: str, span: int) -> list[int] | None:
    """`[start, offset, start, offset, ...]` in milliseconds through one span of time, or None for an unknown zone."""
    known = proper_name(name)
    return _offsets(known, span) if known and abs(span) <= _LAST_SPAN else None


def proper_name(name: str) -> str | None:
    """A zone's name as the database spells it, or an offset as `+05:30`."""
    if len(name) > _LONGEST_NAME:
        return None
    if offset := _OFFSET.fullmatch(name):
        return f"{offset[1]}{offset[2]}:{offset[3] or '00'}".replace("-00:00", "+00:00")
    return known_zone(name) or _abbreviated(name)


def offset_ms(known_name: str, time_ms: float) -> int:
    return 1000 * _offset_s(_zone(known_name), int(time_ms // 1000))


def _abbreviated(name: str) -> str | None:
    """V8 also takes the three-letter names that ICU inherited from Java, such as CST."""
    if len(name) != 3 or not (name.isascii() and name.isalpha()):
        return None
    import icu

    try:
        return known_zone(icu.TimeZone.getIanaID(name.upper()))
    except icu.ICUError:
        return None


@lru_cache(maxsize=1024)
def _zone(known_name: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(known_name):
        return timezone(int(offset[1] + "1") * timedelta(hours=int(offset[2]), minutes=int(offset[3])))
    with files("tzdata").joinpath(f"zoneinfo/{known_name}").open("rb") as rules:
        return ZoneInfo.from_file(rules)


def _offset_s(zone: tzinfo, time_s: int) -> int:
    if time_s > 2 * _CYCLE_S:
        time_s = _CYCLE_S + time_s % _CYCLE_S
    offset = datetime.fromtimestamp(max(time_s, _BEFORE_ALL_RULES_S), zone).utcoffset()
    assert offset is not None
    return int(offset.total_seconds())


@lru_cache(maxsize=1024)
def _offsets(known_name: str, span: int) -> list[int]:
    # zoneinfo does not list its transitions, so they are found by probing and bisection.
    zone = _zone(known_name)
    time_s, end_s = span * _SPAN_MS // 1000, ((span + 1) * _SPAN_MS - 1) // 1000
    offset = _offset_s(zone, time_s)
    found = [span * _SPAN_MS, 1000 * offset]
    while time_s < end_s:
        start_s, time_s = time_s, min(time_s + _PROBE_S, end_s)
        if _offset_s(zone, time_s) != offset:
            time_s = _first_change(zone, range(start_s, time_s + 1), offset)
            offset = _offset_s(zone, time_s)
            found += [1000 * time_s, 1000 * offset]
    return found


def _first_change(zone: tzinfo, seconds: range, offset: int) -> int:
    return seconds[bisect_left(seconds, True, key=lambda second: _offset_s(zone, second) != offset)]
