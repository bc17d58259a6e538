"""Time kovan's runner beside n8n's own, on the same tasks, over n8n's JSON protocol, in alternating rounds.

    python -m bench.tasks.race [-k TEXT] [--rounds N] [--peer-only] [WORKLOADS.toml...]

PEER_DIR is where bench/peer/install-n8n put n8n; Python rows also need PEER_PY_RUNNER (see bench/peer/py-runner).
KOVAN is the command under test. A row counts only if both sides return the same items. `speed-up` is n8n's figure
over kovan's. Run `kovan doctor` once beforehand, so that the compiled guest is cached, as it is in the image.
The last line is the table as JSON.
"""

import argparse
import asyncio
import contextlib
import os
import sys
import time

from bench.peer import workloads
from bench.peer.plain_broker import plain_broker
from bench.peer.processes import KOVAN, PEER
from bench.peer.table import Table


async def main(options):
    runners = {"javascript": "js-runner"} | ({"python": "py-runner"} if "PEER_PY_RUNNER" in os.environ else {})
    commands = {"n8n": [[PEER / script] for script in runners.values()]}
    if not options.peer_only:
        commands["kovan"] = [[*KOVAN, "runner"]]
    table, cold = Table("ms per node run"), {}
    async with contextlib.AsyncExitStack() as exits:
        sides = {name: await exits.enter_async_context(plain_broker()) for name in commands}
        for name, side in sides.items():
            started = time.perf_counter()
            for command in commands[name]:
                side.launch(*command)
            await asyncio.gather(*map(side.first_result, runners))
            cold[name] = 1000 * (time.perf_counter() - started)
        table.add("start to first result", cold)
        await asyncio.sleep(2)
        table.add("memory at rest (MiB, PSS)", {name: side.processes.memory_mib() for name, side in sides.items()})
        for workload in (each for each in workloads.chosen(options) if each["language"] in runners):
            try:
                table.add(workload["name"], await workloads.measure(sides, workload, options.rounds))
            except (RuntimeError, TimeoutError) as error:
                table.add_failure(workload["name"], error)
        table.add("memory afterwards (MiB, PSS)", {name: side.processes.memory_mib() for name, side in sides.items()})
    table.summarise("js:")
    table.summarise("python:")
    return table.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer-only", action="store_true", help="time n8n alone")
    workloads.add_arguments(parser)
    sys.exit(asyncio.run(main(parser.parse_args())))
