"""Record what a live n8n answers to the cases in `tests/support/form_cases.py`, and the items that it makes.

PEER_DIR=... python -m bench.peer.record_forms
"""

import asyncio
import copy
import json

import aiohttp

from bench.peer.live_n8n import new_n8n, unflatten
from tests.support.form_cases import ANSWERS, CASES, CREDENTIAL, answers_to, form_workflow, items_of
from tests.support.serving import FINAL, eventually


async def activate(n8n, workflow, credential_id):
    workflow = copy.deepcopy(workflow)
    for node in workflow["nodes"]:
        for reference in node.get("credentials", {}).values():
            reference["id"] = credential_id
    await n8n.activate(workflow)


def write_answers(path, recorded):
    lines = [f"{json.dumps(name)}: {json.dumps(result)}" for name, result in recorded.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


async def record(n8n, http, name, credential_id):
    await activate(n8n, form_workflow(name, *CASES[name][0]), credential_id)

    async def once_live():
        answers = await answers_to(http, n8n.url, name)
        return answers if answers[0]["status"] != 404 else None

    async def ended():
        listed = await n8n.call("GET", f"/executions?filter={json.dumps({'workflowId': name})}")
        return next((each for each in listed["results"] if each["status"] in FINAL), None)

    result = {"answers": await eventually(once_live)}
    if any(each["status"] in (200, 500) for each in result["answers"]):
        execution = await n8n.call("GET", f"/executions/{(await eventually(ended))['id']}")
        run_data = unflatten(execution["data"])["resultData"]["runData"]
        result |= {"status": execution["status"], "items": items_of(run_data)}
    return result


async def main():
    async with new_n8n() as (n8n, _, _), aiohttp.ClientSession() as http:
        credential = await n8n.call("POST", "/credentials", CREDENTIAL)
        recorded = {name: await record(n8n, http, name, credential["id"]) for name in CASES}
    write_answers(ANSWERS, recorded)


if __name__ == "__main__":
    asyncio.run(main())
