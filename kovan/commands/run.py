"""Run one n8n workflow export, as a manual execution, and print the last node's items as JSON.

Standard output holds only the JSON. Progress, logs, a table of the nodes that ran and any failure go to
standard error. The exit status is 0 if the execution succeeds, 1 if it does not, and 2 if the file is refused.

It makes real requests, with real credentials: `kovan test` runs a workflow offline.

Sub-workflows are found by id as `kovan serve` finds them, in the file's folder and below. The variables of
`kovan runner` apply, and:

  GENERIC_TIMEZONE               the time zone of workflows that name none (America/New_York)
  N8N_BLOCK_ENV_ACCESS_IN_NODE   `false` lets workflows read $env
  KOVAN_VARS                     $vars, as a JSON object
"""

from __future__ import annotations

import argparse
import gc
import os
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kovan.embedded import Embedded
from kovan.errors import UsageError
from kovan.settings.service import node_restrictions
from kovan.settings.variables import Variables

if TYPE_CHECKING:
    from kovan_engine.model.run import Run
    from kovan_engine.workflow import Workflow

EXIT_FAILED = 1
_MAX_SEARCHED_BYTES = 2**22


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a workflow export")
    parser.add_argument("--input", type=Path, metavar="ITEMS.json", help="the trigger's items: a list of objects")
    parser.add_argument(
        "--pin",
        type=_pin,
        action="append",
        default=[],
        metavar="NODE=ITEMS.json",
        help="give these items in place of running a node, which may be of any type; can be repeated",
    )
    parser.add_argument("--skip-waits", action="store_true", help="end every timed wait and pause at once")
    parser.add_argument("--folder", type=Path, help="where sub-workflows are, if not in the file's folder")
    printed = parser.add_mutually_exclusive_group()
    printed.add_argument("--execution", action="store_true", help="print the whole record, also after a failure")
    printed.add_argument("--response", action="store_true", help="print the webhook's status, headers and body")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write the execution as a page")
    parser.add_argument("--trigger", metavar="NODE", help="the node to start from, if there are several triggers")
    parser.add_argument("--workflow", metavar="NAME", help="the name or id of one workflow, if the file holds several")
    parser.add_argument("--quiet", action="store_true", help="write only a failure to standard error")


def _pin(text: str) -> tuple[str, Path]:
    node, _, file = text.rpartition("=")
    if not (node and file):
        raise argparse.ArgumentTypeError(f"{text!r} is not a node's name and a file, as in 'Get user=user.json'")
    return node, Path(file)


def main(options: argparse.Namespace) -> int:
    gc.set_threshold(100_000)  # items hold no cycles, and tracing them would take most of a large run's time
    # The runner takes longer to start than all else, so it goes first, before the engine is even imported.
    with closing(_early_runner(options.file)) as hosted:
        status = _run_and_report(options, hosted)
    gc.freeze()  # spares the interpreter's last collection
    return status


def _early_runner(file: Path) -> Embedded:
    """Search the unparsed file for signs of code. A wrong guess costs only time: a task starts the runner too."""
    try:
        content = file.read_bytes() if file.is_file() and file.stat().st_size < _MAX_SEARCHED_BYTES else b""
    except OSError:
        content = b""
    is_all_javascript = b'"nodes"' in content and not re.search(rb"python|executeWorkflow", content)
    hosted = Embedded(["javascript"] if is_all_javascript else ["javascript", "python"], wasm_alone=True)
    if re.search(rb'"(js|python|function)Code"', content):
        hosted.start_runner()
    return hosted


def _run_and_report(options: argparse.Namespace, hosted: Embedded) -> int:
    from kovan.run_display import show_json, show_response, show_summary, show_text
    from kovan.workflows import WorkflowFailed, WorkflowRefused
    from kovan_engine.hosting.redaction import Redaction

    if options.report:
        _check_report_path(options.report)
    try:
        workflow, run, response = _run(options, hosted)
    except WorkflowRefused as refused:
        raise UsageError(str(refused)) from None
    # The last node's items are the workflow's answer. All else describes the execution, and often ends up in a log.
    redaction = Redaction.of(run, workflow.settings)
    shown = redaction.state(run)
    if not options.quiet:
        show_summary(shown)
        if response and not options.response:
            show_response(response, redaction)
    if options.execution:
        show_json(redaction.record(run) if redaction else run.record())
    elif options.response:
        show_json(response)
    elif run.status == "success":
        show_json([{key: item[key] for key in ("json", "binary") if key in item} for item in run.output])
    if options.report:
        _write_report(options.report, workflow, run)
    if run.status != "success":
        show_text(f"kovan: {WorkflowFailed(shown)}")
        return EXIT_FAILED
    return 0


def _run(options: argparse.Namespace, hosted: Embedded) -> tuple[Workflow, Run, dict[str, Any] | None]:
    import uvloop

    from kovan.run_display import Progress
    from kovan.workflows import Engine, load_workflow, usual_trigger
    from kovan_engine.model import clock
    from kovan_engine.model.exports import read_items
    from kovan_engine.node import registry

    registry.restrict(*node_restrictions(Variables()))
    workflow = load_workflow(options.file, options.workflow, {node: read_items(file) for node, file in options.pin})
    items = read_items(options.input) if options.input else None
    trigger = options.trigger or usual_trigger(workflow, has_input=items is not None or options.response)
    if options.response and trigger in workflow.nodes and workflow.nodes[trigger].type != "n8n-nodes-base.webhook":
        raise UsageError(f"The trigger {trigger!r} is no Webhook, so there is no response. Name one with --trigger.")
    if workflow.uses_sandbox:
        hosted.start_runner()
    hooks = None if options.quiet else Progress(live=sys.stderr.isatty())

    folder, responses = options.folder or options.file.parent, list[dict[str, Any]]()

    async def once() -> Run:
        async with Engine(hosted) as engine:
            with clock.using(clock.ImpatientClock() if options.skip_waits else clock.current()):
                return await engine.run(
                    workflow,
                    items,
                    trigger=trigger,
                    hooks=hooks,
                    folder=folder,
                    check=False,
                    on_response=responses.append,
                )

    return workflow, uvloop.run(once()), next(iter(responses), None)


def _check_report_path(path: Path) -> None:
    """Before the workflow has had any effect."""
    if path.suffix.lower() == ".json":
        raise UsageError(f"The report is a page, and would replace {path}. Give it a name that ends in .html.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"The report {path} cannot be written. Name a file in a folder that exists and is yours.")


def _write_report(path: Path, workflow: Workflow, run: Run) -> None:
    import asyncio

    from kovan_engine.hosting.pages.report import report_of

    try:
        path.write_bytes(asyncio.run(report_of(workflow, run)))
    except OSError as error:
        raise UsageError(f"The report {path} cannot be written: {error.strerror}. Choose another place.") from None
