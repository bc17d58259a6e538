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
            problem = difference(case, summarize(await execute(case["workflow"])))
        except NoRecord as reason:
            problem = str(reason)
        if problem and case["name"] in known:
            excused += 1
        elif problem:
            failed += 1
            print(f"{case['name']}: {problem}", flush=True)
    print(f"{len(cases) - failed - excused} passed, {failed} failed, {excused} known differences")
    return int(bool(failed) or not cases)
