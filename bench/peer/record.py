"""Run cases on a live n8n, and store what it did as each case's `expect`.

    python -m bench.peer.record [-k TEXT] [--check] CASES.jsonl...

N8N_URL names the instance (default http://127.0.0.1:5678). Start one with bench/peer/n8n, and attach
bench/peer/js-runner and bench/peer/py-runner to it.
"""

import argparse
import asyncio
import json
import os
import sys
from pathlib import Path

from bench.peer import verdicts
from bench.peer.live_n8n import signed_in
from tests.support.cases import read_cases, summarize


async def main(options):
    async with signed_in(os.environ.get("N8N_URL", "http://127.0.0.1:5678")) as n8n:
        if options.check:
            return await verdicts.check(verdicts.chosen(options), n8n.execute)
        status = 0
        for path in map(Path, options.files):
            cases = read_cases(path)
            for case in (case for case in cases if options.k in case["name"]):
                try:
                    case["expect"] = summarize(await n8n.execute(case["workflow"]))
                except verdicts.NoRecord as reason:
                    print(f"{case['name']}: {reason}")
                    status = 1
            path.write_text("".join(json.dumps(case) + "\n" for case in cases))
        return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="compare with `expect`, and change nothing")
    verdicts.add_arguments(parser)
    sys.exit(asyncio.run(main(parser.parse_args())))
