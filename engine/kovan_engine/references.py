"""What a workflow names that must be found outside it: credentials, sub-workflows and its error workflow."""

from collections.abc import Iterator
from typing import NamedTuple

from kovan_engine.model.credentials import CredentialMissing, Credentials
from kovan_engine.node import is_template
from kovan_engine.workflow import Workflow


class CalledWorkflow(NamedTuple):
    id: str
    node: str | None  # None for the error workflow

    @property
    def if_missing(self) -> str:
        caller = (
            "The settings name the error workflow" if self.node is None else f"Node {self.node!r} calls the workflow"
        )
        return f"{caller} {self.id!r}, which is missing. Add its export."


def missing_credentials(workflow: Workflow, credentials: Credentials) -> Iterator[str]:
    """A sentence for each, with the remedy."""
    for node in workflow.nodes.values():
        for kind in () if node.disabled else node.credentials:
            try:
                credentials.for_node(node.name, node.credentials, kind)
            except CredentialMissing as missing:
                yield missing.message


def called_workflows(workflow: Workflow) -> Iterator[CalledWorkflow]:
    """Those that an expression chooses are left out."""
    for name, built in workflow.types.items():
        given = built.node.parameters
        if built.starts_children and not built.node.disabled and given.get("source", "database") == "database":
            named = given.get("workflowId")
            named = named.get("value") if isinstance(named, dict) else named
            if named and not is_template(named):
                yield CalledWorkflow(str(named), name)
    if workflow.error_workflow:
        yield CalledWorkflow(workflow.error_workflow, None)
