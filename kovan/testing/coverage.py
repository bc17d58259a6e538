"""Which nodes and branches the tests reached.

A *branch* is an output of a node that has several, the error output included. It is reached when it gives an item.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from kovan.stand_ins import StandIn
from kovan.testing.subjects import Subject
from kovan_engine.model.run import Run
from kovan_engine.nodes import TYPES

_OUTPUT_NAMES = {"n8n-nodes-base.if": ("true", "false"), "n8n-nodes-base.splitInBatches": ("done", "loop")}


class WorkflowCoverage:
    def __init__(self, subject: Subject) -> None:
        self._workflow = workflow = subject.unpinned
        self.file = Path(os.path.relpath(subject.file))
        # Whether each was reached. Disabled nodes and sub-nodes do nothing of their own.
        self.nodes = {
            name: False for name, node in workflow.nodes.items() if not (node.disabled or name in subject.sub_nodes)
        }
        # A package's node knows its outputs only once it has run, so its connections say how many there are.
        self._outputs = {
            name: (built if built.node.type in TYPES else StandIn(built.node, subject.checked)).outputs
            for name, built in workflow.types.items()
        }
        self.branches: dict[tuple[str, int], bool] = {}
        for name in self.nodes:
            if (outputs := self._outputs[name] + self._has_error_output(name)) > 1:
                self.branches |= {(name, output): False for output in range(outputs)}

    def add(self, run: Run) -> None:
        for name, node_run in (*run.node_runs, *([(run.suspension.node, {})] if run.suspension else ())):
            if name in self.nodes:
                self.nodes[name] = True
            for output, items in enumerate(node_run.get("data", {}).get("main", ())):
                if items and (name, output) in self.branches:
                    self.branches[name, output] = True

    def lines(self) -> Iterator[str]:
        counts = [f"{sum(self.nodes.values())} of {len(self.nodes)} nodes"]
        counts += [f"{sum(self.branches.values())} of {len(self.branches)} branches"] if self.branches else []
        yield f"{self.file}: {', '.join(counts)}"
        yield from (f"  not reached: {name}" for name, reached in self.nodes.items() if not reached)
        for (name, output), taken in self.branches.items():
            if self.nodes[name] and not taken:
                yield f"  not taken:   {name} → {self._output_name(name, output)}"

    def _has_error_output(self, name: str) -> bool:
        return self._workflow.nodes[name].on_error == "continueErrorOutput"

    def _output_name(self, name: str, output: int) -> str:
        outputs = self._outputs[name]
        if output == outputs or outputs == 1:
            return "error" if output else "success"
        names = _OUTPUT_NAMES.get(self._workflow.nodes[name].type, ())
        return names[output] if outputs == len(names) else f"output {output}"


class Coverage:
    def __init__(self) -> None:
        self._workflows: dict[tuple[Path, tuple[str, ...]], WorkflowCoverage] = {}
        self._by_subject: dict[Subject, WorkflowCoverage] = {}

    def add(self, subject: Subject, run: Run) -> None:
        if subject not in self._by_subject:
            # A workflow is one subject in its own tests, and another where it is found by id.
            key = subject.file.resolve(), tuple(subject.unpinned.nodes)
            self._by_subject[subject] = self._workflows.setdefault(key, WorkflowCoverage(subject))
        self._by_subject[subject].add(run)

    @property
    def percent(self) -> float:
        """Of nodes and branches together."""
        reached = [
            value for each in self._workflows.values() for value in (*each.nodes.values(), *each.branches.values())
        ]
        return 100 * sum(reached) / len(reached) if reached else 0

    def lines(self) -> list[str]:
        return [line for each in self._workflows.values() for line in each.lines()]
