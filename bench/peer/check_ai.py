"""Check n8n's real agents, tools, Simple Memory and Simple Vector Store under `kovan serve`, against a mock model.

    python -m bench.peer.check_ai [--queue] [--vectors N] [--turns N]

PEER_DIR is where bench/peer/install-n8n put n8n. It also prints what a turn and a search cost.
"""

import argparse
import asyncio
import hashlib
import json
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.peer import ai_workflows as w
from bench.peer.installed import peer_settings
from tests.support.backends import BACKENDS
from tests.support.served_workflows import assign, chain, node
from tests.support.serving import serving
from tests.support.tables import create

VERSIONS = {"old": 2.2, "new": 3.1}


def workflows(url):
    model, memory, embeddings = ("languageModel", w.MODEL), ("memory", w.MEMORY), ("embedding", w.EMBEDDINGS)
    facts = w.vector_store("Facts", "retrieve-as-tool", toolDescription="Finds facts", topK=1)
    tools = [("tool", each) for each in (*w.tools(url), facts)]
    for name, version in VERSIONS.items():
        yield w.served(name, w.agent(version), Agent=[model, memory, *tools], Facts=[embeddings])
    yield w.served("chat", w.agent(3.1), Agent=[model, memory])
    shorten = w.ai("memoryManager", "Shorten", 1.1, mode="delete", deleteMode="lastN", lastMessagesCount=1)
    add = {"messageValues": [{"type": "user", "message": "={{ $json.body.text }}"}]}
    managers = {
        "Add": w.ai("memoryManager", "Add", 1.1, mode="insert", messages=add),
        "Again": w.ai("memoryManager", "Again", 1.1, mode="insert", messages={"messageValues": [{"message": "x"}]}),
        "Shorten": shorten,
        "Load": w.ai("memoryManager", "Load", 1.1, simplifyOutput=False),
    }
    fixed = w.ai("memoryBufferWindow", "Memory", 1.3, sessionIdType="customKey", sessionKey="one")
    yield w.served("manage", *managers.values(), **dict.fromkeys(managers, (("memory", fixed),)))
    code = "return Array.from({ length: $json.body.count }, (_, n) => ({ text: `fact ${$json.body.from + n}` }))"
    store = w.vector_store("Store", "insert", clearStore="={{ $('webhook').first().json.body.clear }}")
    yield w.served("fill", node("code", jsCode=code), store, Store=[embeddings, ("document", w.LOADER)])
    search = w.vector_store("Search", "load", prompt="={{ $json.body.text }}", topK=1)
    yield w.served("search", search, Search=[embeddings])
    old_insert, old_load = w.ai("vectorStoreInMemoryInsert", "Put", 1), w.ai("vectorStoreInMemoryLoad", "Old", 1)
    chain_of_qa = w.ai("chainRetrievalQa", "Ask", 1.6, promptType="define", text="fact 3")
    yield w.served(
        "retrieve",
        node("code", jsCode=code),
        old_insert,
        chain_of_qa | {"executeOnce": True},
        Put=[embeddings, ("document", w.LOADER)],
        Ask=[model, ("retriever", w.ai("retrieverVectorStore", "Retriever", 1, topK=1))],
        Retriever=[("vectorStore", old_load)],
        Old=[embeddings],
    )
    yield w.served("table", create("Create", "notes", {"note": "string", "by": "string"}))
    trigger = node("executeWorkflowTrigger", version=1.1, inputSource="passthrough")
    yield chain("child", trigger, assign(greeting="={{ 'Hello, ' + ($json.query ?? $json.input) }}"))


async def ask(served, path, **body):
    status, answer = await served.hook(path, body)
    assert status == 200, (await served.reaches(path, "error", "crashed"))["data"]["resultData"]["error"]
    return answer


async def check_tools(served, model, _):
    await ask(served, "table")
    await ask(served, "fill", **{"from": 0, "count": 3, "clear": True})
    for name in VERSIONS:
        expected = [
            ("Note", {"note": f"={{{{ 6 * 7 }}}} {name}"}, f'"by":"{name}"'),
            ("Notes", {"note": f"={{{{ 6 * 7 }}}} {name}"}, f'"note":"={{{{ 6 * 7 }}}} {name}"'),
            ("Fetch", {"name": "lamp"}, '"thing":"lamp"'),
            ("Date", {"date": "2024-03-05"}, "2024/03/05"),
            ("Hash", {"text": "a"}, hashlib.sha256(b"a").hexdigest()),
            ("Shout", {"input": "hi"}, "HI"),
            ("Child", {"input": "Ada"}, "Hello, Ada"),
            ("Facts", {"input": "fact 2"}, "fact 2"),
        ]
        text = "\n".join(f"call {tool} {json.dumps(arguments)}" for tool, arguments, _ in expected)
        await ask(served, name, session=name, text=text)
        results = [each["content"] for each in model.prompts[-1]["messages"] if each["role"] == "tool"]
        for (tool, _, wanted), result in zip(expected, results, strict=True):
            assert wanted in result, (name, tool, result)
        record = json.dumps(await served.reaches(name, "success"))
        assert w.KEY not in record and w.HEADER_SECRET not in record, "the record shows a secret"


async def check_conversations(served, model, options):
    def questions():
        return [each["content"] for each in model.prompts[-1]["messages"] if each["role"] == "user"]

    await asyncio.gather(*(ask(served, "chat", session="a", text=text) for text in "123"))
    await served.restart()
    await ask(served, "chat", session="a", text="4")
    assert sorted(questions()) == list("1234"), questions()
    await ask(served, "chat", session="b", text="5")
    assert questions() == ["5"]
    await ask(served, "new", session="new", text="And?")
    assert any(each["role"] == "tool" for each in model.prompts[-1]["messages"]), "tool calls were forgotten"
    for text in "ab":
        loaded = await ask(served, "manage", text=text)
    assert [each["kwargs"]["content"] for each in loaded["messages"]] == ["a", "b"], loaded
    model.connections.clear()
    took = [await timed(ask(served, "chat", session="long", text=str(turn))) for turn in range(options.turns)]
    assert len(model.connections) < options.turns / 2, "each call of the model made a new connection"
    assert len(questions()) == 6
    print(f"  a turn: {median(took[5:25]):.0f} ms early, and {median(took[-20:]):.0f} ms after {options.turns} turns")


async def check_vectors(served, model, options):
    async def found(number):
        assert (await ask(served, "search", text=f"fact {number}"))["document"]["pageContent"] == f"fact {number}"

    for start in range(0, options.vectors, 200):
        await ask(served, "fill", **{"from": start, "count": 200, "clear": not start})
    await ask(served, "retrieve", **{"from": 0, "count": 5})
    await served.restart()
    await ask(served, "retrieve", **{"from": 5, "count": 1})
    assert "fact 3" in model.prompts[-1]["messages"][0]["content"], "the old nodes' store was forgotten"
    first = await timed(asyncio.gather(found(7), found(8)))
    later = [await timed(found(number)) for number in range(20)]
    await ask(served, "fill", **{"from": 10**6, "count": 1, "clear": False})
    await found(10**6)
    await ask(served, "fill", **{"from": 2 * 10**6, "count": 1, "clear": True})
    assert (await ask(served, "search", text="fact 7"))["document"]["pageContent"] == f"fact {2 * 10**6}"
    print(f"  a search of {options.vectors:,} vectors: {first:.0f} ms after a restart, then {median(later):.0f} ms")


async def timed(work):
    started = time.perf_counter()
    await work
    return 1000 * (time.perf_counter() - started)


def settings(model):
    return peer_settings() | {"KOVAN_CREDENTIALS": json.dumps(model.credentials())}


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queue", action="store_true", help="with two workers, on PostgreSQL and Redis")
    parser.add_argument("--vectors", type=int, default=400)
    parser.add_argument("--turns", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        async with w.Model() as model:
            environment = settings(model) | BACKENDS["queue" if options.queue else "sqlite"]()
            async with serving(Path(folder), list(workflows(model.url)), 2, **environment) as served:
                for check in (check_tools, check_conversations, check_vectors):
                    await check(served, model, options)
                    print(f"ok {check.__name__.removeprefix('check_')}")


if __name__ == "__main__":
    asyncio.run(main())
