"""Move Binary Data, which Extract from File and Convert to File replaced."""

import base64
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.kinds import type_of
from kovan_engine.model.values.paths import get_path, set_path, unset_path
from kovan_engine.model.values.text import stringify
from kovan_engine.node import UNDEFINED, Call, Fields, Item, Node, NodeError, NodeType, Outputs, Parameter, Unsupported
from kovan_engine.nodes.formats.contents import base64_bytes, files_without, new_file, parsed, text_bytes, text_in
from kovan_engine.nodes.formats.encodings import check_encoding

_ONE_FIELD_OPTIONS = ("dataIsBase64", "jsonParse", "keepAsBase64")
_KEYS = kit.only(Parameter("sourceKey", "data"), Parameter("destinationKey", "data"), required=True)


class MoveBinaryData(NodeType):
    versions = (1, 1.1)
    known = (
        kit.choice("mode", "binaryToJson", "jsonToBinary", late=True),
        *kit.only(Parameter("setAllData", True), _KEYS[0], when={"mode": "binaryToJson"}),
        *kit.only(Parameter("convertAllData", True), _KEYS[1], when={"mode": "jsonToBinary"}),
        *kit.only(*_KEYS, *kit.options(*_ONE_FIELD_OPTIONS), when={"setAllData": False}),
        *kit.only(*_KEYS, *kit.options(*_ONE_FIELD_OPTIONS), when={"convertAllData": False}),
        *kit.options("addBOM", "encoding", "fileName", "keepSource", "mimeType", "stripBOM", "useRawData"),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._to_json = self.parameters["mode"] == "binaryToJson"
        self._whole = self.parameters[switch := "setAllData" if self._to_json else "convertAllData"]
        if not isinstance(self._whole, bool):
            raise Unsupported(f"{switch} must be true or false, not an expression.")
        check_encoding(self.parameters)

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        move = self._file_to_fields if self._to_json else self._fields_to_file
        outcomes: list[Any] = await call.each(lambda index: move(call, index, values.get((), index)))
        # This node never continues item by item: one failure is the whole node's.
        if failure := next((each for each in outcomes if isinstance(each, NodeError)), None):
            raise failure
        return [[item for item in outcomes if isinstance(item, dict)]]

    async def _file_to_fields(self, call: Call, index: int, given: Fields) -> Item | None:
        item, chosen, name = call.received[0][index], given["options"], kit.to_text(given["sourceKey"])
        if name not in (item.get("binary") or {}):
            return None
        content = await call.read_file(index, name)
        if chosen.get("keepAsBase64") is True:
            text = base64.b64encode(content).decode()
        else:
            text = text_in(content, chosen, chosen.get("encoding"))
        is_json = self._whole or kit.truthy(chosen.get("jsonParse"))
        value: Any = await call.compute(lambda: parsed(text), len(text) // 100) if is_json else text
        fields = value if self._whole else kit.copy_of(item["json"])
        if not self._whole:
            set_path(fields, kit.to_text(given["destinationKey"]), value)
        return kit.paired(
            index, fields, item["binary"] if chosen.get("keepSource") is True else files_without(item, name)
        )

    async def _fields_to_file(self, call: Call, index: int, given: Fields) -> Item | None:
        item, chosen, path = call.received[0][index], given["options"], kit.to_text(given.get("sourceKey"))
        value = item["json"] if self._whole else get_path(item["json"], path)
        if value is UNDEFINED:
            return None
        is_base64 = chosen.get("dataIsBase64") is True
        is_json = not is_base64 and (chosen.get("useRawData") is not True or type_of(value) == "object")
        text = stringify(value) if is_json else kit.to_text(value)
        content = base64_bytes(value) if is_base64 else text_bytes(text, chosen)
        mime_type = chosen.get("mimeType") or ("application/json" if is_json or self.version == 1 else None)
        file = await new_file(call, content, chosen.get("fileName"), mime_type, named=self.version > 1)
        fields = item["json"]
        if chosen.get("keepSource") is not True:
            fields = {} if self._whole else kit.copy_of(fields)
            unset_path(fields, path)
        return kit.paired(index, fields, (item.get("binary") or {}) | {kit.to_text(given["destinationKey"]): file})
