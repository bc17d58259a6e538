"""Spreadsheet File, which Extract from File and Convert to File replaced."""

from kovan_engine.model.items import Outputs
from kovan_engine.node import Node
from kovan_engine.node.call import Call
from kovan_engine.nodes.formats import sheets
from kovan_engine.nodes.formats.base import FormatNode, in_options


class SpreadsheetFile(FormatNode):
    versions = (1, 2)
    known = ("operation", "binaryPropertyName", "fileFormat", *in_options(*sheets.READ_OPTIONS, *sheets.WRITE_OPTIONS))
    late_choices = ("fileFormat",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._writes = self.choice("operation", "fromFile", "toFile") == "toFile"
        if self._writes:
            self._format = self.choice("fileFormat", "xls", *sheets.FORMATS)
            options = sheets.write_options(self._format)
        else:
            # Version 1 reads even CSV as a workbook, so that numbers and dates become numbers.
            self._format = self.choice("fileFormat", "autodetect", *sheets.FORMATS) if self.version > 1 else ""
            options = sheets.READ_OPTIONS if self._format == "csv" else sheets.ROW_OPTIONS + sheets.WORKBOOK_OPTIONS
        self.uses_sandbox = self._writes or self._format != "csv"
        self.use({"binaryPropertyName": "data"}, required=["binaryPropertyName"], options=options)

    async def run(self, call: Call) -> Outputs:
        values = await self.compiled.evaluate(call)
        if self._writes:
            return [await sheets.write_table(call, values, self._format, "spreadsheet")]
        return [await sheets.read_tables(call, values, self._format)]
