"""Stores that were made elsewhere: by `kovan backup`, and by an earlier release."""

import asyncio
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kovan.stores import open_store
from tests.support.backends import BACKENDS, address_in, new_database, shared_postgres
from tests.support.served_workflows import chain, node, webhook
from tests.support.serving import output_of, serving
from tests.support.visitors import signed_in

RELEASED = Path(__file__).with_name("released")
CONTENT = b"kovan " * 11_000
COUNT = node("code", jsCode="const s = $getWorkflowStaticData('global'); s.n = (s.n ?? 0) + 1; return { n: s.n };")
WORKFLOWS = [
    chain("count", webhook("count"), COUNT),
    chain(
        "waits",
        webhook("waits", "responseNode"),
        node("respondToWebhook", respondWith="text", responseBody="={{ $execution.resumeUrl }}"),
        node("wait", resume="webhook", responseMode="lastNode", responseData="firstEntryBinary"),
        node("code", "file", jsCode="return $('webhook').all();"),
    ),
]


async def counted_bytes(served):
    async with open_store(Path(served.environment["KOVAN_HOME"]), address_in(served.environment)) as store:
        return (await store.quotas.usage("default")).stored_bytes


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
async def test_a_backup_under_traffic_is_one_moment_of_the_store_with_its_files(tmp_path, database):
    folder = tmp_path / "backups" / "today"
    async with serving(tmp_path, WORKFLOWS, **BACKENDS[database]()) as served:
        url = (await served.request("POST", "/webhook/waits", data=CONTENT))[1].decode()
        await served.hook("count")
        backup = asyncio.create_task(served.command("backup", folder))
        while not backup.done():
            assert (await served.hook("count"))[0] == 200
        assert backup.result()[0] == 0 and list(folder.parent.iterdir()) == [folder]
        status, complaint = await served.command("backup", folder)
        assert status == 2 and "not empty" in complaint

        await served.kill()
        served.environment |= {"KOVAN_HOME": str(folder)} | BACKENDS[database]()
        if database == "postgres":
            assert (await served.command("move-store"))[0] == 0
        assert await counted_bytes(served) > len(CONTENT)
        await served.start()
        assert await served.request("GET", url) == (200, CONTENT)
        await served.reaches("count", "success")
        counted = len([each async for each in served.all_executions(workflowId="count")])
        assert await served.hook("count") == (200, {"n": counted + 1})


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
async def test_a_store_of_release_0_1_opens_whole(tmp_path, database):
    """The dumps are of stores that 0.1.0 wrote, and beside each is what its API showed. They are never made anew.

    `count` ran twice. `pay` failed, its retry failed, and that one was retried twice with success. `waits` waits with
    a large file. `cut` was killed between two nodes that count, with the first change still in its run.
    """
    dump, shown = (RELEASED / f"{database}.sql").read_text(), json.loads((RELEASED / f"{database}.json").read_text())
    settings = new_database("template0") if database == "postgres" else {}
    async with serving(tmp_path, WORKFLOWS[:1], start=False, **settings) as served:
        if settings:
            shared_postgres().sql(f"BEGIN; {dump} COMMIT", database=settings["DB_POSTGRESDB_DATABASE"])
        else:
            (served.home / "kovan.sqlite").unlink()
            with closing(sqlite3.connect(served.home / "kovan.sqlite")) as connection:
                connection.executescript(dump)
        for path in (served.home / name for name in shown["files"]):
            path.parent.mkdir(parents=True)
            path.write_bytes(CONTENT)
        await served.start()

        assert await counted_bytes(served) > len(CONTENT)
        for record in shown["records"]:
            found = (await served.api("GET", f"executions/{record['id']}?includeData=true"))[1]
            assert {key: found[key] for key in record} == record
        failed = [record["id"] for record in shown["records"] if record["status"] == "error"]
        assert [each["id"] for each in await served.executions(q="early webhook/pay")] == failed
        assert [(await served.api("POST", f"executions/{each}/retry"))[0] for each in failed] == [409, 409]
        assert await served.hook("count") == (200, {"n": 3})
        assert await served.request("GET", shown["resume"]) == (200, CONTENT)
        assert output_of(await served.reaches("cut", "success"), "again") == [{"n": 2}]

        # What the migration counted is what deleting takes off again.
        for execution in await served.executions():
            await served.api("DELETE", f"executions/{execution['id']}")
        assert await counted_bytes(served) == 0 and not list(served.home.glob("files/*/*"))


async def test_a_callers_secret_in_an_error_that_release_0_1_stored_is_hidden(tmp_path):
    # The dump's failed executions, as they would be had their caller sent a cookie that the error quotes.
    def hexadecimal(text):
        return text.encode().hex().upper()

    dump = (RELEASED / "sqlite.sql").read_text()
    for old, new in (('"accept":"*/*"', '"cookie":"sid=SECRET-cookie"'), ("early [line 1]", "no SECRET-cookie")):
        dump = dump.replace(old, new).replace(hexadecimal(old), hexadecimal(new))
    async with serving(tmp_path, start=False) as served:
        (served.home / "kovan.sqlite").unlink()
        with closing(sqlite3.connect(served.home / "kovan.sqlite")) as connection:
            connection.executescript(dump)
        await served.start()
        assert [each["error"] for each in await served.executions(status="error")] == ["no **hidden**"] * 2
        session = await signed_in(served)
        shown = [await served.api("GET", path) for path in ("executions/3", "executions/3?includeData=true")]
        shown += [await served.request("GET", path, headers=session) for path in ("/executions/", "/executions/3")]
    for status, body in shown:
        assert status == 200 and "no **hidden**" in str(body) and "SECRET" not in str(body)
