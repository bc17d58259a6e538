"""The engine's reasons, and what an unfinished execution still waits for, as sentences."""

from collections.abc import Iterator

from kovan_engine.hosting.pages.record import Record
from kovan_engine.model.run import NodeRun, Reason

MOST_FOR_A_NODE = 10  # some nodes give a hint for each item


def notes_of(record: Record) -> list[Reason]:
    outstanding = () if record.run.status == "success" else _outstanding(record)
    return _abridged([*outstanding, *record.run.reasons])


def notes_of_node_run(node: str, node_run: NodeRun, known: list[Reason], input_sizes: list[int]) -> list[Reason]:
    """The engine gathers its reasons when an execution ends or waits. Until then, a node run's hints stand in."""
    notes = [note for note in known if note.node == node]
    if not any(note.run is not None for note in notes):
        hints = {hint["message"]: hint["kind"] for hint in node_run.get("hints", ())}
        notes += _abridged([Reason(kind, node, message) for message, kind in hints.items()])
    if len(input_sizes) > 1 and all(input_sizes):
        notes.append(Reason("all-inputs", node, "It ran because items had come to each of its inputs."))
    return notes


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
