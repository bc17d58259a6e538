"""The state of the served workflows and their triggers, for the page of workflows and the API."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.control import iso_time
from kovan_engine.hosting.live.folder import why_held_back
from kovan_engine.hosting.live.server import Server


class TriggerState(Struct, rename="camel"):
    node: str
    type: str
    disabled: bool
    addresses: Annotated[list[str], Meta(description="Each is a method and a URL")]
    next_tick: str | None
    problem: Annotated[str | None, Meta(description="Why it is failing to start executions")]
    failing_since: str | None


class WorkflowState(NamedTuple):
    id: str
    tenant: str
    name: str
    file: str
    held_back: str | None  # the reason, with the step that makes it live
    triggers: list[TriggerState]
    missing: list[str]  # credentials and other workflows

    @property
    def is_failing(self) -> bool:
        return any(trigger.problem for trigger in self.triggers)


class Overview(NamedTuple):
    workflows: list[WorkflowState]
    problems: dict[str, list[str]]  # by file


def overview_of(server: Server, scope: str | None) -> Overview:
    """What the tenant `scope` may see, or with None the operator."""
    workflows = []
    for (tenant, workflow_id), (file, deployed) in server.live.workflows.items():
        if scope in (None, tenant):
            held_back = why_held_back(deployed.workflow.export)
            nodes = (name for name, built in deployed.workflow.types.items() if built.is_trigger and not held_back)
            triggers = [_trigger_state(server, deployed, name) for name in nodes]
            about = workflow_id, tenant, deployed.stored.name, file
            workflows.append(WorkflowState(*about, held_back, triggers, server.live.missing_for(deployed)))
    problems = {file: found for file, found in server.live.problems.items() if scope in (None, _owner(server, file))}
    return Overview(workflows, problems)


def _owner(server: Server, file: str) -> str:
    folder, slash, _ = file.partition("/")
    return folder if slash and folder in server.config.tenants else DEFAULT_TENANT


def _trigger_state(server: Server, deployed: Deployed, name: str) -> TriggerState:
    node, entries = deployed.workflow.nodes[name], server.triggers.entries(deployed, name)
    endpoints = [each for each in server.live.endpoints_of(deployed) if each.node.name == name]
    problems = [*(each.misconfiguration for each in endpoints), *(each.problem for each in entries)]
    return TriggerState(
        node=name,
        type=node.type,
        disabled=node.disabled,
        addresses=[f"{method} {each.url}" for each in endpoints for method in each.methods],
        next_tick=iso_time(min((each.due_at for each in entries if each.due_at), default=None)),
        problem=next(filter(None, problems), None),
        failing_since=iso_time(min((each.failing_since for each in entries if each.failing_since), default=None)),
    )
