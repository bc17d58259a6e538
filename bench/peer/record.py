"""Run cases on a live n8n, and store what it did as each case's `expect`.

    python -m bench.peer.record [-k TEXT] [--with-files] [--check] CASES.jsonl...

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
from tests.support.cases import summarize


def has_files(case):
    return any("binary" in item for run in case["expect"]["runs"] for output in run["outputs"] for item in output)


async def main(options):
    async with signed_in(os.environ.get("N8N_URL", "http://127.0.0.1:5678")) as n8n:
        if options.check:
            return await verdicts.check(verdicts.chosen(options), n8n.execute)
        status = 0
        for path in map(Path, options.files):
            lines = [line for line in path.read_text().split("\n") if line.strip()]
            for index, case in enumerate(map(json.loads, lines)):
                if "note" in case or options.k not in case["name"] or (options.with_files and not has_files(case)):
                    continue
                try:
                    expect = summarize(await n8n.execute(case["workflow"]))
                    lines[index] = json.dumps(case | {"expect": expect}, separators=(",", ":"))
                except verdicts.NoRecord as reason:
                    print(f"{case['name']}: {reason}")
                    status = 1
            path.write_text("".join(line + "\n" for line in lines))
        return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="compare with `expect`, and change nothing")
    parser.add_argument("--with-files", action="store_true", help="record only the cases whose items have files")
    verdicts.add_arguments(parser)
    sys.exit(asyncio.run(main(parser.parse_args())))
