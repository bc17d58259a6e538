"""Finds the installed type that a node names, and refuses by name those that cannot run confined."""

from typing import NamedTuple

from kovan_engine.errors import WorkflowRefused
from kovan_engine.model import packages
from kovan_engine.model.definition import Node
from kovan_engine.model.packages import AI, BASE, Description, NodeEntry, PackageUnreadable

_TOOL = "Tool"
_ASKS_A_PERSON = "HitlTool"  # n8n makes such a type of every node that can send and wait

_REFUSED = {
    "needs the files of its host, which a confined node does not have": (
        f"{BASE}.readWriteFile {BASE}.readBinaryFile {BASE}.readBinaryFiles {BASE}.writeBinaryFile "
        f"{BASE}.localFileTrigger"
    ),
    "starts programs on its host, which a confined node cannot": f"{BASE}.executeCommand {BASE}.git {BASE}.editImage",
    "would run the workflow's code in the process that holds credentials": f"{AI}.code",
    "needs parts of n8n's server that kovan lacks": f"{BASE}.messageAnAgent {BASE}.dynamicCredentialCheck",
}
_REASONS = {name: reason for reason, names in _REFUSED.items() for name in names.split()}


class PackageType(NamedTuple):
    entry: NodeEntry
    as_tool: bool  # an ordinary node that a model calls. n8n adds "Tool" to its type's name

    def process_beside(self, root_package: str) -> str:
        """The package in whose process it runs, as a sub-node or a tool of a node of `root_package`."""
        own = self.entry.place.package
        return AI if (own, root_package) == (BASE, AI) else own


def find_type(node: Node) -> PackageType:
    """Raises `WorkflowRefused`."""
    package, _, name = node.type.rpartition(".")
    if reason := _REASONS.get(node.type.removesuffix(_TOOL)):
        raise WorkflowRefused(f"{node.type} {reason}. Remove or disable the node.")
    if name.endswith(_ASKS_A_PERSON):
        raise WorkflowRefused(
            f"{node.type} has a person approve each call of a tool, and kovan's agents cannot wait in mid-run. "
            "Have the agent propose the action, and ask for approval in a node after it."
        )
    description = _description(node.type, package)
    as_tool = name.endswith(_TOOL) and name not in description.nodes_by_name
    entries = description.nodes_by_name.get(name.removesuffix(_TOOL) if as_tool else name, [])
    if not (entries := [entry for entry in entries if entry.usable_as_tool or not as_tool]):
        problems = f" {' '.join(description.problems[:3])}" if description.problems else ""
        raise WorkflowRefused(
            f"the installed {package} has no node type {node.type!r}.{problems} "
            f"Add a version that has it, with `kovan integrations add {package}@VERSION`."
        )
    for entry in entries:
        if node.type_version in entry.versions:
            return PackageType(entry, as_tool)
    versions = ", ".join(f"{each:g}" for each in sorted({each for entry in entries for each in entry.versions}))
    raise WorkflowRefused(f"the installed {package} has no version {node.type_version:g} of {name}, only {versions}.")


def _description(kind: str, package: str) -> Description:
    installed = packages.installed()
    try:
        description = installed.description(package) if installed else None
    except PackageUnreadable as problem:
        raise WorkflowRefused(str(problem)) from None
    if description:
        return description
    remedy = f"Run `kovan integrations add {package}`" if "n8n-nodes-" in package else "Install a package that adds it"
    raise WorkflowRefused(f"kovan has no node type {kind!r}. {remedy}, or remove or disable the node.")
