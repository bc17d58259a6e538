"""Which node runs next, and on what: n8n's execution orders v0 and v1, as a state machine with no I/O.

All state is in the run. The caller repeats `next_step`, runs the node, and reports with `finish` or `skip`.
The entry stays on the stack meanwhile, so the run can be stored at any moment.

A node with a connected input above 0 is a *join*. Its deliveries gather in rows of the waiting map, and it runs
when a row is full, or when the *sweep* finds that nothing else is left to run.
"""

from heapq import heappop, heappush

from kovan_engine.model.graph import Connection
from kovan_engine.model.items import Items
from kovan_engine.model.run import Entry, NodeRun, Run, Source, Step
from kovan_engine.workflow import Workflow

Row = list[Source | None]


class EndlessLoop(Exception):
    def __init__(self, node: str) -> None:
        self.node = node
        super().__init__(
            f"Stopped execution because it seems to be in an endless loop: {node!r} waits for inputs that cannot come."
        )


class WaitingRows:
    """The deliveries that wait at one join, in numbered rows with a place for each input.

    The rows are the run's own. A loop can leave thousands there, so heaps find the lowest.
    A heap may hold numbers that no longer belong in it. They are dropped when they come to the top.
    """

    def __init__(self, rows: dict[int, Row], width: int) -> None:
        self.rows = rows
        self._free = [sorted(number for number, row in rows.items() if row[index] is None) for index in range(width)]
        self._as_text = sorted(map(str, rows))

    def fill(self, index: int, source: Source) -> int:
        """Put a delivery into the lowest row that has this input free, or a new one, and return the row's number."""
        rows, free = self.rows, self._free[index]
        while free and (free[0] not in rows or rows[free[0]][index] is not None):
            heappop(free)
        number = free[0] if free else self._open()
        rows[number][index] = source
        return number

    def first(self) -> int:
        """The row that a sweep takes. n8n sorts the numbers as text, so 10 goes before 2."""
        while int(self._as_text[0]) not in self.rows:
            heappop(self._as_text)
        return int(self._as_text[0])

    def _open(self) -> int:
        # n8n always numbers a new row by the count, and loses the row that has that number already.
        number = max(self.rows) + 1 if len(self.rows) in self.rows else len(self.rows)
        self.rows[number] = [None] * len(self._free)
        heappush(self._as_text, str(number))
        for free in self._free:
            heappush(free, number)
        return number


class Scheduler:
    def __init__(self, workflow: Workflow, run: Run) -> None:
        self._workflow = workflow
        self._graph = workflow.graph
        self._legacy = workflow.legacy_order
        self._run = run
        self._joins: dict[str, WaitingRows] = {}

    def next_step(self) -> Step | None:
        """The node to run now, or None at the end. Raises `EndlessLoop`."""
        run = self._run
        while run.stack:
            entry = run.stack[-1]
            run_index = len(run.run_data.get(entry.node, ()))
            if run.sent_back == (entry.node, run_index):
                raise EndlessLoop(entry.node)
            if self._legacy and self._lacks_inputs(entry):
                run.sent_back = (entry.node, run_index)
                run.stack.insert(0, run.stack.pop())
                continue
            inputs = [run.items_from(source) if source else [] for source in entry.sources] or [[{"json": {}}]]
            if entry.items is not None:
                inputs[:1] = [entry.items]
            return Step(entry, run_index, inputs, self._main_input(entry, inputs))
        return None

    def skip(self) -> None:
        """The node gave no result: there is no record, and no sweep."""
        self._run.stack.pop()

    def finish(self, step: Step, node_run: NodeRun) -> None:
        """Record the node's run and deliver its outputs."""
        run, name, outputs = self._run, step.entry.node, node_run["data"]["main"]
        run.stack.pop()
        run.add(name, node_run)
        for link in self._workflow.deliveries[name]:
            # v0 delivers an empty list too, but only to inputs above 0.
            if link.output < len(outputs) and (outputs[link.output] or (self._legacy and link.input)):
                self._deliver(link, Source(name, link.output, step.run_index))
        if run.waiting and not run.stack:
            self._sweep()

    def _deliver(self, link: Connection, source: Source) -> None:
        join = link.target
        if len(self._graph.incoming[join]) == 1:
            self._stack(Entry(join, [source]))
            return
        was_waiting = join in self._run.waiting
        waiting = self._waiting_at(join)
        number = waiting.fill(link.input, source)
        if None not in waiting.rows[number]:
            self._stack(Entry(join, self._take_row(join, number)))
        elif self._legacy and not was_waiting:
            self._pull(join, source)

    def _waiting_at(self, join: str) -> WaitingRows:
        if join not in self._joins:
            self._joins[join] = WaitingRows(self._run.waiting.setdefault(join, {}), len(self._graph.incoming[join]))
        return self._joins[join]

    def _stack(self, entry: Entry) -> None:
        if self._legacy:
            self._run.stack.insert(0, entry)
        else:
            self._run.stack.append(entry)

    def _take_row(self, join: str, number: int) -> Row:
        rows = self._waiting_at(join).rows
        row = rows.pop(number)
        if not rows:
            del self._run.waiting[join], self._joins[join]
        return row

    def _sweep(self) -> None:
        """Run the first join that can do without its missing inputs. Rows with no items are dropped on the way."""
        while found := self._sweepable():
            join, number = found
            row = self._take_row(join, number)
            if any(source and self._run.items_from(source) for source in row):
                self._stack(Entry(join, row))
                return

    def _sweepable(self) -> tuple[str, int] | None:
        waiting = self._run.waiting
        for join, rows in waiting.items():
            if not self._graph.ancestors(join).isdisjoint(waiting):
                continue
            first = self._waiting_at(join).first()
            delivered = {index for index, source in enumerate(rows[first]) if source}
            if self._legacy or delivered.issuperset(self._workflow.types[join].required_inputs):
                return join, first
        return None

    def _main_input(self, entry: Entry, inputs: list[Items]) -> int | None:
        if inputs[0]:
            return 0
        filled = [index for index, items in enumerate(inputs) if items]
        if self._legacy:
            if not entry.sources or entry.sources[0] is not None:
                return None
            # v0 reads input 0 alone, unless nothing came there and the node's own loop fed another.
            loop = self._graph.descendants(entry.node) | {entry.node}
            filled = [index for index in filled if (source := entry.sources[index]) and source.node in loop]
        return filled[0] if filled else None

    # The rest is v0 alone, where a join that starts to wait has its other branches run, even dead ones.

    def _pull(self, join: str, source: Source) -> None:
        siblings = set(self._graph.children(source.node))
        for feeder in self._graph.parents(join):
            if feeder in self._run.run_data or (feeder in siblings and self._is_fed(feeder, source.run)):
                continue
            top = self._top_of_branch(feeder, siblings)
            if top is None or self._is_fed(top, source.run):
                continue
            if self._run.items_from(source) or source.node not in self._graph.ancestors(top):
                self._stack(Entry(top, [source], [{"json": {}}]))

    def _top_of_branch(self, feeder: str, siblings: set[str]) -> str | None:
        """The furthest node above `feeder` that has not run, or None if the branch will run anyway."""
        stacked = {entry.node for entry in self._run.stack}
        if feeder in stacked:
            return None
        top = feeder
        for ancestor in self._graph.ancestors_in_order(feeder):
            if ancestor in siblings or ancestor in stacked:
                return None
            if ancestor in self._run.run_data:
                break
            top = ancestor
        return top

    def _is_fed(self, name: str, run_index: int) -> bool:
        links = next(iter(self._graph.incoming[name]), [])
        return any(self._run.items_from(Source(link.sender, link.output, run_index)) for link in links)

    def _lacks_inputs(self, entry: Entry) -> bool:
        """n8n's check is off by one, so it stops only a pulled join of three inputs or more."""
        inputs = self._graph.incoming[entry.node]
        if entry.items is None or len(inputs) < 3:
            return False
        return all(any(self._is_live(link.sender, entry.node) for link in links) for links in inputs[:3])

    def _is_live(self, feeder: str, join: str) -> bool:
        above = {feeder} | self._graph.ancestors_avoiding(feeder, join)
        return feeder != join and any(not self._workflow.nodes[name].disabled for name in above)
