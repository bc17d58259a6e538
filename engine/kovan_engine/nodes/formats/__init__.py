"""Nodes that turn one format into another: dates, hashes, markup and files."""

_TYPES = {
    "dateTime": "date_time:DateAndTime",
    "crypto": "crypto:Crypto",
    "html": "html:Html",
    "htmlExtract": "html:HtmlExtract",
    "markdown": "markdown:Markdown",
    "xml": "xml:Xml",
    "convertToFile": "convert_to_file:ConvertToFile",
    "extractFromFile": "extract_from_file:ExtractFromFile",
    "readPDF": "extract_from_file:ReadPdf",
    "spreadsheetFile": "spreadsheet_file:SpreadsheetFile",
    "moveBinaryData": "move_binary_data:MoveBinaryData",
}
NODES = {f"n8n-nodes-base.{name}": f"kovan_engine.nodes.formats.{target}" for name, target in _TYPES.items()}
