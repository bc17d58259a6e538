"""The workflows under test: read once, and built for each test with its pins."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kovan.stand_ins import StandIn, users_of_sub_nodes
from kovan.testing.pins import Pin, Pinned, PinnedRun
from kovan.testing.places import Place, suggestion
from kovan.workflows import find_export
from kovan_engine.errors import NodeError, WorkflowRefused
from kovan_engine.model.definition import check_shape
from kovan_engine.model.exports import read_exports
from kovan_engine.model.items import as_items
from kovan_engine.node import Node, NodeType
from kovan_engine.node.registry import build
from kovan_engine.workflow import Workflow

_WHAT_NAMES_A_WORKFLOW = "`workflow:` takes the path of an export, or an id in its folder."


class Subject:
    """One export. A node that kovan cannot run refuses nothing here: it fails the tests that reach it unpinned."""

    def __init__(self, file: Path, export: dict[str, Any]) -> None:
        """Raises `WorkflowRefused`."""
        self.file = file
        self.checked = check_shape(export)
        self.sub_nodes = users_of_sub_nodes(self.checked).keys()
        self._export = export | {"pinData": None}
        self._types: dict[str, NodeType] = {}
        self.unpinned = Workflow.parse(self._export, self._real)

    def export_pins(self, place: Place) -> dict[str, Pin]:
        pinned = (self.checked.pin_data or {}).items()
        return {
            name: Pin(place, [PinnedRun([as_items(items)])]) for name, items in pinned if name in self.unpinned.nodes
        }

    def check_node(self, name: str, place: Place) -> str:
        if name not in self.unpinned.nodes:
            raise place.invalid(f"{self.file} has no node {name!r}. {suggestion(name, self.unpinned.nodes)}")
        return name

    def pinned(self, pins: Mapping[str, Pin], watched: Mapping[str, Collection[str]], timezone: str | None) -> Workflow:
        """`watched` names the parameters that pinned nodes are to evaluate."""
        for name, pin in pins.items():
            self.check_node(name, pin.place)
        for user in self.unpinned.attachments.keys() - pins.keys():
            for name in self.unpinned.senders_attached_to(user):
                if name in pins and user not in self.sub_nodes and not isinstance(self.unpinned.types[user], StandIn):
                    raise pins[name].place.invalid(f"{name!r} runs only within {user!r}. Pin that node instead.")

        def builder(node: Node) -> NodeType:
            real = self._real(node)
            if node.name not in pins:
                return real
            return Pinned(node, self.checked, pins[node.name], real, watched.get(node.name, ()))

        settings = {"settings": self.unpinned.settings | {"timezone": timezone}} if timezone else {}
        return Workflow.parse(self._export | settings, builder)

    def _real(self, node: Node) -> NodeType:
        if node.name not in self._types:
            try:
                self._types[node.name] = _build_offline(node)
            except WorkflowRefused as refused:
                self._types[node.name] = StandIn(node, self.checked, str(refused))
        return self._types[node.name]


def _build_offline(node: Node) -> NodeType:
    if node.type == "n8n-nodes-base.dataTable":
        raise WorkflowRefused("a test has no store, and so no data tables.")
    if (
        node.type == "n8n-nodes-base.httpRequest"
        and node.parameters.get("authentication") == "predefinedCredentialType"
    ):
        from kovan_engine.integrations.credential_types import places_of

        try:
            places_of(str(node.parameters.get("nodeCredentialType")))
        except NodeError:  # only its package knows how such a credential signs, and a mock needs no signature
            node = replace(node, parameters=node.parameters | {"authentication": "none"})
    return build(node)


class Subjects:
    def __init__(self) -> None:
        self._by_file: dict[Path, Subject] = {}
        self._by_id: dict[tuple[Path, str], Subject] = {}

    def named(self, place: Place, folder: Path | None) -> Subject:
        """The workflow that a test file names. Raises `InvalidTest`."""
        is_path = place.text().lower().endswith(".json")
        try:
            return self._in_file(place) if is_path else self.with_id(folder or place.file.parent, place.text())
        except NodeError as error:
            raise place.invalid(f"{error} {_WHAT_NAMES_A_WORKFLOW}") from None
        except WorkflowRefused as error:
            raise place.invalid(f"The workflow is refused. {error}") from None

    def _in_file(self, place: Place) -> Subject:
        if (key := place.path().resolve()) not in self._by_file:
            try:
                export, *others = read_exports(place.path())
            except WorkflowRefused as error:
                raise place.invalid(f"{error} {_WHAT_NAMES_A_WORKFLOW}") from None
            if others:
                raise place.invalid(f"{place.path()} holds several workflows. {_WHAT_NAMES_A_WORKFLOW}")
            self._by_file[key] = Subject(place.path(), export | {"id": export.get("id") or key.stem})
        return self._by_file[key]

    def with_id(self, folder: Path, workflow_id: str) -> Subject:
        """Raises `NodeError` or `WorkflowRefused`."""
        if (folder, workflow_id) not in self._by_id:
            self._by_id[folder, workflow_id] = Subject(*find_export(folder, workflow_id))
        return self._by_id[folder, workflow_id]
