import csv
import io

import pytest

from kovan_engine.errors import NodeError
from kovan_engine.model.tables import ID, new_table
from kovan_engine.nodes.tables.csv_files import CsvTable, write_csv

THEN = "2024-03-01T10:00:00.000Z"
N8N_EXPORT = f'id,name,qty,paid,due,createdAt,updatedAt\n4,"Ada, L",1.5,true,{THEN},{THEN},{THEN}\n2,,,,,{THEN},{THEN}'


def read(text, **kinds):
    file = CsvTable(text)
    table = new_table("t", file.columns(kinds))
    return table.columns, file.rows(table, keeps_ids=True)


@pytest.mark.parametrize(
    "text",
    [
        N8N_EXPORT,
        N8N_EXPORT.replace("\n", "\r\n\r\n") + "\r\n,,,,,,\r\n",
        N8N_EXPORT.replace(",", ";").replace("; L", ", L").replace("true", "TRUE"),
        "sep=|\n" + N8N_EXPORT.replace(",", "|").replace("| L", ", L"),
    ],
)
def test_n8ns_export_keeps_its_types_ids_and_times_however_it_is_saved(text):
    columns, rows = read(text)
    assert columns == {"name": "string", "qty": "number", "paid": "boolean", "due": "date"}
    assert rows == [[None, None, None, None, 2, THEN, THEN], ["Ada, L", 1.5, True, THEN, 4, THEN, THEN]]


def test_an_export_gives_back_the_same_rows_and_holds_no_formula():
    texts = ["=1+1", " @x", "-2", "+1", "\t=x", "'=x", "'", "", None, "'tis", 'a;=b,"c"\r\n\0é', " "]
    table = new_table("t", [("text", "string"), ("digits", "string"), ("number", "number"), ("none", "date")])
    numbers = [-1.5, 0.1 + 0.2, 1e21, 1e-7, 2**53, None]
    rows = [[text, "12", numbers[at % 6], None, at + 1, THEN, THEN] for at, text in enumerate(texts)]
    write_csv(table, rows, file := io.StringIO(newline=""))
    assert read(file.getvalue()) == (table.columns, rows)
    written = [cells[1] for cells in csv.reader(io.StringIO(file.getvalue(), newline=""))]
    assert not [cell for cell in written if cell.lstrip().startswith(("=", "+", "-", "@"))]


def test_text_that_a_number_would_change_stays_text():
    assert read("zip,card\n007,12345678901234567891")[1][0][:ID] == ["007", "12345678901234567891"]


@pytest.mark.parametrize(
    ("text", "kinds", "cause"),
    [
        ("a\n01/02/2024", {"a": "date"}, "Line 2: '01/02/2024' .* no clear date"),
        ("a;b\n1,5;x", {"a": "number"}, "Line 2: '1,5' .* no number"),
        ("Orders\na,b\n1,2\n3,4", {}, "line 2 do not fit"),
        ("id,a\n1,x\n1,y", {}, "Line 3: an id"),
        ('a,b\n1,"2', {}, "Line 2 is not CSV"),
        ('"a""); DROP TABLE x",b\n1,2', {}, "is no column name"),
        ("a,A\n1,2", {}, "twice"),
        ("\n", {}, "empty"),
    ],
)
def test_a_file_that_is_unclear_is_refused_with_the_place(text, kinds, cause):
    with pytest.raises(NodeError, match=cause):
        read(text, **kinds)


def test_numbers_and_dates_in_another_spelling_are_pointed_out():
    file = CsvTable("name;price;day;zip:string;count\nAda;1,5;2024-01-31 09:30;01;3\nBo;;;02;#DIV/0!\n")
    assert file.doubtful_columns(new_table("t", file.columns({}))) == ["price", "day", "count"]
