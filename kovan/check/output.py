"""The report, for people and as JSON."""

import os
import re
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kovan.check.distributions import distribution_of
from kovan.check.findings import FAILING, Checked, Kind, Problem, Report
from kovan.settings.limits import limit_of
from kovan_runner.config import Tenant

_MOST_CAUSES = 15
_LIBRARY_FOLDERS = "/opt/libraries", "~/.local/share/kovan/libraries"
_CODE: tuple[Kind, ...] = (*FAILING, "unsure")
_RUNTIMES = {
    "auto": "JavaScript will run in wasm, and on Node when it needs Node or runs long.",
    "wasm": "All JavaScript will run in wasm.",
    "node": "All JavaScript will run on Node.",
}
# Only such names go into an install command: to npm, other text may mean an option, a path or a repository.
_NPM_NAME = re.compile(r"(@[a-z0-9][\w.-]*/)?[a-z0-9][\w.-]*(?<!\.tgz)", re.ASCII)


def settings_to_change(report: Report, tenant: Tenant) -> dict[str, list[str]]:
    """Each list that lacks a name, by the setting that holds it, with all that it should hold."""
    wanted: dict[str, set[str]] = {}
    for workflow in report.workflows:
        for _, problem in workflow.problems:
            if problem.allow:
                key, name = problem.allow
                wanted.setdefault(key, set(limit_of(tenant, key))).add(name)
    return {tenant.setting(key): sorted(names) for key, names in sorted(wanted.items())}


def installation(report: Report, libraries: str | None) -> dict[str, list[str]]:
    """The commands that install what is missing, and the modules whose package has no known name."""
    missing = {problem.install for workflow in report.workflows for _, problem in workflow.problems if problem.install}
    python = {module: distribution_of(module) for manager, module in missing if manager == "pip"}
    npm = {name: name if _NPM_NAME.fullmatch(name) else None for manager, name in missing if manager == "npm"}
    starts = [*_pip(), "install"], ["npm", "install", "--prefix", libraries or _new_libraries(), "--ignore-scripts"]
    names = [sorted(set(filter(None, each.values())), key=str.lower) for each in (python, npm)]
    return {
        "commands": [shlex.join(start + own) for start, own in zip(starts, names, strict=True) if own],
        "unknown": sorted({module.partition(".")[0] for module, name in [*python.items(), *npm.items()] if not name}),
    }


def _pip() -> list[str]:
    """Sandboxes see only the packages of kovan's own Python, and the `pip` on the PATH may be another's."""
    found = shutil.which("pip")
    return ["pip"] if found and Path(found).parent == Path(sys.executable).parent else [sys.executable, "-m", "pip"]


def _new_libraries() -> str:
    """A folder for npm packages that this user can make. In an image there may be none, and its build is root."""
    return next(filter(_can_write, map(os.path.expanduser, _LIBRARY_FOLDERS)), _LIBRARY_FOLDERS[0])


def _can_write(folder: str) -> bool:
    nearest = next(path for path in (Path(folder), *Path(folder).parents) if os.path.exists(path))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK)


def summary(report: Report) -> dict[str, int]:
    workflows = report.workflows
    return {
        "workflows": len(workflows),
        "codeNodes": sum(workflow.code_nodes for workflow in workflows),
        "leftOut": sum(workflow.left_out for workflow in workflows),
        "brokenBySwitch": sum(workflow.fails_on_runner and not workflow.fails_on_n8n for workflow in workflows),
        "failOnN8n": sum(workflow.fails_on_n8n for workflow in workflows),
        "readyForRunner": sum(not workflow.fails_on_runner for workflow in workflows),
        "readyForEngine": sum(not (workflow.fails_on_runner or workflow.has("engine")) for workflow in workflows),
    }


def as_json(report: Report, tenant: Tenant, libraries: str | None) -> dict[str, Any]:
    def listed(workflow: Checked, *kinds: Kind) -> list[dict[str, Any]]:
        return [
            {"node": node, "line": problem.line, "kind": problem.kind, "message": problem.message}
            | ({"failsOnN8n": problem.fails_on_n8n} if problem.kind in FAILING else {})
            for node, problem in _problems(workflow, *kinds)
        ]

    return {
        "summary": summary(report),
        "javascriptRuntime": tenant.policy.javascript_runtime,
        "settings": settings_to_change(report, tenant),
        "install": installation(report, libraries),
        "unreadable": report.unreadable,
        "workflows": [
            {
                "file": each.file,
                "name": each.name,
                "code": listed(each, *_CODE),
                "differs": listed(each, "differs"),
                "node": listed(each, "node"),
                "engine": listed(each, "engine"),
                "missing": listed(each, "missing"),
            }
            for each in report.workflows
        ],
    }


def as_lines(report: Report, tenant: Tenant, libraries: str | None, *, engine: bool) -> Iterator[str]:
    yield from _section("Files that could not be read", report.unreadable)
    yield from _section("Code that the switch would break", list(_by_workflow(report, *FAILING, on_n8n=False)))
    already = list(_by_workflow(report, *FAILING, on_n8n=True))
    yield from _section("Code that is broken on n8n too, with the same settings", already)
    yield from _section("What only a run can tell", list(_by_workflow(report, "unsure")))
    yield from _section("Code whose result may differ from n8n's", list(_by_workflow(report, "differs")))
    yield from _section("Code that will run on Node", list(_by_workflow(report, "node")))
    if engine:
        yield from _section("What kovan's engine lacks", list(_by_workflow(report, "engine")))
        yield from _section("Credentials and workflows to add", list(_by_workflow(report, "missing")))
    else:
        yield from _section("What kovan's engine lacks (this does not matter to n8n's runner)", _commonest(report))
    changes = settings_to_change(report, tenant).items()
    yield from _section("Settings that would allow the rest", [_assignment(name, value) for name, value in changes])
    yield from _section("To install what is missing", list(_installing(report, libraries)))
    counts = summary(report)
    yield f"{counts['workflows']:,} workflow(s) with {counts['codeNodes']:,} piece(s) of code."
    yield _RUNTIMES[tenant.policy.javascript_runtime or "wasm"]
    if counts["leftOut"]:
        yield f"{counts['leftOut']:,} more piece(s) never run: they are disabled, unconnected or archived."
    if counts["readyForRunner"] < counts["workflows"]:
        yield f"The switch would break {counts['brokenBySwitch']:,}, and {counts['failOnN8n']:,} are broken on n8n too."
    yield f"{counts['readyForRunner']:,} would work in n8n with kovan as its runner."
    yield f"{counts['readyForEngine']:,} would work on kovan's engine." + (
        "" if engine else " --engine has the details."
    )


def _installing(report: Report, libraries: str | None) -> Iterator[str]:
    install = installation(report, libraries)
    yield from install["commands"]
    if any(command.startswith("npm") for command in install["commands"]):
        yield "npm's names come from the code, so check that each is the one meant."
        if not libraries:
            yield f"Then set KOVAN_LIBRARIES={shlex.quote(_new_libraries())}"
    if unknown := ", ".join(install["unknown"]):
        yield f"Not known: {unknown}. Ask the code's author, as a public package of the same name may be a stranger's."


def _problems(workflow: Checked, *kinds: Kind) -> list[tuple[str | None, Problem]]:
    # The names of one import differ only in what would install them.
    chosen = {(node, each.line, each.message): (node, each) for node, each in workflow.problems if each.kind in kinds}
    return sorted(chosen.values(), key=lambda entry: (entry[0] or "", entry[1].line or 0))


def _by_workflow(report: Report, *kinds: Kind, on_n8n: bool | None = None) -> Iterator[str]:
    for workflow in report.workflows:
        if problems := [each for each in _problems(workflow, *kinds) if on_n8n in (None, each[1].fails_on_n8n)]:
            yield f"{workflow.name or 'Unnamed'} ({workflow.file})"
        for node, problem in problems:
            place = ", ".join(filter(None, (node, f"line {problem.line}" if problem.line else None)))
            lead = "" if problem.kind == "missing" else f"{place or 'The file'}: "
            yield f"  {lead}{f'{problem.kind}: ' if len(kinds) > 1 else ''}{problem.message}"


def _commonest(report: Report) -> list[str]:
    causes = Counter(
        cause
        for workflow in report.workflows
        for cause in {problem.message.partition(". ")[0]: None for _, problem in _problems(workflow, "engine")}
    )
    lines = [f"{count:>5,} workflow(s): {cause}" for cause, count in causes.most_common(_MOST_CAUSES)]
    return lines + ([f"      and {len(causes) - len(lines):,} other causes"] if len(causes) > len(lines) else [])


def _assignment(setting: str, names: list[str]) -> str:
    return f"{setting}={','.join(names)}" if setting.isupper() else f"{setting} = {names!r}"


def _section(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield title
        # Names come from the exports, and must not be able to drive the terminal.
        yield from ("  " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
        yield ""
