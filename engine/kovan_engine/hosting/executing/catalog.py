"""Stored workflow versions, parsed once."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from kovan_common import json_text
from kovan_engine.hosting.storage.records import WorkflowVersion
from kovan_engine.hosting.storage.workflows import WorkflowStore
from kovan_engine.integrations.member import Member
from kovan_engine.integrations.waiting import may_wait
from kovan_engine.node import Node
from kovan_engine.nodes.forms.page import is_form_page
from kovan_engine.nodes.triggers.conversation import conversing_trigger
from kovan_engine.nodes.triggers.webhook import webhook_waits
from kovan_engine.workflow import Workflow

CACHED_VERSIONS = 1000


@dataclass(frozen=True)
class Deployed:
    """One version of one tenant's workflow, ready to run."""

    stored: WorkflowVersion
    workflow: Workflow

    @classmethod
    def of(cls, tenant: str, workflow_id: str, workflow: Workflow) -> Self:
        export = json_text.encode(workflow.export)
        version = hashlib.sha256(json_text.encode([tenant, workflow_id]) + export).hexdigest()[:32]
        return cls(WorkflowVersion(version, tenant, workflow_id, workflow.name or workflow_id, export), workflow)

    @cached_property
    def webhook_waits(self) -> list[Node]:
        return webhook_waits(self.workflow)

    @cached_property
    def form_pages(self) -> set[str]:
        return {node.name for node in self.workflow.nodes.values() if is_form_page(node)}

    @cached_property
    def package_waits(self) -> list[Node]:
        """Packages' nodes that may wait for a call, such as the answer to a message."""
        return [built.node for built in self.workflow.types.values() if may_wait(built)]

    @cached_property
    def is_resumable(self) -> bool:
        """Whether an execution can wait for a caller, and so needs a signature for its resume URLs."""
        return bool(self.webhook_waits or self.form_pages or self.package_waits or conversing_trigger(self.workflow))

    @cached_property
    def wait_nodes(self) -> set[str]:
        return self._nodes_of_type("n8n-nodes-base.wait")

    @cached_property
    def calls_workflows(self) -> bool:
        return self.workflow.starts_children

    @cached_property
    def static_data_nodes(self) -> set[str]:
        """Those that name `$getWorkflowStaticData`, in any language's spelling."""
        nodes = (node for node in self.workflow.nodes.values() if not node.disabled)
        return {node.name for node in nodes if b"getWorkflowStaticData" in json_text.encode(node.parameters)}

    @cached_property
    def may_lock_static_data(self) -> bool:
        return bool(self.static_data_nodes) or any(isinstance(each, Member) for each in self.workflow.types.values())

    @cached_property
    def leading_to_static_data(self) -> set[str]:
        return self.static_data_nodes.union(*map(self.workflow.graph.ancestors, self.static_data_nodes))

    def _nodes_of_type(self, node_type: str) -> set[str]:
        return {node.name for node in self.workflow.nodes.values() if node.type == node_type and not node.disabled}


class Catalog:
    def __init__(self, store: WorkflowStore) -> None:
        self._store = store
        self._parsed: dict[str, Deployed] = {}

    async def version(self, version: str) -> Deployed:
        """Raises `WorkflowRefused` if this process lacks a node type that it uses."""
        if not (deployed := self._parsed.get(version)):
            stored = await self._store.version(version)
            self.remember(deployed := Deployed(stored, Workflow.parse(json_text.decode(stored.export))))
        return deployed

    async def live(self, tenant: str, workflow_id: str) -> Deployed | None:
        version = await self._store.live_version(tenant, workflow_id)
        return await self.version(version) if version else None

    async def add(self, deployed: Deployed) -> None:
        """Store a workflow that has no file."""
        await self._store.add_version(deployed.stored)
        self.remember(deployed)

    def remember(self, deployed: Deployed) -> None:
        if len(self._parsed) >= CACHED_VERSIONS:
            del self._parsed[next(iter(self._parsed))]
        self._parsed[deployed.stored.version] = deployed
