"""The values that Set writes: a column for each field, converted to its type. A failure takes its item's place."""

from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.conversion import ConversionError, as_string, convert
from kovan_engine.model.values.kinds import without_dates
from kovan_engine.model.values.literals import parse_json
from kovan_engine.node import UNDEFINED, Call, Fields, NodeError, Program, Values

_REPAIR_JSON = Program(__file__, "repairJson.js")
_FITS_AS_IT_IS: dict[str, set[type]] = {
    "string": {str},
    "number": {int, float},
    "numeric": {int, float},
    "boolean": {bool},
    "truth": {bool},
    "array": {list},
    "object": {dict},
}


class Converter:
    def __init__(self, call: Call, values: Values, version: float) -> None:
        self._call = call
        self._values = values
        self._version = version

    async def column(self, position: int, field: Fields) -> list[Any]:
        column = self._values.column(("fields", position, "value"))
        if field["type"] in ("json", "merge"):
            column = await self._objects(column, field)
            if field["type"] == "merge":
                return column
            results = self._values.column(("fields", position, "result"))
            column = [
                result if kit.is_nullish(result) else value for value, result in zip(column, results, strict=True)
            ]
        elif field["type"] in ("any", "binary"):
            return column
        elif not _fits(column, field["type"]):
            return await self._call.compute(lambda: self._converted(column, position))
        elif self._version >= 3.5:
            return without_dates(column)  # type: ignore[no-any-return]
        return [None if value is UNDEFINED else value for value in column] if field["type"] == "json" else column

    def _converted(self, column: list[Any], position: int) -> list[Any]:
        names, kinds = (self._values.column(("fields", position, key)) for key in ("name", "type"))
        lenient = self._values.column("ignoreConversionErrors")
        converted = list(map(self._convert, column, names, kinds, lenient, range(len(column))))
        return without_dates(converted) if self._version >= 3.5 else converted

    def _convert(self, value: Any, name: Any, kind: str, lenient: Any, index: int) -> Any:
        if isinstance(value, NodeError):
            return value
        if kind == "truth":
            return kit.truthy(value)
        if kind == "numeric":
            number = kit.to_number(value) if type(value) is str else value
            return number if number == number else value
        try:
            if not kit.is_nullish(value):
                return convert(value, kind, name=kit.to_text(name))
            if kind == "string" and self._version == 3.1:
                raise ConversionError(kit.to_text(name), kind, value)
            return as_string(value) if kind == "string" and self._version == 3 else None
        except ConversionError as error:
            if kit.truthy(lenient):
                return None if value is UNDEFINED else value
            remedy = f"Change the type of '{error.name}', or turn on 'Ignore Type Conversion Errors'."
            return NodeError(f"{error.message} [item {index}]", remedy)

    async def _objects(self, column: list[Any], field: Fields) -> list[Any]:
        parsed = {text: parse_json(text) for text in column if isinstance(text, str)}
        if broken := [text for text, value in parsed.items() if value is UNDEFINED]:
            repaired = await self._call.run_program(_REPAIR_JSON, broken, [])
            parsed.update(zip(broken, map(parse_json, repaired), strict=True))
        place = "'JSON Output'" if field["type"] == "merge" else f"entry \"{field['name']}\" inside 'Fields to Set'"
        objects = []
        for index, text in enumerate(column):
            value = parsed[text] if isinstance(text, str) else text
            if value is UNDEFINED:
                value = NodeError(f"The {place} in item {index} contains invalid JSON", text)
            elif not isinstance(value, (dict, NodeError)) and (value is not None or field["type"] == "merge"):
                value = NodeError(f"The {place} in item {index} does not contain a valid JSON object")
            objects.append(value)
        return objects


def _fits(column: list[Any], kind: str) -> bool:
    kinds = set(map(type, column))
    if not kinds <= _FITS_AS_IT_IS.get(kind, set()):
        return False
    return float not in kinds or all(number == number for number in column)
