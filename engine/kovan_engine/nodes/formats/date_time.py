"""Date & Time. Version 1 has moment's formats and version 2 luxon's, so each has a program of its own."""

from typing import Any

from kovan_engine.model.items import Items, Outputs, error_item
from kovan_engine.model.values.kinds import INVALID_DATE, UNDEFINED, Date, DateTime, truthy
from kovan_engine.model.values.paths import set_key
from kovan_engine.node import Node, copy_of
from kovan_engine.node.call import Call
from kovan_engine.nodes.formats.base import (
    Fields,
    FormatNode,
    ask,
    attempt_each,
    gather,
    in_options,
    paired,
    text_of,
    unpaired_error,
)

_SHIFT = {"magnitude": "", "timeUnit": "days", "duration": 0, "outputFieldName": "newDate"}
_OPERATIONS: dict[str, Fields] = {
    "getCurrentDate": {"includeTime": True, "outputFieldName": "currentDate"},
    "addToDate": _SHIFT,
    "subtractFromDate": _SHIFT,
    "formatDate": {"date": "", "format": "MM/dd/yyyy", "customFormat": "", "outputFieldName": "formattedDate"},
    "roundDate": {"date": "", "mode": "roundDown", "toNearest": "month", "to": "month"}
    | {"outputFieldName": "roundedDate"},
    "getTimeBetweenDates": {"startDate": "", "endDate": "", "units": ["day"], "outputFieldName": "timeDifference"},
    "extractDate": {"date": "", "part": "month", "outputFieldName": "datePart"},
}
_OPTIONS = ("includeInputFields", "timezone", "fromFormat", "isoString")
_OLD_ACTIONS: dict[str, Fields] = {
    "format": {"value": "", "dataPropertyName": "data", "toFormat": "MM/DD/YYYY"},
    "calculate": {"value": "", "dataPropertyName": "data", "operation": "add", "duration": 0, "timeUnit": "days"},
}
_OLD_OPTIONS = ("fromFormat", "fromTimezone", "toTimezone")


class DateAndTime(FormatNode):
    versions = (1, 2)
    known = (
        *("action", "custom", "operation", *in_options(*_OPTIONS, *_OLD_OPTIONS)),
        *(name for defaults in (*_OPERATIONS.values(), *_OLD_ACTIONS.values()) for name in defaults),
    )
    uses_sandbox = True
    late_choices = ("action",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if self.version == 1:
            action = self.choice("action", *_OLD_ACTIONS)
            defaults = _OLD_ACTIONS[action] | ({"toFormat": ""} if self.parameters.get("custom") else {})
            self.use(defaults, required=("value", "dataPropertyName"), options=_OLD_OPTIONS)
            self._program, self._chosen, self._target = "moment", {"action": action}, "dataPropertyName"
        else:
            operation = self.choice("operation", *_OPERATIONS)
            defaults = _OPERATIONS[operation]
            self.use(defaults, required=defaults.keys() & {"magnitude"}, options=_OPTIONS)
            self._program, self._chosen, self._target = "dateTime", {"operation": operation}, "outputFieldName"

    async def run(self, call: Call) -> Outputs:
        values = await self.compiled.evaluate(call)
        old = self.version == 1
        keeps_input = old or truthy(values.get("options.includeInputFields"))
        received = call.received[0]

        async def job(index: int) -> Fields:
            given = values.get((), index)
            return {name: _for_sandbox(value) for name, value in given.items() if value is not UNDEFINED}

        def finish(index: int, result: Any) -> Items:
            if old and result is UNDEFINED:
                return []
            fields = copy_of(received[index]["json"]) if keeps_input else {}
            set_key(fields, text_of(values, self._target, index), result)
            return [paired(index, fields, received[index].get("binary") if keeps_input else None)]

        results = await ask(call, self._program, await attempt_each(call, job), zone=call.timezone, **self._chosen)
        return [await gather(call, results, finish, error_item if old else unpaired_error)]


def _for_sandbox(value: Any) -> Any:
    """Date objects are read differently from the text that JSON would make of them."""
    if type(value) is Date or value is INVALID_DATE:
        return {"$date": value.number}
    return {"$dateTime": value} if type(value) is DateTime else value
