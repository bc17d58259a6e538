"""The node kit: all that a node type needs, in one import. `docs/nodes.md` shows how to write one."""

from kovan_engine.errors import ExpressionError, NodeError, Unsupported
from kovan_engine.model.definition import Node
from kovan_engine.model.items import Fields, Item, Items, Outputs, error_item, paired, pairs
from kovan_engine.model.values.kinds import UNDEFINED, is_nullish, truthy
from kovan_engine.model.values.numbers import to_number
from kovan_engine.model.values.text import to_text
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import Parameters, Values
from kovan_engine.node.expressions.templates import Filled, is_template
from kovan_engine.node.fields import as_fields, copy_of, entries, names_in
from kovan_engine.node.node_type import NodeType
from kovan_engine.node.parameters import Parameter, choice, fixed, only, options
from kovan_engine.node.tasks import Program

__all__ = [
    "UNDEFINED",
    "Call",
    "ExpressionError",
    "Fields",
    "Filled",
    "Item",
    "Items",
    "Node",
    "NodeError",
    "NodeType",
    "Outputs",
    "Parameter",
    "Parameters",
    "Program",
    "Unsupported",
    "Values",
    "as_fields",
    "choice",
    "copy_of",
    "entries",
    "error_item",
    "fixed",
    "is_nullish",
    "is_template",
    "names_in",
    "only",
    "options",
    "paired",
    "pairs",
    "to_number",
    "to_text",
    "truthy",
]
