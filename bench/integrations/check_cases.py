"""Run the recorded cases of n8n's vendor, community and AI nodes, and compare items and requests with n8n's.

    python -m bench.integrations.check_cases [-k TEXT] [--show] [CASES.jsonl ...]

A case is as in `tests/cases/`, with these further fields:

    credentials      as `n8n export:credentials --decrypted` writes them. All are made up
    replies          tried in order: `match` (a pattern for `GET host/path?query`), `times`, `status`, `headers`, and
                     `json`, `text` or `base64`. Otherwise vendors.py answers
    model            the turns of a scripted language model: see models.py
    any_order        the node sends its requests at once
    expect.requests  what the mock saw, as observed.py puts it

`python -m bench.integrations.record_cases FILE` has a live n8n fill in `expect`.
"""

import argparse
import asyncio
import sys
from pathlib import Path

from bench.integrations.mock import credentials_of
from bench.integrations.observed import difference, observe, show
from bench.integrations.offline import beside_mock, give_credentials
from tests.support.cases import read_cases

CASES = sorted(Path(__file__).with_name("cases").glob("*.jsonl"))


def parse_options(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", default="", metavar="TEXT", help="only cases whose name holds this text")
    parser.add_argument("--show", action="store_true", help="print what was done, with no text hashed")
    parser.add_argument("files", nargs="*", default=CASES, type=Path, metavar="CASES.jsonl")
    return parser.parse_args()


async def main(mock, options):
    from kovan.workflows import Engine, WorkflowRefused

    cases, failed = [case for file in options.files for case in read_cases(file) if options.k in case["name"]], 0
    async with Engine() as engine:
        for case in cases:
            give_credentials(engine, credentials_of(case))
            requests = mock.begin(case)
            try:
                execution = (await engine.run(case["workflow"], check=False)).record()
                if options.show:
                    show(case, execution, requests)
                problem = difference(case, observe(case, execution, requests))
            except WorkflowRefused as refused:
                problem = str(refused)
            if problem:
                failed += 1
                print(f"{case['name']}: {problem}", flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return bool(failed) or not cases


if __name__ == "__main__":
    given = parse_options(__doc__)
    with beside_mock() as own_mock:
        sys.exit(asyncio.run(main(own_mock, given)))
