"""One call of `execute`: its request, its tools and its output. It is the same for an embedded and a remote broker."""

import contextvars
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol, TypedDict, TypeVar

import anyio
import msgspec
from msgspec import Raw

from kovan_broker import script_messages as messages
from kovan_broker.scripts import Caller
from kovan_common import json_text
from kovan_common.protocol import Json, Usage
from kovan_common.tasks import errors
from kovan_sandboxes.python.script import values

_MOST_TOOL_THREADS = 64  # of one call

T = TypeVar("T")


class Limits(TypedDict, total=False):
    timeout_s: float
    memory_mib: int
    output_mib: int
    scratch_mib: int
    tool_calls: int


class StepOptions(TypedDict, total=False):
    inputs: Mapping[str, Any]  # they become globals
    files: Mapping[str, bytes | str]  # by their paths in the working folder
    tools: Mapping[str, Callable[..., Any]]  # they run in this process: in its loop if async, or else in threads
    limits: Limits  # they may lower the tenant's, never raise them
    on_output: Callable[[str, str], object]  # takes "stdout" or "stderr", and the text. It must not block


class SessionOptions(TypedDict, total=False):
    limits: Limits
    subtenant: str
    idle_s: float


class ScriptResult(msgspec.Struct, frozen=True):
    value: Any  # of its last expression
    stdout: str
    stderr: str
    files: dict[str, bytes]  # those that are new or changed
    images: list[bytes]  # the figures that it showed, as PNGs
    usage: Usage


class Backend(Protocol):
    """A broker, as one of its tenants sees it."""

    async def execute(self, script: messages.Script, caller: Caller) -> messages.Result: ...
    async def open_session(self, terms: messages.NewSession) -> str: ...
    async def close_session(self, session: str) -> None: ...


class Call:
    def __init__(self, code: str, options: StepOptions, **fields: str | None) -> None:
        """It takes all that it needs of `options` now, so the caller may then change them."""
        if unknown := options.keys() - StepOptions.__optional_keys__:
            raise TypeError(f"execute() got an unexpected keyword argument {min(unknown)!r}")
        self._tools = dict(_mapping(options.get("tools"), "tools"))
        self._on_output = options.get("on_output")
        if not all(map(callable, self._tools.values())):
            raise errors.InvalidTask("`tools` holds something that is not a function", "Give {name: function}.")
        if inspect.iscoroutinefunction(self._on_output):
            raise errors.InvalidTask("`on_output` is async", "Give a plain function, such as one that fills a queue.")
        self._context = contextvars.copy_context()  # an embedded broker calls back from tasks of its own
        self._output = messages.Output()
        self._threads: anyio.CapacityLimiter | None = None
        inputs = {name: _input(name, value) for name, value in _mapping(options.get("inputs"), "inputs").items()}
        given = {"code": code, "inputs": inputs, "tools": list(self._tools), "limits": options.get("limits") or {}}
        self._script = checked(given | fields, messages.Script)
        self._script.files = {name: _file(name, file) for name, file in _mapping(options.get("files"), "files").items()}

    async def run(self, backend: Backend) -> ScriptResult:
        try:
            result = await backend.execute(self._script, self)
            return ScriptResult(_read(result.value), **self._output.take(), usage=result.usage)
        except errors.TaskError as failure:
            vars(failure).update(self._output.take())
            raise

    def receive(self, event: messages.OutputEvent) -> None:
        self._output.add(event)
        if self._on_output and isinstance(event, messages.Stdout | messages.Stderr):
            self._context.run(self._on_output, "stdout" if isinstance(event, messages.Stdout) else "stderr", event.text)

    async def call_tool(self, name: str, args: Raw, kwargs: Raw) -> Json:
        """Each call has a task to itself, whose context becomes the caller's."""
        for variable, value in self._context.items():
            variable.set(value)
        call = partial(self._tools[name], *_read(args), **_read(kwargs))
        try:
            if inspect.iscoroutinefunction(call):
                return values.encode(await call())
            self._threads = self._threads or anyio.CapacityLimiter(_MOST_TOOL_THREADS)
            value = await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._threads)
            return values.encode(await value if inspect.isawaitable(value) else value)
        except Exception as error:
            raise errors.CallFailed(str(error) or type(error).__name__, type=type(error).__name__) from None


def checked(fields: Mapping[str, Any], shape: type[T]) -> T:
    """By the rules that the HTTP API applies."""
    try:
        return messages.read_request(json_text.encode(fields), shape)
    except TypeError as problem:
        raise errors.InvalidTask(f"The request is malformed: {problem}") from None


def _mapping(given: Mapping[str, T] | None, name: str) -> Mapping[str, T]:
    if given is not None and not isinstance(given, Mapping):
        raise errors.InvalidTask(f"`{name}` is a {type(given).__name__}", "Give a dict, by name.")
    return given or {}


def _input(name: str, value: Any) -> Raw:
    try:
        return Raw(values.encode(value))
    except (TypeError, ValueError, RecursionError) as problem:
        raise errors.InvalidTask(f"The input {name!r} cannot be sent. {problem}") from None


def _file(name: str, content: object) -> bytes | messages.TextFile:
    if isinstance(content, str):
        return messages.TextFile(content)
    if isinstance(content, bytes | bytearray | memoryview):
        return bytes(content)
    raise errors.InvalidTask(f"The file {name!r} is a {type(content).__name__}", "Give its content, as bytes or text.")


def _read(text: Raw) -> Any:
    try:
        return values.decode(text)
    except (ValueError, RecursionError):
        problem = f"The script sent a number that is too large, or data nested nearly {sys.getrecursionlimit()} deep"
        raise errors.InvalidResult(problem, "Send it as text.") from None
