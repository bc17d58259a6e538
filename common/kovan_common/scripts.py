"""What a script's requester and its sandbox say to each other. Between them, a runner reads only `ScriptTerms`.

A *script* is an ordinary program, run once. A *session* keeps one sandbox for many scripts, its *steps*. Each script
or step is one task, so it is queued, limited and counted as a Code node's task is. Its settings are a `Step`.

| Call   | Arguments                        | Answer                                                        |
|--------|----------------------------------|---------------------------------------------------------------|
| `EMIT` | `["stdout" or "stderr", text]`   | None. These reach the requester in order, before the result   |
|        | `["file", base64, name]`         | The next piece of a new or changed file                       |
|        | `["image", base64]`              | A figure, as a PNG                                            |
| `TOOL` | `[name, arguments, keywords]`    | The tool's value, or a failure with `message` and `type`      |
| `READ` | `[name, offset]`                 | The next piece of one of the step's files, as raw bytes       |

A step that ran to its end, or to an exception, gives `{"value": ...}` or `{"error": ...}` as its result, and its
session lives on. Whatever else ends the task also ends the session.
"""

from typing import Literal

import msgspec
from msgspec import Raw

EMIT, TOOL, READ = "script.emit", "script.tool", "script.read"
PIECE = 3 << 18  # bytes of a file in one call: 1 MiB as base64
LONGEST_PATH, LONGEST_NAME = 1024, 255  # bytes
DEEPEST = 64
FILE_NAME_RULE = (
    "Use a relative path such as data/sales.csv, in UTF-8 and with no `..`, backslash or drive letter. "
    f"It may have {LONGEST_PATH} bytes and {DEEPEST} parts, each of {LONGEST_NAME} bytes."
)

ScriptLanguage = Literal["javascript", "typescript", "python"]


class Step(msgspec.Struct):
    code: str
    language: ScriptLanguage
    inputs: Raw = Raw(b"{}")
    tools: list[str] = []
    files: dict[str, int] = {}  # their sizes
    session: bool = False
    resumes: bool = False  # it is not its session's first
    nodeMode: str = "script"


def is_file_name(name: str) -> bool:
    """Whether it is a relative path that stays inside its folder, on Windows too, where a caller may save it."""
    try:
        path = name.encode()
    except UnicodeEncodeError:
        return False
    if len(path) > LONGEST_PATH or b"\0" in path or b"\\" in path or (path[:1].isalpha() and path[1:2] == b":"):
        return False
    parts = path.split(b"/")
    return len(parts) <= DEEPEST and all(part not in (b"", b".", b"..") and len(part) <= LONGEST_NAME for part in parts)
