"""Finds the type that a node names, and builds the node with it.

Types plug in by reference, as "module:Class": kovan's own through the table in `kovan_engine.nodes`, and those of
other packages through entry points. So the engine depends on no node, and loads only those that a workflow uses.
Any other type is looked for in the operator's integration packages.
"""

import pkgutil
from collections.abc import Collection
from functools import cache
from typing import Any

import msgspec

from kovan_engine.errors import NodeError, Unsupported, WorkflowRefused
from kovan_engine.model.definition import Node
from kovan_engine.model.items import Outputs
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.text import to_text
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.templates import is_template
from kovan_engine.node.node_type import NodeType
from kovan_engine.node.parameters import replaced, undeclared

ENTRY_POINT_GROUP = "kovan.nodes"
_OWN_PACKAGE = "kovan_engine.nodes"
_BUILDS_PACKAGE_NODES = "kovan_engine.integrations.package_node:build"


_included: set[str] = set()
_excluded: set[str] = set()


def restrict(include: Collection[str], exclude: Collection[str]) -> None:
    """From now on this process refuses the types in `exclude` and, unless `include` is empty, all that it lacks."""
    _included.update(include)
    _excluded.update(exclude)


def build(node: Node) -> NodeType:
    """Raises `WorkflowRefused`, with causes that do not name the node."""
    if not (kind := _type_of(node)):
        built: NodeType = pkgutil.resolve_name(_BUILDS_PACKAGE_NODES)(node)
        return built
    if unknown := list(undeclared({each.name for each in kind.declarations}, node.parameters)):
        node = _without_stale(node, unknown)
    may_be_late = dict.fromkeys([*kind.late_choices, *(each.name for each in kind.declarations if each.late)])
    late = [name for name in may_be_late if "{{" in str(node.parameters.get(name))]
    try:
        return _LateChoice(node, kind, late) if late else _ready(kind(node))
    except Unsupported as error:
        raise WorkflowRefused(str(error)) from None
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        # Node types read parameters in the shape that the editor saves; a file edited by hand may hold any other.
        raise WorkflowRefused(f"its parameters are malformed ({error!r}). Save it again in n8n's editor.") from error


def _ready(built: NodeType) -> NodeType:
    """Compile the expressions now, so that a workflow knows before it runs whether it needs the sandbox."""
    _ = built.compiled
    return built


def _type_of(node: Node) -> type[NodeType] | None:
    names = {node.type, node.type.removesuffix("Tool")}  # what holds for a type holds for it as a tool
    if names & _excluded or (_included and not names & _included):
        setting = "NODES_EXCLUDE" if names & _excluded else "NODES_INCLUDE"
        raise WorkflowRefused(f"{setting} forbids the type {node.type!r}. Remove or disable the node, or change that.")
    if not (reference := _own().get(node.type) or _installed().get(node.type)):
        return None
    try:
        kind: type[NodeType] = pkgutil.resolve_name(reference)
    except (ImportError, AttributeError) as error:
        raise WorkflowRefused(f"the type {node.type!r} cannot be loaded: {error}. Reinstall its package.") from error
    if node.type_version not in kind.versions:
        versions = ", ".join(f"{version:g}" for version in kind.versions)
        raise WorkflowRefused(f"version {node.type_version:g} of {node.type} is not supported, only {versions}.")
    return kind


def _without_stale(node: Node, unknown: list[str]) -> Node:
    """n8n drops a parameter that the node's description lacks at this version, or has only for another mode.

    Any other would change n8n's result, so it is refused, as is any of a type that n8n lacks.
    """
    honoured = _n8n_names(node)
    if lacking := [name for name in unknown if honoured is None or name in honoured]:
        raise WorkflowRefused(*(f"the parameter {name!r} is not supported. Remove it." for name in lacking))
    parameters = node.parameters
    for name in unknown:
        parameters = replaced(parameters, name, UNDEFINED)
    return msgspec.structs.replace(node, parameters=parameters)


def _n8n_names(node: Node) -> set[str] | None:
    groups = _n8n_parameters().get(node.type, {}).items()
    found = [names for versions, names in groups if f"{node.type_version:g}" in versions.split()]
    entries = (entry.partition("?") for names in found for entry in names.split())
    return {name for name, _, mode in entries if not mode or _is_in_mode(node, mode)} if found else None


def _is_in_mode(node: Node, mode: str) -> bool:
    """`mode` is written as `resume=form|webhook`. An expression could give any value."""
    name, _, values = mode.partition("=")
    return is_template(value := node.parameters.get(name)) or str(value) in values.split("|")


@cache
def _n8n_parameters() -> dict[str, dict[str, str]]:
    """For each type, groups of names by the versions that have them. `bench.peer.parameter_names` writes the file."""
    return msgspec.json.decode(pkgutil.get_data(_OWN_PACKAGE, "n8n_parameters.json") or b"", type=dict)


@cache
def _own() -> dict[str, str]:
    table: dict[str, str] = pkgutil.resolve_name(f"{_OWN_PACKAGE}:TYPES")
    return table


@cache
def _installed() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}


class _LateChoice(NodeType):
    """A node whose mode is an expression. It is built when it runs, with what the expression gave."""

    def __init__(self, node: Node, kind: type[NodeType], names: list[str]) -> None:
        super().__init__(node)
        self._kind, self._names = kind, names
        self._built: dict[tuple[str, ...], NodeType] = {}
        usual = self._build({})
        self.outputs, self.required_inputs, self.has_effects = usual.outputs, usual.required_inputs, usual.has_effects
        self.uses_sandbox = usual.uses_sandbox
        self.compiled = self.compile({name: node.parameters[name] for name in names})

    async def run(self, call: Call) -> Outputs | None:
        values = await self.evaluate(call)
        choices = tuple(values.text(name) for name in self._names)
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
        return _ready(self._kind(msgspec.structs.replace(self.node, parameters=others | choices)))
