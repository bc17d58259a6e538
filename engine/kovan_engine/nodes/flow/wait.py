"""Wait: holds the whole execution for a time, until a date, or until its resume URL is called."""

from typing import Any
from zoneinfo import ZoneInfo

from kovan_engine import node as kit
from kovan_engine.model import clock
from kovan_engine.model.values.conversion import convert
from kovan_engine.model.values.dates import parse_date
from kovan_engine.model.values.numbers import is_number
from kovan_engine.node import UNDEFINED, Call, NodeError, NodeType, Outputs, Parameter, Values

LONGEST_SLEEP_S = 65  # a longer wait is stored, and holds no memory
_LATEST = 32_503_680_000  # the year 3000, which is n8n's "for ever"
_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}


class Wait(NodeType):
    versions = (1, 1.1)
    known = (
        kit.choice("resume", "timeInterval", "specificTime", "webhook"),
        *kit.only(Parameter("amount", 1), Parameter("unit", "hours"), when={"resume": "timeInterval"}, before=1.1),
        *kit.only(Parameter("amount", 5), Parameter("unit", "seconds"), when={"resume": "timeInterval"}),
        Parameter("dateTime", required=True, when={"resume": "specificTime"}),
        *kit.only(
            *("incomingAuthentication", "httpMethod", "responseCode", "responseMode", "responseData"),
            *("responseBinaryPropertyName", "limitWaitTime", "limitType", "resumeAmount", "resumeUnit"),
            "maxDateAndTime",
            *kit.options("binaryData", "binaryPropertyName", "ignoreBots", "ipWhitelist", "noResponseBody", "rawBody"),
            *kit.options(
                "responseData", "responseContentType", "responseHeaders", "responsePropertyName", "webhookSuffix"
            ),
            when={"resume": "webhook"},
        ),
    )
    reads_once = True

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        if self.parameters["resume"] == "webhook":
            given = {name: values.get(name) for name in self.parameters}
            webhook = {name: value for name, value in given.items() if value is not UNDEFINED}
            call.suspend(until=_limit(values, call.timezone), webhook=webhook)
            return [call.items]
        # The end is kept in the run, so that an execution which is recovered during the sleep does not start it over.
        if call.state.get("run") != call.run_index:
            is_interval = self.parameters["resume"] == "timeInterval"
            until = _after_interval(values) if is_interval else _moment(values.get("dateTime"), call.timezone)
            call.state.update(run=call.run_index, until=until)
        remaining = call.state["until"] - clock.now()
        if remaining < LONGEST_SLEEP_S:
            await clock.sleep(remaining)
        else:
            call.suspend(until=call.state["until"])
        return [call.items]


def _after_interval(values: Values) -> float:
    unit, amount = values.get("unit"), convert(values.get("amount"), "number", name="amount")
    if not isinstance(unit, str) or unit not in _SECONDS:
        raise NodeError(f"Invalid wait unit {unit!r}. Use one of: {', '.join(_SECONDS)}.")
    if not (is_number(amount) and amount >= 0):
        raise NodeError("Invalid wait amount. Give a number that is 0 or greater.")
    return float(min(clock.now() + amount * _SECONDS[unit], _LATEST))


def _limit(values: Values, zone: str) -> float | None:
    if values.get("limitWaitTime") is not True:
        return None
    if values.get("limitType", default="afterTimeInterval") != "afterTimeInterval":
        return _moment(values.get("maxDateAndTime"), zone)
    amount = kit.to_number(values.get("resumeAmount", default=1))
    if amount != amount:
        raise NodeError("The limit of the wait is not a number.")
    return min(clock.now() + max(amount, 0) * _SECONDS.get(values.get("resumeUnit", default="hours"), 1), _LATEST)


def _moment(value: Any, zone: str) -> float:
    moment = parse_date(value, ZoneInfo(zone))
    if moment is None:
        raise NodeError(f"Cannot wait until {value!r}: it is not a valid date. Give one such as 2030-01-31T09:00:00.")
    return min(moment / 1000, _LATEST)
