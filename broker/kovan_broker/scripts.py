"""Runs scripts and keeps sessions, for the HTTP API and the embedded client alike.

A session is only a record here. Its sandbox is made by its first step, on whichever runner takes that, and later steps
go to the same one. Whenever the broker cannot be sure that the sandbox is as the last step left it, the session ends.
"""

import secrets
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, Protocol

import anyio
import msgspec
from msgspec import Raw

from kovan_broker import script_messages as messages
from kovan_broker.broker import Broker
from kovan_broker.script_messages import NewSession, OutputEvent, Script
from kovan_common import json_text, protocol, scripts
from kovan_common.constants import MIB
from kovan_common.protocol import Json, ScriptLimits, ScriptTerms
from kovan_common.tasks import errors
from kovan_common.tasks.requester import TaskRequest, read_answer

MOST_SESSIONS = 1000  # of one tenant
_MOST_REASONS = 4096
# As JSON. They are decoded in the broker's loop.
_LARGEST_EVENT, _LARGEST_ERROR = 16 * MIB + len('["image",""]'), MIB
_UNKNOWN = "It was closed or has expired, or the broker has started again since"
_NOTHING_RAN = (errors.InvalidTask, errors.NoRunner, errors.Overloaded)
_OF_A_STEP = ("timeout_s", "tool_calls")  # the kernel holds a session to its other limits from its start

# `offload(tenant, work, text, *more)` gives `work(text, *more)`, and keeps that off the loop if the text is large.
Offload = Callable[..., Awaitable[Any]]


class Caller(Protocol):
    """Whoever asked for a script. An exception of its own, but for `CallFailed`, ends the script and comes back."""

    def receive(self, event: OutputEvent) -> None: ...
    async def call_tool(self, name: str, args: Raw, kwargs: Raw) -> Json: ...


class _Ending(msgspec.Struct):
    value: Raw = Raw(b"null")
    error: Raw = Raw()


class _Emitted(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    kind: str
    content: str
    name: str = ""


async def _at_once(tenant: str, work: Callable[..., Any], *arguments: Any) -> Any:
    return work(*arguments)


@dataclass(eq=False)
class _Session:
    id: str
    terms: NewSession
    used_at: float
    has_begun: bool = False
    turn: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    step: anyio.CancelScope | None = None


class Scripts:
    def __init__(self, broker: Broker, offload: Offload = _at_once) -> None:
        self._broker = broker
        self._offload = offload
        self._sessions: defaultdict[str, dict[str, _Session]] = defaultdict(dict)  # by tenant
        self._reasons: OrderedDict[tuple[str, str], str] = OrderedDict()  # why the latest ones ended

    async def execute(self, tenant: str, script: Script, caller: Caller) -> messages.Result:
        """Raises a `TaskError`. Cancelling it cancels the script, and ends its session."""
        messages.check_names(script)
        if script.session is None:
            terms = ScriptTerms(script.limits, script.subtenant, bool(script.files))
            return _result_of(*await self._run(tenant, script, script.language or "javascript", terms, caller))
        async with self._session(tenant, script.session).turn:
            return _result_of(*await self._run_step(tenant, self._session(tenant, script.session), script, caller))

    def open_session(self, tenant: str, terms: NewSession) -> str:
        sessions = self._sessions[tenant]
        for session in list(sessions.values()) if len(sessions) >= MOST_SESSIONS else ():
            self._expire(tenant, session)
        if len(sessions) >= MOST_SESSIONS:
            problem = f"Tenant {tenant!r} has {MOST_SESSIONS} open sessions"
            raise errors.Overloaded(problem, "Close those that are no longer needed, or give them a shorter `idle_s`.")
        session = _Session(f"session-{secrets.token_hex(16)}", terms, monotonic())
        sessions[session.id] = session
        return session.id

    def close_session(self, tenant: str, session_id: str) -> None:
        if session := self._sessions[tenant].get(session_id):
            self._end(tenant, session, "It was closed")

    def _session(self, tenant: str, session_id: str) -> _Session:
        if session := self._sessions[tenant].get(session_id):
            self._expire(tenant, session)
        if session := self._sessions[tenant].get(session_id):
            return session
        raise _lost(self._reasons.get((tenant, session_id), _UNKNOWN))

    def _expire(self, tenant: str, session: _Session) -> None:
        if session.step is None and monotonic() - session.used_at > session.terms.idle_s:
            self._end(tenant, session, f"It was idle for longer than its `idle_s` of {session.terms.idle_s:g}")

    def _end(self, tenant: str, session: _Session, reason: str) -> None:
        if self._sessions[tenant].pop(session.id, None):
            self._reasons[tenant, session.id] = reason
            if len(self._reasons) > _MOST_REASONS:
                self._reasons.popitem(last=False)
        if session.step:
            session.step.cancel()  # it then comes here again, once the runner has been told to stop it
        else:
            self._broker.end_session(session.id)

    async def _run_step(
        self, tenant: str, session: _Session, script: Script, caller: Caller
    ) -> tuple[_Ending, protocol.Usage]:
        own, language = session.terms, script.language or session.terms.language
        if (language == "python") != (own.language == "python") or script.subtenant not in (None, own.subtenant):
            raise errors.InvalidTask("A step has its session's language and subtenant", "Leave them out.")
        limits = _limits_of_step(own.limits, script.limits)
        terms = ScriptTerms(limits, own.subtenant, bool(script.files), session.id, session.has_begun, own.idle_s)
        reason: str | None = "A step was cancelled"
        try:
            with anyio.CancelScope() as session.step:
                outcome = await self._run(tenant, script, language, terms, caller)
                session.has_begun, reason = True, None
                return outcome
            raise errors.SessionLost("It was closed")
        except _NOTHING_RAN:
            reason = None
            raise
        except errors.TaskError as failure:
            if isinstance(failure, errors.SessionLost | errors.RunnerLost) or (
                type(failure) is errors.CodeFailed and terms.resumes  # the runner's own: a script's are in its result
            ):
                raise _lost(reason := failure.message) from None
            reason = f"An earlier step was stopped. {failure.message}"
            raise
        finally:
            session.step, session.used_at = None, monotonic()
            if reason or session.id not in self._sessions[tenant]:
                self._end(tenant, session, reason or _UNKNOWN)

    async def _run(
        self, tenant: str, script: Script, language: scripts.ScriptLanguage, terms: ScriptTerms, caller: Caller
    ) -> tuple[_Ending, protocol.Usage]:
        host = _Host(script, caller, partial(self._offload, tenant, read_answer))
        sizes = {name: len(content) for name, content in host.files.items()}
        inputs = Raw(json_text.encode(script.inputs))
        step = scripts.Step(script.code, language, inputs, script.tools, sizes, bool(terms.session), terms.resumes)
        runs_as: Any = "python" if language == "python" else "javascript"
        request = TaskRequest(runs_as, msgspec.structs.asdict(step), decode=False, script=terms)
        done = await self._broker.run(tenant, request, host)
        if host.failure:
            raise host.failure
        return await self._offload(tenant, read_answer, done.result, _Ending), done.usage


class _Host:
    """Answers a script's calls, which are untrusted."""

    def __init__(self, script: Script, caller: Caller, read: Callable[[bytes, Any], Awaitable[Any]]) -> None:
        self._read = read
        self.files = {name: _content(name, file) for name, file in script.files.items()}
        self._tools = script.tools
        self._caller = caller
        # The last output can come together with the result, too late for the broker to fail the task with it.
        self.failure: Exception | None = None

    async def data(self, params: bytes) -> Json:
        raise errors.InvalidResult("The script's sandbox asked for a workflow's data")

    async def call(self, name: str, params: bytes) -> Json:
        if name == scripts.EMIT:
            try:
                self._caller.receive(_event_of(params))
            except Exception as failure:
                self.failure = failure
                raise
        elif name == scripts.TOOL:
            tool, args, kwargs = await self._read(params, tuple[str, Raw, Raw])
            if tool not in self._tools or bytes([memoryview(args)[0], memoryview(kwargs)[0]]) != b"[{":
                raise errors.CallFailed(f"This step was given no tool named {tool[:80]!r}", type="NameError")
            return await self._caller.call_tool(tool, args, kwargs)
        elif name == scripts.READ:
            file, offset = await self._read(params, tuple[str, int])
            return memoryview(self.files.get(file, b""))[offset : offset + scripts.PIECE]
        elif name != protocol.EFFECT_CALL:
            raise errors.CallFailed(f"A script cannot call {name[:80]}")
        return b"null"


def _content(name: str, file: bytes | messages.TextFile) -> bytes:
    try:
        return file.text.encode() if isinstance(file, messages.TextFile) else file
    except UnicodeEncodeError:
        raise errors.InvalidTask(f"The text of {name!r} holds a lone surrogate", "Send the file as bytes.") from None


def _event_of(params: bytes) -> OutputEvent:
    if len(params) > _LARGEST_EVENT:  # sandboxes send text and files in pieces
        raise errors.InvalidResult("A figure is larger than 12 MiB", "Lower its dpi, or save it as a file.")
    event: OutputEvent
    try:
        match json_text.decode(params, _Emitted):
            case _Emitted("stdout", text):
                event = messages.Stdout(text)
            case _Emitted("stderr", text):
                event = messages.Stderr(text)
            case _Emitted("image", data):
                event = messages.Image(msgspec.convert(data, bytes))
            case _Emitted("file", data, name):
                event = messages.File(msgspec.convert(data, bytes), name)
            case _:
                raise ValueError
    except ValueError:
        raise errors.InvalidResult("The script's sandbox sent malformed output") from None
    if isinstance(event, messages.File) and not scripts.is_file_name(event.name):
        problem = f"The script left a file named {event.name[:80]!r}, which could not be saved safely"
        raise errors.InvalidResult(problem, scripts.FILE_NAME_RULE)
    return event


def _result_of(ending: _Ending, usage: protocol.Usage) -> messages.Result:
    if not ending.error:
        return messages.Result(ending.value, usage)
    is_short = len(ending.error) <= _LARGEST_ERROR
    error = read_answer(ending.error) if is_short else {"message": "The script raised an error of more than 1 MiB"}
    failure = errors.CodeFailed.from_object(error)
    failure.usage = usage
    raise failure


def _limits_of_step(session: ScriptLimits, step: ScriptLimits) -> ScriptLimits:
    for name, asked in msgspec.structs.asdict(step).items():
        if asked is None:
            continue
        if name not in _OF_A_STEP:
            raise errors.InvalidTask(f"A step cannot have a `{name}` of its own", "Give it to the session.")
        own = getattr(session, name)
        session = msgspec.structs.replace(session, **{name: asked if own is None else min(asked, own)})
    return session


def _lost(reason: str) -> errors.SessionLost:
    remedy = "Open a new session, and run again what built its variables and files."
    return errors.SessionLost(f"The session has ended. {reason.rstrip('.')}.", remedy)
