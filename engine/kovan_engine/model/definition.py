"""What an export says: its nodes, connections and settings, checked. What each node does is not known here."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec

from kovan_common import json_text
from kovan_common.view.graph import Graph as ViewGraph
from kovan_engine.errors import Refusal, WorkflowRefused
from kovan_engine.model.graph import Connection, Graph
from kovan_engine.model.items import Items, as_items
from kovan_engine.model.run import NodeHistory

STICKY_NOTE = "n8n-nodes-base.stickyNote"
MAX_TIMEOUT_S = 3600
MAX_INPUTS = 100
_OTHER_USE_OF_CONTEXT = re.compile(rb"context\b(?!\W{1,5}(?:noItemsLeft|currentRunIndex|maxRunIndex|done)\b)")


class Node(msgspec.Struct, rename="camel", kw_only=True):
    """One node of an export."""

    name: str
    type: str
    type_version: float = 1
    id: str | None = None
    position: tuple[float, float] = (0, 0)
    parameters: dict[str, Any] = {}
    credentials: dict[str, Any] = {}
    webhook_id: str | None = None
    disabled: bool = False
    execute_once: bool = False
    always_output_data: bool = False
    retry_on_fail: bool = False
    max_tries: float | None = None
    wait_between_tries: float | None = None
    continue_on_fail: bool = False
    on_error: Literal["stopWorkflow", "continueRegularOutput", "continueErrorOutput"] | None = None

    @property
    def tries(self) -> int:
        return min(5, max(2, int(self.max_tries or 3))) if self.retry_on_fail else 1

    @property
    def wait_between_tries_s(self) -> float:
        return min(5000, self.wait_between_tries or 1000) / 1000

    @property
    def continues_after_item_error(self) -> bool:
        return self.continue_on_fail if self.on_error is None else self.on_error != "stopWorkflow"

    @property
    def continues_after_node_error(self) -> bool:
        return self.continue_on_fail or self.continues_after_item_error


class _Target(msgspec.Struct):
    node: str
    index: Annotated[int, msgspec.Meta(ge=0, lt=MAX_INPUTS)] = 0


class _Settings(msgspec.Struct, rename="camel"):
    execution_order: str | None = None
    execution_timeout: float | None = None
    timezone: str | None = None


class Export(msgspec.Struct, rename="camel"):
    nodes: list[dict[str, Any]]
    connections: dict[str, dict[str, list[list[_Target] | None]]] = {}
    id: str | int | None = None
    name: str | None = None
    settings: _Settings | None = None
    pin_data: dict[str, list[dict[str, Any]]] | None = None
    static_data: dict[str, Any] | None = None


class Definition:
    def __init__(
        self, export: dict[str, Any], checked: Export, nodes: dict[str, Node], parameters: dict[str, dict[str, Any]]
    ) -> None:
        """`parameters` are each node's, with their defaults."""
        settings = checked.settings or _Settings()
        self.export = export
        self.id = None if checked.id is None else str(checked.id)
        self.name = checked.name
        self.settings: dict[str, Any] = export.get("settings") or {}
        self.static_data = checked.static_data or {}
        self.nodes = nodes
        self._parameters = parameters
        self.pins: dict[str, Items] = {name: as_items(pins) for name, pins in (checked.pin_data or {}).items()}
        self.legacy_order = settings.execution_order != "v1"
        self.timezone = None if settings.timezone in ("", "DEFAULT") else settings.timezone
        handler = str(self.settings.get("errorWorkflow") or "")
        self.error_workflow = None if handler in ("", "DEFAULT") else handler  # its id
        timeout = settings.execution_timeout or 0
        self.timeout_s = min(timeout, MAX_TIMEOUT_S) if timeout > 0 else None
        self.graph = Graph(nodes, _links(checked, nodes))
        self.attachments = _attachments(checked, nodes)
        self.deliveries = {name: self._in_delivery_order(links) for name, links in self.graph.outgoing.items()}

    def senders_attached_to(self, name: str) -> list[str]:
        """The node's sub-nodes, such as an agent's model and tools."""
        return [sender for inputs in self.attachments.get(name, {}).values() for each in inputs for sender in each]

    def whole_context(self, name: str, history: NodeHistory) -> dict[str, Any]:
        """`$(name).context`."""
        return history.context

    @cached_property
    def described_nodes(self) -> dict[str, dict[str, Any]]:
        """The nodes as user code sees them: the export's entries, with defaults filled in."""
        return {
            entry["name"]: {"typeVersion": 1, **entry, "parameters": self._parameters[entry["name"]]}
            for entry in self.export["nodes"]
            if entry["type"] != STICKY_NOTE
        }

    @cached_property
    def nodes_without_secrets(self) -> dict[str, dict[str, Any]]:
        """Parameters may hold secrets that were pasted in, so only a trigger's are here, which some packages read."""
        return {
            name: {key: entry[key] for key in ("name", "type", "typeVersion", "disabled") if key in entry}
            | {"parameters": entry["parameters"] if entry["type"].endswith("Trigger") else {}}
            for name, entry in self.described_nodes.items()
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

    def _in_delivery_order(self, links: list[Connection]) -> list[Connection]:
        if self.legacy_order:
            return links
        # Each delivery goes on the front of the stack, so the top left target comes last here and runs first.
        return sorted(links, key=lambda link: self.nodes[link.target].position[::-1], reverse=True)


def check_shape(export: Any) -> Export:
    try:
        if isinstance(export, dict) and isinstance(export.get("staticData"), str):  # as some backups hold it
            export = export | {"staticData": json_text.decode(export["staticData"].encode() or b"null")}
        return msgspec.convert(export, Export, strict=False)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise WorkflowRefused(f"This is not an n8n workflow export: {error}. Download it from n8n again.") from None


def faults_of(export: Export) -> list[Refusal]:
    """What is wrong outside the nodes."""
    return _loose_connections(export) + _unknown_timezone(export.settings)


def _links(export: Export, nodes: dict[str, Node]) -> list[Connection]:
    return [
        Connection(sender, output, connection.node, connection.index)
        for sender, ports in export.connections.items()
        for output, connections in enumerate(ports.get("main", ()))
        for connection in connections or ()
        if sender in nodes and connection.node in nodes
    ]


def _attachments(export: Export, nodes: dict[str, Node]) -> dict[str, dict[str, list[list[str]]]]:
    """By node, by kind of connection such as `ai_tool`, and by input: the sub-nodes there."""
    found: dict[str, dict[str, list[list[str]]]] = {}
    for sender, ports in export.connections.items():
        for kind in ports.keys() - {"main"} if sender in nodes else ():
            for target in (target for targets in ports[kind] for target in targets or () if target.node in nodes):
                inputs = found.setdefault(target.node, {}).setdefault(kind, [])
                inputs.extend([] for _ in range(len(inputs), target.index + 1))
                inputs[target.index].append(sender)
    return found


def _loose_connections(export: Export) -> list[Refusal]:
    names = {str(entry.get("name")) for entry in export.nodes}
    refusals = []
    for sender, ports in export.connections.items():
        if sender in names:
            refusals += [
                Refusal(sender, f"it is connected to {target!r}, which is not in the workflow. Remove the connection.")
                for target in _targets(ports.get("main", []))
                if target not in names
            ]
        elif targets := [target for outputs in ports.values() for target in _targets(outputs)]:
            cause = f"A connection to {targets[0]!r} comes from {sender!r}, which is not the name of any node."
            refusals.append(Refusal(None, f"{cause} Correct the name under `connections`, or remove its entry."))
    return refusals


def _targets(outputs: list[list[_Target] | None]) -> list[str]:
    return [connection.node for connections in outputs for connection in connections or ()]


def _unknown_timezone(settings: _Settings | None) -> list[Refusal]:
    if settings is None or not settings.timezone or settings.timezone == "DEFAULT":
        return []
    from zoneinfo import ZoneInfo

    try:
        ZoneInfo(settings.timezone)
    except (LookupError, ValueError, OSError):
        return [Refusal(None, f"The time zone {settings.timezone!r} is unknown. Use a name such as Europe/Berlin.")]
    return []
