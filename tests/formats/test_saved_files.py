"""A file as people save it gives the rows of a clean one, or a message that names the option to set."""

import csv
import io
import random

import pytest

from kovan_engine.nodes.formats.csv_reading import CsvFile
from tests.support.engines import engine, shared_loop  # noqa: F401
from tests.support.formats import content_of, extract, file_item, rows_of, run_node, workbook

CLEAN = "name,price\nZoë,1.5\nAnn,2\n"
ROWS = [{"name": "Zoë", "price": "1.5"}, {"name": "Ann", "price": "2"}]
TABLE = {3: {"A": "name", "B": "price"}, 4: {"A": "Zoë", "B": 1.5}}


@shared_loop
@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 1),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=|\r\n" + CLEAN.replace(",", "|"),
        "\n,\n" + CLEAN + "\n  \n",
    ],
)
async def test_csv_reads_the_same_however_it_was_saved(engine, saved):  # noqa: F811
    assert rows_of(await extract(engine, saved)) == ROWS


@shared_loop
@pytest.mark.parametrize(
    "lines", [["A (x; y)", "B (x; y)", "C (x; y; z)"], ["a;b", "c", "d"], ["Agent", "A (x; y)", "B (x; y)", "C (x; y)"]]
)
async def test_uneven_semicolons_leave_one_column_whole(engine, lines):  # noqa: F811
    assert rows_of(await extract(engine, "\n".join(lines), headerRow=False)) == [{"row": {"0": each}} for each in lines]


@shared_loop
async def test_rows_without_a_header_are_cut_at_even_semicolons(engine):  # noqa: F811
    rows = rows_of(await extract(engine, "a;1\n  \nb;2\n", headerRow=False))
    assert rows == [{"row": {"0": "a", "1": "1"}}, {"row": {"0": "b", "1": "2"}}]


@shared_loop
async def test_decimal_commas_do_not_hide_semicolons(engine):  # noqa: F811
    assert rows_of(await extract(engine, "name;price\nZoë;1,5\n")) == [{"name": "Zoë", "price": "1,5"}]


@shared_loop
async def test_a_given_delimiter_is_never_second_guessed(engine):  # noqa: F811
    assert rows_of(await extract(engine, "a;b\n1;2\n", delimiter=",")) == [{"a;b": "1;2"}]


@shared_loop
async def test_equal_headers_are_numbered(engine):  # noqa: F811
    assert rows_of(await extract(engine, "n,n_1,n\n1,2,3")) == [{"n": "1", "n_1": "2", "n_2": "3"}]


@shared_loop
@pytest.mark.parametrize("title", ["Prices\n", "Prices,\n,\n", "Prices\nMay 2024\n\n"])
async def test_a_title_names_the_line_to_start_at(engine, title):  # noqa: F811
    line = title.count("\n") + 1
    assert f'"Starting Line" to {line}' in (await extract(engine, title + CLEAN)).error["message"]
    assert rows_of(await extract(engine, title + CLEAN, fromLine=line)) == ROWS


@shared_loop
async def test_bytes_that_do_not_fit_name_the_encoding_option(engine):  # noqa: F811
    saved = "name\n€ë".encode("cp1252")
    assert '"Encoding"' in (await extract(engine, saved)).error["message"]
    assert rows_of(await extract(engine, saved, encoding="latin1")) == [{"name": "€ë"}]


@shared_loop
@pytest.mark.parametrize("mark", ["", "\ufeff"])
async def test_the_oldest_reader_keeps_accents(engine, mark):  # noqa: F811
    run = await run_node(engine, [file_item(mark + CLEAN)], "spreadsheetFile")
    assert rows_of(run) == [{"name": "Zoë", "price": 1.5}, {"name": "Ann", "price": 2}]


@shared_loop
async def test_blank_rows_above_a_sheets_header_are_skipped(engine):  # noqa: F811
    assert rows_of(await extract(engine, workbook(TABLE, "A1:B4"), "xlsx")) == [{"name": "Zoë", "price": 1.5}]


@shared_loop
async def test_a_sheets_title_names_the_range_to_set(engine):  # noqa: F811
    saved = workbook({1: {"A": "Prices"}} | TABLE)
    assert '"Range" to 2' in (await extract(engine, saved, "xlsx")).error["message"]
    assert rows_of(await extract(engine, saved, "xlsx", range="2")) == [{"name": "Zoë", "price": 1.5}]


@shared_loop
async def test_plain_csv_is_cut_as_the_library_cuts_it(engine):  # noqa: F811
    chance = random.Random(7)
    files = []
    for _ in range(150):
        text = io.StringIO()
        rows = [["".join(chance.choices('a ,"\né', k=chance.randrange(4))) for _ in range(3)] for _ in range(4)]
        csv.writer(text, lineterminator=chance.choice(["\n", "\r\n"])).writerows(rows)
        files.append(text.getvalue())
    options = {"headerRow": False, "includeEmptyCells": True, "delimiter": ",", "maxRowCount": 4}
    results = []
    for ending, is_plain in (("", True), ('a"', False)):  # past the rows that are read
        assert all(CsvFile((text + ending).encode(), options).is_plain is is_plain for text in files)
        items = [file_item(text + ending) for text in files]
        results.append(rows_of(await run_node(engine, items, "extractFromFile", options=options)))
    assert len(results[0]) == 600
    assert results[0] == results[1]


@shared_loop
async def test_a_workbook_given_as_csv_is_named(engine):  # noqa: F811
    assert "XLSX" in (await extract(engine, workbook(TABLE))).error["message"]


@shared_loop
async def test_one_column_of_lists_can_be_read_as_it_is(engine):  # noqa: F811
    saved = "tags\na;b\nc;d\ne;f"
    assert "or to 1 to read the file as it is" in (await extract(engine, saved)).error["message"]
    assert rows_of(await extract(engine, saved, fromLine=1))[0] == {"tags": "a;b"}


@shared_loop
async def test_csv_rounds_as_n8n_does_but_keeps_the_cents_of_a_long_amount(engine):  # noqa: F811
    numbers = [1234567890.12, 123456789012.5, 100 / 3, 0.1 + 0.2]
    run = await run_node(engine, [{"json": {"n": each}} for each in numbers], "convertToFile")
    assert content_of(run).decode("utf-8-sig").split() == [
        "n",
        "1234567890.12",
        "123456789012.5",
        "33.33333333",
        "0.3",
    ]
