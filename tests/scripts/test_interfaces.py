"""Scripts over plain HTTP and MCP, and the code that the docs show."""

import base64
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import httpx2
import jsonschema
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from kovan_broker.config import BrokerConfig, Tenant
from tests.support.scripted_runner import served_broker
from tests.support.scripts import ENVIRONMENT, TOKEN, listening_url, started, wait_until_gone

ROOT = Path(__file__).parents[2]


@pytest.fixture
def http(served):
    headers = {"Authorization": f"Bearer {served.token}"}
    with httpx.Client(base_url=served.url, headers=headers, timeout=90, trust_env=False) as http:
        yield http


def check_documented(http, path, status, body, media_type="application/json"):
    document = http.get("/v1/openapi.json", headers={"Authorization": ""}).json()
    schema = document["paths"][path]["post"]["responses"][str(status)]["content"][media_type]["schema"]
    jsonschema.validate(body, {**schema, "components": document["components"]})


@pytest.mark.parametrize(
    ("script", "status", "expected"),
    [
        ({"code": "6 * n", "inputs": {"n": 7}}, 200, {"value": 42}),
        ({"code": "console.log(1)"}, 200, {"value": None, "stdout": "1\n"}),
        ({"code": "open('b', 'wb').write(open('a', 'rb').read())", "language": "python", "files": {"a": "/w=="}}, 200,
         {"files": {"b": "/w=="}}),
        ({"code": "print(1)\n1 / 0", "language": "python"}, 422, {"stdout": "1\n"}),
        ({"code": "1", "tools": ["a"]}, 400, {}),
        ({"code": "1", "files": {"../a": ""}, "stream": True}, 400, {}),
        ({"code": "1", "files": {"a": "not base64"}}, 400, {}),
        ({"cod": "1"}, 400, {}),
        ({"code": "1", "session": "unknown", "stream": True}, 410, {}),
    ],
)  # fmt: skip
def test_a_reply_is_as_the_openapi_document_says(http, script, status, expected):
    response = http.post("/v1/scripts", json=script)
    reply = response.json()
    assert (response.status_code, "error" in reply, reply | expected) == (status, status != 200, reply)
    check_documented(http, "/v1/scripts", status, reply)


def test_a_tool_call_is_answered_once(http):
    script = {"code": "console.log(1); await twice(21)", "tools": ["twice"], "stream": True}
    events, statuses = [], []
    with http.stream("POST", "/v1/scripts", json=script) as response:
        for event in map(json.loads, response.iter_lines()):
            check_documented(http, "/v1/scripts", 200, event, response.headers["Content-Type"])
            events.append(event)
            if event["event"] == "tool":
                path, answer = f"/v1/tool-calls/{event['id']}", {"value": 2 * event["args"][0]}
                statuses += [http.post(path, json=answer, headers={"Authorization": "Bearer wrong"}).status_code]
                statuses += [http.post(path, json=answer).status_code for _ in range(2)]
    assert [event["event"] for event in events] == ["stdout", "tool", "result"]
    assert (events[-1]["value"], statuses) == (42, [401, 204, 404])


def test_a_caller_that_goes_away_leaves_no_process_or_file(http):
    code = "import os\nopen('a', 'w').close()\nwait(os.getpid(), os.getcwd())"
    script = {"language": "python", "code": code, "tools": ["wait"], "stream": True}
    with http.stream("POST", "/v1/scripts", json=script) as response:
        call = json.loads(next(response.iter_lines()))
    wait_until_gone(*call["args"])
    assert http.post(f"/v1/tool-calls/{call['id']}", json={}).status_code == 404


async def test_a_session_is_its_tenants_alone():
    async with served_broker(
        BrokerConfig({"a": Tenant(token="a-app"), "b": Tenant(token="b-app")}, "shared")
    ) as served:

        async def send(token, method, path, **body):
            headers = {"Authorization": f"Bearer {token}"}
            async with served.http.request(method, served.url + path, json=body, headers=headers) as response:
                return response.status, await response.json(content_type=None)

        session = (await send("a-app", "POST", "/v1/sessions"))[1]["id"]
        assert (await send("b-app", "POST", "/v1/scripts", code="1", session=session))[0] == 410
        await send("b-app", "DELETE", f"/v1/sessions/{session}")
        assert (await send("a-app", "POST", "/v1/scripts", code="1", session=session))[0] == 503


def test_the_node_example(served):
    variables = os.environ | {"KOVAN_URL": served.url, "KOVAN_TOKEN": served.token}
    assert subprocess.check_output(["node", ROOT / "examples/execute.mjs"], env=variables, text=True) == "sold 7\n14\n"


@pytest.mark.parametrize("page", ["guides/scripts.md", "scripts.md"])
def test_the_code_in_the_docs_prints_what_it_says(page):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))
    promised = re.findall(r"(?m)^ *print\(.*\)  # (.*)", code)
    assert promised and subprocess.check_output([sys.executable, "-c", code], text=True).splitlines() == promised


async def check_mcp(client):
    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        return result.is_error, result.content[0].text, result.content[1:]

    assert {tool.name for tool in (await client.list_tools()).tools} == {"run_script", "open_session", "close_session"}
    assert await call("run_script", code="console.log(1); 2", language="javascript") == (
        False,
        "stdout:\n1\n\nvalue:\n2",
        [],
    )
    _, session, _ = await call("open_session")
    await call("run_script", session=session, code="import matplotlib.pyplot as plt\nn = 3", files={"a": "b"})
    failed, text, _ = await call("run_script", session=session, code="n / 0")
    assert failed and "ZeroDivisionError" in text
    code = "plt.plot([n])\nplt.show()\nopen('no-image.png', 'w').write(open('a').read())"
    _, text, (image, file) = await call("run_script", session=session, code=code)
    assert (base64.b64decode(image.data)[1:4], base64.b64decode(file.resource.blob)) == (b"PNG", b"b")
    await call("close_session", session=session)
    assert (await call("run_script", session=session, code="n"))[0]
    _, text, attached = await call("run_script", code="print('x' * 10**6)\nopen('big', 'wb').write(bytes(6 << 20))")
    assert (len(text) < 21_000, "1 left out" in text, attached) == (True, True, [])


async def test_mcp_over_stdio():
    command = mcp.StdioServerParameters(command=sys.executable, args=["-m", "kovan", "mcp"], env=ENVIRONMENT)
    async with mcp.Client(command) as client:
        await check_mcp(client)


async def test_mcp_over_http_needs_its_token(served):
    variables = {"KOVAN_MCP_TOKEN": f"mcp-{TOKEN}", "KOVAN_TASKS_TOKEN": served.token}
    with started("mcp", "--port", "0", "--broker", served.url, variables=variables, stderr=subprocess.PIPE) as server:
        url = listening_url(server)
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer mcp-{TOKEN}"}, timeout=90) as http:
            assert (await http.post(url, headers={"Authorization": f"Bearer {TOKEN}"})).status_code == 401
            async with mcp.Client(streamable_http_client(url, http_client=http)) as client:
                await check_mcp(client)
