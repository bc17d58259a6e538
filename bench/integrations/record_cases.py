"""Run cases on a live n8n beside the mock, and store what it did as each one's `expect`. See check_cases.py.

Record twice: a case that changes then is not stable, and needs a mark in observed.py or must go.
"""

import asyncio
import copy
import json
import os
from pathlib import Path

from bench.integrations.check_cases import parse_options
from bench.integrations.mock import credentials_of
from bench.integrations.observed import observe, show, stored
from bench.integrations.offline import COMMUNITY, beside_mock
from tests.support.cases import read_cases


async def with_credentials(n8n, workflow, credentials):
    """The workflow as this n8n needs it. Each gets credentials of its own, as n8n stores the tokens that it renews."""
    ids, workflow = {}, copy.deepcopy(workflow)
    for each in credentials:
        fields = {key: each[key] for key in ("name", "type", "data")}
        ids[each["id"]] = (await n8n.call("POST", "/credentials", fields))["id"]
    for node in workflow["nodes"]:
        for reference in node.get("credentials", {}).values():
            reference["id"] = ids.get(reference["id"], reference["id"])
        package, _, name = node["type"].rpartition(".")
        if package in COMMUNITY:  # what n8n calls a node that it finds in N8N_CUSTOM_EXTENSIONS
            node["type"] = f"CUSTOM.{name}"
    return workflow


async def main(mock, options):
    from bench.peer.live_n8n import new_n8n
    from bench.peer.processes import PEER, runner_variables
    from bench.peer.verdicts import NoRecord

    modules = Path(os.environ["KOVAN_INTEGRATIONS"], "node_modules")
    os.environ["N8N_CUSTOM_EXTENSIONS"] = ";".join(str(modules / name / "dist") for name in COMMUNITY)
    async with new_n8n() as (n8n, processes, broker_port):
        processes.start(PEER / "js-runner", **runner_variables(broker_port))
        for path in options.files:
            cases = read_cases(path)
            for case in (each for each in cases if options.k in each["name"]):
                try:
                    workflow = await with_credentials(n8n, case["workflow"], credentials_of(case))
                    requests = mock.begin(case)
                    execution = await n8n.execute(workflow)
                except NoRecord as reason:
                    print(f"{case['name']}: {reason}", flush=True)
                    continue
                if options.show:
                    show(case, execution, requests)
                case["expect"] = stored(case, observe(case, execution, requests))
            path.write_text("".join(json.dumps(case, separators=(",", ":")) + "\n" for case in cases))


if __name__ == "__main__":
    given = parse_options(__doc__)
    with beside_mock() as own_mock:
        asyncio.run(main(own_mock, given))
