"""What to ask n8n for before JavaScript starts. It is only a guess: what it misses is fetched on demand."""

import re
from collections.abc import Iterable
from typing import Any

from kovan_common import json_text

_INPUT = re.compile(r"\$(?:input|json|binary|data|thisItem)|\bitem(?:s?\b|Matching)")
_NODE_NAME = re.compile(r"""\$(?:\(|node\[|items\()\s*(['"`])([^'"`\\\n]{1,200})\1|\$node\.(\w+)""")
_CONTEXT = re.compile(r"\$(?!\{)|DateTime")  # any `$` name, or Luxon, which needs the workflow's time zone
_PAIRING = re.compile(r"\)\s*\.\s*(?:item|itemMatching|pairedItem)\b")


def request_params(
    names: Iterable[str] = (), *, input: bool = False, chunk: Any = None, env: bool = False, previous: bool = False
) -> bytes:
    """The `requestParams` of a data request."""
    wanted_input = {"include": input} if chunk is None or not input else {"include": True, "chunk": chunk}
    return json_text.encode({"dataOfNodes": list(names), "env": env, "prevNode": previous, "input": wanted_input})


def first_request(code: str, per_item: bool, chunk: Any) -> bytes | None:
    """The request to send ahead of need, or None if the code seems to read nothing."""
    reads_input = per_item or _INPUT.search(code) is not None
    if not reads_input and not _CONTEXT.search(code):
        return None
    names = {quoted or dotted: None for _, quoted, dotted in _NODE_NAME.findall(code)}
    traces = bool(names) and _PAIRING.search(code) is not None
    return request_params(names, input=reads_input or traces, chunk=chunk, env="$env" in code, previous=traces)
