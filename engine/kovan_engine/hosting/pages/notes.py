"""The engine's reasons, and what an unfinished execution still waits for, as sentences."""

from collections.abc import Iterator, Sequence

from kovan_engine.execution.reasons import explain_node_run
from kovan_engine.hosting.pages.record import Place, Port, Record
from kovan_engine.model.run import NodeRun, Reason

MOST_FOR_A_NODE = 10  # some nodes give a hint for each item


def notes_of(record: Record) -> list[Reason]:
    outstanding = () if record.run.status == "success" else _outstanding(record)
    return _abridged([*outstanding, *record.run.reasons])


def standing_notes(record: Record, place: Place, known: list[Reason]) -> list[Reason]:
    """Those that belong to no run, such as what the node still waits for. They go with its last run."""
    is_last = place.run >= record.run_count(place.node) - 1
    return [note for note in known if is_last and note.node == place.node and note.run is None and note.kind != "more"]


def notes_of_node_run(
    record: Record, node: str, node_run: NodeRun, inputs: Sequence[Port], outputs: Sequence[Port | None]
) -> list[Reason]:
    """The execution's own reasons sum up all runs of a node, so those of one run are worked out anew."""
    found = explain_node_run(record.workflow, node, node_run, inputs, outputs or None)
    notes = [Reason(kind, node, message) for kind, message in dict.fromkeys(found)]
    if len(inputs) > 1 and all(inputs):
        notes.append(Reason("all-inputs", node, "It ran because items had come to each of its inputs."))
    return _abridged(notes)


def _abridged(notes: list[Reason]) -> list[Reason]:
    by_node: dict[str, list[Reason]] = {}
    for note in notes:
        by_node.setdefault(note.node, []).append(note)
    for node, own in by_node.items():
        if more := own[MOST_FOR_A_NODE:]:
            own[MOST_FOR_A_NODE:] = [Reason("more", node, f"The execution's record has {len(more):,} more.")]
    return [note for own in by_node.values() for note in own]


def _outstanding(record: Record) -> Iterator[Reason]:
    run, graph = record.run, record.workflow.graph
    goes_on = run.status in ("new", "running", "waiting")
    if wait := run.suspension:
        ends = {
            "its resume URL is called": wait.webhook,
            "its time is up": wait.until,
            "its sub-workflow ends": wait.child,
        }
        awaited = " or ".join(name for name, end in ends.items() if end is not None)
        yield Reason("suspended", wait.node, f"It waits until {awaited}.")
    for name in dict.fromkeys(entry.node for entry in reversed(run.stack[:-1])):
        yield Reason(
            "due", name, "Its input is ready, and it " + ("waits for its turn." if goes_on else "never got its turn.")
        )
    for join, rows in run.waiting.items():
        empty = sorted({index for row in rows.values() for index, source in enumerate(row) if source is None})
        senders = dict.fromkeys(repr(link.sender) for index in empty for link in graph.incoming[join][index])
        message = f"It {'waits' if goes_on else 'was waiting'} for input {' and '.join(str(at + 1) for at in empty)}"
        yield Reason("waiting", join, f"{message}, from {', '.join(senders)}." if senders else f"{message}.")
