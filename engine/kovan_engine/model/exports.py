"""Reads workflow exports and input items from files, as people save them."""

import json
from pathlib import Path
from typing import Any

import msgspec

from kovan_common import json_text
from kovan_engine.errors import WorkflowRefused
from kovan_engine.model.items import Items, as_items

MAX_FILE_MIB = 512
MAX_DEPTH = 200


def read_exports(path: Path) -> list[dict[str, Any]]:
    """The workflows in a file: a download, n8n's list from its command line or API, or nodes copied in the editor."""
    document = _read_json(path)
    if isinstance(document, dict) and "nodes" not in document:
        document = document.get("data") or document.get("workflow") or document
    exports = document if isinstance(document, list) else [document]
    if not exports or not all(isinstance(export, dict) and "nodes" in export for export in exports):
        raise WorkflowRefused(f"{path} is not an n8n workflow export: it has no `nodes`. Download it from n8n again.")
    return [_as_pasted(export) for export in exports]


def read_items(path: Path) -> Items:
    """A list of objects, a list of items (`{"json": {...}}`), or one of either."""
    document = _read_json(path)
    entries = document if isinstance(document, list) else [document]
    for position, entry in enumerate(entries):
        if not isinstance(entry, dict):
            raise WorkflowRefused(f'{path}: entry {position} is not an object. Write items like [{{"name": "Ada"}}].')
    return as_items(entries)


def _as_pasted(export: dict[str, Any]) -> dict[str, Any]:
    """Copied nodes carry no settings, and the editor pastes them into a workflow with execution order v1."""
    is_copied = "meta" in export and "settings" not in export and "name" not in export
    return {**export, "settings": {"executionOrder": "v1"}} if is_copied else export


def _read_json(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_MIB * 2**20 + 1)
    except OSError as error:
        raise WorkflowRefused(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_FILE_MIB * 2**20:
        raise WorkflowRefused(f"{path} is larger than the limit of {MAX_FILE_MIB} MiB. Split it.")
    try:
        text = content.decode(json.detect_encoding(content))
        document = json_text.decode(text.encode())
    except UnicodeError as error:
        raise WorkflowRefused(f"{path} is not UTF-8 or UTF-16 text ({error}). Save it as UTF-8.") from None
    except RecursionError:
        raise _too_deep(path) from None
    except msgspec.DecodeError as error:
        raise WorkflowRefused(f"{path} is not valid JSON: {_fault(text) or error}.") from None
    _check_depth(path, document)
    return document


def _fault(text: str) -> str | None:
    """The standard parser words a fault by line and column, where msgspec gives a byte offset."""
    try:
        json.loads(text, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        found = f"{error.msg} at line {error.lineno}, column {error.colno}, but found {text[error.pos :][:12]!r}"
        return found if text.strip() else "the file is empty"
    except (ValueError, RecursionError) as error:
        return str(error)
    return None


def _refuse_constant(word: str) -> None:
    raise ValueError(f"it holds {word}, which JSON lacks. Write null instead")


def _check_depth(path: Path, document: Any) -> None:
    level = [[document]]
    for _ in range(MAX_DEPTH + 1):
        parts = (part.values() if isinstance(part, dict) else part for part in level)
        level = [inner for values in parts for inner in values if type(inner) in (dict, list)]
        if not level:
            return
    raise _too_deep(path)


def _too_deep(path: Path) -> WorkflowRefused:
    return WorkflowRefused(f"{path} is nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it.")
