import asyncio
import json

import pytest

from kovan.workflows import Hooks
from tests.support import engines
from tests.support.backends import BACKENDS
from tests.support.engines import engine, shared_loop  # noqa: F401
from tests.support.served_workflows import chain, node, webhook
from tests.support.serving import migrated_home, serving
from tests.support.tables import by_name, create, values, where

KEY = "={{ $json.body.key }}"
IN_N8N = {"__rl": True, "mode": "list", "value": "idInN8n", "cachedResultName": "Renamed since"}
UPSERT = node("dataTable", operation="upsert", dataTableId=IN_N8N, **where(("key", "eq", KEY)), **values(key=KEY))


@pytest.mark.parametrize("backend", ["sqlite", "queue"])
async def test_an_imported_table_serves_its_tenant_alone_and_upserts_once(tmp_path, backend):
    (config := tmp_path / "kovan.toml").write_text("[tenants.a]\n[tenants.b]\n")
    (file := tmp_path / "keys.csv").write_text("\ufeffid,key\n7,old\n")
    async with serving(
        tmp_path, worker_count=2, start=False, KOVAN_CONFIG=str(config), **BACKENDS[backend]()
    ) as served:
        for tenant in "ab":
            served.write(chain("upsert", webhook("upsert"), UPSERT), tenant)
        importing = served.command("tables", "import", "Keys", file, "--id", "idInN8n", "--tenant", "a")
        _, (status, said) = await asyncio.gather(served.start(), importing)
        assert status == 0, said
        answers = await asyncio.gather(*(served.hook("a/upsert", {"key": key}) for key in ["old", "new"] * 10))
        assert {(status, row["key"], row["id"]) for status, row in answers} == {(200, "old", 7), (200, "new", 8)}
        assert (await served.hook("b/upsert", {"key": "old"}))[0] == 500
        assert "could not be found" in (await served.reaches("upsert", "error"))["error"]


async def test_the_commands_and_kovan_run_share_the_store(tmp_path):
    insert = engines.node("Add", "dataTable", 1.1, {"dataTableId": by_name("Log")} | values(text="@home", n="2"))
    (workflow := tmp_path / "add.json").write_text(json.dumps(engines.chain(insert)))
    async with serving(tmp_path, start=False) as served:
        assert (await served.command("tables", "create", "Log", "--column", "text", "--column", "n:number"))[0] == 0
        assert (await served.command("run", workflow))[0] == 0
        (file := tmp_path / "log.csv").write_text((await served.command("tables", "export", "Log"))[1])
        status, said = await served.command("tables", "import", "Log", file)
        assert status == 1 and "--append" in said
        assert (await served.command("tables", "import", "Log", file, "--append"))[0] == 0
        [listed] = json.loads((await served.command("tables", "list", "--json"))[1])
        assert (listed["rows"], listed["columns"]) == (2, {"text": "string", "n": "number"})
        assert await served.command("tables", "remove", listed["id"]) == (0, "")
        status, said = await served.command("run", workflow)
        assert status == 1 and "kovan tables import Log FILE.csv" in said


@shared_loop
async def test_a_write_is_an_effect_and_a_read_or_a_dry_run_is_not(engine, tmp_path, monkeypatch):  # noqa: F811
    class Effects(Hooks):
        async def before_effect(self, run, node):
            effects.add(node.node.name)

    def row(name, operation, **more):
        parameters = {"operation": operation, "dataTableId": by_name("t")} | where(("a", "eq", "x")) | values(a="x")
        return engines.node(name, "dataTable", 1.1, parameters | more)

    effects, writes = set(), ["insert", "update", "upsert", "deleteRows"]
    monkeypatch.setenv("KOVAN_HOME", str(migrated_home(tmp_path)))
    reads = [row("get", "get"), row("exists", "rowExists"), row("dry", "update", options={"dryRun": True})]
    first, *rest = (row(each, each) for each in writes)
    run = await engine.run(engines.chain(create("create", "t", {"a": "string"}), first, *reads, *rest), hooks=Effects())
    assert len(run.node_runs) == 9 and effects == {"create", *writes}
