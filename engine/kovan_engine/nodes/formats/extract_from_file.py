"""Extract from File, and Read PDF, which came before it."""

import base64
from typing import Any

from kovan_engine.model.items import Items, Outputs
from kovan_engine.model.values.paths import set_path
from kovan_engine.node import Node, copy_of
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import Values
from kovan_engine.nodes.formats import csv_reading, sheets
from kovan_engine.nodes.formats.base import (
    Fields,
    FormatNode,
    HeldFiles,
    ask,
    attempt_each,
    gather,
    in_options,
    paired,
    text_of,
)
from kovan_engine.nodes.formats.contents import files_without, parsed, text_in
from kovan_engine.nodes.formats.encodings import check_encoding, detect

_TEXT_OPTIONS = ("encoding", "stripBOM", "keepSource")
_PDF_OPTIONS = ("joinPages", "maxPages", "password", "keepSource")
_WORKBOOK_OPTIONS = sheets.ROW_OPTIONS + sheets.WORKBOOK_OPTIONS
_OPTIONS = {
    "csv": sheets.ROW_OPTIONS + csv_reading.OPTIONS,
    "html": (*sheets.ROW_OPTIONS, "rawData"),
    "rtf": ("rawData",),
    "ods": _WORKBOOK_OPTIONS,
    "xls": _WORKBOOK_OPTIONS,
    "xlsx": _WORKBOOK_OPTIONS,
    "pdf": _PDF_OPTIONS,
    **dict.fromkeys(("text", "xml", "fromJson", "binaryToPropery"), _TEXT_OPTIONS),
}


class ExtractFromFile(FormatNode):
    versions = (1, 1.1)
    known = (
        *("operation", "binaryPropertyName", "destinationKey"),
        *in_options(*sheets.READ_OPTIONS, *_TEXT_OPTIONS, *_PDF_OPTIONS),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._operation = self.choice("operation", *_OPTIONS)
        options = _OPTIONS[self._operation]
        defaults = {"binaryPropertyName": "data"} | ({"destinationKey": "data"} if options is _TEXT_OPTIONS else {})
        self.uses_sandbox = self._operation != "csv" and options is not _TEXT_OPTIONS
        self.use(defaults, required=defaults, options=options)
        check_encoding(self.shown["options"].get("encoding"))

    async def run(self, call: Call) -> Outputs:
        values = await self.compiled.evaluate(call)
        if self._operation in sheets.FORMATS:
            return [await sheets.read_tables(call, values, self._operation)]

        held = HeldFiles(call)

        async def read(index: int) -> Any:
            content = await held.read(index, text_of(values, "binaryPropertyName", index))
            return await call.compute(
                lambda: self._value_of(content, values.get("options", index)), len(content) // 100
            )

        def finish(index: int, value: Any) -> Items:
            item, keep = call.received[0][index], values.get("options.keepSource", index)
            fields = copy_of(item["json"]) if keep and keep != "binary" else {}
            if self._operation == "pdf":
                fields |= value
            else:
                set_path(fields, text_of(values, "destinationKey", index), value)
            others = files_without(item, text_of(values, "binaryPropertyName", index))
            return [paired(index, fields, item["binary"] if keep in ("binary", "both") else others)]

        found = await (_read_pdfs(call, values) if self._operation == "pdf" else attempt_each(call, read))
        return [await gather(call, found, finish)]

    def _value_of(self, content: bytes, options: Fields) -> Any:
        if self._operation == "binaryToPropery":
            return base64.b64encode(content).decode()
        text = text_in(content, options, options.get("encoding") or detect(content))
        return text if self._operation != "fromJson" else parsed(text) if text else {}


class ReadPdf(FormatNode):
    known = ("binaryPropertyName", "encrypted", "password")
    uses_sandbox = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.use({"binaryPropertyName": "data"}, required=["binaryPropertyName"])
        if self.parameters.get("encrypted"):
            self.compiled = self.compile(self.shown | {"options": {"password": self.parameters.get("password", "")}})

    async def run(self, call: Call) -> Outputs:
        found, items = await _read_pdfs(call, await self.compiled.evaluate(call)), call.received[0]
        return [await gather(call, found, lambda index, fields: [paired(index, fields, items[index]["binary"])])]


async def _read_pdfs(call: Call, values: Values) -> list[Any]:
    held = HeldFiles(call)

    async def job(index: int) -> Fields:
        content = await held.read(index, text_of(values, "binaryPropertyName", index))
        return {"file": base64.b64encode(content).decode(), "options": values.get("options", index)}

    return await ask(call, "pdf", await attempt_each(call, job))
