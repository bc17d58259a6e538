"""A node whose mode is an expression. It is built when it runs, with what the expression gave."""

from typing import Any

import msgspec

from kovan_engine.errors import NodeError, Unsupported
from kovan_engine.model.items import Outputs
from kovan_engine.model.values.text import to_text
from kovan_engine.node.call import Call
from kovan_engine.node.node_type import Node, NodeType


class LateChoice(NodeType):
    def __init__(self, node: Node, kind: type[NodeType], names: list[str]) -> None:
        super().__init__(node)
        self._kind, self._names = kind, names
        self._built: dict[tuple[str, ...], NodeType] = {}
        usual = self._build({})
        self.outputs, self.required_inputs, self.has_effects = usual.outputs, usual.required_inputs, usual.has_effects
        self.uses_sandbox = usual.uses_sandbox
        self._compiled = self.compile({name: node.parameters[name] for name in names})

    async def run(self, call: Call) -> Outputs | None:
        values = await self._compiled.evaluate(call)
        choices = tuple(to_text(values.get(name)) for name in self._names)
        for name, choice in zip(self._names, choices, strict=True):
            if any(to_text(other) != choice for other in values.column(name)):
                raise NodeError(
                    f"The expression in {name!r} must give the same value for every item",
                    "Sort the items with a Switch, and give each kind a node of its own.",
                )
        if choices not in self._built:
            self._built[choices] = self._chosen(dict(zip(self._names, choices, strict=True)))
        return await self._built[choices].run(call)

    def _chosen(self, choices: dict[str, str]) -> NodeType:
        for name, choice in choices.items():
            if not choice.isalnum():  # data must never become a template
                raise NodeError(f"The expression in {name!r} gave {choice!r}, which is none of its choices")
        try:
            built = self._build(choices)
        except Unsupported as error:
            raise NodeError(str(error)) from None
        if built.missing:
            raise NodeError(f"A required parameter is empty: {', '.join(built.missing)}")
        return built

    def _build(self, choices: dict[str, Any]) -> NodeType:
        others = {name: value for name, value in self.node.parameters.items() if name not in self._names}
        return self._kind(msgspec.structs.replace(self.node, parameters=others | choices))
