"""Spreadsheet File, which Extract from File and Convert to File replaced."""

from kovan_engine.node import Call, Node, NodeType, Outputs, choice, only, options
from kovan_engine.nodes.formats import csv_reading, sheets
from kovan_engine.nodes.formats.contents import FILE_FIELD


class SpreadsheetFile(NodeType):
    versions = (1, 2)
    known = (
        choice("operation", "fromFile", "toFile"),
        choice("fileFormat", "xls", *sheets.FORMATS, late=True, when={"operation": "toFile"}),
        # Version 1 reads even CSV as a workbook, so that numbers and dates become numbers.
        choice("fileFormat", "autodetect", *sheets.FORMATS, late=True, since=2),
        FILE_FIELD,
        *only(*sheets.write_options("fileFormat"), when={"operation": "toFile"}),
        *options(*sheets.WORKBOOK_OPTIONS, when={"operation": "fromFile"}),
        *options(*csv_reading.OPTIONS, when={"operation": "fromFile", "fileFormat": "csv"}),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._writes, self._format = self.parameters["operation"] == "toFile", self.parameters.get("fileFormat", "")
        self.uses_sandbox = self._writes or self._format != "csv"

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        if self._writes:
            return [await sheets.write_table(call, values, self._format, "spreadsheet")]
        return [await sheets.read_tables(call, values, self._format)]
