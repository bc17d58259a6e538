"""Running format nodes on files, and making workbooks by hand."""

import base64
import io
import zipfile

from tests.support.engines import chain, node


def file_item(content, name="file.bin"):
    content = content.encode() if isinstance(content, str) else content
    return {"json": {}, "binary": {"data": {"data": base64.b64encode(content).decode(), "fileName": name}}}


def content_of(run):
    return base64.b64decode(run.output[0]["binary"]["data"]["data"])


def rows_of(run):
    assert run.error is None, run.error
    return [item["json"] for item in run.output]


async def run_node(engine, items, kind, version=1, **parameters):
    return await engine.run(chain(node("Tested", kind, version, parameters)), items, check=False)


async def extract(engine, content, operation="csv", **options):
    return await run_node(engine, [file_item(content)], "extractFromFile", operation=operation, options=options)


def workbook(rows, declared=None, **further_parts):
    """An XLSX file. `rows` is {row number: {column letters: text or number}}."""

    def cell(address, value):
        if isinstance(value, str):
            return f'<c r="{address}" t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c r="{address}"><v>{value}</v></c>'

    cells = "".join(
        f'<row r="{number}">{"".join(cell(f"{column}{number}", value) for column, value in row.items())}</row>'
        for number, row in rows.items()
    )
    dimension = f'<dimension ref="{declared}"/>' if declared else ""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"
    parts = {
        "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
        f'<Override PartName="/xl/workbook.xml" ContentType="{kind}"/></Types>',
        "xl/workbook.xml": f'<workbook {main}><sheets><sheet name="One" sheetId="1"/></sheets></workbook>',
        "xl/worksheets/sheet1.xml": f"<worksheet {main}>{dimension}<sheetData>{cells}</sheetData></worksheet>",
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in (parts | further_parts).items():
            archive.writestr(name, text)
    return packed.getvalue()
