"""Applies `guest/edits/*.toml` to QuickJS's source.

An edit names a `file` (by default `quickjs.c`) and may keep to one `function` in it. It either puts `replace` in place
of `find`, or adds `insert` behind `after`, or at the start of the function if it has no `after`. The text sought must
occur exactly `count` times (by default once), so an edit that a new QuickJS outdates fails the build.
"""

import re
import tomllib
from pathlib import Path
from typing import Any

from kovan_sandboxes.javascript.build.stages import BuildFailed


def apply_edits(edit_files: list[Path], source: Path) -> None:
    texts: dict[str, str] = {}
    for edit_file in edit_files:
        for edit in tomllib.loads(edit_file.read_text("utf-8"))["edit"]:
            name = edit.get("file", "quickjs.c")
            texts[name] = _edited(texts.get(name) or (source / name).read_text("utf-8"), edit)
    for name, text in texts.items():
        (source / name).write_text(text, "utf-8")


def _edited(text: str, edit: dict[str, Any]) -> str:
    start, end = _body(text, edit["function"]) if "function" in edit else (0, len(text))
    part, sought = text[start:end], edit.get("find") or edit.get("after")
    # Indented, so that no brace of ours looks like the function's end to the next edit.
    written = (edit["replace"] if "find" in edit else f"\n{edit['insert']}\n").replace("\n", "\n    ")
    if sought is None:
        part = written + part
    elif part.count(sought) == edit.get("count", 1):
        part = part.replace(sought, written if "find" in edit else sought + written)
    else:
        raise BuildFailed(f"This edit to QuickJS matches {part.count(sought)} places: {edit}")
    return text[:start] + part + text[end:]


def _body(text: str, function: str) -> tuple[int, int]:
    for found in re.finditer(rf"{function}(?<!\w{function})\([^;{{}}]*\)\s*\{{", text):
        if not text[text.rfind("\n", 0, found.start()) + 1].isspace():
            return found.end(), text.index("\n}", found.end())
    raise BuildFailed(f"QuickJS has no function {function} to edit.")
