"""Serve the same AI workflows on a live n8n and on kovan, and compare what each answers."""

import json
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from bench.peer.installed import peer_settings
from bench.peer.live_n8n import new_n8n
from bench.peer.processes import PEER, free_port, runner_variables
from bench.peer.record_chats import until_live
from bench.peer.record_forms import activate
from tests.support.serving import serving


def placed(workflow):
    """n8n wants a position and an id for each node."""
    return workflow | {"nodes": [{"id": each["name"], "position": [0, 0]} | each for each in workflow["nodes"]]}


@asynccontextmanager
async def on_n8n(credential, workflows, paths):
    """`workflows` makes them for the host's own URL. `paths` are the webhooks to wait for."""
    async with new_n8n() as (n8n, processes, broker_port):
        processes.start(PEER / "js-runner", **runner_variables(broker_port))
        stored = await n8n.call("POST", "/credentials", credential)
        for workflow in workflows(n8n.url):
            await activate(n8n, workflow, stored["id"])
        await until_live(n8n, paths)
        yield n8n


@asynccontextmanager
async def on_kovan(credential, workflows):
    settings = peer_settings() | {"KOVAN_CREDENTIALS": json.dumps([credential])}
    with tempfile.TemporaryDirectory() as root:
        async with serving(Path(root), start=False, **settings) as served:
            served.port = free_port()
            for workflow in workflows(served.url):
                served.write(workflow)
            await served.start()
            yield served


def report(wanted, got):
    """Whether any answer differs."""
    different = [name for name in wanted | got if wanted.get(name) != got.get(name)]
    for name in different:
        print(f"{name}\n  n8n:   {wanted.get(name)}\n  kovan: {got.get(name)}")
    print(f"{len(wanted | got) - len(different)} of {len(wanted | got)} answers are the same.")
    return bool(different)
