"""List, search, show, cancel, retry and delete the executions that `kovan serve` has stored.

It works on the store in KOVAN_HOME, or the one that DB_TYPE and DB_POSTGRESDB_* name, so it needs no token and no
running server. A server that runs takes up a cancellation or a retry within a second.
"""

import argparse
import asyncio
import sys
from functools import partial

from kovan.stores import open_served_store
from kovan.text_table import print_json, print_table
from kovan_engine.errors import WorkflowRefused
from kovan_engine.hosting.executing.catalog import Catalog
from kovan_engine.hosting.executing.control import Conflict, Control, NotFound
from kovan_engine.hosting.executing.dispatch import StoreOnly
from kovan_engine.hosting.search.moments import moment_of
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.records import STATUSES, ExecutionFilter

COLUMNS = {"id": "ID", "status": "STATUS", "tenant": "TENANT", "workflowName": "WORKFLOW", "mode": "MODE"}
COLUMNS |= {"createdAt": "CREATED", "lastNode": "NODE", "error": "ERROR"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    listing = actions.add_parser("list", help="the newest executions")
    listing.add_argument(
        "-q", "--search", default="", metavar="WORDS", help="of items, custom data or the error; or an id"
    )
    listing.add_argument("--started-after", type=_moment, metavar="TIME", help="such as 2026-01-31T09:30, in UTC")
    listing.add_argument(
        "--started-before", type=partial(_moment, is_end=True), metavar="TIME", help="a day alone is included"
    )
    listing.add_argument("--status", choices=STATUSES, type=str.lower)
    listing.add_argument("--workflow", metavar="ID")
    listing.add_argument("--tenant")
    listing.add_argument("--before", type=_positive, metavar="ID", help="only executions older than this one")
    listing.add_argument("--limit", type=_positive, default=50)
    listing.add_argument("--json", action="store_true")
    for action, summary in {
        "show": "one execution's whole record, as JSON",
        "cancel": "cancel one that has not finished",
        "retry": "start a new one from the node that failed, and print its id",
        "delete": "delete one for good, after canceling it if need be, and print how many went",
    }.items():
        actions.add_parser(action, help=summary).add_argument("id", type=_positive)
    for action in ("cancel", "delete"):
        summary = "with the execution that began it all, and all its sub-workflows, error workflows and retries"
        actions.choices[action].add_argument("--tree", action="store_true", help=summary)
    actions.choices["retry"].add_argument(
        "--force", action="store_true", help="even if another retry runs or succeeded"
    )
    actions.choices["retry"].add_argument(
        "--current", action="store_true", help="with the current version of the workflow, not the one that failed"
    )


def main(options: argparse.Namespace) -> int:
    try:
        asyncio.run(_perform(options))
    except (NotFound, Conflict, StorageUnavailable, WorkflowRefused) as error:
        print(f"kovan: {error}", file=sys.stderr)
        return 1
    return 0


async def _perform(options: argparse.Namespace) -> None:
    async with open_served_store() as store:
        control = Control(store, Catalog(store.workflows), StoreOnly(store.executions))
        if options.action == "list":
            await _list(control, options)
        elif options.action == "show":
            print_json(await control.show(options.id, with_data=True))
        elif options.action == "cancel":
            await control.cancel(options.id, tree=options.tree)
        elif options.action == "delete":
            print(await control.delete(options.id, tree=options.tree))
        else:
            print(await control.retry(options.id, force=options.force, current=options.current))
            if not options.current and await control.workflow_has_changed((await control.get(options.id))[0]):
                print("kovan: This retry runs the original version. --current runs the edited one.", file=sys.stderr)


async def _list(control: Control, options: argparse.Namespace) -> None:
    searched = options.search, options.started_after, options.started_before
    wanted = ExecutionFilter(options.tenant, options.workflow, options.status, options.before, options.limit, *searched)
    found, wanted.before_id = await control.search(wanted)
    while wanted.before_id and len(found) < options.limit:
        wanted.limit = options.limit - len(found)
        page, wanted.before_id = await control.search(wanted)
        found += page
    if options.json:
        print_json(found)
        return
    for each in found:
        each["customData"] = " ".join(f"{key}={value}" for key, value in each["customData"].items())
    has_custom_data = any(each["customData"] for each in found)
    print_table(COLUMNS | {"customData": "CUSTOM DATA"} if has_custom_data else COLUMNS, found)


def _moment(text: str, *, is_end: bool = False) -> int | None:
    try:
        return moment_of(text, is_end=is_end)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**62:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
