"""When a wait ends by itself. Wait and Form have the same parameters for that."""

from typing import Any
from zoneinfo import ZoneInfo

from kovan_engine import node as kit
from kovan_engine.model import clock
from kovan_engine.model.values.dates import parse_date
from kovan_engine.node import NodeError, Values

LIMIT_PARAMETERS = ("limitWaitTime", "limitType", "resumeAmount", "resumeUnit", "maxDateAndTime")
LATEST = 32_503_680_000  # the year 3000, which is n8n's "for ever"
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}


def limit_of(values: Values, zone: str) -> float | None:
    if values.get("limitWaitTime") is not True:
        return None
    if values.get("limitType", default="afterTimeInterval") != "afterTimeInterval":
        return moment_of(values.get("maxDateAndTime"), zone)
    amount = kit.to_number(values.get("resumeAmount", default=1))
    if amount != amount:
        raise NodeError("The limit of the wait is not a number.")
    return min(clock.now() + max(amount, 0) * SECONDS.get(values.get("resumeUnit", default="hours"), 1), LATEST)


def moment_of(value: Any, zone: str) -> float:
    moment = parse_date(value, ZoneInfo(zone))
    if moment is None:
        raise NodeError(f"Cannot wait until {value!r}: it is not a valid date. Give one such as 2030-01-31T09:00:00.")
    return min(moment / 1000, LATEST)
