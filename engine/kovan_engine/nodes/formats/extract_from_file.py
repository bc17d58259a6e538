"""Extract from File, and Read PDF, which came before it."""

import base64
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.paths import set_path
from kovan_engine.node import Call, Fields, Item, Node, NodeType, Outputs, Parameter, Program, Values
from kovan_engine.nodes.formats import csv_reading, sheets
from kovan_engine.nodes.formats.contents import FILE_FIELD, HeldFiles, files_without, parsed, text_in
from kovan_engine.nodes.formats.encodings import check_encoding, detect

_TEXTS = ("text", "xml", "fromJson", "binaryToPropery")  # the last is n8n's spelling
_PDF = Program(__file__, "pdf.js")


class ExtractFromFile(NodeType):
    versions = (1, 1.1)
    known = (
        kit.choice("operation", *sheets.FORMATS, "pdf", *_TEXTS),
        FILE_FIELD,
        Parameter("destinationKey", "data", required=True, when={"operation": _TEXTS}),
        *kit.options("encoding", "stripBOM", "keepSource", when={"operation": _TEXTS}),
        *kit.options("joinPages", "maxPages", "password", "keepSource", when={"operation": "pdf"}),
        *kit.options(*sheets.WORKBOOK_OPTIONS, when={"operation": sheets.WORKBOOKS}),
        *kit.options(*sheets.ROW_OPTIONS, when={"operation": ("csv", "html")}),
        *kit.options(*csv_reading.OPTIONS, when={"operation": "csv"}),
        *kit.options("rawData", when={"operation": ("html", "rtf")}),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._operation = self.parameters["operation"]
        self.uses_sandbox = self._operation not in ("csv", *_TEXTS)
        check_encoding(self.parameters)

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        if self._operation in sheets.FORMATS:
            return [await sheets.read_tables(call, values, self._operation)]

        held = HeldFiles(call)

        async def read(index: int) -> Any:
            content = await held.read(index, values.text("binaryPropertyName", index))
            given = values.get("options", index)
            return await call.compute(lambda: self._value_of(content, given), len(content) // 100)

        def finish(index: int) -> Item:
            item, keep = call.received[0][index], values.get("options.keepSource", index)
            fields = kit.copy_of(item["json"]) if keep and keep != "binary" else {}
            if self._operation == "pdf":
                fields |= found[index]
            else:
                set_path(fields, values.text("destinationKey", index), found[index])
            others = files_without(item, values.text("binaryPropertyName", index))
            return kit.paired(index, fields, item["binary"] if keep in ("binary", "both") else others)

        found: list[Any] = await (_read_pdfs(call, values, "options") if self._operation == "pdf" else call.each(read))
        return [await call.map_items(finish, after=found)]

    def _value_of(self, content: bytes, given: Fields) -> Any:
        if self._operation == "binaryToPropery":
            return base64.b64encode(content).decode()
        text = text_in(content, given, given.get("encoding") or detect(content))
        return text if self._operation != "fromJson" else parsed(text) if text else {}


class ReadPdf(NodeType):
    known = (FILE_FIELD, Parameter("encrypted", False), Parameter("password", "", when={"encrypted": True}))
    uses_sandbox = True

    async def run(self, call: Call) -> Outputs:
        found, items = await _read_pdfs(call, await self.evaluate(call), ()), call.received[0]
        return [
            await call.map_items(lambda index: kit.paired(index, found[index], items[index]["binary"]), after=found)
        ]


async def _read_pdfs(call: Call, values: Values, settings: str | tuple[()]) -> list[Any]:
    """`settings` is the path of the parameters that hold the password."""
    held = HeldFiles(call)

    async def job(index: int) -> Fields:
        content = await held.read(index, values.text("binaryPropertyName", index))
        return {"file": base64.b64encode(content).decode(), "options": values.get(settings, index)}

    return await call.run_jobs(_PDF, await call.each(job))
