"""Hold chats with a real model, on kovan and on a live n8n. At temperature 0 both must get the same answers.

    llama-server --model MODEL.gguf --port 8080 --parallel 1 --no-cache-prompt &
    PEER_DIR=... python -m bench.peer.check_local_model http://127.0.0.1:8080/v1

kovan is killed after each chat's first turn, so its second answer shows that the conversation was stored.
"""

import asyncio
import json
import sys

import aiohttp

from bench.peer.chat_hosts import on_kovan, on_n8n, placed, report
from tests.support.chat_cases import ai_node, chat_workflow, message, trigger
from tests.support.packages import attach

TURNS = ("Hello. My name is Ada, and I live in Lisbon.", "In which city do I live?")
# The agent's version, the model node's (1.3 uses OpenAI's Responses API), and how the chat answers.
CHATS = {"whole": (2.2, 1.2, "lastNode"), "streamed": (3.1, 1.2, "streaming"), "responses": (3.1, 1.3, "streaming")}


def chat(name, agent_version, model_version, response_mode):
    key = {"credentials": {"openAiApi": {"id": "model", "name": "model"}}}
    local = {"__rl": True, "mode": "id", "value": "local"}
    options = {"temperature": 0, "maxTokens": 40}
    model = ai_node("lmChatOpenAi", "Model", model_version, key, model=local, options=options)
    agent = ai_node("agent", "Agent", agent_version, options={})
    workflow = chat_workflow(name, trigger(responseMode=response_mode), agent)
    memory = ai_node("memoryBufferWindow", "Memory", 1.3)
    return placed(attach(workflow, "Agent", ai_languageModel=[model], ai_memory=[memory]))


async def ask_all(url, text):
    answers = {}
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        for name in CHATS:
            async with http.post(f"{url}/webhook/{name}/chat", json=message(text)) as response:
                lines = [json.loads(line) async for line in response.content]
            answer = [line.get("output") or line.get("content") or line["type"] for line in lines]
            print(f"{name}: {text} {answer}")
            answers[f"{name}: {text}"] = answer
    return answers


async def main(model_url):
    credential = {"id": "model", "name": "model", "type": "openAiApi", "data": {"apiKey": "none", "url": model_url}}

    def workflows(_own_url):
        return [chat(name, *kind) for name, kind in CHATS.items()]

    async with on_n8n(credential, workflows, [f"{name}/chat" for name in CHATS]) as n8n:
        wanted = await ask_all(n8n.url, TURNS[0]) | await ask_all(n8n.url, TURNS[1])
    async with on_kovan(credential, workflows) as served:
        got = await ask_all(served.url, TURNS[0])
        await served.restart()
        got |= await ask_all(served.url, TURNS[1])
    return report(wanted, got)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1])))
