"""The report, for people and as JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from kovan.check.findings import Checked, Kind, Problem, Report
from kovan.settings.limits import limit_of
from kovan_runner.config import Tenant

_MOST_CAUSES = 15
_CODE: tuple[Kind, ...] = ("syntax", "module", "built-in", "unsure")


def settings_to_change(report: Report, tenant: Tenant) -> dict[str, list[str]]:
    """Each list that lacks a name, by the setting that holds it, with all that it should hold."""
    wanted: dict[str, set[str]] = {}
    for workflow in report.workflows:
        for _, problem in workflow.problems:
            if problem.allow:
                key, name = problem.allow
                wanted.setdefault(key, set(limit_of(tenant, key))).add(name)
    return {tenant.setting(key): sorted(names) for key, names in sorted(wanted.items())}


def summary(report: Report) -> dict[str, int]:
    workflows = report.workflows
    return {
        "workflows": len(workflows),
        "codeNodes": sum(workflow.code_nodes for workflow in workflows),
        "readyForRunner": sum(not workflow.fails_on_runner for workflow in workflows),
        "readyForEngine": sum(not (workflow.fails_on_runner or workflow.has("engine")) for workflow in workflows),
    }


def as_json(report: Report, tenant: Tenant) -> dict[str, Any]:
    def listed(workflow: Checked, *kinds: Kind) -> list[dict[str, Any]]:
        return [
            {"node": node, "line": problem.line, "kind": problem.kind, "message": problem.message}
            for node, problem in _problems(workflow, *kinds)
        ]

    return {
        "summary": summary(report),
        "settings": settings_to_change(report, tenant),
        "unreadable": report.unreadable,
        "workflows": [
            {
                "file": each.file,
                "name": each.name,
                "code": listed(each, *_CODE),
                "differs": listed(each, "differs"),
                "engine": listed(each, "engine"),
            }
            for each in report.workflows
        ],
    }


def as_lines(report: Report, tenant: Tenant, *, engine: bool) -> Iterator[str]:
    yield from _section("Files that could not be read", report.unreadable)
    yield from _section("Code that would not work", list(_by_workflow(report, *_CODE)))
    yield from _section("Code whose result may differ from n8n's", list(_by_workflow(report, "differs")))
    if engine:
        yield from _section("What kovan's engine lacks", list(_by_workflow(report, "engine")))
    else:
        yield from _section("What kovan's engine lacks (this does not matter to n8n's runner)", _commonest(report))
    changes = settings_to_change(report, tenant).items()
    yield from _section("Settings that would allow the rest", [_assignment(name, value) for name, value in changes])
    counts = summary(report)
    yield f"{counts['workflows']:,} workflow(s) with {counts['codeNodes']:,} piece(s) of code."
    yield f"{counts['readyForRunner']:,} would work in n8n with kovan as its runner."
    yield f"{counts['readyForEngine']:,} would work on kovan's engine." + (
        "" if engine else " --engine has the details."
    )


def _problems(workflow: Checked, *kinds: Kind) -> list[tuple[str | None, Problem]]:
    chosen = [entry for entry in workflow.problems if entry[1].kind in kinds]
    return sorted(chosen, key=lambda entry: (entry[0] or "", entry[1].line or 0))


def _by_workflow(report: Report, *kinds: Kind) -> Iterator[str]:
    for workflow in report.workflows:
        if problems := _problems(workflow, *kinds):
            yield f"{workflow.name or 'Unnamed'} ({workflow.file})"
        for node, problem in problems:
            place = ", ".join(filter(None, (node, f"line {problem.line}" if problem.line else None)))
            yield f"  {place or 'The file'}: {f'{problem.kind}: ' if len(kinds) > 1 else ''}{problem.message}"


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
