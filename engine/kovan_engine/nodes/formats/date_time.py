"""Date & Time. Version 1 has moment's formats and version 2 luxon's, so each has a program of its own."""

from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.kinds import INVALID_DATE, Date, DateTime
from kovan_engine.model.values.paths import set_key
from kovan_engine.node import UNDEFINED, Call, Fields, Item, NodeType, Outputs, Parameter, Program

_SHIFTS = ("addToDate", "subtractFromDate")
_OUTPUT_FIELDS = {
    "getCurrentDate": "currentDate",
    **dict.fromkeys(_SHIFTS, "newDate"),
    "formatDate": "formattedDate",
    "roundDate": "roundedDate",
    "getTimeBetweenDates": "timeDifference",
    "extractDate": "datePart",
}
_MOMENT, _LUXON = Program(__file__, "moment.js"), Program(__file__, "dateTime.js")


def _of(*operations: str, **defaults: Any) -> list[Parameter]:
    return [Parameter(name, default, when={"operation": operations}) for name, default in defaults.items()]


_VERSION_1 = (
    kit.choice("action", "format", "calculate", late=True),
    *kit.only(Parameter("value", ""), Parameter("dataPropertyName", "data"), required=True),
    Parameter("custom", False, when={"action": "format"}),
    Parameter("toFormat", "", when={"custom": True}),
    Parameter("toFormat", "MM/DD/YYYY", when={"action": "format"}),
    Parameter("operation", "add", when={"action": "calculate"}),
    *kit.only(Parameter("duration", 0), Parameter("timeUnit", "days"), when={"action": "calculate"}),
    *kit.options("fromFormat", "fromTimezone", "toTimezone"),
)
_VERSION_2 = (
    kit.choice("operation", *_OUTPUT_FIELDS),
    *(Parameter("outputFieldName", name, when={"operation": key}) for key, name in _OUTPUT_FIELDS.items()),
    Parameter("magnitude", "", required=True, when={"operation": _SHIFTS}),
    *_of(*_SHIFTS, timeUnit="days", duration=0),
    *_of("getCurrentDate", includeTime=True),
    *_of("formatDate", date="", format="MM/dd/yyyy", customFormat=""),
    *_of("roundDate", date="", mode="roundDown", toNearest="month", to="month"),
    *_of("getTimeBetweenDates", startDate="", endDate="", units=["day"]),
    *_of("extractDate", date="", part="month"),
    *kit.options("includeInputFields", "timezone", "fromFormat", "isoString"),
)


class DateAndTime(NodeType):
    versions = (1, 2)
    known = (*kit.only(*_VERSION_1, before=2), *kit.only(*_VERSION_2, since=2))
    uses_sandbox = True

    async def run(self, call: Call) -> Outputs:
        values, old, received = await self.evaluate(call), self.version == 1, call.received[0]
        keeps_input = old or values.is_on("options.includeInputFields")

        def job(index: int) -> Fields:
            given = values.get((), index)
            return {name: _for_sandbox(value) for name, value in given.items() if value is not UNDEFINED}

        def finish(index: int) -> Item | None:
            if old and results[index] is UNDEFINED:
                return None
            fields = kit.copy_of(received[index]["json"]) if keeps_input else {}
            set_key(fields, values.text("dataPropertyName" if old else "outputFieldName", index), results[index])
            return kit.paired(index, fields, received[index].get("binary") if keeps_input else None)

        def failed(message: str, index: int) -> Item:
            return kit.error_item(message, index) if old else {"json": {"error": message}}

        results = await call.run_jobs(_MOMENT if old else _LUXON, await call.each(job), zone=call.timezone)
        return [await call.map_items(finish, after=results, failed=failed)]


def _for_sandbox(value: Any) -> Any:
    """Date objects are read differently from the text that JSON would make of them."""
    if type(value) is Date or value is INVALID_DATE:
        return {"$date": value.number}
    return {"$dateTime": value, "place": value.place} if type(value) is DateTime else value
