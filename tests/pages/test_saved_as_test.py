"""A stored execution as a test file: by the button on its page, and by the command."""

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
LOGIN = chain(
    code("Look up", LOOK_UP),
    node("Shape", "code", 2, {"mode": "runOnceForEachItem", "jsCode": SHAPE}),
)
LOGIN["nodes"][0] = node("Start", "webhook", 2, {"path": "login", "httpMethod": "POST", "responseMode": "lastNode"})
WORKFLOWS = {"": [named("login", LOGIN), named("private", chain(redactionPolicy="all"))]}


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
