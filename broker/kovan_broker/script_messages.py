"""What an application and the broker say about scripts: over HTTP as JSON, and in one process as these objects."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw

from kovan_common import json_text, scripts
from kovan_common.protocol import ScriptLimits, Usage
from kovan_common.scripts import ScriptLanguage
from kovan_common.tasks.errors import InvalidTask

SCRIPTS_PATH, SESSIONS_PATH, TOOL_CALLS_PATH = "/v1/scripts", "/v1/sessions", "/v1/tool-calls"
EVENTS_TYPE = "application/x-ndjson"
MOST_NAMES = 10_000  # of inputs, of tools and of files

Subtenant = Annotated[str, Meta(min_length=1, max_length=200)]
T = TypeVar("T")


class TextFile(msgspec.Struct, forbid_unknown_fields=True):
    """A file that is written as UTF-8."""

    text: str


class Script(msgspec.Struct, forbid_unknown_fields=True):
    """Code to run. Its last expression is its value."""

    code: str
    language: Annotated[ScriptLanguage | None, Meta(description="By default the session's, or javascript")] = None
    inputs: Annotated[dict[str, Raw], Meta(max_length=MOST_NAMES, description="They become globals")] = {}
    files: Annotated[dict[str, bytes | TextFile], Meta(max_length=MOST_NAMES, description="By relative path")] = {}
    tools: Annotated[list[str], Meta(max_length=MOST_NAMES, description="Their names. They need `stream`")] = []
    limits: ScriptLimits = ScriptLimits()
    subtenant: Subtenant | None = None
    session: str | None = None
    stream: Annotated[bool, Meta(description="Answer with one event on each line, as they happen")] = False


class NewSession(msgspec.Struct, forbid_unknown_fields=True):
    """A sandbox that keeps its variables and files from script to script."""

    language: ScriptLanguage = "javascript"
    limits: ScriptLimits = ScriptLimits()
    subtenant: Subtenant | None = None
    idle_s: Annotated[float, Meta(gt=0, le=86_400, description="It ends when it has been idle for so long")] = 600


class OpenedSession(msgspec.Struct):
    id: str


class ToolFailure(msgspec.Struct, forbid_unknown_fields=True):
    message: str
    type: str = "Error"


class ToolAnswer(msgspec.Struct, forbid_unknown_fields=True):
    """The tool's `value`, or its `error`."""

    value: Raw = msgspec.field(default_factory=lambda: Raw(b"null"))
    error: ToolFailure | None = None


class _Event(msgspec.Struct, tag_field="event"):
    pass


class Stdout(_Event, tag="stdout"):
    text: str


class Stderr(_Event, tag="stderr"):
    text: str


class File(_Event, tag="file"):
    """The next piece of a new or changed file."""

    data: bytes
    name: str


class Image(_Event, tag="image"):
    """A figure, as a PNG."""

    data: bytes


class ToolCall(_Event, tag="tool"):
    """The script waits for the answer, which goes to /v1/tool-calls/{id}."""

    id: str
    name: str
    args: Raw
    kwargs: Raw


class Result(_Event, tag="result"):
    """The last event of a script that succeeded."""

    value: Raw
    usage: Usage


class Failure(_Event, tag="error"):
    """The last event of one that failed. `error` has `kind`, `message`, and perhaps `type`, `lineNumber`, `stack`."""

    error: dict[str, Any]
    usage: Usage


OutputEvent = Stdout | Stderr | File | Image
Event = OutputEvent | ToolCall | Result | Failure


class Reply(msgspec.Struct, kw_only=True, omit_defaults=True):
    """All of a script's events in one object. It has either `value` or `error`."""

    value: Any = msgspec.UNSET
    error: dict[str, Any] | None = None
    stdout: str
    stderr: str
    files: dict[str, bytes]
    images: list[bytes]
    usage: Usage


class Output:
    """Collects output events."""

    def __init__(self) -> None:
        self._stdout: list[str] = []
        self._stderr: list[str] = []
        self._files: dict[str, list[bytes]] = {}
        self._images: list[bytes] = []

    def add(self, event: OutputEvent) -> None:
        if isinstance(event, File):
            self._files.setdefault(event.name, []).append(event.data)
        elif isinstance(event, Image):
            self._images.append(event.data)
        else:
            (self._stdout if isinstance(event, Stdout) else self._stderr).append(event.text)

    def take(self) -> dict[str, Any]:
        """The fields that a result and a failure share. Each file's pieces are freed as it is joined."""
        files = {name: b"".join(self._files.pop(name)) for name in list(self._files)}
        return {
            "stdout": "".join(self._stdout),
            "stderr": "".join(self._stderr),
            "files": files,
            "images": self._images,
        }


def read_request(body: json_text.Bytes, shape: type[T]) -> T:
    """Raises InvalidTask."""
    try:
        text = bytes(body).removeprefix(b"\xef\xbb\xbf")
        if not text.isascii():
            text.decode()  # `Raw` would let bad UTF-8 through
        request: T = json_text.decode(text, shape)
        return request
    except RecursionError:
        raise InvalidTask("The request is nested too deeply", "Send flatter data.") from None
    except ValueError as problem:
        fields = ", ".join(shape.__struct_fields__)  # type: ignore[attr-defined]
        raise InvalidTask(
            f"The request is malformed: {problem}", f"Send a JSON object in UTF-8, of {fields}."
        ) from None


def check_names(script: Script) -> None:
    """Raises InvalidTask."""
    for name in (*script.inputs, *script.tools):
        if not name.isidentifier() or name.startswith("__"):
            remedy = "Use letters, digits and underscores, and begin with neither a digit nor two underscores."
            raise InvalidTask(f"An input or a tool is named {name[:80]!r}, which code could not write", remedy)
    if shared := script.inputs.keys() & script.tools:
        raise InvalidTask(f"{min(shared)[:80]!r} names both an input and a tool", "Rename one.")
    for name in script.files:
        if not (isinstance(name, str) and scripts.is_file_name(name)):
            problem = f"The file name {str(name)[:80]!r} is not a path inside the working folder"
            raise InvalidTask(problem, scripts.FILE_NAME_RULE)
        folder = name
        while folder := folder.rpartition("/")[0]:
            if folder in script.files:
                raise InvalidTask(f"{folder[:80]!r} is both a file and a folder", "Rename one.")
