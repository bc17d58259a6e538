import base64
import json
import re

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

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


@pytest.mark.parametrize("status", [200, 302])
async def test_a_workflow_reads_a_credential_that_an_answer_quotes_and_no_reader_does(tmp_path, status):
    async def quote(request):
        body = json.dumps({"ok": False, "error": f"{request.query['key']} has expired"}).replace("/", "\\/")
        return web.json_response(text=body, status=status, headers={"Location": request.raw_path})

    key = {"name": "key", "type": "httpQueryAuth", "data": {"name": "key", "value": "SECRET/k+y="}}
    whole = {"neverError": True, "fullResponse": True}
    options = {"response": {"response": whole}, "redirect": {"redirect": {"followRedirects": False}}}
    signed = {"authentication": "genericCredentialType", "genericAuthType": "httpQueryAuth", "options": options}
    signed["extra"] = {"credentials": {"httpQueryAuth": {"name": "key"}}}
    calls = [node("executeWorkflow", name, workflowId={"value": name}) for name in ("asks", "copies")]
    async with RawTestServer(quote) as server:
        ask = node("httpRequest", None, 4.2, url=str(server.make_url("/")), **signed)
        workflows = [
            chain("in", webhook("in"), *calls),
            chain("asks", node("executeWorkflowTrigger"), ask),
            chain("copies", node("executeWorkflowTrigger")),
        ]
        async with serving(tmp_path, workflows, KOVAN_CREDENTIALS=json.dumps(key)) as served:
            seen = (await served.hook("in"))[1]
            await served.reaches("in", "success")
            shown = await all_that_is_shown(served)
            shown += (await served.command("run", served.folder / "in.json", "--trigger", "webhook", "--execution"))[1]
    assert (seen["body"]["error"], seen["headers"]["location"]) == (
        "SECRET/k+y= has expired",
        "/?key=SECRET%2Fk%2By%3D",
    )
    assert "SECRET" not in shown and "**hidden** has expired" in shown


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
    goes_on = node("code", "goes on", jsCode="throw new Error($json.body.name);") | {"onError": "continueRegularOutput"}
    calls = node("executeWorkflow", workflowId={"value": "child"})
    workflows = [
        chain("in", webhook("in"), logs, goes_on, calls, redactionPolicy="non-manual"),
        chain("child", node("executeWorkflowTrigger"), FAIL),
    ]
    async with serving(tmp_path, workflows) as served:
        assert (await served.hook("in", {"name": "PRIVATE"}))[0] == 500
        assert "PRIVATE" not in await all_that_is_shown(served)
        data = (await served.reaches("in", "error"))["data"]
    [item] = data["resultData"]["runData"]["code"][0]["data"]["main"][0]
    assert (item["json"], item["redaction"]) == ({}, {"redacted": True, "reason": "workflow_redaction_policy"})
    assert data["redactionInfo"]["isRedacted"] and list(data["resultData"]["redactedError"]) == ["type"]


async def test_a_report_and_a_printed_record_hide_secrets_and_follow_the_policy_for_manual_runs(tmp_path):
    items, report = tmp_path / "items.json", tmp_path / "report.html"
    items.write_text(json.dumps({"headers": CALLER, "body": {"name": "PRIVATE"}}))
    async with serving(tmp_path, start=False) as served:
        for policy, shows_items in (("non-manual", True), ("all", False)):
            copy = assign(copy="={{ $json.headers.authorization }}")
            fail = node("stopAndError", errorMessage="=refused {{ $json.copy }}")
            path = served.write(chain("in", webhook("in"), copy, fail, redactionPolicy=policy))
            _, printed = await served.command("run", path, "--input", items, "--report", report, "--execution")
            assert "Node 'stopAndError' failed" in printed
            for shown in (report.read_text(), printed):
                assert "SECRET" not in shown and ("PRIVATE" in shown) == shows_items
