"""Convert to File."""

from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.kinds import type_of
from kovan_engine.model.values.paths import get_path
from kovan_engine.node import UNDEFINED, Call, Item, Node, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.nodes.formats import sheets
from kovan_engine.nodes.formats.contents import FILE_FIELD, base64_bytes, json_text_of, new_file, text_bytes
from kovan_engine.nodes.formats.encodings import check_encoding

_TEXTS = ("toJson", "toText", "toBinary")


class ConvertToFile(NodeType):
    versions = (1, 1.1)
    known = (
        kit.choice("operation", *sheets.FORMATS, *_TEXTS),
        FILE_FIELD,
        Parameter("sourceProperty", "", required=True, when={"operation": ("toText", "toBinary")}),
        *kit.only(kit.choice("mode", "once", "each"), "options.format", when={"operation": "toJson"}),
        *kit.options("fileName", "encoding", "addBOM", when={"operation": _TEXTS}),
        *kit.options("mimeType", "dataIsBase64", when={"operation": "toBinary"}),
        *kit.options("delimiter", when={"operation": sheets.FORMATS}),
        *sheets.write_options("operation"),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._operation, self._all_at_once = self.parameters["operation"], self.parameters.get("mode") == "once"
        self.uses_sandbox = self._operation in sheets.FORMATS
        check_encoding(self.parameters)

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        if self._operation in sheets.FORMATS:
            return [await sheets.write_table(call, values, self._operation, "File")]
        rows = call.fields
        if self._all_at_once:
            return [[await self._convert(call, values, 0, rows) | {"pairedItem": kit.pairs(call.count)}]]
        return [await call.map_items(lambda index: self._convert(call, values, index, rows[index]))]

    async def _convert(self, call: Call, values: Values, index: int, value: Any) -> Item:
        given = values.get("options", index)
        name, mime_type = given.get("fileName"), given.get("mimeType")
        if kit.truthy(path := values.get("sourceProperty", index)):
            value = get_path(value, kit.to_text(path))
            if value is UNDEFINED:
                raise NodeError(
                    f'The value in "{kit.to_text(path)}" is not set', "Give the field's name, not its value."
                )
        if self._operation == "toText":
            name, mime_type = name or "file.txt", "text/plain"
        if self._operation == "toBinary" and (self.version > 1 or given.get("dataIsBase64") is not False):
            content = base64_bytes(value)
        elif type_of(value) == "object":
            mime_type, indented = "application/json", kit.truthy(given.get("format"))
            size = call.count if self._all_at_once else 0
            content = await call.compute(lambda: text_bytes(json_text_of(value, indented=indented), given), size)
        else:
            content = text_bytes(kit.to_text(value) if kit.truthy(value) else "", given)
        file = await new_file(call, content, name, mime_type)
        return kit.paired(index, {}, {values.text("binaryPropertyName", index): file})
