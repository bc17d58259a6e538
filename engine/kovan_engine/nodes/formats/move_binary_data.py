"""Move Binary Data, which Extract from File and Convert to File replaced."""

import base64
from typing import Any

from kovan_engine.errors import NodeError, Unsupported
from kovan_engine.model.items import Item, Outputs
from kovan_engine.model.values.kinds import UNDEFINED, truthy, type_of
from kovan_engine.model.values.paths import get_path, set_path, unset_path
from kovan_engine.model.values.text import stringify, to_text
from kovan_engine.node import Node, copy_of
from kovan_engine.node.call import Call
from kovan_engine.nodes.formats.base import Fields, FormatNode, attempt_each, in_options, paired
from kovan_engine.nodes.formats.contents import base64_bytes, files_without, new_file, parsed, text_bytes, text_in
from kovan_engine.nodes.formats.encodings import check_encoding

_OPTIONS = (
    *("addBOM", "dataIsBase64", "encoding", "fileName", "jsonParse"),
    *("keepAsBase64", "keepSource", "mimeType", "stripBOM", "useRawData"),
)
_ONE_FIELD_OPTIONS = ("dataIsBase64", "jsonParse", "keepAsBase64")


class MoveBinaryData(FormatNode):
    versions = (1, 1.1)
    known = ("mode", "setAllData", "convertAllData", "sourceKey", "destinationKey", *in_options(*_OPTIONS))
    late_choices = ("mode",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._to_json = self.choice("mode", "binaryToJson", "jsonToBinary") == "binaryToJson"
        switch = "setAllData" if self._to_json else "convertAllData"
        self._whole = self.parameters.get(switch, True)
        if not isinstance(self._whole, bool):
            raise Unsupported(f"{switch} must be true or false, not an expression.")
        defaults = {"sourceKey": "data", "destinationKey": "data"}
        if self._whole:
            del defaults["destinationKey" if self._to_json else "sourceKey"]
        self.use(defaults, required=defaults, options=set(_OPTIONS).difference(_ONE_FIELD_OPTIONS * self._whole))
        check_encoding(self.shown["options"].get("encoding"))

    async def run(self, call: Call) -> Outputs:
        values = await self.compiled.evaluate(call)
        move = self._file_to_fields if self._to_json else self._fields_to_file
        outcomes = await attempt_each(call, lambda index: move(call, index, values.get((), index)))
        # This node never continues item by item: one failure is the whole node's.
        if failure := next((each for each in outcomes if isinstance(each, NodeError)), None):
            raise failure
        return [[item for item in outcomes if isinstance(item, dict)]]

    async def _file_to_fields(self, call: Call, index: int, given: Fields) -> Item | None:
        item, options, name = call.received[0][index], given["options"], to_text(given["sourceKey"])
        if name not in (item.get("binary") or {}):
            return None
        content = await call.read_file(index, name)
        if options.get("keepAsBase64") is True:
            text = base64.b64encode(content).decode()
        else:
            text = text_in(content, options, options.get("encoding"))
        is_json = self._whole or truthy(options.get("jsonParse"))
        value: Any = await call.compute(lambda: parsed(text), len(text) // 100) if is_json else text
        fields = value if self._whole else copy_of(item["json"])
        if not self._whole:
            set_path(fields, to_text(given["destinationKey"]), value)
        return paired(index, fields, item["binary"] if options.get("keepSource") is True else files_without(item, name))

    async def _fields_to_file(self, call: Call, index: int, given: Fields) -> Item | None:
        item, options, path = call.received[0][index], given["options"], to_text(given.get("sourceKey"))
        value = item["json"] if self._whole else get_path(item["json"], path)
        if value is UNDEFINED:
            return None
        is_base64 = options.get("dataIsBase64") is True
        is_json = not is_base64 and (options.get("useRawData") is not True or type_of(value) == "object")
        text = stringify(value) if is_json else to_text(value)
        content = base64_bytes(value) if is_base64 else text_bytes(text, options)
        mime_type = options.get("mimeType") or ("application/json" if is_json or self.version == 1 else None)
        file = await new_file(call, content, options.get("fileName"), mime_type, named=self.version > 1)
        fields = item["json"]
        if options.get("keepSource") is not True:
            fields = {} if self._whole else copy_of(fields)
            unset_path(fields, path)
        return paired(index, fields, (item.get("binary") or {}) | {to_text(given["destinationKey"]): file})
