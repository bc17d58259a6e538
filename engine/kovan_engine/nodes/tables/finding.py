"""Which table a node means."""

import shlex
from typing import Any

from kovan_engine.model.tables import Table
from kovan_engine.node import NodeError, to_text
from kovan_engine.node.services import DataTables

_IMPORT = "Download the table from n8n as CSV, and run: kovan tables import"


def names_of(locator: Any) -> tuple[str, str]:
    """The id and the name that a `dataTableId` parameter gives. Either may be empty.

    A table that was chosen from the editor's list has both. Its name finds it where it has another id than in n8n.
    """
    locator = locator if isinstance(locator, dict) else {"value": locator}
    value, mode = to_text(locator.get("value") or ""), locator.get("mode")
    if mode == "name":
        return "", value
    return value, to_text(locator.get("cachedResultName") or "") if mode == "list" else ""


async def find_table(tables: DataTables, table_id: str, name: str) -> Table:
    if found := await tables.get("id", table_id) or await tables.get("name", name):
        return found
    tenant = "" if tables.tenant == "default" else f" --tenant {shlex.quote(tables.tenant)}"
    if table_id:
        raise NodeError(
            f"Data table with ID '{table_id}' could not be found in this project",
            f"{_IMPORT} {shlex.quote(name or 'NAME')} FILE.csv --id {shlex.quote(table_id)}{tenant}",
        )
    # n8n takes whichever table has the text in its name and was changed last, so it may write to the wrong one.
    alike = [each for each in await tables.all() if name and name.lower() in each.name.lower()]
    alike = [each for each in alike if each.name.lower() == name.lower()] or alike
    if len(alike) > 1:
        listed = ", ".join(repr(each.name) for each in alike[:5])
        raise NodeError(f'Several data tables have "{name}" in their names: {listed}', "Give the whole name.")
    if not alike:
        remedy = f"{_IMPORT} {shlex.quote(name or 'NAME')} FILE.csv{tenant}"
        raise NodeError(f'Data table with name "{name}" not found', remedy)
    return alike[0]
