"""Which nodes of an export an execution can reach. In doubt, a node can be reached."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

# n8n's own triggers can be told by their names. Another package's node with no input may be one, whatever its name.
_MAY_START = re.compile(
    r"(?i)trigger|webhook$|\.(?:cron|interval|start|emailReadImap)$|^(?!n8n-nodes-base\.|@n8n/n8n-nodes-langchain\.)"
)


def live_nodes(export: dict[str, Any]) -> list[dict[str, Any]]:
    """The enabled nodes that a trigger leads to. Without a trigger, as in nodes copied from the editor, all enabled."""
    if export.get("isArchived") or not isinstance(export["nodes"], list):
        return []
    nodes = [node for node in export["nodes"] if isinstance(node, dict)]
    enabled = [node for node in nodes if not node.get("disabled")]
    try:
        links = list(_links(export.get("connections") or {}))
    except (AttributeError, KeyError, TypeError):  # the engine's findings name what is malformed
        return enabled
    leads_to, has_input = defaultdict(list), set()
    for kind, source, target in links:
        if kind == "main":
            leads_to[source].append(target)
            has_input.add(target)
        else:  # a tool or a model is drawn as an input of the node that calls it
            leads_to[target].append(source)
    starts = {str(node.get("name")) for node in nodes if _MAY_START.search(str(node.get("type")))} - has_input
    waiting, reached = list(starts), starts
    while waiting:
        new = set(leads_to[waiting.pop()]) - reached
        reached |= new
        waiting += new
    return [node for node in enabled if str(node.get("name")) in reached or not reached]


def _links(connections: Any) -> Iterator[tuple[str, str, str]]:
    for source, kinds in connections.items():
        for kind, outputs in kinds.items():
            yield from ((kind, source, str(link["node"])) for output in outputs for link in output or ())
