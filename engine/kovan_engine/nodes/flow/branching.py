"""If and Filter: each item goes to the first output if it meets the conditions, else to the second."""

from collections.abc import Collection
from itertools import compress
from typing import Any, ClassVar

from kovan_engine.node import Call, Node, NodeError, NodeType, Outputs, Parameter, choice, options
from kovan_engine.nodes.flow.conditions import Condition, Evaluated, Group
from kovan_engine.nodes.flow.typed_conditions import typed_group
from kovan_engine.nodes.flow.untyped_conditions import DATA_TYPES, UntypedCondition

# These only steer the editor, which stores their effect in the conditions.
EDITOR_SWITCHES = (Parameter("looseTypeValidation"), *options("ignoreCase", "looseTypeValidation"))


class If(NodeType):
    versions = (1, 2, 2.1, 2.2, 2.3)
    known: ClassVar[Collection[str | Parameter]] = (
        "conditions",
        choice("combineOperation", "all", "any", late=True, before=2),
        *EDITOR_SWITCHES,
    )
    outputs = 2

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        conditions = self.parameters.get("conditions") or {}
        self._condition: Condition
        if self.version >= 2:
            self._condition = Evaluated("conditions", typed_group(self, "conditions", conditions))
            return
        self.parameters["conditions"] = {kind: list(map(_as_shown, rows)) for kind, rows in conditions.items()}
        needs_all = self.parameters.get("combineOperation", self.parameters.get("combineConditions")) in ("all", "AND")
        groups = [self._untyped(data_type, needs_all) for data_type in DATA_TYPES if conditions.get(data_type)]
        self._condition = Group(groups, needs_all=needs_all)

    def _untyped(self, data_type: str, needs_all: bool) -> Condition:
        path = f"conditions.{data_type}"
        conditions = [
            UntypedCondition(self, data_type, each.get("operation"), f"{path}.{at}.value1", f"{path}.{at}.value2")
            for at, each in enumerate(self.parameters["conditions"][data_type])
        ]
        return Evaluated(path, Group(conditions, needs_all=needs_all))

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        outcomes = await self._condition.outcomes(call, values, range(call.count))
        if {*map(type, outcomes)} != {bool}:
            for index, outcome in enumerate(outcomes):
                if isinstance(outcome, NodeError):
                    call.tolerate(outcome, index, tolerant=self.version >= 2)
                    outcomes[index] = False
        items = call.items
        failed = [item for item, passed in zip(items, outcomes, strict=True) if not passed]
        return [list(compress(items, outcomes)), failed]


def _as_shown(condition: dict[str, Any]) -> dict[str, Any]:
    """The editor keeps a second value that it no longer shows, and n8n does not evaluate it."""
    return condition | {"value2": ""} if condition.get("operation") in ("isEmpty", "isNotEmpty") else condition


class Filter(If):
    known = ("conditions", choice("combineConditions", "AND", "OR", late=True, before=2), *EDITOR_SWITCHES)
    outputs = 1

    async def run(self, call: Call) -> Outputs:
        call.notes["keptOutputs"] = 1  # the second is recorded, but holds only what was discarded
        return await super().run(call)
