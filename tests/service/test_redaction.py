import base64
import json
import re

import jwt

from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import output_of, serving
from tests.support.visitors import signed_in

CALLER = {"authorization": "Bearer SECRET-token", "cookie": "a=1; sid=SECRET-cookie", "x-api-key": "SECRET"}
SPREAD = """
const { headers } = $('webhook').first().json, token = headers.authorization.slice(7);
console.log('token', token);
$execution.customData.set('token', token);
const json = { text: JSON.stringify(headers.cookie), key: headers['x-api-key'], [token]: 1, plain: 'a=1' };
Object.assign(json, { sid: headers.cookie.slice(9), later: $json.headers.authorization });
return { json, binary: { f: { data: btoa(token) } } };
"""
FAIL = node("stopAndError", errorMessage="=no stock for {{ $json.sid ?? $json.body.name }}")


async def all_that_is_shown(served):
    """By the API, the pages with their downloads, and the command."""
    session, records = await signed_in(served), [record async for record in served.all_records()]
    shown = [str(records), str(await served.executions()), served.log.read_text()]
    shown += [(await served.command("executions", "show", records[-1]["id"]))[1]]
    paths = [
        f"{each['id']}?node={number}"
        for each in records
        for number in range(len(each["data"]["resultData"]["runData"]))
    ]
    for path in ["", *paths]:
        status, page = await served.request("GET", f"/executions/{path}", headers=session)
        assert status == 200
        shown.append(page.decode())
        for link in re.findall(r'href="(\d+/(?:items|file)[^"]*)"', shown[-1]):
            shown.append(str(await served.request("GET", f"/executions/{link.replace('&amp;', '&')}", headers=session)))
    return "".join(shown)


async def test_a_workflow_reads_its_callers_secrets_and_no_reader_of_its_record_does(tmp_path, backend):
    wait = node("wait", resume="webhook", responseMode="responseNode", options={})
    steps = [assign(url="={{ $execution.resumeUrl }}"), wait, node("code", jsCode=SPREAD)]
    steps += [node("respondToWebhook", options={}), node("executeWorkflow", workflowId={"value": "child"})]
    workflows = [
        chain("in", webhook("in"), *steps, errorWorkflow="handler"),
        chain("child", node("executeWorkflowTrigger"), FAIL),
        chain("handler", node("errorTrigger")),
    ]
    async with serving(tmp_path, workflows, **backend) as served:
        url = (await served.hook("in", headers=CALLER))[1]["url"]
        await served.restart()
        seen = (await served.request("GET", url, headers={"authorization": "Basic SECRET-later"}))[1]
        assert (seen["sid"], seen["key"], seen["later"]) == ("SECRET-cookie", "SECRET", "Basic SECRET-later")
        await served.reaches("handler", "success")
        shown, record = await all_that_is_shown(served), await served.reaches("in", "error")
    assert "SECRET" not in shown and base64.b64encode(b"SECRET-token").decode() not in shown
    assert "no stock for **hidden**" in record["error"] and output_of(record, "code")[0]["plain"] == "a=1"


async def test_the_token_of_a_jwt_webhook_is_not_stored(tmp_path):
    key = {"name": "key", "type": "jwtAuth", "data": {"secret": "s" * 32}}
    guarded = webhook("in", authentication="jwtAuth", extra={"credentials": {"jwtAuth": {"name": "key"}}})
    token = jwt.encode({"sub": "ada"}, "s" * 32)
    async with serving(tmp_path, [chain("in", guarded)], KOVAN_CREDENTIALS=json.dumps(key)) as served:
        assert (await served.hook("in", headers={"authorization": f"Bearer {token}"}))[1]["jwtPayload"] == {
            "sub": "ada"
        }
    stored = b"".join(path.read_bytes() for path in served.home.glob("kovan.sqlite*"))
    assert b"jwtPayload" in stored and token.encode() not in stored


async def test_a_redaction_policy_hides_items_errors_and_logs_also_of_sub_workflows(tmp_path):
    logs = node("code", jsCode="console.log($json.body.name); return $input.all();")
    calls = node("executeWorkflow", workflowId={"value": "child"})
    workflows = [
        chain("in", webhook("in"), logs, calls, redactionPolicy="non-manual"),
        chain("child", node("executeWorkflowTrigger"), FAIL),
    ]
    async with serving(tmp_path, workflows) as served:
        assert (await served.hook("in", {"name": "PRIVATE"}))[0] == 500
        assert "PRIVATE" not in await all_that_is_shown(served)
        data = (await served.reaches("in", "error"))["data"]
    [item] = data["resultData"]["runData"]["code"][0]["data"]["main"][0]
    assert (item["json"], item["redaction"]) == ({}, {"redacted": True, "reason": "workflow_redaction_policy"})
    assert data["redactionInfo"]["isRedacted"] and list(data["resultData"]["redactedError"]) == ["type"]


async def test_a_report_hides_secrets_and_follows_the_policy_for_manual_runs(tmp_path):
    items, report = tmp_path / "items.json", tmp_path / "report.html"
    items.write_text(json.dumps({"headers": CALLER, "body": {"name": "PRIVATE"}}))
    async with serving(tmp_path, start=False) as served:
        for policy, shows_items in (("non-manual", True), ("all", False)):
            copy = assign(copy="={{ $json.headers.authorization }}")
            path = served.write(chain("in", webhook("in"), copy, redactionPolicy=policy))
            await served.command("run", str(path), "--input", str(items), "--report", str(report))
            assert "SECRET" not in report.read_text() and ("PRIVATE" in report.read_text()) == shows_items
