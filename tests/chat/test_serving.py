"""Chats and MCP servers, as their clients meet them."""

import json
from contextlib import asynccontextmanager

import pytest
from mcp import Client
from mcp.client.sse import sse_client

from kovan.workflows import Workflow, WorkflowRefused
from tests.support.backends import BACKENDS
from tests.support.chat_cases import (
    APPROVAL,
    ASK,
    CASES,
    CONVERSING,
    ECHO,
    ai_node,
    chat_workflow,
    check_against_n8n,
    heard_in,
    message,
    remembering,
    say,
    socket_url,
    talker,
    trigger,
)
from tests.support.packages import attach, package_node
from tests.support.served_workflows import chain, node, webhook
from tests.support.servers import free_port
from tests.support.serving import Process, output_of, serving
from tests.support.shop import KEY

pytestmark = pytest.mark.asyncio(loop_scope="module")

ORDERS = package_node("Orders", "shop.ordersTool", credentials=["shopApi"], order="={{ $fromAI('order') }}")
TOOLS = [
    ORDERS,
    package_node("Double", "helper.double"),
    package_node("Kit", "talker.kit", note="={{ $json.headers }}"),
]
LIMITED = {"limitWaitTime": {"values": {"resumeAmount": 0}}}


def mcp_server(path, version, *tools, authentication="none", credential=None):
    credentials = {"credentials": {credential: {"name": credential}}} if credential else None
    root = ai_node("mcpTrigger", "My tools", version, credentials, path=path, authentication=authentication)
    root["parameters"]["instructions"] = "Be kind"
    return attach(chain(path, root), "My tools", ai_tool=tools)


def across_servers(shop):
    return [
        chat_workflow("slow", trigger(responseMode="streaming"), talker(shop)),
        chat_workflow("asks-twice", CONVERSING, say("One", 1.3, "a?", **ASK), say("Two", 1.3, "b?", **ASK)),
        mcp_server("tools", 2.1, *TOOLS),
    ]


def workflows(shop):
    wait = node("wait", resume="webhook")
    noting = say("Note", 1.3, "={{ $json.chatInput }}?", options={"memoryConnection": True}, **ASK)
    return [
        *(chat_workflow(name, *nodes) for name, (nodes, _) in CASES.items()),
        *across_servers(shop),
        remembering("remembers", trigger(loadPreviousSession="memory"), talker()),
        remembering("notes", trigger(loadPreviousSession="memory", responseMode="responseNodes"), noting),
        chat_workflow("forgetful", trigger(loadPreviousSession="memory"), ECHO),
        chat_workflow("guarded", CONVERSING, say("Ask", 1.3, "Sure?", blockUserInput=True, **APPROVAL), wait),
        chat_workflow("impatient", CONVERSING, say("Ask", 1.3, "Well?", options=LIMITED, **ASK), ECHO),
        chain("hook", webhook("hook", "streaming"), talker() | {"parameters": {"text": "={{ $json.body.text }}"}}),
        mcp_server("old", 1, ORDERS),
        mcp_server("bearer", 2, authentication="bearerAuth", credential="httpBearerAuth"),
        mcp_server("header", 2, authentication="headerAuth", credential="httpHeaderAuth"),
    ]


@pytest.mark.parametrize("name", CASES)
async def test_the_replies_and_items_are_those_of_n8n(served, name):
    await check_against_n8n(served, name)


async def check_that_words_come_as_they_are_said(served, gate):
    async with served.http.post(f"{served.url}/webhook/slow/chat", json=message("a b")) as response:
        early = [json.loads(await response.content.readline()) for _ in range(2)]
        gate.set()
        chunks = early + [json.loads(line) async for line in response.content]
    assert [each["type"] for each in chunks] == ["begin", *["item"] * 4, "end"]
    assert "".join(each.get("content", "") for each in chunks) == "You said: a b"
    assert chunks[1]["metadata"] | {"timestamp": 0} == {
        "nodeId": "Talker",
        "nodeName": "Talker",
        "itemIndex": 0,
        "runIndex": 0,
        "timestamp": 0,
    }


async def test_an_agents_words_reach_the_caller_while_it_works(served, gate):
    await check_that_words_come_as_they_are_said(served, gate)


async def test_a_webhook_streams_thousands_of_words_in_order(served):
    text = " ".join(map(str, range(3000)))
    async with served.http.post(f"{served.url}/webhook/hook", json={"text": text}) as response:
        assert "".join([json.loads(line).get("content", "") async for line in response.content]) == f"You said: {text}"


async def test_a_stream_says_that_its_execution_was_cancelled(served, gate):
    async with served.http.post(f"{served.url}/webhook/slow/chat", json=message()) as response:
        await served.api("POST", f"executions/{(await served.reaches('slow', 'running'))['id']}/cancel")
        last = json.loads((await response.read()).splitlines()[-1])
    assert (last["type"], last["content"]) == ("error", "The execution was cancelled")


async def history(served, name, session):
    _, answer = await served.hook(f"{name}/chat", {"action": "loadPreviousSession", "sessionId": session})
    return [(each["id"][-1], each["kwargs"]["content"]) for each in answer["data"]]


async def test_earlier_messages_come_from_the_memory_of_their_session(served):
    assert await served.hook("remembers/chat", message("Hi")) == (200, {"output": "You said: Hi", "streamed": False})
    assert await history(served, "remembers", "s-1") == [("HumanMessage", "Hi"), ("AIMessage", "You said: Hi")]
    assert await history(served, "remembers", "another") == []
    assert len(await served.executions(workflowId="remembers")) == 1


async def test_bad_requests_and_a_missing_memory_are_explained(served):
    status, answer = await served.hook("forgetful/chat", {"action": "loadPreviousSession"})
    assert status == 500 and "Memory sub-node must be connected" in answer["message"]
    status, answer = await served.hook("forgetful/chat", ["Hi"])
    assert status == 400 and "chatInput" in answer["message"]


async def test_a_run_starts_at_the_chat_trigger_and_needs_no_visitor(served, tmp_path):
    workflow = chat_workflow("run", CONVERSING, say("Say", 1.2, "Wait"), ECHO)
    workflow["nodes"].insert(0, node("manualTrigger"))
    (path := tmp_path / "chat.json").write_text(json.dumps(workflow))
    (items := tmp_path / "items.json").write_text(json.dumps([message("Hi")]))
    code, output = await served.command("run", str(path), "--input", str(items))
    assert code == 0 and "You said Hi" in output


@pytest.mark.parametrize("kind", ["chatTrigger", "mcpTrigger"])
async def test_signing_in_as_a_user_of_n8n_is_refused_by_name(kind):
    given = {"authentication": "n8nUserAuth"} | ({"public": True} if kind == "chatTrigger" else {})
    with pytest.raises(WorkflowRefused, match="authentication 'n8nUserAuth' is not supported"):
        Workflow.parse(chain("refused", ai_node(kind, "Start", 1, **given)))


@asynccontextmanager
async def conversation(served, name, first=None):
    _, started = await served.hook(f"{name}/chat", first or message())
    async with served.http.ws_connect(socket_url(served.url, started)) as socket:
        yield started, socket, heard_in(socket)


async def test_the_chat_node_keeps_both_sides_in_its_memory(served):
    async with conversation(served, "notes", message("{Why}", sessionId="noted")) as (_, socket, heard):
        assert await anext(heard) == {"type": "message", "text": "{Why}?"}
        await socket.send_str("no JSON")
        assert (await anext(heard))["type"] == "error"
        await socket.send_json(message("So", sessionId="noted", files=[{"name": "a.txt", "type": "", "data": "YQ=="}]))
        assert [said async for said in heard] == []
    assert await history(served, "notes", "noted") == [("AIMessage", "{Why}?"), ("HumanMessage", "So")]
    [item] = (await served.reaches("notes", "success"))["data"]["resultData"]["runData"]["Note"][-1]["data"]["main"][0]
    assert item["binary"]["data_0"]["fileName"] == "a.txt"


async def test_a_visitor_can_answer_only_the_open_question_and_only_once(served):
    async with conversation(served, "guarded") as (started, socket, heard):
        approve = (await anext(heard))["buttons"][0]["link"]
        async with served.http.ws_connect(socket_url(served.url, started | {"resumeToken": "guess"})) as refused:
            assert (await refused.receive()).data == 1008
        await socket.send_json(message("typing is blocked"))
        assert (await served.request("GET", approve.replace("turn=", "turn=0")))[0] == 409
        assert [(await served.request("GET", approve))[0] for _ in range(2)] == [200, 409]
    resume = f"/webhook-waiting/{started['executionId']}?signature={started['resumeToken']}"
    assert (await served.request("GET", resume))[0] == 401
    await served.api("POST", f"executions/{started['executionId']}/cancel")


async def test_a_question_whose_time_runs_out_passes_its_input_on(served):
    await served.hook("impatient/chat", message("Hi"))
    assert output_of(await served.reaches("impatient", "success"), "Echo") == [{"output": "You said Hi"}]


async def text_of(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return result.is_error, result.content[0].text


@pytest.mark.parametrize("transport", [str, sse_client])
async def test_an_mcp_client_lists_and_calls_tools_of_every_kind(served, transport):
    async with Client(transport(f"{served.url}/mcp/tools")) as client:
        assert (client.server_info.name, client.instructions) == ("My_tools", "Be kind")
        tools = {each.name: each for each in (await client.list_tools()).tools}
        assert sorted(tools) == ["Double", "Orders", "note", "shout"]
        assert (tools["shout"].description, tools["shout"].input_schema["required"]) == ("Capitals", ["text"])
        assert await text_of(client, "shout", text="hi") == (False, "HI")
        assert await text_of(client, "Double", number=2) == (False, '[{"doubled":4}]')
        assert await text_of(client, "missing") == (True, "NodeOperationError: Tool not found: missing")
        is_error, text = await text_of(client, "Orders", order="404")
        assert is_error and KEY not in text
        assert json.loads((await text_of(client, "Orders", order="={{ 6 * 7 }}"))[1])[0]["order"] == "={{ 6 * 7 }}"
    record = await served.reaches("tools", "success")
    assert output_of(record, "My tools")[0]["mcpToolCall"] == {
        "toolName": "Orders",
        "arguments": {"order": "={{ 6 * 7 }}"},
    }
    assert len(record["data"]["resultData"]["runData"]["Orders"]) == 1


async def test_the_first_version_has_an_address_for_events_and_one_for_messages(served):
    for transport in (sse_client(f"{served.url}/mcp/old/sse"), f"{served.url}/mcp/old/messages"):
        async with Client(transport) as client:
            assert [each.name for each in (await client.list_tools()).tools] == ["Orders"]


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


async def post(served, path, body, **options):
    return await served.request("POST", f"/mcp/{path}", json=body, **options)


async def test_tools_see_the_requests_headers_and_readers_not_its_secret(served):
    headers = {"x-team": "blue", "authorization": "Bearer private"}
    _, answer = await post(served, "tools", rpc("tools/call", name="note"), headers=headers)
    seen = json.loads(answer["result"]["content"][0]["text"])["note"]
    assert seen.items() >= headers.items()
    record = json.dumps(await served.reaches("tools", "success"))
    assert "blue" in record and "Bearer private" not in record


@pytest.mark.parametrize(
    ("path", "name", "value"), [("bearer", "authorization", "Bearer bearer-key"), ("header", "x-key", "header-key")]
)
async def test_every_request_to_an_mcp_server_needs_its_key(served, path, name, value):
    for method in ("GET", "POST", "DELETE"):
        assert (await served.request(method, f"/mcp/{path}", headers={name: "wrong"}))[0] == 403
    assert (await post(served, path, rpc("tools/list"), headers={name: value}))[1]["result"] == {"tools": []}


async def test_bad_mcp_messages_get_the_errors_of_json_rpc(served):
    bad = [[rpc("ping")], rpc("ping") | {"id": {}}, rpc("prompts/list"), rpc("tools/call", name=1)]
    answers = [await post(served, "tools", each) for each in bad]
    assert [(status, answer["error"]["code"]) for status, answer in answers] == [
        *((400, -32600), (400, -32600), (200, -32601), (200, -32602))
    ]


async def session_of(events):
    await events.content.readline()
    return (await events.content.readuntil(b"\n\n")).split()[1].decode()


async def test_a_session_takes_only_its_own_servers_answers(served):
    async with served.http.get(f"{served.url}/mcp/old/sse") as events:
        query = (await session_of(events)).partition("?")[2]
        assert (await post(served, f"tools?{query}", rpc("ping")))[0] == 404
        assert (await post(served, f"old/messages?{query}", rpc("ping")))[0] == 202


async def test_streams_sessions_and_conversations_cross_servers(tmp_path, running_shop, settings, gate):
    async with serving(tmp_path, across_servers(running_shop), **settings, **BACKENDS["queue"]()) as served:
        await (other := Process(served.log)).run(served.environment, "serve", served.folder, "--port", str(free_port()))
        try:
            await check_that_words_come_as_they_are_said(served, gate)
            async with served.http.get(f"http://localhost:{other.port}/mcp/tools") as events:
                call = rpc("tools/call", name="shout", arguments={"text": "far"})
                assert (await served.request("POST", await session_of(events), json=call))[0] == 202
                assert b'"text":"FAR"' in await events.content.readuntil(b"\n\n")
            _, started = await served.hook("asks-twice/chat", message())
            async with served.http.ws_connect(socket_url(f"http://localhost:{other.port}", started)) as socket:
                assert await anext(heard := heard_in(socket)) == "a?"
                await socket.send_json(message("yes"))
                assert await anext(heard) == "b?"
                await other.kill()
        finally:
            await other.kill()
        async with served.http.ws_connect(socket_url(served.url, started)) as socket:
            assert await anext(heard_in(socket)) == "b?"
            await socket.send_json(message("still here"))
            assert output_of(await served.reaches("asks-twice", "success"), "Two")[0]["chatInput"] == "still here"
