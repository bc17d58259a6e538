"""Wait: holds the whole execution for a time, until a date, or until its resume URL is called."""

import asyncio
import time
from typing import Any
from zoneinfo import ZoneInfo

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Outputs
from kovan_engine.model.values.conversion import convert
from kovan_engine.model.values.dates import parse_date
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.numbers import is_number, to_number
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import Values
from kovan_engine.node.node_type import Node, NodeType

LONGEST_SLEEP_S = 65  # a longer wait is stored, and holds no memory
_LATEST = 32_503_680_000  # the year 3000, which is n8n's "for ever"
_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}
_WEBHOOK = ("incomingAuthentication", "httpMethod", "responseCode", "responseMode", "responseData")
_WEBHOOK_OPTIONS = (
    *("binaryData", "binaryPropertyName", "ignoreBots", "ipWhitelist", "noResponseBody", "rawBody", "responseData"),
    *("responseContentType", "responseHeaders", "responsePropertyName", "webhookSuffix"),
)


class Wait(NodeType):
    versions = (1, 1.1)
    known = (
        *("resume", "amount", "unit", "dateTime", "responseBinaryPropertyName", *_WEBHOOK),
        *("limitWaitTime", "limitType", "resumeAmount", "resumeUnit", "maxDateAndTime"),
        *(f"options.{name}" for name in _WEBHOOK_OPTIONS),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._kind = self.choice("resume", "timeInterval", "specificTime", "webhook")
        if self._kind == "timeInterval":
            amount, unit = (1, "hours") if self.version == 1 else (5, "seconds")
            self.parameters = {"amount": amount, "unit": unit, **self.parameters}
        elif self._kind == "specificTime":
            self.require("dateTime")
        self._compiled = self.compile(self.parameters, first_item=True)

    async def run(self, call: Call) -> Outputs:
        values = await self._compiled.evaluate(call)
        if self._kind == "webhook":
            given = {name: values.get(name) for name in self.parameters}
            webhook = {name: value for name, value in given.items() if value is not UNDEFINED}
            call.suspend(until=_limit(values, call.timezone), webhook=webhook)
            return [call.items]
        # Kept in the run, so that one that is stored during the sleep does not start it over.
        if call.state.get("run") != call.run_index:
            is_interval = self._kind == "timeInterval"
            until = _after_interval(values) if is_interval else _moment(values.get("dateTime"), call.timezone)
            call.state.update(run=call.run_index, until=until)
        remaining = call.state["until"] - time.time()
        if remaining < LONGEST_SLEEP_S:
            await asyncio.sleep(remaining)
        else:
            call.suspend(until=call.state["until"])
        return [call.items]


def _after_interval(values: Values) -> float:
    unit, amount = values.get("unit"), convert(values.get("amount"), "number", name="amount")
    if not isinstance(unit, str) or unit not in _SECONDS:
        raise NodeError(f"Invalid wait unit {unit!r}. Use one of: {', '.join(_SECONDS)}.")
    if not (is_number(amount) and amount >= 0):
        raise NodeError("Invalid wait amount. Give a number that is 0 or greater.")
    return float(min(time.time() + amount * _SECONDS[unit], _LATEST))


def _limit(values: Values, zone: str) -> float | None:
    if values.get("limitWaitTime") is not True:
        return None
    if values.get("limitType", default="afterTimeInterval") != "afterTimeInterval":
        return _moment(values.get("maxDateAndTime"), zone)
    amount = to_number(values.get("resumeAmount", default=1))
    if amount != amount:
        raise NodeError("The limit of the wait is not a number.")
    return min(time.time() + max(amount, 0) * _SECONDS.get(values.get("resumeUnit", default="hours"), 1), _LATEST)


def _moment(value: Any, zone: str) -> float:
    moment = parse_date(value, ZoneInfo(zone))
    if moment is None:
        raise NodeError(f"Cannot wait until {value!r}: it is not a valid date. Give one such as 2030-01-31T09:00:00.")
    return min(moment / 1000, _LATEST)
