"""Check that a real n8n, with `kovan runner` as its only runner, passes the Code cases.

    python -m bench.peer.check_runner [-k TEXT] [CASES.jsonl...]

PEER_DIR is where bench/peer/install-n8n put n8n, and KOVAN is the command under test.
"""

import argparse
import asyncio
import sys

from bench.peer import verdicts
from bench.peer.live_n8n import new_n8n
from bench.peer.processes import KOVAN, runner_variables


async def main(options):
    async with new_n8n() as (n8n, processes, broker_port):
        processes.start(*KOVAN, "runner", **runner_variables(broker_port))
        return await verdicts.check(verdicts.chosen(options), n8n.execute)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    verdicts.add_arguments(parser, "code-js.jsonl", "code-python.jsonl")
    sys.exit(asyncio.run(main(parser.parse_args())))
