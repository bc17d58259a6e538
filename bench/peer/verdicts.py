"""Runs recorded cases somewhere, and compares each with what n8n did."""

import json

from tests.support.cases import FOLDER, difference, read_cases, summarize


class NoRecord(Exception):
    """A case gave no execution record."""


def add_arguments(parser, *default_names):
    parser.add_argument("-k", default="", metavar="TEXT", help="only cases whose name holds this text")
    parser.add_argument("files", nargs="*", default=[FOLDER / name for name in default_names], metavar="CASES.jsonl")


def chosen(options):
    return [case for file in options.files for case in read_cases(file) if options.k in case["name"]]


async def check(cases, execute):
    """Print each difference and the count, and return the exit status. `execute(workflow)` gives a record."""
    known, failed, excused = json.loads((FOLDER / "differences.json").read_text()), 0, 0
    for case in cases:
        try:
            outcome = summarize(await execute(case["workflow"]))
            # `error_has` holds kovan to clearer words than n8n's. Here n8n may be the one that words the error.
            is_as_recorded = outcome["error"] == case["expect"]["error"]
            problem = difference(case | {"error_has": None} if is_as_recorded else case, outcome)
        except NoRecord as reason:
            problem = str(reason)
        if problem and case["name"] in known:
            excused += 1
        elif problem:
            failed += 1
            print(f"{case['name']}: {problem}", flush=True)
    print(f"{len(cases) - failed - excused} passed, {failed} failed, {excused} known differences")
    return int(bool(failed) or not cases)
