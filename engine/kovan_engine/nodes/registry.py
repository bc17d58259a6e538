"""Finds a node type by its name. A type's module is imported only when a workflow uses it."""

import importlib
import pkgutil
from functools import cache

from kovan_engine.node.node_type import NodeType

ENTRY_POINT_GROUP = "kovan.nodes"
# Each of these packages has a table, `NODES = {type name: "module:Class"}`.
_GROUPS = ("nodes.flow", "nodes.code", "nodes.data", "nodes.triggers", "nodes.formats", "nodes.http")


def find_node_type(name: str) -> type[NodeType] | None:
    reference = _built_in().get(name) or _installed().get(name)
    if reference is None:
        return None
    found: type[NodeType] = pkgutil.resolve_name(reference)
    return found


def node_type_names() -> list[str]:
    return sorted({*_built_in(), *_installed()})


@cache
def _built_in() -> dict[str, str]:
    table: dict[str, str] = {}
    for group in _GROUPS:
        table |= importlib.import_module(f"kovan_engine.{group}").NODES
    return table


@cache
def _installed() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
