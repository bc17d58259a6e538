"""Check that n8n's own runners, attached to the broker of kovan's engine, pass the Code cases.

    python -m bench.peer.check_broker [-k TEXT] [CASES.jsonl...]

PEER_DIR is where bench/peer/install-n8n put n8n. With PEER_PY_RUNNER set, n8n's Python runner attaches too.
"""

import argparse
import asyncio
import os
import sys

from bench.peer import verdicts
from bench.peer.processes import PEER, Processes, free_port, runner_variables
from kovan.workflows import Engine
from kovan_common import json_text


async def main(options):
    port = free_port()
    variables = runner_variables(port)
    os.environ |= variables | {"N8N_RUNNERS_MODE": "external", "N8N_RUNNERS_BROKER_PORT": str(port)}
    with Processes() as processes:
        async with Engine() as engine:
            for script in ["js-runner", *(["py-runner"] if "PEER_PY_RUNNER" in os.environ else [])]:
                processes.start(PEER / script)

            async def execute(workflow):
                run = await engine.run(workflow, check=False)
                return json_text.decode(json_text.encode(run.record()))

            return await verdicts.check(verdicts.chosen(options), execute)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    verdicts.add_arguments(parser, "code-js.jsonl")
    sys.exit(asyncio.run(main(parser.parse_args())))
