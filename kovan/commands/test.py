"""Test workflow exports offline.

A test file, such as orders.test.yaml beside orders.json, gives the input, pinned nodes, mocked HTTP replies and the
time, and says what must come of them. No request is sent, no credential is read, and waits take no time.

  tests:
    - name: a large order is charged
      input: {body: {amount: 120}}
      pins:
        Tell Slack: {ok: true}
      http:
        - request: POST https://pay.example.com/charges
          reply: {status: 201, body: {id: ch_1}}
      expect:
        response: {status: 200, body: {charge: ch_1}}

The exit status is 0 if all tests pass, 1 if one fails or coverage is too low, and 2 if one cannot run or none is found.
docs/testing.md has every key.
"""

from __future__ import annotations

import argparse
import gc
import os
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kovan.embedded import Embedded
from kovan.errors import EXIT_USAGE, UsageError

if TYPE_CHECKING:
    from kovan.testing.coverage import Coverage
    from kovan.testing.tester import Outcome

EXIT_FAILED = 1
_GREEN, _RED = 32, 31


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="test files, exports or folders (default: .)"
    )
    parser.add_argument("-k", dest="words", metavar="TEXT", default="", help="only the tests whose name has this text")
    parser.add_argument("-x", "--exit-first", action="store_true", help="stop at the first failure")
    parser.add_argument("-v", "--verbose", action="store_true", help="also name the tests that pass")
    parser.add_argument("--junit", type=Path, metavar="FILE.xml", help="also write the results as JUnit XML")
    parser.add_argument(
        "--min-coverage", type=float, default=0, metavar="PERCENT", help="fail if fewer nodes and branches are reached"
    )
    parser.add_argument(
        "--from-execution",
        type=int,
        metavar="ID",
        help="run nothing, but write a stored execution as a test, to the new file PATH or to standard output",
    )


def main(options: argparse.Namespace) -> int:
    if options.from_execution is not None:
        return _write_test(options.from_execution, options.paths)
    if options.junit and options.junit.suffix.lower() in (".json", ".yaml", ".yml"):
        raise UsageError(f"--junit would replace {options.junit}. Give it a name that ends in .xml.")
    started = time.monotonic()
    gc.set_threshold(100_000)  # items hold no cycles
    with closing(Embedded(offline=True, wasm_alone=True)) as hosted:
        hosted.start_runner()  # it starts while the engine is imported
        import uvloop

        outcomes, coverage = uvloop.run(_run_tests(options, hosted))
    status = _report(options, outcomes, coverage, time.monotonic() - started)
    gc.freeze()  # spares the interpreter's last collection
    return status


async def _run_tests(options: argparse.Namespace, hosted: Embedded) -> tuple[list[Outcome], Coverage]:
    import asyncio

    from kovan.testing.cases import find_test_files, read_cases
    from kovan.testing.places import InvalidTest
    from kovan.testing.tester import Outcome, Tester

    outcomes: list[Outcome] = []

    def goes_on_after(outcome: Outcome) -> bool:
        outcome.seen = outcome.seen if outcome.failures else None  # a long run would keep all its items
        outcomes.append(outcome)
        if outcome.failures:
            _show(f"{outcome.file} › {outcome.name}", "ERROR" if outcome.is_invalid else "FAIL", _RED)
            _show("  " + outcome.explanation().replace("\n", "\n  ") + "\n")
        elif options.verbose:
            _show(f"{outcome.file} › {outcome.name}", "ok", _GREEN)
        return not (outcome.failures and options.exit_first)

    async with Tester(hosted) as tester:
        for file in find_test_files(options.paths or [Path()]):
            try:
                cases = await asyncio.to_thread(read_cases, file)
            except InvalidTest as error:
                if goes_on_after(Outcome(file=file, name="the file", failures=[str(error)], is_invalid=True)):
                    continue
                break
            for case in cases:
                if options.words.lower() in case.name.lower() and not goes_on_after(await tester.run(case)):
                    return outcomes, tester.coverage
    return outcomes, tester.coverage


def _report(options: argparse.Namespace, outcomes: list[Outcome], coverage: Coverage, seconds: float) -> int:
    if not outcomes:
        lack = f"No test's name has {options.words!r} in it" if options.words else "There is no file named *.test.yaml"
        raise UsageError(f"{lack}. `kovan test --help` shows a test.")
    if lines := coverage.lines():
        _show("\n".join(lines) + "\n")
    if options.junit:
        from kovan.testing.junit import junit_xml

        _write(options.junit, junit_xml(outcomes, lines), "wb")
    invalid, failed = sum(each.is_invalid for each in outcomes), sum(bool(each.failures) for each in outcomes)
    counts = {"passed": len(outcomes) - failed, "failed": failed - invalid, "could not run": invalid}
    is_covered = coverage.percent >= options.min_coverage
    summary = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    floor = "" if is_covered else f", below the {options.min_coverage:g}% that --min-coverage asks"
    is_good = is_covered and not failed
    _show(f"in {seconds:.2f} s. Coverage is {int(coverage.percent)}%{floor}.", summary, _GREEN if is_good else _RED)
    return EXIT_USAGE if invalid else 0 if is_good else EXIT_FAILED


def _show(text: str, label: str = "", colour: int = 0) -> None:
    from kovan.run_display import plain

    if label and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        label = f"\x1b[{colour}m{label}\x1b[0m"
    line = f"{label}{' ' if label else ''}{plain(text)}\n"
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(line.encode(errors="backslashreplace"))


def _write_test(execution_id: int, paths: list[Path]) -> int:
    import asyncio

    from kovan.stores import open_served_store
    from kovan.testing.cases import TEST_FILE
    from kovan_engine.errors import WorkflowRefused
    from kovan_engine.hosting.executing.catalog import Catalog
    from kovan_engine.hosting.executing.control import Conflict, Control, NotFound
    from kovan_engine.hosting.executing.dispatch import StoreOnly
    from kovan_engine.hosting.recorded_tests import recorded_test
    from kovan_engine.hosting.storage.database import StorageUnavailable

    if paths[1:] or (paths and not TEST_FILE.fullmatch(paths[0].name)):
        raise UsageError("--from-execution writes one file. Give it a name such as orders.test.yaml, or none.")

    async def read() -> bytes:
        async with open_served_store() as store:
            catalog = Catalog(store.workflows)
            control = Control(store, catalog, StoreOnly(store.executions))
            return (await recorded_test(store, catalog, control, execution_id))[0]

    try:
        content = asyncio.run(read())
    except (NotFound, Conflict, StorageUnavailable, WorkflowRefused) as error:
        raise UsageError(str(error)) from None
    if paths:
        _write(paths[0], content, "xb")
        _show(f"Wrote {paths[0]}. Read it for personal data before you commit it.")
    else:
        sys.stdout.buffer.write(content)
    return 0


def _write(path: Path, content: bytes, mode: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(content)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Choose another name.") from None
