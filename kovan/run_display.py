"""What `kovan run` writes: JSON on standard output, and everything for people on standard error."""

import re
import shutil
import sys
import time
from contextlib import suppress
from typing import Any

import msgspec

from kovan_common import json_text
from kovan_common.bounded_log import shortened
from kovan_engine.execution import Hooks
from kovan_engine.hosting.redaction import Redaction
from kovan_engine.model import clock
from kovan_engine.model.run import NodeRun, Run
from kovan_engine.node import NodeType

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LONGEST_SHOWN = 2000
_CLEAR_LINE = "\r\x1b[K"


class Progress(Hooks):
    """Passes on the nodes' logs. If `live`, it also keeps a line that names the running node."""

    def __init__(self, *, live: bool) -> None:
        self._live = live

    async def node_before(self, run: Run, node: NodeType) -> None:
        if self._live:
            self._set_line(f"[{len(run.node_runs) + 1}] {node.node.name} …")

    async def node_after(self, run: Run, node: NodeType, node_run: NodeRun) -> None:
        for line in node_run.get("logs", ()):
            self._set_line("")
            show_text(f"[{node.node.name}] {line}")

    async def workflow_after(self, run: Run) -> None:
        self._set_line("")
        waits = run.suspension
        if waits and waits.until is not None and waits.webhook is None and type(clock.current()) is clock.Clock:
            show_text(
                f"{waits.node!r} waits until {time.ctime(waits.until)}. Stop it with Ctrl-C, or use --skip-waits."
            )

    def _set_line(self, text: str) -> None:
        if self._live:
            line = plain(text).replace("\n", " ")[: shutil.get_terminal_size().columns - 1]
            print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)


def show_summary(run: Run) -> None:
    """A row for each node, in the order of first runs, and then the reasons."""
    rows = [("Node", "Runs", "Items out", "ms", "")]
    for name, node_runs in run.run_data.items():
        counts: dict[int, int] = {}
        for node_run in node_runs:
            for output, items in enumerate(node_run.get("data", {}).get("main", ())):
                counts[output] = counts.get(output, 0) + len(items)
        spent = sum(node_run["executionTime"] for node_run in node_runs)
        failed = "failed" if any("error" in node_run for node_run in node_runs) else ""
        rows.append((name, str(len(node_runs)), " / ".join(map(str, counts.values())) or "0", f"{spent:.1f}", failed))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures, note in rows if run.run_data else ():
        cells = [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), note]
        show_text("  ".join(cells).rstrip())
    for reason in run.reasons:
        show_text(f"{reason.node!r}: {reason.message}" + (f" ({reason.times} times)" if reason.times > 1 else ""))


def show_response(response: dict[str, Any], redaction: Redaction) -> None:
    """What the webhook's caller would get. A long body is cut: `--response` prints it whole."""
    body = response["body"]
    lines = [f"{name}: {value}" for name, value in response["headers"].items()]
    lines += [body if isinstance(body, str) else json_text.encode(body).decode()] if body != "" else []
    show_text(f"Response {response['status']}")
    for line in () if redaction.by_policy else lines:
        show_text(f"  {shortened(redaction.text(line), _LONGEST_SHOWN)}")


def show_json(value: Any) -> None:
    encoded = json_text.encode(value)
    if sys.stdout.isatty():
        with suppress(msgspec.DecodeError):  # it refuses a lone surrogate: such JSON is shown unindented
            encoded = msgspec.json.format(encoded)
    # A file of its own, so that after `| head` nothing is left for the interpreter to flush at its exit.
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(encoded + b"\n")


def show_text(text: str) -> None:
    print(plain(text), file=sys.stderr)


def plain(text: str) -> str:
    """Names, logs and errors come from workflows, and must not drive the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
