import asyncio
import gzip
import json
import os
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from kovan.errors import UsageError
from kovan.settings.service import running_settings
from kovan.settings.variables import Variables
from kovan_engine.hosting.live.schedules import Schedule
from kovan_engine.nodes.triggers.timetable import CronRule
from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import FINAL, TOKEN, eventually, output_of, serving

FAIL = node("stopAndError", errorMessage="no stock")
KEY = {"credentials": {"httpHeaderAuth": {"id": "1", "name": "key"}}}


def key_of(value):
    return json.dumps({"name": "key", "type": "httpHeaderAuth", "data": {"name": "x-key", "value": value}})


async def test_the_folder_is_reloaded_and_a_bad_file_stops_no_other(tmp_path, backend):
    async with serving(tmp_path, [chain("b", webhook("b"), assign(v=1))], **backend) as served:

        async def problems_in(*files):
            async def found():
                problems = (await served.api("GET", "workflows"))[1]["problems"]
                return sorted(problems) == sorted(files) and (problems or True)

            return await eventually(found)

        served.write(chain("a", webhook("b"), assign(v=9)))
        served.write(chain("odd", webhook("odd"), node("slack")))
        served.write(chain("new", webhook("new"), assign(v=3)), "deeper")
        (served.folder / "b.json").write_text('{"nodes": [')
        problems = await problems_in("a.json", "b.json", "odd.json")
        assert "is taken" in problems["a.json"][0] and "slack" in problems["odd.json"][0]
        assert [await served.hook(path) for path in ("b", "new")] == [(200, {"v": 1}), (200, {"v": 3})]
        assert "odd.json is not served" in served.log.read_text()

        (served.folder / "deeper" / "new.json").unlink()
        (served.folder / "b.json").write_text(json.dumps(chain("b", webhook("b"), assign(v=2))), "utf-16")
        await problems_in("a.json", "odd.json")
        assert await served.hook("b") == (200, {"v": 2})
        assert (await served.hook("new"))[0] == 404


async def test_tenants_stay_apart(tmp_path, backend, outside):
    config = tmp_path / "kovan.toml"
    config.write_text('[tenants.acme]\ntoken = "acme-token"\n[tenants.zeta]\n')
    count = node("code", jsCode="const s = $getWorkflowStaticData('global'); s.n = (s.n ?? 0) + 1; return { n: s.n };")
    guarded = chain("count", webhook("count", authentication="headerAuth", extra=KEY), count)
    in_folders = {
        "acme": [guarded, chain("private", node("executeWorkflowTrigger"))],
        "zeta": [
            guarded,
            chain("thief", webhook("thief"), node("executeWorkflow", workflowId={"value": "private"})),
            chain("inward", webhook("inward"), outside.request("effect", "never")),
        ],
        "": [chain("squatter", webhook("acme/free")), chain("any", webhook(":a/:b"))],
    }
    for folder, workflows in in_folders.items():
        (tmp_path / "workflows" / folder).mkdir(parents=True, exist_ok=True)
        for workflow in workflows:
            (tmp_path / "workflows" / folder / f"{workflow['name']}.json").write_text(json.dumps(workflow))
    (tmp_path / "workflows/zeta/link.json").symlink_to("../acme/private.json")
    (tmp_path / "home/credentials/zeta").mkdir(parents=True)
    (tmp_path / "home/credentials/zeta/key.json").write_text(key_of("zeta-secret"), "utf-8-sig")
    async with serving(
        tmp_path, KOVAN_CONFIG=str(config), KOVAN_CREDENTIALS_ACME=key_of("acme-secret"), **backend
    ) as served:
        assert "tenants.acme.token is too easy to guess" in served.log.read_text()
        for tenant, expected in (("acme", 1), ("acme", 2), ("zeta", 1)):
            assert await served.hook(f"{tenant}/count", headers={"x-key": f"{tenant}-secret"}) == (200, {"n": expected})
        assert (await served.hook("zeta/count", headers={"x-key": "acme-secret"}))[0] == 403
        paths = ("acme/free", "other/free", "zeta/thief", "zeta/inward")
        assert [(await served.hook(path))[0] for path in paths] == [404, 200, 500, 500]
        assert not outside.calls
        assert sorted((await served.api("GET", "workflows"))[1]["problems"]) == ["squatter.json", "zeta/link.json"]

        foreign = (await served.executions(tenant="zeta"))[0]["id"]
        assert len((await served.api("GET", "executions?tenant=zeta", "acme-token"))[1]["data"]) == 2
        for method, path in (("GET", ""), ("POST", "/cancel"), ("POST", "/retry")):
            assert (await served.api(method, f"executions/{foreign}{path}", "acme-token"))[0] == 404
        start = {"tenant": "zeta", "workflowId": "count"}
        assert (await served.api("POST", "executions", "acme-token", json=start))[0] == 404
        assert (await served.api("GET", "workflows", "acme-token"))[1]["problems"] == {}
        records = [await served.api("GET", f"executions/{e['id']}?includeData=true") for e in await served.executions()]
        assert "-secret" not in str(records) + served.log.read_text()


async def test_the_api_and_the_command_manage_executions(tmp_path, backend):
    workflows = [
        chain("manual", node("manualTrigger"), assign(n="={{ $json.n }}")),
        chain("sleeps", webhook("sleeps"), node("wait", amount=60)),
        chain("private", webhook("private"), saveDataSuccessExecution="none"),
    ]
    async with serving(tmp_path, workflows, KOVAN_API_TOKEN="", **backend) as served:
        assert (await served.api("GET", "executions", TOKEN))[0] == (await served.request("GET", "/metrics"))[0] == 401
        assert os.stat(served.home / "api-token").st_mode & 0o077 == 0
        served.token = (served.home / "api-token").read_text().strip()

        status, started = await served.api("POST", "executions", json={"workflowId": "manual", "items": [{"n": "x"}]})
        record = await served.reaches("manual", "success")
        assert (status, started["id"], output_of(record, "set")) == (201, record["id"], [{"n": "x"}])
        assert json.loads((await served.command("executions", "show", record["id"]))[1]) == record
        for action in ("cancel", "retry"):
            assert (await served.api("POST", f"executions/{record['id']}/{action}"))[0] == 409
        for path in ("executions?limit=0", "executions?status=done", "executions/x", "executions?typo=1"):
            assert (await served.api("GET", path))[0] == 400

        caller = asyncio.create_task(served.hook("sleeps"))
        sleeping = await served.reaches("sleeps", "running")
        assert await served.command("executions", "cancel", sleeping["id"]) == (0, "")
        assert await caller == (500, {"message": "The execution was cancelled"})
        assert "canceled  default  sleeps" in (await served.command("executions", "list"))[1]

        first = (await served.api("GET", "executions?limit=1"))[1]
        rest = (await served.api("GET", f"executions?limit=1&cursor={first['nextCursor']}"))[1]
        assert [page["data"][0]["id"] for page in (first, rest)] == [sleeping["id"], record["id"]]
        assert rest["nextCursor"] is None

        assert (await served.hook("private", {"a": 1}))[1]["body"] == {"a": 1}
        assert (await served.reaches("private", "success"))["data"]["resultData"]["runData"] == {}

        schemas = (await served.request("GET", "/api/v1/openapi.json"))[1]["components"]["schemas"]
        assert set(schemas["Execution"]["properties"]) == set(record)
        metrics = (await served.request("GET", "/metrics", headers={"authorization": f"Bearer {served.token}"}))[1]
        assert b"kovan_waits_overdue 0.0" in metrics
        if served.queued:  # workers count what finishes, and servers may be many
            return
        assert b'kovan_executions_finished_total{status="success",tenant="default"} 2.0' in metrics
        status, complaint = await served.command("serve", str(served.folder), "--port", "0")
        assert status == 2 and "Another `kovan serve`" in complaint


async def test_requests_past_a_limit_are_refused_and_replies_cannot_reach_the_pages(tmp_path, backend):
    entries = {"set-cookie": "kovan_session=x", "service-worker-allowed": "/", "x-echo": "={{ $json.body.text }}"}
    options = {"responseHeaders": {"entries": [{"name": name, "value": value} for name, value in entries.items()]}}
    workflow = chain("echo", webhook("echo", "responseNode"), node("respondToWebhook", options=options))
    async with serving(tmp_path, [workflow], N8N_PAYLOAD_SIZE_MAX="0.1", **backend) as served:
        as_json = {"content-type": "application/json"}
        large = json.dumps("x" * 200_000).encode()
        for body, headers, status in (
            (large, {}, 413),
            (gzip.compress(large), {"content-encoding": "gzip"}, 413),
            (b"[" * 50_000, {}, 422),
            (b"--b\r\nbroken", {"content-type": "multipart/form-data; boundary=b"}, 400),
        ):
            assert (await served.request("POST", "/webhook/echo", data=body, headers=as_json | headers))[0] == status
        assert await served.executions() == []

        cookies = {"cookie": "a=1; kovan_session=secret"}
        async with served.http.post(
            f"{served.url}/webhook/echo", json={"text": "a\r\nb: c"}, headers=cookies
        ) as answer:
            assert (await answer.json())["headers"]["cookie"] == "a=1"
            assert not {"set-cookie", "service-worker-allowed", "x-echo", "b"} & {
                name.lower() for name in answer.headers
            }
            assert "allow-same-origin" not in answer.headers["content-security-policy"]


async def test_an_error_starts_the_error_workflow_once_and_never_a_circle(tmp_path, backend):
    own = chain("own", webhook("own"), FAIL)
    own["nodes"].append(node("errorTrigger"))
    workflows = [
        own,
        chain("fails", webhook("fails"), FAIL, errorWorkflow="ping"),
        chain("ping", node("errorTrigger"), FAIL, errorWorkflow="pong"),
        chain("pong", node("errorTrigger"), FAIL, errorWorkflow="ping"),
    ]
    async with serving(tmp_path, workflows, **backend) as served:
        await served.hook("own")
        [report] = output_of(await served.reaches("own", "success"), "errorTrigger")
        assert report["workflow"] == {"id": "own", "name": "own"}
        assert (report["execution"]["error"]["message"], report["execution"]["mode"]) == ("no stock", "webhook")
        await served.hook("fails")
        await served.reaches("pong", "error")
        assert [each["workflowId"] for each in await served.executions()] == ["pong", "ping", "fails", "own", "own"]


async def test_a_schedule_fires_each_tick_once_across_a_kill(tmp_path, backend):
    trigger = node("scheduleTrigger", rule={"interval": [{"field": "seconds", "secondsInterval": 1}]})
    async with serving(tmp_path, [chain("ticks", trigger, timezone="Asia/Kolkata")], **backend) as served:
        await served.reaches("ticks", *FINAL)
        await served.restart()

        async def three():
            return (found := await served.executions(status="success"))[2:] and found

        records = [
            (await served.api("GET", f"executions/{e['id']}?includeData=true"))[1] for e in await eventually(three)
        ]
        stamps = [output_of(record, "scheduleTrigger")[0]["timestamp"] for record in records]
        assert len(set(stamps)) == len(stamps) and stamps[0].endswith(".000+05:30")


@pytest.mark.parametrize(
    ("parameters", "now", "expected"),
    [
        ({}, "10:00:40", "10:00:00"),
        ({}, "10:20:00", "11:00:00"),
        ({"misfireGraceSeconds": 1800}, "10:20:00", "10:00:00"),
        ({"misfirePolicy": "coalesce"}, "15:20:00", "15:00:00"),
    ],
)
def test_of_the_ticks_missed_in_an_outage_at_most_the_latest_fires(parameters, now, expected):
    def at(time):
        return int(datetime.fromisoformat(f"2026-05-01T{time}Z").timestamp())

    deployed = SimpleNamespace(stored=SimpleNamespace(tenant="default", workflow_id="w"))
    trigger = SimpleNamespace(parameters=parameters, node=SimpleNamespace(name="n"))
    schedule = Schedule(deployed, trigger, CronRule("0 * * * *"), ZoneInfo("UTC"))
    assert schedule.next_tick(at("06:00:00"), at(now), at(now)) == at(expected)


async def test_of_overlapping_executions_one_gets_past_remove_duplicates(tmp_path, backend):
    seen = {"operation": "removeItemsSeenInPreviousExecutions", "dedupeValue": "={{ $json.body.id }}"}
    workflow = chain("once", webhook("once", responseData="allEntries"), node("removeDuplicates", version=2, **seen))
    async with serving(tmp_path, [workflow], **backend) as served:
        answers = await asyncio.gather(*(served.hook("once", {"id": "a"}) for _ in range(8)))
        assert sorted(len(items) for _, items in answers) == [0] * 7 + [1]


async def test_the_example_folder_does_what_the_manual_shows(tmp_path, backend):
    examples = Path(__file__).parents[2] / "examples" / "serve"
    async with serving(tmp_path, [json.loads(path.read_text()) for path in examples.iterdir()], **backend) as served:
        assert len((await served.api("GET", "workflows"))[1]["data"]) == 3
        assert await served.request("GET", "/webhook/greet?name=Ada") == (200, {"hello": "Ada", "visits": 1})
        _, link = await served.request("POST", "/webhook/orders", data={"item": "lamp"})
        assert await served.request("GET", link.decode()) == (200, {"approved": "lamp"})


async def test_the_server_prunes_finished_executions_past_the_limit(tmp_path, backend):
    waits = chain("waits", webhook("waits", "onReceived"), node("wait", amount=1, unit="days"))
    async with serving(tmp_path, [waits, chain("quick", webhook("quick"))], **backend) as served:
        for path in ("waits", *["quick"] * 120):
            await served.hook(path)
        served.environment["EXECUTIONS_DATA_PRUNE_MAX_COUNT"] = "2"
        await served.restart()

        async def pruned():
            return [each["status"] for each in await served.executions()] == ["success", "success", "waiting"]

        await eventually(pruned)


def test_tenants_that_would_share_a_credentials_variable_are_refused(tmp_path):
    (tmp_path / "kovan.toml").write_text("[tenants.a-b]\n[tenants.A_b]\n")
    with pytest.raises(UsageError, match="differ only in case"):
        running_settings(Variables({"KOVAN_CONFIG": str(tmp_path / "kovan.toml"), "KOVAN_HOME": str(tmp_path)}))
