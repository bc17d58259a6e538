"""What users typed cannot act in the spreadsheets and tables that a workflow writes."""

import io
import zipfile

import pytest

from tests.support.engines import engine, shared_loop  # noqa: F401
from tests.support.formats import content_of, extract, rows_of, run_node

pytestmark = shared_loop


async def table_of(engine, text, **options):  # noqa: F811
    return await run_node(engine, [{"json": {text: text}}], "html", operation="convertToHtmlTable", options=options)


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("=1+1", "'=1+1"),
        (" =A1", "' =A1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("-2+3+cmd|x!A1", "'-2+3+cmd|x!A1"),
        ("+A1*2", "'+A1*2"),
        ("a\r=1", "a\r'=1"),
        *((text, text) for text in ("-5", "+47 (0) 22-33", "@ann", "- milk", "a=b", "=")),
    ],
)
async def test_csv_marks_formulas_and_nothing_else(engine, text, written):  # noqa: F811
    run = await run_node(engine, [{"json": {text: text}}], "convertToFile")
    assert content_of(run).decode("utf-8-sig") == f"{written}\n{written}"
    assert bool(run.node_runs[-1][1].get("hints")) == (text != written)


async def test_xlsx_holds_a_formula_as_text(engine):  # noqa: F811
    run = await run_node(engine, [{"json": {"a": "=1+1"}}], "convertToFile", operation="xlsx")
    sheet = zipfile.ZipFile(io.BytesIO(content_of(run))).read("xl/worksheets/sheet1.xml").decode()
    assert 't="str"><v>=1+1</v>' in sheet
    assert "<f>" not in sheet


async def test_an_html_file_escapes_its_cells(engine):  # noqa: F811
    run = await run_node(engine, [{"json": {"a": '"><img src=x>'}}], "convertToFile", operation="html")
    assert "<img" not in content_of(run).decode()


@pytest.mark.parametrize(
    "text", ["<script>x()</script>", "<img src=x onerror=y>", "<a href='/'>a</a>", "</td></TABLE>", "<!--", "<b/x=y>"]
)
async def test_a_table_shows_active_markup_as_text(engine, text):  # noqa: F811
    [row] = rows_of(await table_of(engine, text))
    assert row["table"].count(text.replace("<", "&lt;").replace(">", "&gt;")) == 2
    assert text not in row["table"]


async def test_a_table_keeps_markup_when_asked(engine):  # noqa: F811
    [row] = rows_of(await table_of(engine, "<a href='/'>a</a>", allowMarkup=True))
    assert "<a href='/'>a</a></td>" in row["table"]


@pytest.mark.parametrize("file_format", ["xls", "xlsx", "ods"])
async def test_long_text_comes_back_whole(engine, file_format):  # noqa: F811
    rows = [{"a": "ë" * 256, "b": "x" * 4000, "c": "=1+1"}]
    written = await run_node(engine, [{"json": row} for row in rows], "convertToFile", operation=file_format)
    assert rows_of(await extract(engine, content_of(written), file_format)) == rows


async def test_text_too_long_for_xls_fails_instead_of_being_cut(engine):  # noqa: F811
    run = await run_node(engine, [{"json": {"a": "x" * 4001}}], "convertToFile", operation="xls")
    assert "Write XLSX" in run.error["message"]
