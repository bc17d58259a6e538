"""When a time trigger fires. No clock and no I/O: a rule maps one instant to the next.

Across daylight saving, a fixed time that is skipped fires when the gap ends, and one that is repeated fires once.
Rules that fire every hour or more often follow real time.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any, Protocol

from cronsim import CronSim, CronSimError

PRESETS = {
    "@yearly": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@hourly": "0 * * * *",
    "@minutely": "* * * * *",
    "@secondly": "* * * * * *",
    "@weekdays": "0 0 * * 1-5",
    "@weekends": "0 0 * * 0,6",
}
DEFAULT_STRIDES = {"seconds": 30, "minutes": 5, "hours": 1, "days": 1, "weeks": 1, "months": 1}
# Units are counted from a fixed origin, so that the turn of a year disturbs no stride. Weeks start on Sunday.
UNIT_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "minutes": lambda moment: int(moment.timestamp()) // 60,
    "hours": lambda moment: int(moment.timestamp()) // 3600,
    "days": lambda moment: moment.toordinal(),
    "weeks": lambda moment: moment.toordinal() // 7,
    "months": lambda moment: moment.year * 12 + moment.month,
}
# How n8n notes a rule's last tick. Its weeks start on Sunday, and week 1 is the one with 1 January.
N8N_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "hours": lambda moment: moment.hour,
    "days": lambda moment: moment.timetuple().tm_yday,
    "weeks": lambda moment: ((moment + timedelta(6 - moment.isoweekday() % 7)).timetuple().tm_yday + 6) // 7,
}

_ANY_MOMENT = datetime(2000, 1, 1)
LONGEST_INTERVAL_S = 100 * 366 * 86400
UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 7 * 86400, "months": 28 * 86400}


class InvalidRule(ValueError):
    """A trigger's parameters describe no timetable."""


class Rule(Protocol):
    @property
    def identity(self) -> str:
        """The rule's last tick is stored under this, so its spelling must never change."""

    def next_tick(self, after: int, last_tick: int | None, zone: tzinfo) -> int | None:
        """The first tick later than `after`, given the one that fired last. Seconds since 1970."""


@dataclass(frozen=True)
class CronRule:
    """A cron expression, thinned to every `stride`-th `unit` where cron cannot say that."""

    expression: str
    unit: str = "minutes"
    stride: int = 1

    @property
    def identity(self) -> str:
        return f"{self.expression}/{self.stride}"

    def __post_init__(self) -> None:
        try:
            CronSim(self._with_n8n_days, _ANY_MOMENT)
        except CronSimError as error:
            raise InvalidRule(f"Invalid cron expression {self.expression!r}: {error}") from None

    @cached_property
    def _with_n8n_days(self) -> str:
        """When both the day of the month and the day of the week are restricted, a day that matches either fires.

        n8n calls a field restricted if it leaves out some day. cronsim does so unless it starts with `*`.
        """
        fields = self.expression.split()
        if len(fields) in (5, 6):
            days = CronSim(f"* * {fields[-3]} * *", _ANY_MOMENT).days
            weekdays = CronSim(f"* * * * {fields[-1]}", _ANY_MOMENT).weekdays
            fields[-3] = "*" if days >= set(range(1, 32)) else fields[-3].replace("*", "1-31")
            fields[-1] = "*" if weekdays >= set(range(1, 7)) and weekdays & {0, 7} else fields[-1].replace("*", "0-7")
        return " ".join(fields)

    def next_tick(self, after: int, last_tick: int | None, zone: tzinfo) -> int | None:
        if last_tick is None or self.stride == 1:
            return next(self._ticks(after, zone), None)

        def elapsed(tick: int) -> int:
            number = UNIT_NUMBERS[self.unit]
            return number(datetime.fromtimestamp(tick, zone)) - number(datetime.fromtimestamp(last_tick, zone))

        if self.unit == "weeks" and (tick := next(self._ticks(after, zone), None)) and elapsed(tick) == 0:
            return tick
        # Most of a long stride is leapt over, since a step for each of its units would hold up the server.
        after = max(after, last_tick + (self.stride - 2) * UNIT_SECONDS[self.unit])
        return next((tick for tick in self._ticks(after, zone) if elapsed(tick) >= self.stride), None)

    def _ticks(self, after: int, zone: tzinfo) -> Iterator[int]:
        ticks = (int(moment.timestamp()) for moment in self._moments(datetime.fromtimestamp(after, zone)))
        # When clocks go back, an hour repeats. Started in its second pass, cronsim offers the first pass's times.
        return (tick for tick in ticks if tick > after)

    def _moments(self, after: datetime) -> Iterator[datetime]:
        minute, hour = self.expression.split()[-5:-3]
        if minute.startswith("*") or hour.startswith("*"):
            yield from CronSim(self._with_n8n_days, after)
            return
        # cronsim keeps to the wall clock by itself only for expressions without seconds.
        for wall_time in CronSim(self._with_n8n_days, after.replace(tzinfo=None)):
            moment = wall_time.replace(tzinfo=after.tzinfo, fold=0)
            while datetime.fromtimestamp(moment.timestamp(), after.tzinfo) != moment:
                moment += timedelta(minutes=1)
            yield moment


@dataclass(frozen=True)
class PeriodRule:
    """Every so many seconds of real time, counted from 1970 so that all servers agree."""

    seconds: int

    @property
    def identity(self) -> str:
        return str(self.seconds)

    def next_tick(self, after: int, last_tick: int | None, zone: tzinfo) -> int:
        return (after // self.seconds + 1) * self.seconds


def schedule_rules(parameters: Mapping[str, Any], seed: str) -> list[Rule]:
    """The rules of a Schedule Trigger. `seed` picks the second, so that workflows do not all fire at once."""
    return [_schedule_rule(each, seed) for each in parameters.get("rule", {}).get("interval", [{}])]


def cron_rules(parameters: Mapping[str, Any], seed: str) -> list[Rule]:
    return [_cron_rule(each, seed) for each in parameters.get("triggerTimes", {}).get("item", [])]


def interval_rules(parameters: Mapping[str, Any], seed: str) -> list[Rule]:
    if (unit := parameters.get("unit", "seconds")) not in ("seconds", "minutes", "hours"):
        raise InvalidRule(f"Unknown unit {unit!r}. Use seconds, minutes or hours")
    return [PeriodRule(_positive(parameters.get("interval", 1), UNIT_SECONDS[unit]))]


def exported_tick(rule: Rule, state: Any, index: int, now: int, zone: tzinfo) -> int | None:
    """A moment in the unit in which n8n last fired a Schedule Trigger's rule. `state` is the node's static data."""
    if not isinstance(rule, CronRule) or rule.stride == 1 or not isinstance(state, dict):
        return None
    number, signature = (
        entries[index] if isinstance(entries, list) and index < len(entries) else None
        for entries in (state.get("recurrenceRules"), state.get("recurrenceRuleSignatures"))
    )
    # The signature names the interval that the number was noted under. Older versions of n8n wrote none.
    if type(number) is not int or signature not in (None, f"{rule.unit}:{rule.stride}"):
        return None
    if rule.unit == "minutes":
        return number * 60 if signature and 0 < number <= now // 60 else None
    moment = datetime.fromtimestamp(now, zone)
    if rule.unit == "months":
        is_past = signature and 1970 * 12 < number < moment.year * 12 + moment.month
        return int(datetime(number // 12, number % 12 + 1, 1, tzinfo=zone).timestamp()) if is_past else None
    earlier = (moment - timedelta(**{rule.unit: count}) for count in range(54 if rule.unit == "weeks" else 367))
    return next((int(each.timestamp()) for each in earlier if N8N_NUMBERS[rule.unit](each) == number), None)


def _schedule_rule(rule: Mapping[str, Any], seed: str) -> CronRule:
    unit = rule.get("field", "days")
    if unit == "cronExpression":
        return _custom(rule.get("expression", ""))
    if unit not in DEFAULT_STRIDES:
        raise InvalidRule(f"Unknown trigger interval {unit!r}")
    stride = _positive(rule.get(f"{unit}Interval", DEFAULT_STRIDES[unit]))
    if stride * UNIT_SECONDS[unit] > LONGEST_INTERVAL_S:
        raise InvalidRule(f"An interval may be up to 100 years, and {stride:,} {unit} is more")
    if unit == "seconds":
        return CronRule(f"*/{stride} * * * * *")
    minute, hour = rule.get("triggerAtMinute", 0), rule.get("triggerAtHour", 0)
    weekdays = ",".join(map(str, rule.get("triggerAtDay", [0]))) or "*"
    # Cron's steps are even only when they divide the next larger unit.
    even = {"minutes": 60, "hours": 24, "months": 12}.get(unit, 1) % stride == 0
    step = f"*/{stride}" if even else "*"
    fields = {
        "minutes": f"{step} * * * *",
        "hours": f"{minute} {step} * * *",
        "days": f"{minute} {hour} * * *",
        "weeks": f"{minute} {hour} * * {weekdays}",
        "months": f"{minute} {hour} {rule.get('triggerAtDayOfMonth', 1)} {step} *",
    }[unit]
    return CronRule(f"{_spread(seed, 'second')} {fields}", unit, 1 if even else stride)


def _cron_rule(rule: Mapping[str, Any], seed: str) -> CronRule:
    minute, hour, step = rule.get("minute", 0), rule.get("hour", 14), rule.get("value", 2)
    by_minutes = rule.get("unit") == "minutes"
    fields = {
        "everyMinute": "* * * * *",
        "everyHour": f"{minute} * * * *",
        "everyX": f"*/{step} * * * *" if by_minutes else f"{_spread(seed, 'minute')} */{step} * * *",
        "everyDay": f"{minute} {hour} * * *",
        "everyWeek": f"{minute} {hour} * * {rule.get('weekday', 1)}",
        "everyMonth": f"{minute} {hour} {rule.get('dayOfMonth', 1)} * *",
    }.get(mode := rule.get("mode", "everyDay"))
    if mode == "custom":
        return _custom(rule.get("cronExpression", "* * * * * *"))
    if fields is None:
        raise InvalidRule(f"Unknown trigger mode {mode!r}")
    return CronRule(f"{_spread(seed, 'second')} {fields}")


def _custom(expression: object) -> CronRule:
    text = str(expression).strip()
    return CronRule(PRESETS.get(text.lower(), text))


def _positive(value: Any, factor: int = 1) -> int:
    try:
        if (number := round(float(value) * factor)) >= 1:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidRule(f"An interval must be 1 or more, not {value!r}")


def _spread(seed: str, field: str) -> int:
    """The second or minute that n8n gives the same workflow and node."""
    return int.from_bytes(hashlib.sha256(f"{seed}:{field}".encode()).digest()[:4]) % 60


def describe_moment(moment: datetime) -> dict[str, str]:
    """The item of a Schedule Trigger."""
    day = moment.day
    ordinal = "th" if day // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
    clock = f"{moment.hour % 12 or 12}:{moment:%M:%S} {'am' if moment.hour < 12 else 'pm'}"
    timestamp = moment.isoformat(timespec="milliseconds")
    return {
        "timestamp": timestamp,
        "Readable date": f"{moment:%B} {day}{ordinal} {moment.year}, {clock}",
        "Readable time": clock,
        "Day of week": f"{moment:%A}",
        "Year": f"{moment:%Y}",
        "Month": f"{moment:%B}",
        "Day of month": f"{moment:%d}",
        "Hour": f"{moment:%H}",
        "Minute": f"{moment:%M}",
        "Second": f"{moment:%S}",
        "Timezone": f"{moment.tzinfo} (UTC{timestamp[-6:]})",
    }
