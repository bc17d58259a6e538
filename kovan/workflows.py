"""Run n8n workflow exports from Python.

import kovan
run = kovan.run_workflow("orders.json", [{"customer": "Ada"}])
print([item["json"] for item in run.output])
"""

import os
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from kovan.credentials.visitor import StoreVisitor
from kovan.embedded import Embedded
from kovan.integrations.installed import use_installed
from kovan.services import services_of
from kovan.settings.service import running_settings
from kovan.settings.variables import Variables
from kovan.stand_ins import parse_with_pins
from kovan.stored_tables import open_tables
from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.errors import NodeError, WorkflowRefused
from kovan_engine.execution import Hooks
from kovan_engine.execution.loop import execute_through_waits
from kovan_engine.model.ai_memories import UnstoredMemories
from kovan_engine.model.definition import check_shape
from kovan_engine.model.exports import read_exports
from kovan_engine.model.items import Items, as_items
from kovan_engine.model.run import Run
from kovan_engine.node.services import UnstoredChildren
from kovan_engine.workflow import MANUAL_TRIGGERS, Workflow

__all__ = ["Engine", "Hooks", "Run", "Workflow", "WorkflowFailed", "WorkflowRefused", "load_workflow", "run_workflow"]

WorkflowSource = Workflow | dict[str, Any] | str | os.PathLike[str]

_WEBHOOK = "n8n-nodes-base.webhook"
_TRIGGERS_WITH_INPUT = (
    _WEBHOOK,
    "n8n-nodes-base.formTrigger",
    "@n8n/n8n-nodes-langchain.chatTrigger",
    "@n8n/n8n-nodes-langchain.manualChatTrigger",
    "n8n-nodes-base.executeWorkflowTrigger",
    *MANUAL_TRIGGERS,
)


class WorkflowFailed(Exception):
    """The execution did not succeed. `run` has all that it did; the text names the node, the item and the cause."""

    def __init__(self, run: Run) -> None:
        self.run = run
        error = run.error or {}
        if run.suspension:
            awaited = "a form's answers" if (run.suspension.webhook or {}).get("resume") == "form" else "a webhook call"
            text = f"Node {run.suspension.node!r} waits for {awaited}, which only `kovan serve` can receive."
        elif "node" in error:
            item = f" at item {error['context']['itemIndex']}" if "context" in error else ""
            text = f"Node {error['node']['name']!r} failed{item}: {error['message']}"
        else:
            text = error["message"]
        super().__init__(f"{text}\n{error['description']}" if error.get("description") else text)


class Engine:
    """Keeps one runner for any number of executions: `async with Engine() as engine: await engine.run(...)`."""

    def __init__(self, hosted: Embedded | None = None) -> None:
        self._hosted = hosted or Embedded()
        self._resources = AsyncExitStack()
        settings = running_settings(variables := Variables())
        use_installed(variables)
        self.services = services_of(DEFAULT_TENANT, settings)
        self._store = self.services.credentials.renewals = StoreVisitor(variables, settings.home, DEFAULT_TENANT)
        self.services.open_tables = lambda: open_tables(variables, DEFAULT_TENANT)
        self._resources.push_async_callback(self.services.http.close)

    async def __aenter__(self) -> Self:
        self.services.requester = await self._resources.enter_async_context(self._hosted)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    async def run(
        self,
        workflow: WorkflowSource,
        items: list[dict[str, Any]] | None = None,
        *,
        trigger: str | None = None,
        hooks: Hooks | None = None,
        folder: Path | None = None,
        check: bool = True,
        on_response: Callable[[dict[str, Any]], None] | None = None,
    ) -> Run:
        """Run a workflow, an export or a file to its end, with `items` as the output of the node `trigger`.

        Sub-workflows are looked for in `folder`, by default the file's. If the trigger is a Webhook, `on_response`
        gets the `status`, `headers` and `body` that its caller would. Raises `WorkflowRefused` before anything runs
        and, with `check`, `WorkflowFailed` afterwards.
        """
        if isinstance(workflow, str | os.PathLike):
            folder = folder or Path(workflow).parent
            workflow = load_workflow(workflow)
        elif not isinstance(workflow, Workflow):
            workflow = parse_with_pins(workflow)
        trigger = trigger or usual_trigger(workflow, has_input=items is not None)
        if trigger not in workflow.nodes:
            raise WorkflowRefused(f"The workflow has no node {trigger!r} to start from.")
        if self.services.credentials.renewals is self._store and _may_need_credentials(workflow):
            await self._store.load_into(self.services.credentials)
        run = Run.start(workflow, None if items is None else as_items(items), node=trigger)
        services = replace(self.services, ai_memories=UnstoredMemories(), children=_FolderChildren(workflow, folder))
        caller = None
        if on_response and workflow.nodes[trigger].type == _WEBHOOK:
            from kovan.webhook_caller import caller_of

            caller = caller_of(workflow, trigger, services)
        await execute_through_waits(workflow, run, services, hooks, caller.note_stop if caller else None)
        if on_response and caller and caller.response:
            on_response(caller.response)
        if check and run.status != "success":
            raise WorkflowFailed(run)
        return run


def _may_need_credentials(workflow: Workflow) -> bool:
    """What a sub-workflow needs is not known before it is called."""
    return any(node.credentials or node.type.endswith("Workflow") for node in workflow.nodes.values())


def usual_trigger(workflow: Workflow, *, has_input: bool) -> str:
    return workflow.start_node(_TRIGGERS_WITH_INPUT if has_input else MANUAL_TRIGGERS)


def run_workflow(workflow: WorkflowSource, items: list[dict[str, Any]] | None = None, **options: Any) -> Run:
    """`Engine.run`, for one execution and from code that is not async."""
    import uvloop

    async def once() -> Run:
        async with Engine() as engine:
            return await engine.run(workflow, items, **options)

    return uvloop.run(once())


def load_workflow(
    path: str | os.PathLike[str], name: str | None = None, pins: Mapping[str, Items] | None = None
) -> Workflow:
    """Read and check a workflow. `name`, or an id, chooses among several in one file.

    `pins` are pinned data beside the export's own, by node. A pinned node may be of any type.
    """
    use_installed(Variables())
    export = read_export(Path(path), name)
    if pins:
        names = {entry.get("name") for entry in check_shape(export).nodes}
        if unknown := [node for node in pins if node not in names]:
            raise WorkflowRefused(f"{path} has no node {unknown[0]!r} to pin. Spell its name as the editor shows it.")
        export = export | {"pinData": {**(export.get("pinData") or {}), **pins}}
    return parse_with_pins(export)


def read_export(path: Path, name: str | None = None) -> dict[str, Any]:
    exports = read_exports(path)
    chosen = [export for export in exports if name is None or name in (export.get("name"), str(export.get("id")))]
    if len(chosen) != 1:
        listed = ", ".join(f"{export.get('name')!r} (id {export.get('id')})" for export in exports[:20])
        raise WorkflowRefused(f"Choose one workflow of {path} by its name or id (--workflow). It holds: {listed}.")
    return chosen[0]


def find_export(folder: Path, workflow_id: str) -> tuple[Path, dict[str, Any]]:
    """The file and the export that `kovan serve` would have under this id, if it served the folder."""
    from kovan_engine.hosting.live.folder import WorkflowFolder

    settings = running_settings(Variables())
    if found := WorkflowFolder(folder, settings.tenant_tokens, (settings.home, settings.credentials)).find(workflow_id):
        return found
    remedy = (
        f"Put its export in {folder.absolute()} or below, or name its folder: with --folder, or `folder:` in a test."
    )
    raise NodeError(f"Workflow {workflow_id!r} does not exist.", remedy)


class _FolderChildren(UnstoredChildren[Workflow]):
    def __init__(self, caller: Workflow, folder: Path | None) -> None:
        super().__init__()
        self._folder = folder
        self._found = {caller.description["id"]: caller}  # `$workflow.id`, with which a workflow calls itself

    async def find(self, workflow_id: str) -> Workflow:
        if workflow_id not in self._found and self._folder:
            self._found[workflow_id] = Workflow.parse(find_export(self._folder, workflow_id)[1])
        return self._found.get(workflow_id) or await super().find(workflow_id)
