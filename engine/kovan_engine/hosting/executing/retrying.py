"""Fits a failed run to the current version of its workflow, so that a retry can go on with a fix.

A run names nodes and inputs: those that are due to run, and those whose results it keeps. The first kind must still
be there. A node of the second kind may have been deleted or renamed since.
"""

from typing import Any

from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.model.run import Run
from kovan_engine.workflow import Workflow


def why_unfit(run: Run, workflow: Workflow) -> str | None:
    due = [(entry.node, entry.sources) for entry in reversed(run.stack)]
    due += [(join, row) for join, rows in run.waiting.items() for row in rows.values()]
    for name, sources in due:
        if name not in workflow.nodes:
            return f"The current version has no node {name!r}, which has still to run."
        if max(len(sources), 1) != max(len(workflow.graph.incoming[name]), 1):
            return f"In the current version, node {name!r} has another number of inputs."
    return None


def with_past_nodes(current: Deployed, run: Run, original: dict[str, Any]) -> Deployed:
    """`current`, and beside it, unconnected, the nodes of the `original` export that ran and are gone.

    Their results stay in the run, and the task view and the pages look up the node of every result.
    """
    gone = run.run_data.keys() - current.workflow.nodes.keys()
    if not gone:
        return current
    export = current.workflow.export
    nodes = [*export["nodes"], *(node for node in original["nodes"] if node.get("name") in gone)]
    return Deployed.of(current.stored.tenant, current.stored.workflow_id, Workflow.parse(export | {"nodes": nodes}))
