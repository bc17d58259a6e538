"""Reading and writing tables, for Extract from File, Convert to File and Spreadsheet File."""

import base64
import io
import zipfile
from contextlib import suppress
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.files import descriptor_of
from kovan_engine.model.values.kinds import replace_dates
from kovan_engine.node import Call, Fields, Items, NodeError, Parameter, Program, Values
from kovan_engine.nodes.formats import csv_reading
from kovan_engine.nodes.formats.contents import HeldFiles
from kovan_engine.nodes.formats.csv_reading import CsvFile
from kovan_engine.nodes.formats.encodings import decode

FORMATS = ("csv", "html", "ods", "rtf", "xls", "xlsx")
WORKBOOKS = ("ods", "xls", "xlsx")
ROW_OPTIONS = ("headerRow", "includeEmptyCells")
WORKBOOK_OPTIONS = (*ROW_OPTIONS, "range", "sheetName", "rawData", "readAsString")
MAX_UNPACKED_MIB = 256

_BYTES_PER_ITEM = 20  # turns a file's size into the measure of `Call.compute`
_READ, _WRITE, _ODD_CSV = (Program(__file__, name) for name in ("readSheet.js", "writeSheet.js", "csv.js"))


def write_options(format_parameter: str) -> list[Parameter]:
    return [
        *kit.options("fileName", "headerRow", when={format_parameter: FORMATS}),
        *kit.options("sheetName", when={format_parameter: WORKBOOKS}),
        *kit.options("compression", when={format_parameter: ("ods", "xlsx")}),
    ]


async def read_tables(call: Call, values: Values, file_format: str) -> Items:
    """An item for each row of each item's file. `file_format` may be "autodetect" or, for any workbook, ""."""
    held, room = HeldFiles(call), csv_reading.Room()

    async def load(index: int) -> CsvFile | Fields:
        name, given = values.text("binaryPropertyName", index), values.get("options", index)
        content = await held.read(index, name)
        descriptor = descriptor_of(call.received[0][index], name, index)
        is_csv = file_format == "csv" or (file_format == "autodetect" and _says_csv(descriptor))
        reader = CsvFile if is_csv else _workbook_job
        return await call.compute(lambda: reader(content, given), len(content) // _BYTES_PER_ITEM)

    files: list[Any] = await call.each(load)
    workbooks = {index: file for index, file in enumerate(files) if isinstance(file, dict)}
    odd = {index: file.job() for index, file in enumerate(files) if isinstance(file, CsvFile) and not file.is_plain}
    answers: dict[int, Any] = {}
    for program, jobs in ((_READ, workbooks), (_ODD_CSV, odd)):
        answers |= zip(jobs, await call.run_jobs(program, list(jobs.values())), strict=True)

    async def rows(index: int) -> Items:
        file, answer = files[index], answers.get(index)
        if isinstance(answer, NodeError):
            raise answer
        headless = values.get("options.headerRow", index) is False

        def items() -> Items:
            found = file.rows(answer, room) if isinstance(file, CsvFile) else answer or []
            pair = {"item": index}
            return [{"json": {"row": row} if headless else row, "pairedItem": pair} for row in found]

        return await call.compute(items, len(file.text) // _BYTES_PER_ITEM if isinstance(file, CsvFile) else 0)

    return await call.map_items(rows, after=files)


def _says_csv(descriptor: Fields) -> bool:
    kind = descriptor.get("mimeType")
    return kind == "text/csv" or (kind == "text/plain" and descriptor.get("fileExtension") == "csv")


def _workbook_job(content: bytes, given: Fields) -> Fields:
    given = given | {name: kit.to_text(given[name]) for name in ("range", "sheetName") if given.get(name)}
    if content.startswith(b"PK\x03\x04"):
        _check_unpacked_size(content)
    else:
        with suppress(NodeError):  # left to itself, the library takes text for Latin-1
            return {"text": decode(content), "options": given}
    return {"file": base64.b64encode(content).decode(), "options": given}


def _check_unpacked_size(content: bytes) -> None:
    """Refuse a huge workbook early. This is no guard: one that lies about its sizes meets the sandbox's limits."""
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_MIB << 20:
            raise NodeError(f"The workbook unpacks to over {MAX_UNPACKED_MIB} MiB. Split it, or save it as CSV.")


async def write_table(call: Call, values: Values, file_format: str, stem: str) -> Items:
    """One item, whose file holds a row for each item."""
    try:
        given = values.get("options")
        rows = [replace_dates(kit.as_fields(fields), kit.to_text) for fields in call.fields]
        [written] = await call.run_jobs(_WRITE, [{"rows": rows, "format": file_format, "options": given}])
        if isinstance(written, NodeError):
            raise written
        name = kit.to_text(given["fileName"]) if "fileName" in given else f"{stem}.{file_format}"
        file = await call.services.files.write(base64.b64decode(written["file"]), name)
        item = kit.paired(0, {}, {values.text("binaryPropertyName", 0): file})
        if written["marked"]:
            call.hint("formulaAsText", f"{written['marked']} cells looked like formulas, and got an apostrophe first.")
    except NodeError as error:
        item = kit.error_item(call.tolerate(error, 0), 0)
    return [item | {"pairedItem": kit.pairs(call.count)}]
