"""The cases that bench/peer/data_table_cases.py recorded from n8n."""

import json
import re
from contextlib import nullcontext
from pathlib import Path

import pytest
import pytest_asyncio

from kovan_common import json_text
from kovan_engine.hosting.executing.data_tables import StoredTables
from tests.support.backends import BACKENDS, address_in, store_for_fixture
from tests.support.cases import difference, read_cases, summarize
from tests.support.engines import engine, shared_loop  # noqa: F401
from tests.support.serving import migrated_home
from tests.support.tables import steady

CASES = read_cases(Path(__file__).with_name("cases.jsonl"))
# Errors that kovan words otherwise: by a part of n8n's message, the words that ours must have.
OWN_WORDING = {
    "Cannot convert undefined or null": "no values",
    "expects a dateTime": "does not match column type 'date'",
    "Filter validation failed": '"other" do not exist',
    "At least 1 field is required": "filters.conditions",
    "Only alphabetical characters": "is no column name",
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def with_tables(request, engine, tmp_path_factory):  # noqa: F811
    home = migrated_home(tmp_path_factory.mktemp("home"))
    async with store_for_fixture(home, address_in(BACKENDS[request.param]())) as store:
        engine.services.open_tables = lambda: nullcontext(StoredTables(store.tables, "default"))
        yield engine


def corrected(case):
    """Where n8n is plainly wrong."""
    case = json.loads(json.dumps(case))
    if case["name"] == "inserts: a table by expression":  # n8n pairs every row with the first item
        case["expect"]["runs"][-1]["outputs"][0][1]["paired"] = [[0, 1]]
    if "continue" in case["name"]:  # n8n's error item forgets which item failed
        items = [item for output in case["expect"]["runs"][-1]["outputs"] for item in output]
        [failed] = (item for item in items if "error" in item["json"])
        origin = {"c": "other"} if "Error" in case["name"] else {}
        failed.update(json=origin | {"error": failed["json"]["error"].partition(" This often")[0]}, paired=[[0, 0]])
    return case


@shared_loop
@pytest.mark.parametrize(
    ("with_tables", "case"),
    [
        pytest.param(database, case, id=f"{database}-{case['name']}")
        for database in ("sqlite", "postgres")
        for case in CASES
        # Conditions and order never reach the database, and only equality changes the query.
        if database == "sqlite" or not re.search("where (?!.* eq )|ordered|refuses", case["name"])
    ],
    indirect=["with_tables"],
    scope="module",
)
async def test_matches_n8n(with_tables, case):
    run = await with_tables.run(case["workflow"], check=False)
    outcome = steady(summarize(json.loads(json_text.encode(run.record()))))
    outcome["runs"] = [each for each in outcome["runs"] if not each["node"].startswith(("Start", "Create", "Seed "))]
    cause = next((ours for part, ours in OWN_WORDING.items() if part in (case["expect"]["error"] or "")), None)
    assert difference(corrected(case) | {"error_has": cause}, outcome) is None
