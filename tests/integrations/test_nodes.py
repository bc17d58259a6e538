"""The nodes of a package, in the engine's loop."""

import json
from base64 import b64decode, b64encode

import pytest

from kovan.workflows import WorkflowFailed, WorkflowRefused
from tests.support.engines import chain, export, node, shared_loop
from tests.support.packages import package_node
from tests.support.shop import KEY, PIN

pytestmark = shared_loop


def orders(order="={{ $json.id }}", credential="shopApi", extra=None):
    return package_node("Orders", "shop.orders", 1, [credential], extra, order=order, credentialType=credential)


def script(code, **parameters):
    return package_node("Script", "shop.script", code=code, **parameters)


def json_of(items):
    return [item["json"] for item in items]


async def result_of(engine, code, items=None, **parameters):
    return (await engine.run(chain(script(code, **parameters)), items)).output[0]["json"].get("result")


async def test_expressions_are_evaluated_for_each_item_and_defaults_are_filled_in(engine, shop):
    run = await engine.run(chain(orders("={{ $json.id * 2 }}")), [{"id": 1}, {"id": 2}])
    assert json_of(run.output) == [{"order": "2", "detail": "short"}, {"order": "4", "detail": "short"}]
    assert [item["pairedItem"] for item in run.output] == [{"item": 0}, {"item": 1}]


async def test_an_item_that_looks_like_an_expression_stays_text(engine):
    text = "={{ 1 + 1 }}"
    assert (
        await result_of(engine, "return this.getNodeParameter('value', 0)", [{"a": text}], value="={{ $json.a }}")
        == text
    )


async def test_a_resource_locator_gives_its_value(engine, shop):
    await engine.run(chain(orders({"__rl": True, "mode": "id", "value": "={{ $json.id }}"})), [{"id": 7}])
    assert shop.orders == ["7"]


@pytest.mark.parametrize(("version", "word"), [(1, "hello"), (2, "hi")])
async def test_each_version_has_its_own_class(engine, version, word):
    assert json_of((await engine.run(chain(package_node("G", "shop.greeter", version)))).output) == [{"word": word}]


@pytest.mark.parametrize(
    ("kind", "version", "message"),
    [
        ("shop.greeter", 3, "no version 3 of greeter, only 1, 2"),
        ("shop.unknown", 1, "has no node type 'n8n-nodes-shop.unknown'"),
        ("absent.thing", 1, "kovan integrations add n8n-nodes-absent"),
        ("base.executeCommand", 1, "starts programs on its host"),
    ],
)
async def test_what_cannot_run_is_refused_with_the_remedy(engine, kind, version, message):
    with pytest.raises(WorkflowRefused, match=message):
        await engine.run(chain(package_node("Node", kind, version)))


async def test_a_required_parameter_is_checked_before_the_node_runs(engine, shop):
    with pytest.raises(WorkflowFailed, match="order"):
        await engine.run(chain(orders("")))
    assert shop.orders == []


async def test_a_failure_names_its_item_and_status(engine, shop):
    run = await engine.run(chain(orders()), [{"id": 1}, {"id": 404}], check=False)
    assert (run.error["name"], run.error["httpCode"], run.error["context"]["itemIndex"]) == ("NodeApiError", "404", 1)


async def test_a_failed_item_takes_the_error_output(engine, shop):
    nodes = [orders(extra={"onError": "continueErrorOutput"}), node("Failed", "noOp")]
    run = await engine.run(export(nodes, [("Start", "Orders"), ("Orders", 1, "Failed", 0)]), [{"id": 1}, {"id": 404}])
    assert json_of(run.output) == [{"id": 404, "error": "Request failed with status code 404"}]


async def test_a_node_is_retried(engine, shop):
    shop.outages = 1
    await engine.run(chain(orders(extra={"retryOnFail": True, "waitBetweenTries": 1})), [{"id": 1}])
    assert shop.orders == ["1", "1"]


async def test_a_session_is_kept_until_the_vendor_refuses_it(engine, shop):
    workflow = chain(orders(credential="shopSession"))
    for _ in range(2):
        await engine.run(workflow, [{"id": 1}])
    first = shop.sessions
    shop.sessions += 1
    await engine.run(workflow, [{"id": 2}])
    assert (first, shop.sessions, shop.orders) == (1, 3, ["1", "1", "2"])


@pytest.mark.parametrize("credential", ["shopApi", "shopSession"])
async def test_http_request_takes_a_packages_credential_type(engine, shop, credential):
    signed = {"authentication": "predefinedCredentialType", "nodeCredentialType": credential}
    request = node("Get", "httpRequest", 4.2, signed | {"url": f"{shop.url}/orders/5"})
    run = await engine.run(chain(request | {"credentials": {credential: {"name": credential}}}))
    assert json_of(run.output) == [{"order": "5"}]


async def test_a_credential_that_is_not_attached_is_not_given(engine):
    with pytest.raises(WorkflowFailed, match="does not have any credentials"):
        await result_of(engine, "return this.getCredentials('shopApi')")


async def test_an_error_does_not_quote_the_credential(engine):
    failing = script("throw new Error(JSON.stringify(await this.getCredentials('shopApi')))")
    run = await engine.run(chain(failing | {"credentials": {"shopApi": {"name": "shopApi"}}}), check=False)
    assert "scheme" in run.error["message"]
    assert KEY not in json.dumps(run.error)
    assert PIN not in json.dumps(run.error)


async def test_an_error_item_does_not_quote_the_credential(engine):
    code = "return [[{ json: { error: { sent: [(await this.getCredentials('shopApi')).key] } } }]]"
    failing = script(code) | {"credentials": {"shopApi": {"name": "shopApi"}}, "onError": "continueRegularOutput"}
    assert json_of((await engine.run(chain(failing))).output) == [{"error": {"sent": ["**hidden**"]}}]


async def test_a_log_in_gets_the_values_of_a_credentials_expressions(engine, shop):
    signed = orders(credential="shopSession") | {"credentials": {"shopSession": {"name": "computed"}}}
    await engine.run(chain(signed), [{"id": 1, "password": KEY}])
    assert shop.orders == ["1"]


@pytest.mark.parametrize("code", ["$env.SECRET", "$vars.secret", "$('Other').params.jsCode"])
async def test_only_the_authors_expressions_see_variables_and_other_nodes_parameters(engine, monkeypatch, code):
    monkeypatch.setattr(engine.services, "environment", {"SECRET": "// pasted"})
    monkeypatch.setattr(engine.services, "variables", {"secret": "// pasted"})
    # In two parts, so that the expression does not stand in the node's parameters.
    asking = (
        f"try {{ return this.evaluateExpression('{{' + `{{ {code} }}` + '}}') ?? 'none' }} catch {{ return 'none' }}"
    )
    for value, expected in (("", "none"), (f"select {{{{{code}}}}}", "// pasted")):
        nodes = [script(asking, value=value), node("Other", "code", 2, {"jsCode": "// pasted"})]
        assert json_of((await engine.run(export(nodes, [("Start", "Script")]))).output) == [{"result": expected}]


async def test_a_file_fails_by_name_where_n8n_would_move_it_into_the_json(engine):
    code = "return [[{ json: {}, binary: { data: await this.helpers.prepareBinaryData(Buffer.from('a')) } }]]"
    with pytest.raises(WorkflowFailed, match="binaryMode is combined"):
        await engine.run(chain(script(code)) | {"settings": {"binaryMode": "combined"}})


async def test_files_pass_in_and_out(engine):
    code = """const bytes = await this.helpers.getBinaryDataBuffer(0, 'data');
        return [[{ json: {}, binary: { data: await this.helpers.prepareBinaryData(bytes.reverse(), 'out.txt') } }]]"""
    item = {"json": {}, "binary": {"data": {"data": b64encode(b"abc").decode(), "mimeType": "text/plain"}}}
    file = (await engine.run(chain(script(code)), [item])).output[0]["binary"]["data"]
    assert (b64decode(file["data"]), file["fileName"], file["mimeType"]) == (b"cba", "out.txt", "text/plain")


async def test_static_data_goes_on_to_the_next_node(engine):
    count = "const data = this.getWorkflowStaticData('global'); return (data.count = (data.count ?? 0) + 1)"
    run = await engine.run(chain(script(count), script(count) | {"name": "Again"}))
    assert json_of(run.output) == [{"result": 2}]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("return this.helpers.getSSHClient()", "helpers.getSSHClient, which kovan does not have"),
        ("return this.noSuchMethod()", "noSuchMethod"),
        ("return this.executeWorkflow({ id: '1' })", "only n8n's own for sub-workflows"),
        ("return [[{ json: {}, binary: 3 }]]", "something other than a list of items"),
    ],
)
async def test_what_a_node_may_not_do_fails_by_name(engine, code, message):
    with pytest.raises(WorkflowFailed, match=message):
        await result_of(engine, code)
