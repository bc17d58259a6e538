"""Hostile files end in an error of their own node, and the engine goes on serving."""

import asyncio
import zlib

import pytest
import pytest_asyncio

from kovan.embedded import Embedded
from kovan.workflows import Engine
from tests.support.engines import shared_loop
from tests.support.formats import extract, file_item, rows_of, run_node, workbook

pytestmark = shared_loop
SMALL = {1: {"A": "a", "B": "b"}, 2: {"A": 1, "B": 2}}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def engine():
    async with Engine(Embedded(["javascript"], {"KOVAN_MEMORY_MIB": "128"})) as started:
        yield started


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def hasty_engine():
    """Only for work that never ends: on a slow host, its time limit would come before another error."""
    limits = {"KOVAN_MEMORY_MIB": "128", "N8N_RUNNERS_TASK_TIMEOUT": "3"}
    async with Engine(Embedded(["javascript"], limits)) as started:
        yield started


async def stopped_at_a_limit(engine, running):
    hostile = asyncio.ensure_future(running)
    assert rows_of(await run_node(engine, [{"json": {"data": "<a>1</a>"}}], "xml")) == [{"a": "1"}]
    return (await hostile).error.get("limit")


def select(engine, page, selector):
    wanted = {"values": [{"key": "found", "cssSelector": selector}]}
    return run_node(engine, [{"json": {"data": page}}], "htmlExtract", extractionValues=wanted)


@pytest.mark.parametrize("definition", ['"&b;&b;&b;&b;"', 'SYSTEM "file:///no/such/file"'])
async def test_xml_entities_are_never_expanded(engine, definition):
    text = f'<!DOCTYPE r [<!ENTITY b "text"><!ENTITY a {definition}>]><r>&a;</r>'
    assert "Invalid character entity" in (await run_node(engine, [{"json": {"data": text}}], "xml")).error["message"]


async def test_deep_xml_fails_its_node(engine):
    run = await run_node(engine, [{"json": {"data": "<a>" * 20_000 + "</a>" * 20_000}}], "xml")
    assert run.error["node"] == {"name": "Tested"}


async def test_a_selector_that_explodes_is_stopped(hasty_engine):
    assert await stopped_at_a_limit(hasty_engine, select(hasty_engine, "<p>a</p>" * 300, "nav" + " ~ p" * 8))


async def test_a_pdf_that_inflates_without_end_is_stopped(hasty_engine):
    stream = zlib.compress(zlib.compress(b" " * (200 << 20), 1))
    pdf = (
        b"%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj\n"
        b"3 0 obj <</Type/Page/Parent 2 0 R/Contents 4 0 R>> endobj\n"
        + b"4 0 obj <</Filter[/FlateDecode/FlateDecode]/Length %d>>\nstream\n" % len(stream)
        + stream
        + b"\nendstream endobj\ntrailer <</Root 1 0 R>>"
    )
    assert await stopped_at_a_limit(hasty_engine, extract(hasty_engine, pdf, "pdf"))


async def test_a_zip_bomb_is_refused_before_it_is_unpacked(engine):
    run = await extract(engine, workbook(SMALL, padding=bytes(257 << 20)), "xlsx")
    assert "unpacks to over 256 MiB" in run.error["message"]


async def test_a_huge_declared_range_costs_only_its_cells(engine):
    run = await extract(engine, workbook(SMALL, "A1:XFD1048576"), "xlsx", includeEmptyCells=True)
    assert rows_of(run) == [{"a": 1, "b": 2}]


async def test_a_cell_in_the_far_corner_names_the_range_option(engine):
    saved = workbook(SMALL | {1048576: {"XFD": 1}})
    assert '"Range"' in (await extract(engine, saved, "xlsx")).error["message"]
    assert rows_of(await extract(engine, saved, "xlsx", range="A1:B9")) == [{"a": 1, "b": 2}]


@pytest.mark.parametrize(
    "text", ["," * 21_000_000, "a" + "\n1" * 1_000_001, "," * 20_000], ids=["cells", "rows", "columns"]
)
async def test_csv_past_its_limits_is_refused(engine, text):
    assert "1,000,000 rows or 10,000,000 cells" in (await extract(engine, text, headerRow=False)).error["message"]


@pytest.mark.parametrize("depth", [300, 100_000])
async def test_deep_json_fails_its_node(engine, depth):
    assert (await extract(engine, "[" * depth + "]" * depth, "fromJson")).error["node"] == {"name": "Tested"}


async def test_a_sparse_table_cannot_grow_quadratically(engine):
    items = [{"json": {f"field {number}": 1}} for number in range(2000)]
    assert (
        "over 2,000,000 cells"
        in (await run_node(engine, items, "html", operation="convertToHtmlTable")).error["message"]
    )


async def test_many_items_cannot_multiply_one_large_file(engine):
    items = [file_item(b"a" * (16 << 20))] * 1000
    assert "256 MiB together" in (await run_node(engine, items, "readPDF")).error["message"]
