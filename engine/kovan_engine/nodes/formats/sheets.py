"""Reading and writing tables, for Extract from File, Convert to File and Spreadsheet File."""

import base64
import io
import zipfile
from contextlib import suppress
from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.files import descriptor_of
from kovan_engine.model.items import Items, error_item
from kovan_engine.model.values.kinds import replace_dates
from kovan_engine.model.values.text import to_text
from kovan_engine.node import as_fields
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import Values
from kovan_engine.nodes.formats import csv_reading
from kovan_engine.nodes.formats.base import Fields, HeldFiles, ask, attempt_each, gather, paired, paired_to_all, text_of
from kovan_engine.nodes.formats.csv_reading import CsvFile
from kovan_engine.nodes.formats.encodings import decode

FORMATS = ("csv", "html", "ods", "rtf", "xls", "xlsx")
ROW_OPTIONS = ("headerRow", "includeEmptyCells")
WORKBOOK_OPTIONS = ("range", "sheetName", "rawData", "readAsString")
READ_OPTIONS = (*ROW_OPTIONS, *WORKBOOK_OPTIONS, *csv_reading.OPTIONS)
WRITE_OPTIONS = ("fileName", "headerRow", "compression", "delimiter", "sheetName")
MAX_UNPACKED_MIB = 256

_BYTES_PER_ITEM = 20  # turns a file's size into the measure of `Call.compute`


def write_options(file_format: str) -> tuple[str, ...]:
    further = {"xlsx": ("sheetName", "compression"), "ods": ("sheetName", "compression"), "xls": ("sheetName",)}
    return ("fileName", "headerRow", *further.get(file_format, ()))


async def read_tables(call: Call, values: Values, file_format: str) -> Items:
    """An item for each row of each item's file. `file_format` may be "autodetect" or, for any workbook, ""."""
    held, room = HeldFiles(call), csv_reading.Room()

    async def load(index: int) -> CsvFile | Fields:
        name, options = text_of(values, "binaryPropertyName", index), values.get("options", index)
        content = await held.read(index, name)
        is_csv = file_format == "csv" or (file_format == "autodetect" and _says_csv(descriptor(index)))
        reader = CsvFile if is_csv else _workbook_job
        return await call.compute(lambda: reader(content, options), len(content) // _BYTES_PER_ITEM)

    def descriptor(index: int) -> Fields:
        return descriptor_of(call.received[0][index], text_of(values, "binaryPropertyName", index), index)

    files = await attempt_each(call, load)
    workbooks = {index: file for index, file in enumerate(files) if isinstance(file, dict)}
    odd = {index: file.job() for index, file in enumerate(files) if isinstance(file, CsvFile) and not file.is_plain}
    answers: dict[int, Any] = {}
    for program, jobs in (("readSheet", workbooks), ("csv", odd)):
        answers |= zip(jobs, await ask(call, program, list(jobs.values())), strict=True)

    async def rows(index: int) -> Items:
        file, answer = files[index], answers.get(index)
        for failure in (file, answer):
            if isinstance(failure, NodeError):
                raise failure
        headless = values.get("options.headerRow", index) is False

        def items() -> Items:
            found = file.rows(answer, room) if isinstance(file, CsvFile) else answer or []
            pair = {"item": index}
            return [{"json": {"row": row} if headless else row, "pairedItem": pair} for row in found]

        return await call.compute(items, len(file.text) // _BYTES_PER_ITEM if isinstance(file, CsvFile) else 0)

    return await gather(call, await attempt_each(call, rows), lambda _, items: items)


def _says_csv(descriptor: Fields) -> bool:
    kind = descriptor.get("mimeType")
    return kind == "text/csv" or (kind == "text/plain" and descriptor.get("fileExtension") == "csv")


def _workbook_job(content: bytes, options: Fields) -> Fields:
    options = options | {name: to_text(options[name]) for name in ("range", "sheetName") if options.get(name)}
    if content.startswith(b"PK\x03\x04"):
        _check_unpacked_size(content)
    else:
        with suppress(NodeError):  # left to itself, the library takes text for Latin-1
            return {"text": decode(content), "options": options}
    return {"file": base64.b64encode(content).decode(), "options": options}


def _check_unpacked_size(content: bytes) -> None:
    """Only saves time. An archive that lies about its sizes meets the sandbox's limits instead."""
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_MIB << 20:
            raise NodeError(f"The workbook unpacks to over {MAX_UNPACKED_MIB} MiB. Split it, or save it as CSV.")


async def write_table(call: Call, values: Values, file_format: str, stem: str) -> Items:
    """One item, whose file holds a row for each item."""
    try:
        options = values.get("options")
        rows = [replace_dates(as_fields(fields), to_text) for fields in call.fields]
        [written] = await ask(call, "writeSheet", [{"rows": rows, "format": file_format, "options": options}])
        if isinstance(written, NodeError):
            raise written
        name = to_text(options["fileName"]) if "fileName" in options else f"{stem}.{file_format}"
        file = await call.services.files.write(base64.b64decode(written["file"]), name)
        item = paired(0, {}, {text_of(values, "binaryPropertyName", 0): file})
        if written["marked"]:
            call.hint("formulaAsText", f"{written['marked']} cells looked like formulas, and got an apostrophe first.")
    except NodeError as error:
        item = error_item(call.tolerate(error, 0), 0)
    return [paired_to_all(call, item)]
