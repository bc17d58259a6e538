"""Runs test262, the standard's own suite (github.com/tc39/test262), on the JavaScript sandbox.

Each test is one task: its harness files and its text go through an indirect `eval`, once sloppy and once strict unless
its flags say otherwise. Tests that need modules, another realm or a `$262` host are skipped, and so are proposals that
Node 24 lacks. The run fails if its failures are not exactly those of `known-failures.txt`.
"""

import argparse
import json
import re
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from tests.support.guest import Worker

KNOWN_FAILURES = Path(__file__).parent / "known-failures.txt"
TIMEOUT_S = 60
SKIPPED_FLAGS = {"module", "CanBlockIsTrue", "CanBlockIsFalse"}
SKIPPED_FEATURES = {
    *("cross-realm", "dynamic-import", "host-gc-required", "IsHTMLDDA", "Atomics"),
    *("Temporal", "ShadowRealm", "decorators", "tail-call-optimization", "await-dictionary", "Intl.Era-monthcode"),
    *("import-defer", "source-phase-imports", "canonical-tz"),
}
SKIPPED_PATHS = ("_FIXTURE", "property-escapes/generated")

# A test may break any built-in, so this uses none after the test has started.
WRAPPER = """
const [source, isAsync, expected] = %s;
let settle;
const done = new Promise((resolve) => (settle = resolve));
globalThis.print = (line) => settle(line === 'Test262:AsyncTestComplete' ? '' : line);
try {
  (0, eval)(source);
} catch (error) {
  return expected && error?.name === expected ? '' : `${error?.name ?? 'Thrown'}: ${error?.message ?? error}`;
}
return expected ? `no ${expected}` : isAsync ? await done : '';
"""


def listed(header, key):
    """The entries of a YAML list, in either of its two spellings."""
    found = re.search(rf"^\s*{key}:\s*(\[.*?\]|(?:\s*- .*)+)", header, re.MULTILINE)
    return re.findall(r"\w[\w./-]*", found[1]) if found else []


@cache
def harness(suite, name):
    return (suite / "harness" / name).read_text()


def programs(suite, path):
    """The Code node bodies for one test, or none if it is skipped."""
    text = path.read_bytes().decode()
    header = text.partition("/*---")[2].partition("---*/")[0].replace("\r", "\n")
    flags = set(listed(header, "flags"))
    includes = [
        "assert.js",
        "sta.js",
        *(["doneprintHandle.js"] if "async" in flags else []),
        *listed(header, "includes"),
    ]
    if flags & SKIPPED_FLAGS or SKIPPED_FEATURES.intersection(listed(header, "features")):
        return []
    if "$262" in text or any(part in path.as_posix() for part in SKIPPED_PATHS):
        return []
    if "detachArrayBuffer.js" in includes:
        text = "var $262 = { detachArrayBuffer: (buffer) => void (buffer.detached || buffer.transfer()) };\n" + text
    if "async" in flags:  # a strict `eval` keeps its declarations to itself
        text = "globalThis.$DONE = $DONE;\n" + text
    if "raw" not in flags:
        text = "\n".join([*(harness(suite, name) for name in includes), text])
    negative = re.search(r"^\s*negative:(?:.*\n)+?\s+type: (\w+)", header, re.MULTILINE)
    sloppy = [] if "onlyStrict" in flags else [text]
    strict = [] if flags & {"noStrict", "raw"} else ['"use strict";\n' + text]
    return [WRAPPER % json.dumps([source, "async" in flags, negative and negative[1]]) for source in sloppy + strict]


def outcomes(suite, paths):
    """Each test's name, with its fault: empty if it passed, and None if it was skipped."""
    worker = Worker()
    for path in paths:
        fault = None
        for program in programs(suite, path):
            worker.socket.settimeout(TIMEOUT_S)
            try:
                outcome = worker.run(program)
                fault = outcome.result if outcome.data else str(outcome.error or outcome.limit)
            except TimeoutError:
                worker.close()
                worker, fault = Worker(), "timed out"
            if fault:
                break
        yield path.relative_to(suite / "test").as_posix(), fault
    worker.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path, help="the folder that holds harness/ and test/")
    parser.add_argument("folders", nargs="*", default=["annexB", "built-ins", "intl402", "language"])
    parser.add_argument("--update", action="store_true", help="write this run's failures to the list")
    options = parser.parse_args()
    paths = [path for folder in options.folders for path in sorted((options.suite / "test" / folder).rglob("*.js"))]
    if not paths:
        parser.error(f"{options.suite} has no such tests. Name a checkout of test262.")
    lines = KNOWN_FAILURES.read_text().splitlines()
    comments, known = [line for line in lines if line[:1] == "#"], {line for line in lines if line[:1] != "#"}
    counts, changed = Counter(), set()
    for name, fault in outcomes(options.suite, paths):
        counts["skipped" if fault is None else "failed" if fault else "passed"] += 1
        if bool(fault) != (name in known):
            changed.add(name)
            print(name, ascii(fault)[:300] if fault else "no longer fails", sep="\t", flush=True)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped, {len(changed)} changed")
    if options.update:
        KNOWN_FAILURES.write_text("\n".join([*comments, *sorted(known ^ changed), ""]))
    return bool(changed) and not options.update


if __name__ == "__main__":
    sys.exit(main())
