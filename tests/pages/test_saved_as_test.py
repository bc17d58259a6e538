"""A stored execution as a test file: by the button on its page, and by the command."""

import base64
import re

import yaml

from tests.support.engines import chain, code, node, shared_loop
from tests.support.shown_workflows import named

pytestmark = shared_loop

SECRETS = ("header-secret-1", "body-secret-2", "url-secret-3")
LOOK_UP = """const file = await helpers.prepareBinaryData(Buffer.alloc(70000, 'a'), 'a.txt');
const link = 'https://a.test/?access_token=url-secret-3';
return [1, 2].map((n) => ({ json: { n, link, luck: Math.random() }, binary: { data: file }, pairedItem: 0 }));"""
SHAPE = """const { headers, body } = $('Start').item.json;
$execution.customData.set('code', body.code);
if (body.fail) throw new Error(`refused ${body.password}`);
const size = (await helpers.getBinaryDataBuffer($itemIndex, 'data')).length;
return { ...$json, size, copy: `${headers.authorization} ${body.password}`, code: body.code, at: $now.toISO() };"""
WRITE = """const file = await helpers.prepareBinaryData(Buffer.from('{"apiKey": "LEAK13-in-a-file"}'), 'a.json');
return { json: { ...$json.body, luck: Math.random() }, binary: { data: file } };"""
COPY = "return { line: `ada:${$json.password} ${$json.secret}`, n: $json.secret }"
TIMES = """if ($('Start').item.json.body.fail) throw new Error(`refused at ${$now.toISO()}`);
return { due: Date.now() + 86400000 };"""


def hooked(name, *nodes):
    exported = chain(*nodes)
    exported["nodes"][0] = node("Start", "webhook", 2, {"path": name, "httpMethod": "POST", "responseMode": "lastNode"})
    return named(name, exported)


WORKFLOWS = {
    "": [
        hooked(
            "login", code("Look up", LOOK_UP), node("Shape", "code", 2, {"mode": "runOnceForEachItem", "jsCode": SHAPE})
        ),
        hooked("copies", code("Write", WRITE), code("Copy", COPY)),
        hooked("makes", code("Set up", "return { apiKey: 'LEAK-literal', url: 'https://a.test/?token=LEAK-literal' }")),
        hooked("times", code("Pause", "await new Promise((go) => setTimeout(go, 20)); return {}"), code("Due", TIMES)),
        hooked("describes", code("Spell", "return { spelled: JSON.stringify($json.body) }")),
        named("private", chain(redactionPolicy="all")),
    ]
}


async def call(served, status, **body):
    body |= {"password": SECRETS[1], "code": "1e3"}
    await served.hook("login", body, headers={"authorization": f"Bearer {SECRETS[0]}"})
    return (await served.reaches("login", status))["id"]


async def test_a_success_and_a_failure_become_tests_that_pass_and_hold_no_secret(visitor, served):
    await visitor.sign_in(await call(served, "success"))
    name, content = await visitor.download(visitor.page.get_by_role("button", name="Save as a test"))
    (served.folder / name).write_bytes(content)
    failed = served.folder / "failed.test.yaml"
    await served.command("test", "--from-execution", str(await call(served, "error", fail=True)), str(failed))

    assert not [secret for secret in SECRETS if secret in content.decode() + failed.read_text()]
    assert list(yaml.safe_load(content)["tests"][0]["pins"]) == ["Look up"]
    assert yaml.safe_load(failed.read_bytes())["tests"][0]["expect"]["error"]["node"] == "Shape"
    status, output = await served.command("test", str(served.folder))
    assert (status, "2 passed" in output) == (0, True), output


async def test_an_execution_under_a_redaction_policy_is_refused(visitor, served):
    execution_id = await visitor.open("private")
    status, page = await served.request("GET", f"/executions/{execution_id}/test", headers=await visitor.cookie())
    assert (status, "redactionPolicy hides" in str(page)) == (409, True)


async def saved_and_passing(served, workflow, body, status="success"):
    await served.hook(workflow, body)
    execution_id = (await served.reaches(workflow, status))["id"]
    file = served.folder / f".{execution_id}.test.yaml"  # a run of the whole folder passes over it
    for arguments in (("--from-execution", execution_id, str(file)), (str(file),)):
        exit_status, output = await served.command("test", *arguments)
        assert exit_status == 0, output
    return file.read_text()


async def test_secrets_are_hidden_however_they_are_nested_and_wherever_they_are_copied(served):
    body = {
        "password": "LEAK01",
        "secret": 918273645,
        "password_confirmation": "LEAK02",
        "login": {"user": "ada", "pass": "LEAK03"},
        "apiKeys": ["LEAK04-in-a-list"],
        "token": {"value": "LEAK05-in-an-object", "expires": "2030-01-01T00:00:00Z"},
        "sent": [{"name": "Authorization", "value": "Basic LEAK06"}],
        "form": "password=LEAK07&user=ada",
        "links": ["https://a.test/#access_token=LEAK08", "postgres://ada:L9@a.test/shop"],
        "text": '{"password": "LEAK10 and LEAK11"}',
        "pem": "-----BEGIN PRIVATE KEY-----\nLEAK12\n-----END PRIVATE KEY-----",
        "usage": {"total_tokens": 1234567},
    }
    text = await saved_and_passing(served, "copies", body)
    [test] = yaml.safe_load(text)["tests"]
    file = base64.b64decode(test["pins"]["Write"][0]["binary"]["data"]["data"]).decode()
    assert re.findall(r"LEAK\d+|918273645|:L9@", text + file) == []
    kept = test["input"][0]["body"]
    assert (kept["login"]["user"], kept["token"]["expires"][:4], kept["usage"]) == ("ada", "2030", body["usage"])


async def test_a_secret_that_the_workflow_makes_itself_is_hidden_and_its_test_passes(served):
    assert "LEAK" not in await saved_and_passing(served, "makes", {})


async def test_times_in_an_error_and_times_ahead_are_matched_by_their_form(served):
    await saved_and_passing(served, "times", {})
    await saved_and_passing(served, "times", {"fail": True}, "error")


async def test_values_that_json_or_yaml_spell_specially_reach_the_workflow_as_they_were(served):
    await saved_and_passing(served, "describes", {"raw": r'"\ud83d\ude00"', "<<": {"a": 1}, "large": 1e300})
