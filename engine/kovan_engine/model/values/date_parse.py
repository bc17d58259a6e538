"""`Date.parse` as V8 has it: ISO text, and else a lenient reading of numbers and words in any order."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAYS_IN_400_YEARS = 146_097
_LATEST_MS = 8_640_000_000_000_000

_ISO_DAY = re.compile(r"([+-]\d{6}|\d{4})(?!\d)(?:-(0[1-9]|1[0-2])(?!\d)(?:-(0[1-9]|[12]\d|3[01])(?!\d))?)?", re.ASCII)
_ISO_TIME = re.compile(r"T(\d\d):(\d\d)(?::(\d\d)(?:\.(\d+))?)?(Z|[+-](?:[01]\d|2[0-3]):?[0-5]\d)?", re.ASCII | re.I)
_TOKEN = re.compile(r"[0-9]+|\s+|[^\x00-@\s]+|\((?>[^()]|\([^()]*\))*+\)?|.", re.DOTALL)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZONE_HOURS = {"ut": 0, "utc": 0, "z": 0, "gmt": 0, "edt": -4, "est": -5, "cdt": -5, "cst": -6}
_ZONE_HOURS |= {"mdt": -6, "mst": -7, "pdt": -7, "pst": -8}


def date_parse(text: str) -> int | None:
    """Milliseconds since 1970, or None. Text without an offset is read in the process's zone, but an ISO day in UTC."""
    try:
        moment = _Reader().read(text)
    except (ValueError, OverflowError, OSError):
        return None
    return moment if abs(moment) <= _LATEST_MS else None


def to_milliseconds(moment: datetime) -> int:
    """A naive moment is in the process's zone."""
    return ((moment if moment.tzinfo else moment.astimezone()) - _EPOCH) // timedelta(milliseconds=1)


@dataclass
class _Reader:
    """Collects the parts of one date. Its methods raise `ValueError` at what cannot belong to a date."""

    tokens: list[str] = field(default_factory=list)  # the next one is last
    day: list[int] = field(default_factory=list)
    clock: list[int] = field(default_factory=list)
    month: int | None = None
    half_day: int | None = None
    zone_sign: int = 0  # 0 while no zone is named
    zone_hours: int = 0
    zone_minutes: int | None = 0  # None between the colon of an offset and its minutes
    is_iso: bool = False
    has_number: bool = False

    def read(self, text: str) -> int:
        if iso := _ISO_DAY.match(text):
            _require(iso[1] != "-000000")
            self.day, self.has_number = [int(part) for part in iso.groups() if part], True
            text = text[iso.end() :]
            self.is_iso = not text or bool(_ISO_TIME.fullmatch(text))
            text = text[1:] if self.is_iso or (text[0] == "-" and len(self.day) < 3) else text
            self.zone_sign = int(self.is_iso and not text)
        self.tokens = _TOKEN.findall(text.lower())[::-1]
        while self.tokens:
            token = self.tokens.pop()
            if _is_number(token):
                self._number(int(token.lstrip("0")[:9] or 0))
            elif token[0] >= "A" and not token.isspace():
                self._word(token)
            elif token in "+-" and (self.clock or (self.zone_sign and (self.zone_hours, self.zone_minutes) == (0, 0))):
                self._offset(token)
            else:
                _require(token not in "+-)" or not self.has_number)
        return self._moment()

    def _number(self, number: int) -> None:
        self.has_number = True
        fits_clock = 0 < len(self.clock) < 4 and number < (1000 if len(self.clock) == 3 else 60)
        if self._skip(":"):
            twice = self._skip(":")
            _require(not self.clock if twice else len(self.clock) < 4)
            self.clock += [number, 0] if twice else [number]
            self._skip(".")
        elif self._skip(".") and fits_clock:
            _require(_is_number(self._peek()))
            self._end_clock(number, int(self.tokens.pop().ljust(3, "0")[:3]))
        elif self.zone_minutes is None and number < 60:
            self.zone_minutes = number
        elif fits_clock:
            self._end_clock(number)
            _require(self._peek().strip() in ("", "z", "+", "-"))
        else:
            _require(len(self.day) < 3)
            self.day.append(number)
            self._skip("-")

    def _word(self, word: str) -> None:
        if word in ("am", "pm") and self.clock:
            self.half_day = 12 * (word == "pm")
        elif word[:3] in _MONTHS:
            self.month = _MONTHS.index(word[:3]) + 1
            self._skip("-")
        elif word in _ZONE_HOURS and self.has_number:
            self.zone_sign, self.zone_hours, self.zone_minutes = -1, -_ZONE_HOURS[word], 0
        else:
            _require(not self.has_number and not _is_number(self._peek()))

    def _offset(self, sign: str) -> None:
        digits = self.tokens.pop() if _is_number(self._peek()) else ""
        self.zone_sign, self.has_number = (-1 if sign == "-" else 1), True
        if self._peek() == ":":
            self.zone_hours, self.zone_minutes = int(digits or 0), None
        else:
            _require(len(digits) <= 4)
            self.zone_hours, self.zone_minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)

    def _moment(self) -> int:
        year, month, day = self._calendar_day()
        hour, minute, second, millisecond = [*self.clock, 0, 0, 0, 0][:4]
        if self.half_day is not None:
            _require(hour <= 12)
            hour = hour % 12 + self.half_day
        _require(
            (hour < 24 and minute < 60 and second < 60 and millisecond < 1000)
            or (hour == 24 and not any(self.clock[1:]))
        )
        # The calendar repeats every 400 years, which brings any year within reach of `datetime`.
        cycles = 0 if 400 <= year < 9600 else year // 400 - 5
        start = datetime(year - 400 * cycles, month, 1, tzinfo=UTC if self.zone_sign else None)
        minute -= self.zone_sign * (60 * self.zone_hours + (self.zone_minutes or 0))
        moment = start + timedelta(day - 1, second, milliseconds=millisecond, minutes=minute, hours=hour)
        return to_milliseconds(moment) + cycles * _DAYS_IN_400_YEARS * 86_400_000

    def _calendar_day(self) -> tuple[int, int, int]:
        _require(bool(self.day))
        first, second, third = [*self.day, 1, 1][:3]
        year_first = self.is_iso or not 1 <= first <= 31
        if self.month:
            year, month, day = (first, self.month, second) if year_first else (second, self.month, first)
        else:
            year, month, day = (first, second, third) if year_first else (third, first, second)
        _require(1 <= day <= 31)
        if not self.is_iso and 0 <= year < 100:
            year += 2000 if year < 50 else 1900
        return year, month, day

    def _end_clock(self, *last: int) -> None:
        self.clock = [*self.clock, *last, 0, 0][:4]

    def _peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def _skip(self, token: str) -> bool:
        return self._peek() == token and bool(self.tokens.pop())


def _is_number(token: str) -> bool:
    return token.isdigit() and token.isascii()


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("not a date")
