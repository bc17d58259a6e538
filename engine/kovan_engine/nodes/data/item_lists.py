"""Item Lists, the one node that was later split into six. Its parameters are handed to whichever of them it means."""

import msgspec

from kovan_engine.node import Call, Node, NodeType, Outputs, choice, entries
from kovan_engine.nodes.data.aggregate import Aggregate
from kovan_engine.nodes.data.remove_duplicates import RemoveDuplicates
from kovan_engine.nodes.data.sort import Sort
from kovan_engine.nodes.data.split_out import SplitOut
from kovan_engine.nodes.data.summarize import Summarize
from kovan_engine.nodes.flow.basic import Limit

_SUCCESSORS: dict[str, type[NodeType]] = {
    "splitOutItems": SplitOut,
    "aggregateItems": Aggregate,
    "concatenateItems": Aggregate,
    "removeDuplicates": RemoveDuplicates,
    "limit": Limit,
    "sort": Sort,
    "summarize": Summarize,
}


class ItemLists(NodeType):
    versions = (1, 2, 2.1, 2.2, 3, 3.1)
    known = (
        choice("resource", "itemList"),
        choice("operation", *_SUCCESSORS),
        *(each.name for kind in _SUCCESSORS.values() for each in kind.declarations),
    )
    late_choices = ("aggregate", "compare", "type")

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        operation = self.parameters["operation"]
        parameters = {name: value for name, value in node.parameters.items() if name != "operation"}
        for name in ("fieldsToInclude", "fieldsToExclude", "fieldsToCompare"):
            # Before version 3, a list of fields is a list of rows.
            if isinstance(parameters.get(name), dict):
                parameters[name] = [row["fieldName"] for row in entries(parameters[name], "fields", fieldName="")]
        self._successor = _SUCCESSORS[operation](msgspec.structs.replace(node, parameters=parameters))
        self.missing, self.uses_sandbox = self._successor.missing, self._successor.uses_sandbox

    async def run(self, call: Call) -> Outputs | None:
        return await self._successor.run(call)
