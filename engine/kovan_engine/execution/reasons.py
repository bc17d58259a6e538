"""Explains, from a run's record, the behaviour that most often surprises a workflow's author."""

from collections.abc import Iterable, Iterator, Sequence, Sized

from kovan_engine.model.run import NodeRun, Reason, Run
from kovan_engine.workflow import Workflow

CONTINUED = "continued"  # the kind of reason that tells of a failure which did not stop the execution


def explain(workflow: Workflow, run: Run) -> list[Reason]:
    """Each reason appears once, with the first run and the number of runs to which it applies."""
    found: dict[tuple[str, str], Reason] = {}
    for name, node_runs in run.run_data.items():
        for index, node_run in enumerate(node_runs):
            inputs = run.inputs_of(node_run) if len(node_run["source"]) > 1 else ()
            outputs = node_run["data"]["main"] if "data" in node_run else None
            for kind, message in explain_node_run(workflow, name, node_run, inputs, outputs):
                found.setdefault((name, message), Reason(kind, name, message, index, times=0)).times += 1
    reasons = [*found.values(), *(reason for reason in run.reasons if reason.run is None)]
    if run.status == "success":
        reasons += [Reason("left-waiting", join, _why_waiting(workflow, run, join)) for join in run.waiting]
    return reasons


def keep_hints(run: Run, name: str, hints: Iterable[dict[str, str]]) -> None:
    """Hints are stored in a node's recorded run. A node that gave no result has none, so its hints go here."""
    for hint in hints:
        reason = Reason(hint["kind"], name, hint["message"])
        if reason not in run.reasons:
            run.reasons.append(reason)


def explain_node_run(
    workflow: Workflow, name: str, node_run: NodeRun, inputs: Sequence[Sized], outputs: Sequence[Sized | None] | None
) -> Iterator[tuple[str, str]]:
    """The kind and message of each reason. `inputs` matter only for a join, and `outputs` is None if it gave none."""
    for hint in node_run.get("hints", ()):
        yield hint["kind"], hint["message"]
    if len(node_run["source"]) > 1:
        yield from _empty_inputs(workflow, name, node_run, inputs)
    if outputs is not None and "connection" not in node_run:  # a sub-node's failure is its root's to deal with
        if "error" in node_run:
            yield CONTINUED, "It failed, and the execution went on as its On Error setting says."
        elif "failedItemCount" in node_run:
            yield CONTINUED, "It failed on some items, and went on as its On Error setting says."
        links = workflow.graph.outgoing[name]
        if links and not any(link.output < len(outputs) and outputs[link.output] for link in links):
            targets = _listed(link.target for link in links)
            yield "branch-ended", f"It had no items for {targets}, so the branch ended here."


def _empty_inputs(
    workflow: Workflow, name: str, node_run: NodeRun, inputs: Sequence[Sized]
) -> Iterator[tuple[str, str]]:
    connected = workflow.graph.incoming[name]  # a retry's version may have fewer inputs than the run had
    for index, (source, items, links) in enumerate(zip(node_run["source"], inputs, connected, strict=False)):
        if items:
            continue
        feeders = _listed(link.sender for link in links)
        if source:
            cause = f"{source['previousNode']!r} had no items, and execution order v0 delivers an empty list"
        elif feeders:
            cause = f"nothing came from {feeders}, and no other node was left to run"
        else:
            cause = "nothing is connected to it"
        yield "empty-input", f"It ran with input {index + 1} empty: {cause}."


def _why_waiting(workflow: Workflow, run: Run, join: str) -> str:
    rows = run.waiting[join].values()
    held = sum(len(run.items_from(source)) for row in rows for source in row if source)
    empty = sorted({index for row in rows for index, source in enumerate(row) if source is None})
    feeders = _listed(link.sender for index in empty for link in workflow.graph.incoming[join][index])
    message = f"It was left waiting with {held} item(s): nothing came to input "
    message += " or ".join(str(index + 1) for index in empty) + (f" from {feeders}." if feeders else ".")
    above = _listed(name for name in run.waiting if name in workflow.graph.ancestors(join))
    return f"{message} It could not run before {above}, which was waiting too." if above else message


def _listed(names: Iterator[str]) -> str:
    return ", ".join(map(repr, dict.fromkeys(names)))
