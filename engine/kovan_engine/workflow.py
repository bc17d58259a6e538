"""An export, checked and prepared once for any number of runs."""

import re
from functools import cached_property
from typing import Annotated, Any, Self

import msgspec

from kovan_common import json_text
from kovan_common.view.graph import Graph as ViewGraph
from kovan_engine.errors import Refusal, WorkflowRefused
from kovan_engine.model.graph import Graph, Link
from kovan_engine.model.items import Items, as_items
from kovan_engine.node import Node, NodeType
from kovan_engine.node.registry import build

STICKY_NOTE = "n8n-nodes-base.stickyNote"
MANUAL_TRIGGERS = ("n8n-nodes-base.manualTrigger", "n8n-nodes-base.start")
MAX_TIMEOUT_S = 3600
MAX_INPUTS = 100
_OTHER_USE_OF_CONTEXT = re.compile(rb"context\b(?!\W{1,5}(?:noItemsLeft|currentRunIndex|maxRunIndex|done)\b)")


class _Connection(msgspec.Struct):
    node: str
    index: Annotated[int, msgspec.Meta(ge=0, lt=MAX_INPUTS)] = 0


class _Settings(msgspec.Struct, rename="camel"):
    execution_order: str | None = None
    execution_timeout: float | None = None
    timezone: str | None = None


class _Export(msgspec.Struct, rename="camel"):
    nodes: list[dict[str, Any]]
    connections: dict[str, dict[str, list[list[_Connection] | None]]] = {}
    id: str | int | None = None
    name: str | None = None
    settings: _Settings | None = None
    pin_data: dict[str, list[dict[str, Any]]] | None = None
    static_data: dict[str, Any] | None = None


class Workflow:
    def __init__(self, export: dict[str, Any], checked: _Export, types: dict[str, NodeType]) -> None:
        settings = checked.settings or _Settings()
        self.export = export
        self.id = None if checked.id is None else str(checked.id)
        self.name = checked.name
        self.settings: dict[str, Any] = export.get("settings") or {}
        self.static_data = checked.static_data or {}
        self.types = types
        self.nodes = {name: built.node for name, built in types.items()}
        self.pins: dict[str, Items] = {name: as_items(pins) for name, pins in (checked.pin_data or {}).items()}
        self.legacy_order = settings.execution_order != "v1"
        self.timezone = None if settings.timezone in ("", "DEFAULT") else settings.timezone
        timeout = settings.execution_timeout or 0
        self.timeout_s = min(timeout, MAX_TIMEOUT_S) if timeout > 0 else None
        self.graph = Graph(types, _links(checked, types))
        self.deliveries = {name: self._in_delivery_order(links) for name, links in self.graph.outgoing.items()}

    @classmethod
    def parse(cls, export: Any) -> Self:
        """Raises `WorkflowRefused`, which lists every node that cannot run and why."""
        checked = _check_shape(export)
        types: dict[str, NodeType] = {}
        refusals: list[Refusal] = []
        for position, entry in enumerate(checked.nodes):
            if entry.get("type") == STICKY_NOTE:
                continue
            name = str(entry.get("name") or f"number {position + 1}")
            try:
                if name in types:
                    raise WorkflowRefused("another node has the same name. Rename one of them.")
                types[name] = _build(entry)
            except WorkflowRefused as refused:
                refusals += [Refusal(name, each.cause, entry.get("type")) for each in refused.refusals]
        refusals += _loose_connections(checked)
        refusals += _unknown_timezone(checked.settings)
        if refusals:
            raise WorkflowRefused(*refusals)
        return cls(export, checked, types)

    @property
    def uses_sandbox(self) -> bool:
        return any(built.uses_sandbox and not built.node.disabled for built in self.types.values())

    def start_node(self, preferred: tuple[str, ...] = MANUAL_TRIGGERS) -> str:
        """The first enabled trigger of the earliest preferred type, else of any type, else the only first node."""
        triggers = [built.node for built in self.types.values() if built.is_trigger and not built.node.disabled]
        if not triggers:
            # Nodes copied from the editor often come without theirs.
            roots = [name for name, inputs in self.graph.incoming.items() if not inputs]
            if len(roots) == 1 and not self.nodes[roots[0]].disabled:
                return roots[0]
            raise WorkflowRefused("The workflow has no enabled trigger to start from. Add a Manual Trigger.")
        ranks = {kind: rank for rank, kind in enumerate(preferred)}
        return min(triggers, key=lambda node: ranks.get(node.type, len(ranks))).name

    def incomplete_nodes(self, start: str) -> list[NodeType]:
        """The enabled nodes that `start` reaches and that have an empty required parameter."""
        if not self._incomplete:
            return []
        reached = self.graph.descendants(start) | {start}
        return [built for built in self._incomplete if built.node.name in reached]

    @cached_property
    def _incomplete(self) -> list[NodeType]:
        return [built for built in self.types.values() if built.missing and not built.node.disabled]

    @cached_property
    def described_nodes(self) -> dict[str, dict[str, Any]]:
        """The nodes as user code sees them: the export's entries, with defaults filled in."""
        return {
            entry["name"]: {"typeVersion": 1, **entry, "parameters": self.types[entry["name"]].parameters}
            for entry in self.export["nodes"]
            if entry["type"] != STICKY_NOTE
        }

    @cached_property
    def reads_whole_contexts(self) -> bool:
        """False if no code or expression can read more of a node's context than its counters and flags."""
        return bool(_OTHER_USE_OF_CONTEXT.search(json_text.encode([node.parameters for node in self.nodes.values()])))

    @cached_property
    def view_graph(self) -> ViewGraph:
        return ViewGraph(self.description["connections"])

    @cached_property
    def description(self) -> dict[str, Any]:
        """The `workflow` of n8n's data response, with the nodes by name, and without what belongs to one run."""
        return {
            "id": self.id or "unsaved",
            "name": self.name or "Untitled",
            "active": bool(self.export.get("active")),
            "nodes": self.described_nodes,
            "connections": self.export.get("connections") or {},
            "settings": self.settings,
        }

    def _in_delivery_order(self, links: list[Link]) -> list[Link]:
        if self.legacy_order:
            return links
        # Each delivery goes on the front of the stack, so the top left target comes last here and runs first.
        return sorted(links, key=lambda link: self.nodes[link.target].position[::-1], reverse=True)


def _check_shape(export: Any) -> _Export:
    try:
        if isinstance(export, dict) and isinstance(export.get("staticData"), str):  # as some backups hold it
            export = export | {"staticData": json_text.decode(export["staticData"].encode() or b"null")}
        return msgspec.convert(export, _Export, strict=False)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise WorkflowRefused(f"This is not an n8n workflow export: {error}. Download it from n8n again.") from None


def _build(entry: dict[str, Any]) -> NodeType:
    try:
        node = msgspec.convert({key: value for key, value in entry.items() if value is not None}, Node, strict=False)
    except msgspec.ValidationError as error:
        raise WorkflowRefused(f"it is malformed: {error}.") from None
    try:
        return build(node)
    except WorkflowRefused:
        if node.disabled:  # it only passes its input on, whatever its type
            return NodeType(node)
        raise


def _links(export: _Export, types: dict[str, NodeType]) -> list[Link]:
    return [
        Link(sender, output, connection.node, connection.index)
        for sender, ports in export.connections.items()
        for output, connections in enumerate(ports.get("main", ()))
        for connection in connections or ()
        if sender in types and connection.node in types
    ]


def _loose_connections(export: _Export) -> list[Refusal]:
    names = {str(entry.get("name")) for entry in export.nodes}
    return [
        Refusal(sender, f"it is connected to {connection.node!r}, which is not in the workflow. Remove the connection.")
        for sender, ports in export.connections.items()
        if sender in names
        for connections in ports.get("main", ())
        for connection in connections or ()
        if connection.node not in names
    ]


def _unknown_timezone(settings: _Settings | None) -> list[Refusal]:
    if settings is None or not settings.timezone or settings.timezone == "DEFAULT":
        return []
    from zoneinfo import ZoneInfo

    try:
        ZoneInfo(settings.timezone)
    except (LookupError, ValueError, OSError):
        return [Refusal(None, f"The time zone {settings.timezone!r} is unknown. Use a name such as Europe/Berlin.")]
    return []
