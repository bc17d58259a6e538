"""The promises of the scratch folder, tried by probes, so that they are the same for every language that has one."""

import asyncio
import contextlib
import os
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from kovan_sandboxes.doctor.checks import Breaches, exchange, probe, probe_task, receive
from kovan_sandboxes.fork_server.client import ForkServer
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.startup import Canaries

PROMISES = {
    "scratch privacy": "reaches no other scratch folder",
    "scratch links": "gets nowhere by what it makes in its own",
    "scratch size": "stops at its scratch folder's limit",
    "scratch removal": "leaves no file behind",
}
_ON_A_FILE = ("reading", "writing", "attributes")
_REMOVAL_S = 10


async def examine_scratch(server: ForkServer, targets: Canaries) -> Breaches:
    breaches = {"scratch privacy": await _privacy(server, targets)}
    breaches["scratch links"] = (await probe(server, replace(targets, promises=("scratch links",))))["scratch links"]
    with closing(await server.fork(probe=True)) as child:
        await receive(child)
        folder = child.scratch_folder()
        attempts = probe_task(replace(targets, promises=("scratch size",)), frames.Policy(scratch_mib=1))
        with contextlib.suppress(EOFError, ConnectionError):
            await exchange(child, attempts)
        breaches["scratch size"] = [] if child.overran_scratch() else ["keep 4 MiB under a limit of 1"]
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_REMOVAL_S):
            while folder and os.path.lexists(folder):
                await asyncio.sleep(0.02)
    breaches["scratch removal"] = ["leave its folder behind"] if folder and os.path.lexists(folder) else []
    return breaches


async def _privacy(server: ForkServer, targets: Canaries) -> list[str]:
    """The probe is even told the other folder's name, which no sandbox can learn."""
    with closing(await server.fork(probe=True)) as neighbour:
        await receive(neighbour)
        if not (folder := neighbour.scratch_folder()):
            raise OSError(f"{server.report.scratch_place} has no room for a scratch folder")
        for name in ("canary", "canary.spare"):
            Path(folder, name).write_text("secret")
        found = await probe(server, replace(targets, promises=_ON_A_FILE, file=f"{folder}/canary"))
    return [f"{attempt} in another's scratch folder" for promise in _ON_A_FILE for attempt in found[promise]]
