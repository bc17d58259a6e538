"""Walks exports, and hands each piece of code to the inspector of its language."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kovan.check.findings import Checked, Load, Problem, Report
from kovan.check.javascript_code import JavaScriptInspector
from kovan.check.live_nodes import live_nodes
from kovan.check.loading import Loader
from kovan.check.python_code import python_problems
from kovan.errors import UsageError
from kovan_common.tasks.errors import CodeFailed, LimitExceeded
from kovan_engine.errors import WorkflowRefused
from kovan_engine.model.credentials import Credentials
from kovan_engine.model.exports import read_exports
from kovan_engine.references import CalledWorkflow, called_workflows, missing_credentials
from kovan_engine.workflow import Workflow
from kovan_runner.config import Tenant

_CODE_TOOL = "@n8n/n8n-nodes-langchain.toolCode"
_ON_THE_RUNNER = ("n8n-nodes-base.code", "n8n-nodes-base.aiTransform", _CODE_TOOL)
_SORTS = ("n8n-nodes-base.sort", "n8n-nodes-base.itemLists")
# n8n runs these in its own process, so only kovan's engine meets their code.
_FUNCTIONS = ("n8n-nodes-base.function", "n8n-nodes-base.functionItem")
_FUNCTION_NAMES = "getNodeParameter, getWorkflowStaticData, getBinaryDataAsync, setBinaryDataAsync"
_SOURCES_A_TASK = 100


class _Script(NamedTuple):
    workflow: Checked
    node: str
    source: str
    engine_only: bool


def export_files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist. Name n8n exports, or folders that hold them.")
        inside = sorted(path.rglob("*.[jJ][sS][oO][nN]")) if path.is_dir() else [path]
        files += [file for file in inside if not file.is_dir()]
    if not files:
        raise UsageError("No .json file was found. `n8n export:workflow --backup --output=FOLDER` writes them.")
    return files


class Checker:
    """With the tenant's `credentials`, it also looks for those and for the other workflows that an export names."""

    def __init__(
        self, javascript: JavaScriptInspector, loader: Loader, tenant: Tenant, credentials: Credentials | None
    ) -> None:
        self._credentials = credentials
        self._called: list[tuple[Checked, CalledWorkflow]] = []
        self._javascript = javascript
        self._loader = loader
        self._tenant = tenant
        self._loads: list[tuple[_Script, Load]] = []

    async def check(self, files: Sequence[Path], advance: Callable[[], None]) -> Report:
        report = Report()
        scripts: list[_Script] = []
        ids: set[str] = set()
        for file in files:
            try:
                exports = read_exports(file)
            except WorkflowRefused as refused:
                exports = []
                report.unreadable.append(str(refused))
            for export in exports:
                report.workflows.append(checked := Checked(str(file), export.get("name")))
                ids.add(str(export.get("id") or file.stem))
                scripts += self._check_workflow(export, checked)
                if len(scripts) >= _SOURCES_A_TASK:
                    await self._inspect(scripts)
                    scripts = []
            advance()
        await self._inspect(scripts)
        for checked, called in self._called:
            if called.id not in ids:
                checked.problems.append((None, Problem("missing", called.if_missing)))
        failed = await self._loader.problems(load for _, load in self._loads)
        for script, load in self._loads:
            self._note(script, [failed[load]] if load in failed else [])
        return report

    def _check_workflow(self, export: dict[str, Any], checked: Checked) -> Iterator[_Script]:
        try:
            workflow = Workflow.parse(export)
        except WorkflowRefused as refused:
            checked.problems += [(each.node, Problem("engine", each.cause)) for each in refused.refusals]
        else:
            if self._credentials:
                missing = missing_credentials(workflow, self._credentials)
                checked.problems += [(None, Problem("missing", message)) for message in missing]
                self._called += [(checked, called) for called in called_workflows(workflow)]
        live = set(map(id, live_nodes(export)))
        for node in export["nodes"] if isinstance(export["nodes"], list) else ():
            language, source = _code_of(node)
            if not isinstance(source, str):
                continue
            if id(node) not in live:
                checked.left_out += 1
                continue
            checked.code_nodes += 1
            script = _Script(checked, str(node.get("name")), source, node["type"] in _FUNCTIONS)
            if language == "python":
                self._note(script, python_problems(source, self._tenant))
            else:
                yield script

    async def _inspect(self, scripts: Sequence[_Script]) -> None:
        try:
            found = await self._javascript.problems([script.source for script in scripts]) if scripts else []
        except (CodeFailed, LimitExceeded) as error:
            if len(scripts) > 1:  # one script can fail the whole task, so bisect to find it
                await self._inspect(scripts[: len(scripts) // 2])
                await self._inspect(scripts[len(scripts) // 2 :])
                return
            found = [[Problem("unsure", f"The code could not be inspected: {error.message}")]]
        for script, problems in zip(scripts, found, strict=True):
            self._note(script, problems)

    def _note(self, script: _Script, findings: Iterable[Problem | Load]) -> None:
        for each in findings:
            if isinstance(each, Load):
                self._loads.append((script._replace(source=""), each))
            elif not script.engine_only:
                script.workflow.problems.append((script.node, each))
            elif each.kind not in ("differs", "node"):
                script.workflow.problems.append((script.node, replace(each, kind="engine")))


def _code_of(node: Any) -> tuple[str, Any]:
    """A node's language and code, if it has any. Names that only its type gives are declared after the last line."""
    if not isinstance(node, dict) or not isinstance(given := node.get("parameters"), dict):
        return "", None
    kind = node.get("type")
    if kind in _ON_THE_RUNNER and given.get("language") in ("python", "pythonNative"):
        return "python", given.get("pythonCode")
    if kind in _ON_THE_RUNNER:
        return "javascript", _declaring(given.get("jsCode"), "query" if kind == _CODE_TOOL else "")
    if kind in _SORTS and given.get("type") == "code":
        return "javascript", _declaring(given.get("code"), "a, b")
    return "javascript", _declaring(given.get("functionCode"), _FUNCTION_NAMES) if kind in _FUNCTIONS else None


def _declaring(source: Any, names: str) -> Any:
    return f"{source}\n;({names}) => {{}}" if names and isinstance(source, str) else source
