"""The format nodes' rows of `bench.executions.nodes`. A row that reads a file includes the making of that file."""

from bench.executions.data_nodes import only
from tests.support.engines import chain, node


def pdf_of(text):
    """A PDF of one page. Readers work out the lengths and the cross-reference table that it lacks."""
    drawing = f"BT /F 0.05 Tf 72 760 Td {text} ET"
    font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"
    objects = (
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources<</Font<</F {font}>>>>>>",
        f"<<>>\nstream\n{drawing}\nendstream",
    )
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF"


def assigning(value):
    return {"assignments": {"assignments": [{"name": "data", "type": "string", "value": value}]}}


def after(value, *steps):
    """The steps, given items whose field `data` is this template."""
    nodes = (node(f"Step {number}", *step) for number, step in enumerate(steps))
    return chain(node("Given", "set", 3.4, assigning(value)), *nodes)


def there_and_back(written, read):
    return chain(
        node("Write", "convertToFile", 1.1, {"operation": written}),
        node("Read", "extractFromFile", 1.1, {"operation": read}),
    )


DATE = "=2024-03-05T10:00:{{ $json.group.key % 50 + 10 }}Z"
PAGE = "=<h1>{{ $json.name }}</h1><p>Item <a href='/{{ $json.id }}'>{{ $json.id }}</a></p>"
LINKS = {"extractionValues": {"values": [{"key": "text", "cssSelector": "p"}]}}
LINES = "{{ $input.all().map(item => '(' + item.json.name + ') Tj 0 -0.07 Td').join(' ') }}"
AS_FILE = ("convertToFile", 1.1, {"operation": "toText", "sourceProperty": "data"})
WORKFLOWS = {
    "Date & Time": only("dateTime", 2, operation="addToDate", magnitude=DATE, duration=1),
    "Date & Time 1": only("dateTime", 1, value=DATE),
    "Crypto": only("crypto", 2, value="={{ $json.name }}"),
    "HTML, a template": only("html", 1.2, html=PAGE),
    "HTML, a table": only("html", 1.2, operation="convertToHtmlTable"),
    "HTML, extraction": after(PAGE, ("html", 1.2, {"operation": "extractHtmlContent", **LINKS})),
    "HTML Extract": after(PAGE, ("htmlExtract", 1, LINKS)),
    "Markdown, to HTML": only("markdown", 1, mode="markdownToHtml", markdown="=# {{ $json.name }}\n\nSome *text*"),
    "Markdown, from HTML": only("markdown", 1, html=PAGE),
    "XML, parsing": after("=<a id='{{ $json.id }}'><b>{{ $json.name }}</b></a>", ("xml", 1, {})),
    "XML, building": only("xml", 1, mode="jsonToxml"),
    "File: to CSV": only("convertToFile", 1.1),
    "File: CSV and back": there_and_back("csv", "csv"),
    "File: to XLSX": only("convertToFile", 1.1, operation="xlsx"),
    "File: XLSX and back": there_and_back("xlsx", "xlsx"),
    "File: JSON and back": there_and_back("toJson", "fromJson"),
    "File: text and back": after("={{ $json.name }}", AS_FILE, ("extractFromFile", 1.1, {"operation": "text"})),
    "File: Spreadsheet File": only("spreadsheetFile", 2, operation="toFile"),
    "File: Move Binary Data": only("moveBinaryData", 1.1, mode="jsonToBinary"),
    "File: PDF, a line per item": chain(
        node("Given", "set", 3.4, assigning("=" + pdf_of(LINES)), executeOnce=True),
        node("Write", *AS_FILE),
        node("Read", "readPDF"),
    ),
}
