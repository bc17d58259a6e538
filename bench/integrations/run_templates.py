"""Run public templates against the mock, to find what kovan lacks although it accepted them.

    python -m bench.integrations.run_templates FOLDER [--count 200] [--seed 1] [--all-errors]

Templates come without credentials and with empty ids, and the mock's answers are seldom what they expect. So each gets
made-up credentials and ids, and every node goes on after an error, with an item. Most errors are then the data's
fault. Printed are those that could be kovan's: they name it, or a missing function, module or sandbox.
"""

import argparse
import asyncio
import collections
import functools
import json
import os
import random
import re
from pathlib import Path

from bench.integrations.mock import credentials_of
from bench.integrations.offline import beside_mock, give_credentials

LONGEST_RUN_S = 60
MOST_NODE_RUNS = 150  # a template may poll the mock for ever
SUSPECT = re.compile(
    r"kovan|is not a function|not supported|could not handle its input|malformed|wrong kind|cannot call|sandbox"
    r"|integration's process|Cannot find module|EACCES|EPERM|ENOSYS|something other than",
    re.IGNORECASE,
)
INPUT = {
    "chatInput": "Hello",
    "sessionId": "1",
    "body": {"text": "Hello"},
    "message": {"text": "Hi", "chat": {"id": 1}},
}


@functools.cache
def described(kind):
    """The descriptions of node or credential types that n8n's packages ship, by name."""
    found = collections.defaultdict(list)
    for package in ("n8n-nodes-base", "@n8n/n8n-nodes-langchain"):
        file = Path(os.environ["KOVAN_INTEGRATIONS"], "node_modules", package, f"dist/types/{kind}.json")
        for each in json.loads(file.read_text()):
            found[f"{package}.{each['name']}" if kind == "nodes" else each["name"]].append(each)
    return found


def made_up_fields(kind):
    data = {}
    for each in described("credentials")[kind]:
        for parent in each.get("extends", ()):
            data |= made_up_fields(parent)
        for field in each["properties"]:
            name = field["name"]
            if field["type"] != "string" or field.get("default"):
                data.pop(name, None)
            elif "privatekey" in name.lower():
                data[name] = "<private key>"
            else:
                data[name] = "https://vendor.example" if re.search("url|endpoint", name, re.IGNORECASE) else "made-up"
    token = {"access_token": "a", "refresh_token": "b", "oauth_token": "c", "oauth_token_secret": "d"}
    return data | ({"oauthTokenData": token} if kind in ("oAuth1Api", "oAuth2Api") else {})


def credential_types_of(node):
    own = described("nodes")[node["type"]] or described("nodes")[node["type"].removesuffix("Tool")]
    chosen = (node.get("parameters", {}).get(name) for name in ("nodeCredentialType", "genericAuthType"))
    return {*(use["name"] for each in own for use in each.get("credentials", ())), *filter(None, chosen)}


def with_ids(value):
    if isinstance(value, dict) and value.get("__rl") and not value.get("value"):
        return value | {"mode": "id", "value": "1001"}
    if isinstance(value, dict):
        return {key: with_ids(inner) for key, inner in value.items()}
    return list(map(with_ids, value)) if isinstance(value, list) else value


def made_runnable(export):
    """The export, and the credentials that it then names."""
    kinds, nodes = set(), []
    for node in export["nodes"]:
        kinds |= (own := credential_types_of(node))
        goes_on = {} if node.get("onError") == "continueErrorOutput" else {"onError": "continueRegularOutput"}
        attached = {"credentials": {kind: {"name": kind} for kind in own}, "retryOnFail": False}
        nodes.append(with_ids(node) | attached | goes_on | {"alwaysOutputData": True})
    credentials = [{"name": kind, "type": kind, "data": made_up_fields(kind)} for kind in kinds]
    return export | {"nodes": nodes, "pinData": {}}, credentials_of({"credentials": credentials})


def fill_in_required(export, workflow):
    for node in (each for each in export["nodes"] if each["name"] in workflow.types):
        built = workflow.types[node["name"]]
        for name in built.missing:
            value = "https://vendor.example" if "url" in name.lower() else "1001"
            is_locator = isinstance(built.parameters.get(name), dict)
            node.setdefault("parameters", {})[name] = (
                {"__rl": True, "mode": "id", "value": value} if is_locator else value
            )


def errors_of(workflow, run):
    """Each with the type of its node."""
    if run.error and "node" not in run.error:
        yield "the workflow", run.error["message"]
    for name, node_run in run.node_runs:
        outputs = [items for each in node_run.get("data", {}).values() for items in each]
        given = [item["json"].get("error") for items in outputs for item in items[:1] if isinstance(item["json"], dict)]
        inputs = [] if "connection" in node_run else run.inputs_of(node_run)
        inherited = [item["json"] for items in inputs for item in items[:1]]
        for error in filter(
            None, [node_run.get("error"), *(each for each in given if str(each) not in str(inherited))]
        ):
            parts = [error.get("message"), error.get("description")] if isinstance(error, dict) else [error]
            yield workflow.nodes[name].type, " ".join(str(part) for part in parts if part)[:300]


async def run_one(engine, mock, export):
    from kovan.workflows import Hooks, Workflow
    from kovan_engine.model import clock

    class Watch(Hooks):
        run = None

        async def node_after(self, run, *_):
            self.run = run
            mock.begin({})
            if len(run.node_runs) >= MOST_NODE_RUNS:
                deadline.reschedule(0)

    export, credentials = made_runnable(export)
    give_credentials(engine, credentials)
    mock.begin({})
    for _ in range(3):  # what is required may depend on what has been filled in
        workflow, watch = Workflow.parse(export), Watch()
        try:
            async with asyncio.timeout(LONGEST_RUN_S) as deadline:
                with clock.using(clock.ImpatientClock()):
                    run = await engine.run(workflow, [INPUT], hooks=watch, check=False)
        except TimeoutError:
            return workflow, watch.run
        if run.node_runs:
            break
        fill_in_required(export, workflow)
    return workflow, run


async def main(mock, options):
    from kovan.workflows import Engine, Workflow, WorkflowRefused, read_export

    files = sorted(options.folder.rglob("*.json"))
    random.Random(options.seed).shuffle(files)
    errors, types, ran, node_runs = collections.defaultdict(list), set(), 0, 0
    async with Engine() as engine:
        for file in files:
            try:
                Workflow.parse(export := read_export(file)).start_node()
            except WorkflowRefused:
                continue
            workflow, run = await run_one(engine, mock, export)
            for kind, text in dict.fromkeys(errors_of(workflow, run) if run else [("the workflow", "It hung")]):
                errors[kind, text].append(file)
            types |= {workflow.nodes[name].type for name, _ in run.node_runs} if run else set()
            ran, node_runs = ran + 1, node_runs + (len(run.node_runs) if run else 0)
            if ran == options.count:
                break
    for (kind, text), found in sorted(errors.items()):
        if options.all_errors or SUSPECT.search(text):
            print(f"{len(found)} {kind}: {text!r} ({found[0].parent.name})")
    suspects = {file for (_, text), found in errors.items() if SUSPECT.search(text) for file in found}
    print(f"{ran} templates, {node_runs} runs of {len(types)} node types. {len(suspects)} have an error to look into.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--all-errors", action="store_true")
    given = parser.parse_args()
    with beside_mock() as own_mock:
        asyncio.run(main(own_mock, given))
