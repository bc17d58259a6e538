"""Workflows of n8n's real AI nodes, and a model behind OpenAI's API that does what its prompt says."""

import asyncio
import base64
import json
import random
from array import array

from aiohttp import web

from tests.support.loopback import LoopbackService
from tests.support.served_workflows import chain, node, webhook

KEY, HEADER_SECRET = "sk-made-up-key-0123456789", "made-up-header-secret-0123456789"
DIMENSIONS = 1536


class Model(LoopbackService):
    """A question such as `call NAME {"a": 1}` is a tool call, one to a line. Any other is echoed.

    A text's vector depends on the text alone.
    """

    def __init__(self):
        self.prompts, self.fetched, self.connections = [], [], set()
        super().__init__(
            web.post("/chat/completions", self._chat),
            web.post("/embeddings", self._embed),
            web.get("/things/{name}", self._thing),
            client_max_size=2**26,
        )

    def credentials(self):
        header = {"header": True, "headerName": "X-Gateway-Token", "headerValue": HEADER_SECRET}
        return [{"name": "model", "type": "openAiApi", "data": {"apiKey": KEY, "url": self.url, **header}}]

    async def _chat(self, request):
        self.prompts.append(prompt := await request.json())
        self.connections.add(request.transport)
        messages = prompt["messages"]
        asked = max(at for at, each in enumerate(messages) if each["role"] == "user")
        question, results = messages[asked]["content"], [e["content"] for e in messages[asked:] if e["role"] == "tool"]
        calls = [line.split(" ", 2)[1:] for line in question.splitlines() if line.startswith("call ")]
        answer = {"role": "assistant", "content": "\n".join(results) or f"You said: {question}"}
        if due := calls[len(results) :]:
            function = dict(zip(("name", "arguments"), due[0], strict=True))
            call = {"id": f"call_{len(self.prompts)}", "type": "function", "function": function}
            answer = {"role": "assistant", "content": None, "tool_calls": [call]}
        await asyncio.sleep(0.02)  # so that messages which are sent together overlap
        read, written = len(json.dumps(messages)) // 4, len(json.dumps(answer)) // 4
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        choice = {"index": 0, "message": answer, "finish_reason": "tool_calls" if due else "stop"}
        return web.json_response({"id": "1", "model": prompt["model"], "choices": [choice], "usage": usage})

    async def _embed(self, request):
        def encoded(text):
            numbers = array("f", array("b", random.Random(text).randbytes(DIMENSIONS)))
            return base64.b64encode(numbers.tobytes()).decode()

        given = (await request.json())["input"]
        texts = [given] if isinstance(given, str) else given
        return web.json_response({"data": [{"index": at, "embedding": encoded(text)} for at, text in enumerate(texts)]})

    async def _thing(self, request):
        self.fetched.append(name := request.match_info["name"])
        return web.json_response({"thing": name}, status=404 if name == "missing" else 200)


def ai(kind, name, version, extra=None, **parameters):
    described = {"name": name, "type": f"@n8n/n8n-nodes-langchain.{kind}", "typeVersion": version, "position": [0, 0]}
    return described | {"parameters": parameters} | (extra or {})


def from_model(name, kind="string"):
    return f"={{{{ $fromAI('{name}', '', '{kind}') }}}}"


_CREDENTIAL = {"credentials": {"openAiApi": {"name": "model"}}}
MODEL = ai("lmChatOpenAi", "Model", 1.2, _CREDENTIAL, model={"__rl": True, "mode": "id", "value": "small"})
EMBEDDINGS = ai("embeddingsOpenAi", "Embeddings", 1.2, _CREDENTIAL)
LOADER = ai("documentDefaultDataLoader", "Loader", 1.1, jsonMode="expressionData", jsonData="={{ $json.text }}")
MEMORY = ai("memoryBufferWindow", "Memory", 1.3, sessionIdType="customKey", sessionKey="={{ $json.body.session }}")


def agent(version):
    return ai("agent", "Agent", version, promptType="define", text="={{ $json.body.text }}")


def vector_store(name, mode, **parameters):
    key = {"__rl": True, "mode": "id", "value": "facts"}
    return ai("vectorStoreInMemory", name, 1.3, mode=mode, memoryKey=key, **parameters)


def served(name, *nodes, **attached):
    """A webhook and `nodes` in a row. `attached` has each root's sub-nodes, as pairs of a kind and a node."""
    workflow = chain(name, webhook(name), *nodes)
    for root, sub_nodes in attached.items():
        for kind, each in sub_nodes:
            if each not in workflow["nodes"]:
                workflow["nodes"].append(each)
            targets = workflow["connections"].setdefault(each["name"], {}).setdefault(f"ai_{kind}", [[]])
            targets[0].append({"node": root, "type": f"ai_{kind}", "index": 0})
    return workflow


def tools(url):
    table = {"__rl": True, "mode": "name", "value": "notes"}
    cells = {"mappingMode": "defineBelow", "value": {"note": from_model("note"), "by": "={{ $json.body.session }}"}}
    wanted = {"conditions": [{"keyName": "note", "keyValue": from_model("note")}]}
    child = {"__rl": True, "mode": "id", "value": "child"}
    return [
        node("dataTableTool", "Note", 1, dataTableId=table, columns=cells),
        node("dataTableTool", "Notes", 1, operation="get", dataTableId=table, filters=wanted),
        node("httpRequestTool", "Fetch", 4.2, url=f"={url}/things/{{{{ $fromAI('name') }}}}"),
        node("dateTimeTool", "Date", 2, operation="formatDate", date=from_model("date"), format="yyyy/MM/dd"),
        node("cryptoTool", "Hash", 1, type="SHA256", value=from_model("text")),
        ai("toolCode", "Shout", 1.3, description="Shouts", jsCode="return query.toUpperCase()"),
        ai("toolWorkflow", "Child", 2.2, description="Greets", workflowId=child),
    ]
