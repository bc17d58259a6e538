"""Time whole webhook executions with a vendor's node, or with an agent, on `kovan serve` beside n8n.

    python -m bench.integrations.race_integrations [--seconds N] [--own-only]

Both sides call the same mock, over TLS, and store every execution in SQLite. A row counts only if both answer the same.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import tempfile
import time
from pathlib import Path

from bench.integrations import models, vendors
from bench.integrations.check_cases import CASES
from bench.integrations.offline import beside_mock
from bench.integrations.record_cases import with_credentials
from tests.support.cases import read_cases

VENDORS = {
    "slack": "slack/2.3 message.post, 2 items",
    "sheets": "googleSheets/4.6 sheet.read",
    "telegram": "telegram/1.2 message.editMessageText, 2 items",
    "airtable": "airtable/2.1 record.get, 2 items (2)",
    "notion": "notion/2.2 databasePage.update",
}
AGENT = "agent/3 openai, the Calculator"
PERSON = {"name": "Ann", "email": "ann@example.com", "score": 8}
MEMORY = {"name": "Memory", "type": "@n8n/n8n-nodes-langchain.memoryBufferWindow", "typeVersion": 1.3}
CONVERSATIONS, THINKING_S = 100, 2


def as_webhook(path, case):
    """The case's own nodes, after a webhook whose body is the one item."""
    workflow = json.loads(json.dumps(case["workflow"]))
    listening = {"httpMethod": "POST", "path": path, "responseMode": "lastNode", "options": {}}
    first_nodes = [
        {"type": "n8n-nodes-base.webhook", "typeVersion": 2, "parameters": listening},
        {"type": "n8n-nodes-base.splitOut", "typeVersion": 1, "parameters": {"fieldToSplitOut": "body.items"}},
    ]
    for node, replacement in zip(workflow["nodes"], first_nodes, strict=False):
        node |= replacement
    return workflow | {"name": path, "active": True}


def with_memory(workflow):
    session = {"sessionIdType": "customKey", "sessionKey": "={{ $json.name }}"}
    workflow["nodes"].append(MEMORY | {"position": [0, 200], "parameters": session})
    workflow["connections"]["Memory"] = {"ai_memory": [[{"node": "Agent", "type": "ai_memory", "index": 0}]]}
    return workflow


class Answers:
    """Unlike a case's script, it can go on for ever: the model calls its tool once for each question."""

    def __init__(self, agent_case):
        self.turns, self.thinking_s = agent_case["model"], 0

    def __call__(self, request):
        if not (messages := request.json.get("messages")):
            return vendors.answer(request)
        time.sleep(self.thinking_s)
        return models.Script([self.turns[messages[-1]["role"] == "tool"]]).answer(request)


async def start_n8n(exits, workflows, credentials):
    from bench.peer.live_n8n import new_n8n
    from bench.peer.processes import PEER, runner_variables

    n8n, processes, broker_port = await exits.enter_async_context(new_n8n())
    processes.start(PEER / "js-runner", **runner_variables(broker_port))
    for workflow in workflows:
        await n8n.activate(await with_credentials(n8n, workflow, credentials))
    return n8n.url, processes


async def start_kovan(exits, http, workflows, credentials):
    from bench.peer.processes import KOVAN, Processes, free_port, patiently

    home = exits.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    processes, port, folder = exits.enter_context(Processes()), free_port(), Path(home, "workflows")
    folder.mkdir()
    (folder / "all.json").write_text(json.dumps(workflows))
    own = {"KOVAN_HOME": home, "KOVAN_CREDENTIALS": json.dumps(credentials), "N8N_LOG_LEVEL": "warn"}
    processes.start(*KOVAN, "serve", folder, "--port", str(port), **own)
    await patiently(lambda: http.get(f"http://127.0.0.1:{port}/healthz/readiness"))
    return f"http://127.0.0.1:{port}", processes


async def call(http, url, person=PERSON):
    async with http.post(url, json={"items": [person]}) as response:
        return await response.json()


async def race(table, http, sides, path, seconds):
    from bench.serving.race_webhooks import load

    hooks, first = {name: f"{url}/webhook/{path}" for name, (url, _) in sides.items()}, {}
    for name, hook in reversed(hooks.items()):  # n8n's answer, which comes last, is the one to match
        started = time.perf_counter()
        expected = await call(http, hook)
        first[name] = 1000 * (time.perf_counter() - started)
    table.add(f"{path}, first use", first)
    for clients in (1, 16):
        times = {name: [] for name in hooks}
        for name, hook in [*hooks.items()] * 3:
            times[name].append(await load(http, hook, json.dumps({"items": [PERSON]}), expected, clients, seconds))
        table.add(f"warm: {path}, {clients} at once", {name: statistics.median(each) for name, each in times.items()})


async def peak_of_conversations(http, url, processes):
    talks = asyncio.gather(*(call(http, url, PERSON | {"name": f"{number}"}) for number in range(CONVERSATIONS)))
    peak = 0
    while not talks.done():
        peak = max(peak, await asyncio.to_thread(processes.memory_mib))
        await asyncio.sleep(0.2)
    assert all("output" in answer for answer in await talks)
    return peak


async def main(mock, options):
    import aiohttp

    from bench.peer.table import Table

    cases = {case["name"]: case for file in CASES for case in read_cases(file)}
    chosen = {path: cases[name] for path, name in (VENDORS | {"agent": AGENT}).items()}
    workflows = [*(as_webhook(*each) for each in chosen.items()), with_memory(as_webhook("chat", cases[AGENT]))]
    credentials = [each for case in chosen.values() for each in case["credentials"]]
    mock.answer = answers = Answers(cases[AGENT])
    table = Table("ms per execution")
    async with contextlib.AsyncExitStack() as exits:
        unlimited = aiohttp.TCPConnector(limit=0)
        http = await exits.enter_async_context(aiohttp.ClientSession(connector=unlimited, raise_for_status=True))
        sides = {} if options.own_only else {"n8n": await start_n8n(exits, workflows, credentials)}
        sides["kovan"] = await start_kovan(exits, http, workflows, credentials)
        for path in VENDORS:
            await race(table, http, sides, path, options.seconds)
        table.summarise("warm")
        table.add("memory with five vendors (MiB, PSS)", {name: own.memory_mib() for name, (_, own) in sides.items()})
        await race(table, http, sides, "agent", options.seconds)
        answers.thinking_s = THINKING_S
        peaks = {
            name: await peak_of_conversations(http, f"{url}/webhook/chat", own) for name, (url, own) in sides.items()
        }
        table.add(f"peak of {CONVERSATIONS} conversations (MiB, PSS)", peaks)
    table.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=1, help="of load on each side, in each of three rounds")
    parser.add_argument("--own-only", action="store_true", help="time kovan alone, as for a profile")
    given = parser.parse_args()
    with beside_mock() as own_mock:
        asyncio.run(main(own_mock, given))
