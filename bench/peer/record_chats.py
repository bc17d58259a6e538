"""Record what a live n8n answers to the cases in `tests/support/chat_cases.py`, and the items that it makes.

PEER_DIR=... python -m bench.peer.record_chats
"""

import asyncio
import json
from functools import partial

import aiohttp

from bench.peer.live_n8n import new_n8n, unflatten
from bench.peer.record_forms import activate, write_answers
from tests.support.chat_cases import ANSWERS, CASES, CREDENTIAL, answers_to, chat_workflow, outcome_of
from tests.support.serving import FINAL, eventually


async def until_live(n8n, paths):
    """A workflow goes live a little after its activation. Until then, n8n says that its webhook is not registered."""

    async def knows(path):
        async with n8n.http.put(f"{n8n.url}/webhook/{path}") as response:
            return "Did you mean" in await response.text()

    for path in paths:
        await eventually(partial(knows, path), 120)


async def record(n8n, http, name):
    async def all_ended():
        listed = await n8n.call("GET", f"/executions?filter={json.dumps({'workflowId': name})}")
        return listed if all(each["status"] in FINAL for each in listed["results"]) else None

    result = {"answers": await answers_to(http, n8n.url, name)}
    for listed in (await eventually(all_ended))["results"][:1]:
        execution = await n8n.call("GET", f"/executions/{listed['id']}")
        result["outcome"] = outcome_of(execution["status"], unflatten(execution["data"])["resultData"])
    return result


async def main():
    async with new_n8n() as (n8n, _, _), aiohttp.ClientSession() as http:
        credential = await n8n.call("POST", "/credentials", CREDENTIAL)
        for name, (nodes, _) in CASES.items():
            await activate(n8n, chat_workflow(name, *nodes), credential["id"])
        await until_live(n8n, [f"{name}/chat" for name in CASES])
        results = await asyncio.gather(*(record(n8n, http, name) for name in CASES))
    write_answers(ANSWERS, dict(zip(CASES, results, strict=True)))


if __name__ == "__main__":
    asyncio.run(main())
