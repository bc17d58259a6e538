"""What a node type looks like: its icon, its title and the names of its outputs."""

import re

from kovan_engine.node import NodeType

# Paths on a grid of 24 by 24, to be stroked.
_ICONS = {
    "code function functionItem": "M8 7l-5 5 5 5M16 7l5 5-5 5M13.5 5l-3 14",
    "if switch": "M3 12h6l5-6h7M9 12l5 6h7M18 3l3 3-3 3M18 15l3 3-3 3",
    "merge compareDatasets": "M3 6h4l5 6h9M3 18h4l5-6M17 8l4 4-4 4",
    "filter limit removeDuplicates": "M4 5h16l-6 8v5l-4 2v-7z",
    "set renameKeys": "M4 20l1-5L16 4l4 4L9 19zM14 6l4 4",
    "splitInBatches": "M4 12a8 8 0 0 1 14-5l2 2M20 4v5h-5M20 12a8 8 0 0 1-14 5l-2-2M4 20v-5h5",
    "wait dateTime scheduleTrigger cron interval": "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0M12 7v5l3 2",
    "httpRequest": "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18",
    "respondToWebhook": "M9 5l-5 5 5 5M4 10h10a6 6 0 0 1 6 6v3",
    "executeWorkflow": "M3 4h8v7H3zM13 13h8v7h-8zM7 11v6h6",
    "aggregate summarize": "M18 7V4H6l7 8-7 8h12v-3",
    "splitOut itemLists sort": "M9 6h12M9 12h12M9 18h12M4 6h.5M4 12h.5M4 18h.5",
    "extractFromFile convertToFile spreadsheetFile html xml markdown": "M6 3h8l5 5v13H6zM14 3v5h5M9 13h7M9 17h7",
    "stopAndError": "M12 4l9 16H3zM12 10v4M12 17v.5",
    "agent": "M5 9h14v10H5zM12 9V5M11 4.5h2M9 13v1.5M15 13v1.5M2 13v3M22 13v3",
    "noOp": "M4 12h16M15 7l5 5-5 5",
}
_ICON_OF = {kind: path for kinds, path in _ICONS.items() for kind in kinds.split()}
_CONNECTION_ICONS = {
    "ai_languageModel": "M11 4l2 6 6 2-6 2-2 6-2-6-6-2 6-2zM19 3v4M17 5h4",
    "ai_memory": "M5 6c0-4 14-4 14 0v12c0 4-14 4-14 0zM5 6c0 4 14 4 14 0M5 12c0 4 14 4 14 0",
    "ai_tool": "M20 7a5 5 0 0 1-7 6l-6 7-3-3 7-6a5 5 0 0 1 6-7l-3 3 3 3z",
    "ai_embedding": "M4 4v16h16M4 20L17 7M12 7h5v5",
    "ai_document": _ICON_OF["html"],
    "ai_textSplitter": _ICON_OF["splitOut"],
    "ai_outputParser": _ICON_OF["code"],
}
_CONNECTIONS = {"ai_languageModel": "Model", "ai_outputParser": "Parser", "ai_textSplitter": "Splitter"}
_TRIGGER_ICON = "M13 3L5 14h6l-1 7 8-11h-6z"
_OTHER_ICON = "M12 3l8 4.5v9L12 21l-8-4.5v-9z"
_TITLES = {"httpRequest": "HTTP Request", "html": "HTML", "xml": "XML", "splitInBatches": "Loop Over Items"}
_OUTPUTS = {
    "if": ("true", "false"),
    "filter": ("kept", "discarded"),
    "compareDatasets": ("in A only", "same", "different", "in B only"),
}


def icon_of(built: NodeType, connection: str = "") -> str:
    """`connection` is the kind by which a sub-node is attached."""
    other = _CONNECTION_ICONS.get(connection, _TRIGGER_ICON if built.is_trigger else _OTHER_ICON)
    return _ICON_OF.get(_kind(built).removesuffix("Tool"), other)


def connection_name(kind: str) -> str:
    return _CONNECTIONS.get(kind) or title_of(kind.removeprefix("ai_"))[:20]


def title_of(node_type: str) -> str:
    kind = node_type.rpartition(".")[2]
    return _TITLES.get(kind) or re.sub("(?=[A-Z])", " ", kind).strip().title()


def output_count(built: NodeType) -> int:
    return built.outputs + (built.node.on_error == "continueErrorOutput")


def output_name(built: NodeType, output: int) -> str:
    """Empty for the only one."""
    if output == built.outputs and built.node.on_error == "continueErrorOutput":
        return "error"
    names: tuple[str, ...] = _OUTPUTS.get(_kind(built), ())
    if _kind(built) == "splitInBatches" and built.outputs == 2:
        names = ("done", "loop") if built.version >= 3 else ("loop", "done")
    if output < len(names):
        return names[output]
    return str(output) if built.outputs > 1 else ""


def _kind(built: NodeType) -> str:
    return built.node.type.rpartition(".")[2]
