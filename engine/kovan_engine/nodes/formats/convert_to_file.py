"""Convert to File."""

from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Item, Outputs
from kovan_engine.model.values.kinds import UNDEFINED, truthy, type_of
from kovan_engine.model.values.paths import get_path
from kovan_engine.model.values.text import to_text
from kovan_engine.node import Node
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import Values
from kovan_engine.nodes.formats import sheets
from kovan_engine.nodes.formats.base import FormatNode, attempt_each, gather, in_options, paired, paired_to_all, text_of
from kovan_engine.nodes.formats.contents import base64_bytes, json_text_of, new_file, text_bytes
from kovan_engine.nodes.formats.encodings import check_encoding

_TEXT_OPTIONS = ("fileName", "encoding", "addBOM")
_OPTIONS = {
    "toJson": (*_TEXT_OPTIONS, "format"),
    "toText": _TEXT_OPTIONS,
    "toBinary": (*_TEXT_OPTIONS, "mimeType", "dataIsBase64"),
}


class ConvertToFile(FormatNode):
    versions = (1, 1.1)
    known = (
        *("operation", "mode", "sourceProperty", "binaryPropertyName"),
        *in_options("format", *_OPTIONS["toBinary"], *sheets.WRITE_OPTIONS),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._operation = operation = self.choice("operation", *sheets.FORMATS, *_OPTIONS)
        self._all_at_once = operation == "toJson" and self.choice("mode", "once", "each") == "once"
        self.uses_sandbox = operation in sheets.FORMATS
        defaults = {"binaryPropertyName": "data"} | (
            {"sourceProperty": ""} if operation in ("toText", "toBinary") else {}
        )
        options = _OPTIONS.get(operation) or (*sheets.write_options(operation), "delimiter")
        self.use(defaults, required=defaults, options=options)
        check_encoding(self.shown["options"].get("encoding"))

    async def run(self, call: Call) -> Outputs:
        values = await self.compiled.evaluate(call)
        if self._operation in sheets.FORMATS:
            return [await sheets.write_table(call, values, self._operation, "File")]
        rows = call.fields
        if self._all_at_once:
            return [[paired_to_all(call, await self._convert(call, values, 0, rows))]]
        outcomes = await attempt_each(call, lambda index: self._convert(call, values, index, rows[index]))
        return [await gather(call, outcomes, lambda _, item: [item])]

    async def _convert(self, call: Call, values: Values, index: int, value: Any) -> Item:
        options = values.get("options", index)
        name, mime_type = options.get("fileName"), options.get("mimeType")
        if truthy(path := values.get("sourceProperty", index)):
            value = get_path(value, to_text(path))
            if value is UNDEFINED:
                raise NodeError(f'The value in "{to_text(path)}" is not set', "Give the field's name, not its value.")
        if self._operation == "toText":
            name, mime_type = name or "file.txt", "text/plain"
        if self._operation == "toBinary" and (self.version > 1 or options.get("dataIsBase64") is not False):
            content = base64_bytes(value)
        elif type_of(value) == "object":
            mime_type, indented = "application/json", truthy(options.get("format"))
            size = call.count if self._all_at_once else 0
            content = await call.compute(lambda: text_bytes(json_text_of(value, indented=indented), options), size)
        else:
            content = text_bytes(to_text(value) if truthy(value) else "", options)
        file = await new_file(call, content, name, mime_type)
        return paired(index, {}, {text_of(values, "binaryPropertyName", index): file})
