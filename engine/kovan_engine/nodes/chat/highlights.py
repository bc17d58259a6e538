"""As in n8n, what is said in a chat goes into its execution's custom data, by which it can be found."""

import re
from typing import Any

from kovan_engine.node import Call

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def highlight(call: Call, key: str, text: Any) -> None:
    """`{node}` in the key stands for the node's name."""
    if (
        isinstance(text, str)
        and (call.node.parameters.get("options") or {}).get("autoSaveHighlightedData") is not False
    ):
        call.add_custom_data({key.format(node="_".join(_WORD.findall(call.node.name)).lower()): text})
