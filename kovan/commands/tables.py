"""List, create, import, export and remove the tables that Data Table nodes use.

It works on the store in KOVAN_HOME, or the one that DB_TYPE and DB_POSTGRESDB_* name, also while a server runs.

To bring a table over from n8n, download it there as CSV, and import it under the same name or the same id:

  kovan tables import Orders Orders.csv --id 8dKq2LmZ0aXb71Yc
"""

import argparse
import asyncio
import io
import sys
from pathlib import Path

from kovan.errors import UsageError
from kovan.settings.storage import storage_policy
from kovan.settings.variables import Variables
from kovan.stored_tables import open_tables
from kovan.text_table import print_json, print_table
from kovan_common.constants import DEFAULT_TENANT, MIB
from kovan_engine.errors import NodeError
from kovan_engine.model.tables import KINDS, Filter, Table, new_table
from kovan_engine.node.services import DataTables
from kovan_engine.nodes.tables.csv_files import CsvTable, write_csv

LARGEST_FILE_BYTES = 512 * MIB
HEADINGS = {"id": "ID", "name": "NAME", "rows": "ROWS", "bytes": "BYTES", "columns": "COLUMNS"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    for name, (perform, summary) in {
        "list": (_list, "a tenant's tables"),
        "create": (_create, "make an empty table, and print its id"),
        "import": (_import, "read a CSV file into a table, which is made if need be"),
        "export": (_export, "write a table as CSV to standard output"),
        "remove": (_remove, "delete a table with its rows, for good"),
    }.items():
        action = actions.add_parser(name, help=summary)
        action.set_defaults(perform=perform)
        action.add_argument("--tenant", default=DEFAULT_TENANT)
        if name != "list":
            action.add_argument("table", metavar="NAME", help="its name" + ", or its id" * (name != "create"))
        if name in ("create", "import"):
            action.add_argument("--id", help="the id that the table has in n8n, by which exports name it")
            action.add_argument(
                "--column", type=_column, action="append", default=[], metavar="NAME:TYPE", help=", ".join(KINDS)
            )
    actions.choices["list"].add_argument("--json", action="store_true")
    actions.choices["import"].add_argument("file", type=Path, metavar="FILE.csv")
    actions.choices["import"].add_argument("--append", action="store_true", help="add to a table that has rows")


def main(options: argparse.Namespace) -> int:
    # A slip must not make a tenant. One that the settings have lost may still read and remove its tables.
    if options.action in ("create", "import") and options.tenant not in storage_policy(Variables()).quotas:
        raise UsageError(f"There is no tenant {options.tenant!r}. Set KOVAN_CONFIG as it is for `kovan serve`.")

    async def perform() -> None:
        async with open_tables(Variables(), options.tenant) as tables:
            await options.perform(tables, options)

    try:
        asyncio.run(perform())
    except NodeError as error:
        print(f"kovan: {error.message}\n{error.description or ''}".rstrip(), file=sys.stderr)
        return 1
    return 0


async def _list(tables: DataTables, options: argparse.Namespace) -> None:
    listed = [
        {"id": each.id, "name": each.name, "rows": each.row_count, "bytes": each.stored_bytes}
        | {"columns": each.columns if options.json else _columns_of(each)}
        for each in sorted(await tables.all(), key=lambda each: each.name.lower())
    ]
    print_json(listed) if options.json else print_table(HEADINGS, listed)


async def _create(tables: DataTables, options: argparse.Namespace) -> None:
    print((await _stored(tables, new_table(options.table, options.column, options.id))).id)


async def _import(tables: DataTables, options: argparse.Namespace) -> None:
    file, existing = CsvTable(_text_of(options.file)), await _found(tables, options.table)
    table = existing or new_table(options.table, file.columns(dict(options.column)), options.id)
    if options.id not in (None, table.id) or not dict(options.column).items() <= table.columns.items():
        raise NodeError(f"The table {table.name!r} exists, with another id or other columns.", "Remove it first.")
    if table.row_count and not options.append:
        raise NodeError(f"The table {table.name!r} has rows already.", "Add --append, or remove the table first.")
    rows = file.rows(table, keeps_ids=not table.row_count)
    if not existing:
        table = await _stored(tables, table)
    try:
        await tables.insert(table, rows)
    except NodeError:
        if not existing:
            await tables.remove(table)
        raise
    print(f"Imported {len(rows)} rows into {table.name!r} (id {table.id}), with the columns {_columns_of(table)}.")
    for column in () if existing else sorted(set(file.doubtful_columns(table)) - dict(options.column).keys()):
        remedy = f"If it holds numbers or dates, remove the table, and import with --column {column}:TYPE."
        print(f"kovan: The type of the column {column!r} is not clear, so it is text. {remedy}", file=sys.stderr)


async def _export(tables: DataTables, options: argparse.Namespace) -> None:
    table = await _required(tables, options.table)
    rows = [row async for page in tables.select(table, Filter()) for row in page]
    # Excel takes a file with no byte order mark to be in the system's own encoding.
    write_csv(table, rows, output := io.TextIOWrapper(sys.stdout.buffer, "utf-8-sig", newline=""))
    output.detach()


async def _remove(tables: DataTables, options: argparse.Namespace) -> None:
    await tables.remove(await _required(tables, options.table))


async def _found(tables: DataTables, name_or_id: str) -> Table | None:
    return await tables.get("name", name_or_id) or await tables.get("id", name_or_id)


async def _required(tables: DataTables, name_or_id: str) -> Table:
    if not (table := await _found(tables, name_or_id)):
        raise NodeError(f"Tenant {tables.tenant!r} has no table {name_or_id!r}.", "`kovan tables list` names them.")
    return table


async def _stored(tables: DataTables, table: Table) -> Table:
    if not (created := await tables.create(table)):
        raise NodeError(f"A table has the name {table.name!r} or the id {table.id} already.", "Remove it first.")
    return created


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            if len(content := file.read(LARGEST_FILE_BYTES + 1)) > LARGEST_FILE_BYTES:
                raise UsageError(f"{path} is over {LARGEST_FILE_BYTES // MIB} MiB. Split it, and use --append.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as `CSV UTF-8`.") from None


def _column(text: str) -> tuple[str, str]:
    name, _, kind = text.partition(":")
    return name, kind.lower() or "string"


def _columns_of(table: Table) -> str:
    return " ".join(f"{name}:{kind}" for name, kind in table.columns.items())
