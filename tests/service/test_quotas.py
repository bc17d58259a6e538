"""Each tenant's part of the store: its quotas, retention by size, deleting, and readiness."""

import os
import sqlite3
from contextlib import closing

import pytest

from kovan.stores import open_store
from tests.support.backends import address_in
from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import eventually, serving

MIB = 2**20
PING = chain("ping", webhook("ping"), assign(ok=1))
KEEP = chain("keep", webhook("keep"), assign(ok=1))
WAITS = chain("waits", webhook("waits", "onReceived"), node("wait", resume="webhook"))


def tenants(tmp_path, table):
    (path := tmp_path / "kovan.toml").write_text(f"[tenants.a]\n{table}\n[tenants.b]\n")
    return {"KOVAN_CONFIG": str(path)}


def endless_loop():
    workflow = chain("loop", webhook("loop", "onReceived"), node("noOp", "x"), node("noOp", "y"))
    workflow["connections"]["y"] = workflow["connections"]["webhook"]
    return workflow


def detaching(name, *first):
    calls = [
        node("executeWorkflow", call, workflowId={"value": name}, options={"waitForSubWorkflow": False})
        for call in "12"
    ]
    workflow = chain(name, node("executeWorkflowTrigger", "sub"), *first, *calls)
    workflow["nodes"].append(webhook(name, "onReceived") | {"id": "webhook", "position": [0, 200]})
    workflow["connections"]["webhook"] = workflow["connections"]["sub"]
    return workflow


def bytes_on_disk(home):
    return sum(path.stat().st_size for path in home.rglob("*") if path.is_file())


async def answers(served, path, status, **options):
    async def it_does():
        found = await served.request("POST", f"/webhook/{path}", **options)
        return found[0] == status and found

    return (await eventually(it_does, 60))[1]


async def is_still(served, **query):
    return not any([await served.executions(status=status, **query) for status in ("new", "running", "new")])


async def test_an_endless_loop_stops_at_its_quota_and_costs_its_tenant_no_history(tmp_path, backend):
    async with serving(tmp_path, start=False, **backend, **tenants(tmp_path, "stored_mib = 4")) as served:
        for workflow, tenant in ((endless_loop(), "a"), (KEEP, "a"), (PING, "b")):
            served.write(workflow, tenant)
        await served.start()
        assert (await served.hook("a/keep"))[0] == 200
        await served.hook("a/loop", {"rows": list(range(1000))})

        async def stopped():
            assert (await served.hook("b/ping"))[0] == 200
            return await served.executions(workflowId="loop", status="error")

        [loop] = await eventually(stopped, 60)
        assert "KOVAN_STORED_MIB" in loop["error"] and "4 MiB" in loop["error"]

        async def has_lost_its_items():  # until then, its record would be huge
            return not await store.executions.node_run_rows(int(loop["id"]), 0, 1)

        async with open_store(served.home, address_in(backend)) as store:
            await eventually(has_lost_its_items)
        assert not (await served.reaches("loop", "error"))["data"]["resultData"]["runData"]
        await answers(served, "a/keep", 200)
        assert len(await served.executions(workflowId="keep")) == 2
        assert (await served.api("POST", f"executions/{loop['id']}/retry"))[0] == 409


async def test_a_sub_workflow_that_detaches_itself_dies_out_at_the_backlog(tmp_path, backend):
    slots = {"N8N_CONCURRENCY_PRODUCTION_LIMIT": "2"}
    async with serving(tmp_path, start=False, **backend, **slots, **tenants(tmp_path, "backlog = 10")) as served:
        served.write(detaching("again"), "a")
        await served.start()
        await served.hook("a/again")
        await eventually(lambda: served.executions(status="error"))
        await eventually(lambda: is_still(served))
        assert all("KOVAN_BACKLOG" in each["error"] for each in await served.executions(status="error"))
        assert len(await served.executions()) < 100


async def test_a_growing_tree_is_canceled_and_deleted_from_any_of_its_executions(tmp_path, backend):
    workflows = [detaching("again", node("wait", amount=0.05, unit="seconds")), KEEP]
    async with serving(tmp_path, workflows, N8N_CONCURRENCY_PRODUCTION_LIMIT="4", **backend) as served:
        await served.hook("keep")

        async def leaf():
            await served.hook("again")
            return (await eventually(lambda: served.executions(workflowId="again", status="new")))[0]["id"]

        await leaf()

        async def has_grown():
            return (await served.executions(status="new"))[20:]

        member = (await eventually(has_grown))[0]["id"]
        assert (await served.api("POST", f"executions/{member}/cancel", json={"tree": True}))[0] == 200
        await eventually(lambda: is_still(served))
        assert await served.executions(status="canceled")
        count = len(await served.executions(workflowId="again"))
        assert await served.api("DELETE", f"executions/{member}?tree=true") == (200, {"deleted": count})
        assert (await served.command("executions", "delete", await leaf(), "--tree"))[0] == 0
        assert [each["workflowId"] for each in await served.executions()] == ["keep"]


async def test_waiting_executions_fill_a_quota_and_are_kept_until_they_are_deleted(tmp_path, backend):
    async with serving(tmp_path, [WAITS], KOVAN_STORED_MIB="2", **backend) as served:
        refusal = await answers(served, "waits", 503, data=os.urandom(300_000))
        assert "KOVAN_STORED_MIB" in refusal["message"]
        await eventually(lambda: is_still(served))
        waiting = await served.executions()
        assert [each["status"] for each in waiting] == ["waiting"] * 6
        for each in waiting[1:]:
            assert await served.api("DELETE", f"executions/{each['id']}") == (200, {"deleted": 1})
        assert await served.executions() == waiting[:1]
        await answers(served, "waits", 200, data=os.urandom(1_000_000))


async def test_the_oldest_executions_make_room_for_new_ones(tmp_path, backend):
    async with serving(tmp_path, [KEEP], KOVAN_STORED_MIB="2", **backend) as served:
        for number in range(30):
            await answers(served, "keep", 200, json={"number": number, "text": "x" * 100_000})

        async def pruned():
            records = [each async for each in served.all_records()]
            return len(records) <= 15 and records

        outputs = [each["data"]["resultData"]["runData"]["webhook"][0]["data"] for each in await eventually(pruned)]
        numbers = [each["main"][0][0]["json"]["body"]["number"] for each in outputs]
        assert len(numbers) > 10 and numbers == list(range(29, 29 - len(numbers), -1))


async def test_deleting_gives_the_disk_its_space_back_though_the_file_was_made_without_auto_vacuum(tmp_path):
    async with serving(tmp_path, [KEEP], start=False) as served:
        with closing(sqlite3.connect(served.home / "kovan.sqlite")) as connection:
            connection.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
        await served.start()
        for _ in range(4):
            await served.hook("keep", {"text": "x" * 10 * MIB})
        assert bytes_on_disk(served.home) > 40 * MIB
        for each in await served.executions():
            await served.api("DELETE", f"executions/{each['id']}")

        async def has_shrunk():
            return bytes_on_disk(served.home) < 10 * MIB

        await eventually(has_shrunk, 60)


@pytest.mark.parametrize("trouble", ["disk full", "store damaged"])
async def test_readiness_names_what_is_wrong_with_the_store_and_recovers(tmp_path, trouble):
    async def readiness_is(status):
        async def it_is():
            return (await served.request("GET", "/healthz/readiness"))[1] == {"status": status}

        await eventually(it_is)

    async with serving(tmp_path, [PING], start=False) as served:
        path = served.home / "kovan.sqlite"
        whole = path.read_bytes()
        if trouble == "disk full":
            served.environment["KOVAN_DISK_RESERVE_MIB"] = str(2**40)
        else:
            with closing(sqlite3.connect(path)) as connection:
                [(page,)] = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'node_runs'")
            start = (page - 1) * 4096
            path.write_bytes(whole[:start] + b"\xff" * 4096 + whole[start + 4096 :])
        await served.start()
        assert (await served.hook("ping"))[0] == 503
        await readiness_is(trouble)
        if trouble == "disk full":
            del served.environment["KOVAN_DISK_RESERVE_MIB"]
            await served.restart()
        else:
            with path.open("r+b") as file:
                file.seek(start)
                file.write(whole[start : start + 4096])
        await readiness_is("ok")
        await answers(served, "ping", 200)
