"""Check chats and MCP servers that use n8n's real agents, memory and tools: kovan must answer as a live n8n does.

    PEER_DIR=... python -m bench.peer.check_chat

The model is a mock of OpenAI's API, which calls the tool that the message names and then repeats its result.
"""

import asyncio
import json
import re
import sys
from functools import partial

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from mcp import Client
from mcp.client.sse import sse_client

from bench.peer.chat_hosts import on_kovan, on_n8n, placed, report
from tests.support.chat_cases import ai_node, chat_workflow, message, trigger
from tests.support.packages import attach
from tests.support.served_workflows import assign, chain, node, webhook

CHATS = ("agent-2", "agent-3", "hook", "client-sse", "client-http")
CALLS = {
    "Calculator": {"input": "6 * 7"},
    "Shout": {"input": "hi"},
    "Fetch": {"word": "{{ 1 + 1 }}"},
    "Hash": {"text": "a"},
    "Child": {"input": "in"},
    "Broken": {"input": "x"},
}


async def complete(request):
    asked = await request.json()
    last = asked["messages"][-1]
    if last["role"] == "user" and last["content"] in CALLS:
        name = next(each["function"]["name"] for each in asked["tools"] if last["content"] in each["function"]["name"])
        function = {"name": name, "arguments": json.dumps(CALLS[last["content"]])}
        parts = [{"tool_calls": [{"index": 0, "id": "call-1", "type": "function", "function": function}]}]
    else:
        parts = [{"content": word} for word in ("Message ", f"{len(asked['messages'])}: ", str(last["content"]))]
    head, role = {"id": "answer", "model": "mock", "created": 0}, {"role": "assistant"}
    if not asked.get("stream"):
        whole = parts[0] | {"content": "".join(part.get("content", "") for part in parts)}
        return web.json_response(head | {"choices": [{"index": 0, "message": role | whole, "finish_reason": "stop"}]})
    events = [json.dumps(head | {"choices": [{"index": 0, "delta": role | part}]}) for part in parts]
    return web.Response(
        text="".join(f"data: {each}\n\n" for each in (*events, "[DONE]")), content_type="text/event-stream"
    )


async def echo(request):
    return web.json_response(dict(request.query))


def workflows(own_url, mock_url):
    calculator = ai_node("toolCalculator", "Calculator", 1)
    word = {"parameters": [{"name": "word", "value": "={{ $fromAI('word', 'Any word') }}"}]}
    tools = [
        calculator,
        ai_node("toolCode", "Shout", 1.3, description="Capitals", jsCode="return query.toUpperCase()"),
        ai_node("toolCode", "Broken", 1.3, description="Fails", jsCode="throw new Error('no')"),
        node("httpRequestTool", "Fetch", 4.2, url=f"{mock_url}/echo", sendQuery=True, queryParameters=word),
        node("cryptoTool", "Hash", 1, value="={{ $fromAI('text') }}"),
        ai_node(
            "toolWorkflow", "Child", 2.2, description="Runs", workflowId={"__rl": True, "mode": "id", "value": "child"}
        ),
    ]

    def client(transport):
        return ai_node("mcpClientTool", "Client", 1.2, endpointUrl=f"{own_url}/mcp/tools", serverTransport=transport)

    def server(path, version, *attached):
        root = ai_node("mcpTrigger", "My tools", version, {"webhookId": path}, path=path)
        return attach(chain(path, root), "My tools", ai_tool=attached)

    def agent(name, start, version, tool, **parameters):
        key = {"credentials": {"openAiApi": {"id": "model", "name": "model"}}}
        model = ai_node("lmChatOpenAi", "Model", 1.2, key, model={"__rl": True, "mode": "id", "value": "mock"})
        memory = ai_node("memoryBufferWindow", "Memory", 1.3)
        workflow = chat_workflow(name, start, ai_node("agent", "Agent", version, options={}, **parameters))
        attach(workflow, "Agent", ai_languageModel=[model], ai_tool=[tool])
        if start["parameters"]["options"].get("loadPreviousSession"):
            attach(workflow, "Agent", ai_memory=[memory])
            workflow["connections"]["Memory"]["ai_memory"][0].append(
                {"node": start["name"], "type": "ai_memory", "index": 0}
            )
        return workflow

    streaming = trigger(responseMode="streaming", loadPreviousSession="memory")
    child = (
        node("executeWorkflowTrigger", "Start", 1.1, inputSource="passthrough"),
        assign(got="={{ JSON.stringify($json) }}"),
    )
    found = [
        chain("child", *child),
        server("tools", 2, *tools),
        server("relay", 1, client("httpStreamable")),
        agent("agent-2", streaming, 2.2, calculator),
        agent("agent-3", streaming, 3.1, calculator),
        agent(
            "hook",
            webhook("hook/chat", "streaming"),
            3.1,
            calculator,
            promptType="define",
            text="={{ $json.body.chatInput }}",
        ),
        agent("client-sse", trigger(), 2.2, client("sse")),
        agent("client-http", trigger(), 3.1, client("httpStreamable")),
    ]
    return list(map(placed, found))


async def observe(url):
    seen = {}
    for label, transport in (("tools", f"{url}/mcp/tools"), ("relay", sse_client(f"{url}/mcp/relay/sse"))):
        async with Client(transport, mode="legacy") as client:
            for tool in (await client.list_tools()).tools:
                arguments = next(given for name, given in CALLS.items() if name in tool.name)
                seen[f"{label} lists {tool.name}"] = tool.description, tool.input_schema
                for kind, given in (("calls", arguments), ("miscalls", {key: [] for key in arguments})):
                    result = await client.call_tool(tool.name, given)
                    seen[f"{label} {kind} {tool.name}"] = result.is_error, result.content[0].text
    history = {"action": "loadPreviousSession", "sessionId": "s-1"}
    async with aiohttp.ClientSession() as http:
        for name in CHATS:
            for body in (message("Hi"), message("Calculator"), *([history] if "agent" in name else ())):
                async with http.post(f"{url}/webhook/{name}/chat", json=body) as response:
                    text = re.sub(r',"timestamp":\d+', "", await response.text())
                if body is history:
                    text = [(each["id"], each["kwargs"]["content"]) for each in json.loads(text)["data"]]
                seen[f"{name} {body.get('chatInput', 'history')}"] = response.status, text
    return seen


async def main():
    application = web.Application()
    application.add_routes([web.post("/chat/completions", complete), web.get("/echo", echo)])
    async with TestServer(application) as mock:
        url = str(mock.make_url("")).rstrip("/")
        credential = {"id": "model", "name": "model", "type": "openAiApi", "data": {"apiKey": "mock-key", "url": url}}
        served = partial(workflows, mock_url=url)
        async with on_n8n(credential, served, ["tools", "relay/sse", *(f"{name}/chat" for name in CHATS)]) as n8n:
            wanted = await observe(n8n.url)
        async with on_kovan(credential, served) as kovan:
            got = await observe(kovan.url)
    return report(wanted, got)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
