"""Install npm packages of n8n nodes, which kovan then runs in a sandbox.

  kovan integrations add n8n-nodes-base              n8n's own vendor nodes
  kovan integrations add @n8n/n8n-nodes-langchain    its AI nodes, and the vendor nodes too
  kovan integrations add n8n-nodes-NAME@VERSION      a community package

They go into KOVAN_INTEGRATIONS, by default $KOVAN_HOME/integrations. Versions are pinned, and no install script runs.
Restart `kovan serve` and its workers afterwards. Each package has its own licence, which is yours to keep.
"""

import argparse
import sys
from typing import Any

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from kovan.errors import UsageError
from kovan.integrations.installed import use_installed
from kovan.integrations.npm import Npm
from kovan.integrations.versions import TESTED, versions_to_pin
from kovan.settings.javascript import find_node
from kovan.settings.variables import Variables
from kovan.text_table import print_json, print_table, printable
from kovan_engine.model.packages import AI, BASE, Packages, PackageUnreadable

HEADINGS = {"name": "PACKAGE", "version": "VERSION", "nodes": "NODES", "credentials": "CREDENTIALS"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    adding = actions.add_parser("add", help="install packages, or move them to another version")
    adding.add_argument("packages", nargs="+", metavar="NAME[@VERSION]", help=f"n8n's own default to {TESTED}")
    adding.set_defaults(perform=_add)
    listing = actions.add_parser("list", help="the installed packages, with their counts of types")
    listing.add_argument("--json", action="store_true", help="with the name of every type")
    listing.set_defaults(perform=_list)
    removing = actions.add_parser("remove", help="uninstall packages")
    removing.add_argument("packages", nargs="+", metavar="NAME")
    removing.set_defaults(perform=_remove)


def main(options: argparse.Namespace) -> int:
    installed = use_installed(variables := Variables())
    npm = Npm(installed.folder, find_node(variables.text("KOVAN_NODE", None)))
    return int(options.perform(installed, npm, options))


def _add(installed: Packages, npm: Npm, options: argparse.Namespace) -> bool:
    versions = versions_to_pin(npm, options.packages)
    _say(f"Installing {', '.join(map('@'.join, versions.items()))} in {installed.folder}")
    columns = SpinnerColumn(), TextColumn("{task.completed:,.0f} downloads"), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        bar = progress.add_task("", total=None)
        npm.install(versions, lambda: progress.advance(bar))
    _say("Reading their types, in a sandbox")
    failed = _show([_entry(installed, name) for name in installed.names() if name in versions])
    if untested := [name for name in (BASE, AI) if versions.get(name, TESTED) != TESTED]:
        _say(f"kovan was tested with version {TESTED} of {' and '.join(untested)}.")
    _say("Each package has its own licence, which is yours to keep. n8n's own are not open source.")
    return failed


def _list(installed: Packages, npm: Npm, options: argparse.Namespace) -> bool:
    entries = [_entry(installed, name) for name in installed.names()]
    if options.json:
        print_json(entries)
    elif entries:
        return _show(entries)
    else:
        _say(f"{installed.folder} has no packages. n8n's own come with `kovan integrations add {BASE}`.")
    return False


def _remove(installed: Packages, npm: Npm, options: argparse.Namespace) -> bool:
    pinned, names = npm.pinned(), options.packages
    if unknown := [name for name in names if name not in pinned or name not in installed.names()]:
        raise UsageError(f"{unknown[0]} was not added to {installed.folder}. `kovan integrations list` names those.")
    if BASE in names and AI in pinned and AI not in names:
        raise UsageError(f"{AI} is built on {BASE}. Remove both, or neither.")
    is_last = not set(installed.names()) - set(names)
    npm.uninstall(list(pinned) if is_last else names)
    for name in names:
        installed.forget(name)
    return False


def _entry(installed: Packages, name: str) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name, "version": installed.version_of(name), "nodes": [], "credentials": []}
    try:
        found = installed.description(name)
    except PackageUnreadable as problem:
        return entry | {"problems": [str(problem)]}
    assert found
    types = {"nodes": sorted(found.nodes_by_name), "credentials": sorted(found.credentials_by_name)}
    return entry | types | {"problems": [f"{name}: {problem}" for problem in found.problems]}


def _show(entries: list[dict[str, Any]]) -> bool:
    """Whether any has a problem."""
    print_table(HEADINGS, [each | {kind: len(each[kind]) for kind in ("nodes", "credentials")} for each in entries])
    problems = [problem for each in entries for problem in each["problems"]]
    for problem in problems:
        _say(printable(problem))
    return bool(problems)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
